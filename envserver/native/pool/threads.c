#include "threads.h"

#include <sched.h>
#include <time.h>

enum {
    /* Waking a thread costs as much as a step of an env. So a thread that has nothing to do spins
     * for this long before it sleeps, and yields its core to anyone who wants it meanwhile. */
    SPIN_NANOSECONDS = 500000,
    /* The learner comes back to Python, which handles Ctrl-C, after this long a sleep or after
     * playing this many frames. */
    SLEEP_NANOSECONDS = 50000000,
    LEARNER_FRAMES = 4096,
    NANOSECONDS = 1000000000,
    DRAINED = -3, /* from `drain`, beside the values of `threads_serve` */
};

static int64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * NANOSECONDS + time.tv_nsec;
}

/* Setting up */

Threads *threads_new(size_t shard_count, Table table, uint8_t (*ram)[RAM_SIZE], bool autoreset) {
    Threads *threads = aligned_alloc(CACHE_LINE_PAIR, sizeof *threads);
    ShardQueue *shards = aligned_alloc(CACHE_LINE_PAIR, shard_count * sizeof *shards);
    if (!threads || !shards) {
        free(threads);
        free(shards);
        return NULL;
    }
    *threads = (Threads){.shards = shards,
                         .table = table,
                         .ram = ram,
                         .autoreset = autoreset,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .progress = PTHREAD_COND_INITIALIZER};
    return threads;
}

bool threads_add_shard(Threads *threads, Stepper *stepper, Stacks stacks, size_t first_env) {
    size_t capacity = stepper->batch->count + 1;
    ShardQueue *shard = &threads->shards[threads->shard_count++];
    *shard = (ShardQueue){.stepper = stepper,
                          .stacks = stacks,
                          .first_env = first_env,
                          .queue = calloc(capacity, sizeof(QueueEntry)),
                          .capacity = capacity,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .wake_up = PTHREAD_COND_INITIALIZER};
    return shard->queue;
}

/* The locks hold no resources. They are not destroyed, since in the child of a fork that would wait
 * for threads which only the parent has. */
void threads_free(Threads *threads) {
    if (!threads)
        return;
    for (size_t index = 0; index < threads->shard_count; index++)
        free(threads->shards[index].queue);
    free(threads->shards);
    free(threads);
}

void threads_close(Threads *threads) {
    threads->closed = true;
    for (size_t index = 0; index < threads->shard_count; index++) {
        ShardQueue *shard = &threads->shards[index];
        pthread_mutex_lock(&shard->lock);
        pthread_cond_signal(&shard->wake_up);
        pthread_mutex_unlock(&shard->lock);
    }
}

/* Claims */

static void wake(ShardQueue *shard) {
    if (shard->ready && shard->sleeping)
        pthread_cond_signal(&shard->wake_up);
}

/* The threads wake each other as a binary tree, so that the learner's cost does not grow. */
static void wake_children(Threads *threads, const ShardQueue *shard) {
    size_t first = 2 * (size_t)(shard - threads->shards) + 1;
    for (size_t child = first; child < first + 2 && child < threads->shard_count; child++)
        wake(&threads->shards[child]);
}

/* On success, `end` is how far the claimer may work. */
static bool claim(ShardQueue *shard, size_t *end) {
    if (!shard->ready)
        return false;
    pthread_mutex_lock(&shard->lock);
    bool won = shard->ready;
    if (won) {
        shard->claimed = true;
        shard->ready = false;
        *end = shard->posted;
    }
    pthread_mutex_unlock(&shard->lock);
    return won;
}

static void release(ShardQueue *shard) {
    pthread_mutex_lock(&shard->lock);
    shard->claimed = false;
    shard->ready = shard->finished != shard->posted;
    pthread_mutex_unlock(&shard->lock);
}

/* Working on a queue, with the claim */

static QueueEntry *next_entry(ShardQueue *shard) {
    return &shard->queue[shard->finished % shard->capacity];
}

static void count_job(Threads *threads, ShardQueue *shard) {
    shard->jobs_done++;
    uint64_t done = ++threads->jobs_done, awaited = threads->awaited;
    if (awaited && done >= awaited) {
        pthread_mutex_lock(&threads->lock);
        pthread_mutex_unlock(&threads->lock); /* the learner is now asleep, or has seen the count */
        pthread_cond_signal(&threads->progress);
    }
}

static void finish_entry(Threads *threads, ShardQueue *shard) {
    QueueEntry entry = *next_entry(shard);
    if (entry.out)
        stacks_read(&shard->stacks, entry.row, entry.out);
    shard->needs_rules = false;
    atomic_store_explicit(&shard->finished, shard->finished + 1, memory_order_release);
    if (entry.ends_job)
        count_job(threads, shard);
}

/* What `ShardCache.apply` does for any other step. */
static void keep_results(Threads *threads, ShardQueue *shard, size_t row) {
    const Stepper *stepper = shard->stepper;
    size_t env = shard->first_env + row;
    for (TableField field = 0; field < FIELD_PHASE; field++)
        *table_cell(threads->table, field, env) = *table_cell(stepper->table, field, row);
    if (threads->ram)
        memcpy(threads->ram[env], stepper->batch->ram[row], RAM_SIZE);
    stacks_push(&shard->stacks, row, stepper->frames + row * stepper->frame_size);
}

/* Works up to `end`, or up to the first entry that needs Python, and returns that entry's row. */
static int32_t drain(Threads *threads, ShardQueue *shard, size_t end) {
    while (shard->finished != end && !threads->closed) {
        const QueueEntry *entry = next_entry(shard);
        if (entry->row == SERVE_TASK || shard->needs_rules)
            return entry->row;
        if (step_env(shard->stepper, entry->row, entry->action)) {
            keep_results(threads, shard, entry->row);
            finish_entry(threads, shard);
        } else {
            shard->needs_rules = true;
        }
    }
    return DRAINED;
}

/* A shard's own thread */

/* It spins only if its last wait was short, so it takes nothing from a learner that is slower. */
static void wait_for_work(Threads *threads, ShardQueue *shard) {
    int64_t spin_end = now(CLOCK_MONOTONIC) + SPIN_NANOSECONDS;
    while (shard->spins && !shard->ready && !threads->closed && now(CLOCK_MONOTONIC) < spin_end)
        sched_yield();
    if (shard->ready)
        return;
    pthread_mutex_lock(&shard->lock);
    shard->sleeping = true;
    if (!shard->ready && !threads->closed)
        pthread_cond_wait(&shard->wake_up, &shard->lock);
    shard->sleeping = false;
    pthread_mutex_unlock(&shard->lock);
    shard->spins = now(CLOCK_MONOTONIC) < spin_end;
}

int32_t threads_serve(Threads *threads, ShardQueue *shard) {
    if (shard->in_python) {
        shard->in_python = false;
        finish_entry(threads, shard);
        release(shard);
    }
    while (!threads->closed) {
        size_t end;
        if (!claim(shard, &end)) {
            wait_for_work(threads, shard);
            continue;
        }
        wake_children(threads, shard);
        int32_t row = drain(threads, shard, end);
        if (row != DRAINED) {
            shard->in_python = true;
            return row;
        }
        release(shard);
    }
    return SERVE_CLOSED;
}

/* The learner */

size_t threads_room(const ShardQueue *shard) {
    return shard->capacity - (shard->added - shard->finished);
}

void threads_add(ShardQueue *shard, int32_t row, uint8_t action, uint8_t *out) {
    assert(threads_room(shard) > 0);
    shard->queue[shard->added++ % shard->capacity] = (QueueEntry){row, action, false, out};
}

/* With `to_claim`, the learner takes the claim at once if it is free, and this says so. */
static bool post(Threads *threads, ShardQueue *shard, bool to_claim) {
    QueueEntry *last = &shard->queue[(shard->added - 1) % shard->capacity];
    last->ends_job = true;
    shard->jobs_added++;
    threads->jobs_added++;
    pthread_mutex_lock(&shard->lock);
    threads->steps += last->row == SERVE_TASK ? 0 : shard->added - shard->posted;
    shard->posted = shard->added;
    bool won = to_claim && !shard->claimed;
    shard->claimed |= won;
    shard->ready = !shard->claimed;
    pthread_mutex_unlock(&shard->lock);
    return won;
}

void threads_post(Threads *threads, ShardQueue *shard) {
    post(threads, shard, false);
    wake(shard);
}

bool threads_can_step_all(const Threads *threads) {
    if (threads->closed || threads->jobs_done != threads->jobs_added)
        return false;
    for (size_t env = 0; env < threads->table.envs; env++) {
        int64_t phase = *table_cell(threads->table, FIELD_PHASE, env);
        if (phase == PHASE_UNSTARTED || (phase == PHASE_ENDED && !threads->autoreset))
            return false;
    }
    return true;
}

/* Plays at most `steps` of a claimed shard, leaves the rest to its thread, and returns how many it
 * may still play elsewhere. */
static size_t help(Threads *threads, ShardQueue *shard, size_t end, size_t steps) {
    size_t start = shard->finished, share = end - start < steps ? end - start : steps;
    drain(threads, shard, start + share);
    release(shard);
    return steps - share;
}

bool threads_step_all(Threads *threads) {
    ShardQueue *first = threads->shards;
    size_t steps = LEARNER_FRAMES / first->stepper->options.frames + 1;
    for (size_t index = threads->shard_count - 1; index > 0; index--)
        post(threads, &threads->shards[index], false);
    bool has_first = post(threads, first, true);
    wake_children(threads, first);
    if (has_first)
        steps = help(threads, first, first->added, steps);
    wake(first);
    /* A thread that has not started by now has no core, so the learner takes its shard too. */
    for (size_t index = 1; index < threads->shard_count; index++) {
        ShardQueue *shard = &threads->shards[index];
        size_t end;
        if (steps && claim(shard, &end)) {
            wake_children(threads, shard);
            steps = help(threads, shard, end, steps);
        }
        wake(shard);
    }
    return threads_wait(threads, threads->jobs_added);
}

bool threads_wait(Threads *threads, uint64_t wanted) {
    if (threads->jobs_done >= wanted)
        return true;
    int64_t spin_end = now(CLOCK_MONOTONIC) + SPIN_NANOSECONDS;
    while (threads->jobs_done < wanted && now(CLOCK_MONOTONIC) < spin_end)
        sched_yield();
    if (threads->jobs_done >= wanted)
        return true;
    int64_t end = now(CLOCK_REALTIME) + SLEEP_NANOSECONDS;
    struct timespec deadline = {end / NANOSECONDS, end % NANOSECONDS};
    pthread_mutex_lock(&threads->lock);
    threads->awaited = wanted;
    if (threads->jobs_done < wanted)
        pthread_cond_timedwait(&threads->progress, &threads->lock, &deadline);
    threads->awaited = 0;
    pthread_mutex_unlock(&threads->lock);
    return threads->jobs_done >= wanted;
}
