#include "threads.h"

#include <assert.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

enum {
    /* Waking a thread costs as much as a step of an env. So a thread that has nothing to do spins
     * for this long before it sleeps, and yields its core to anyone who wants it meanwhile. */
    SPIN_NANOSECONDS = 500000,
    /* The caller comes back to its host after this long a sleep, or after this many frames. */
    SLEEP_NANOSECONDS = 50000000,
    CALLER_FRAMES = 4096,
    NANOSECONDS = 1000000000,
};

static int64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (int64_t)time.tv_sec * NANOSECONDS + time.tv_nsec;
}

bool threads_open(Threads *threads, const size_t *envs, size_t count) {
    threads->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    threads->progress = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    threads->queues = aligned_alloc(CACHE_LINE_PAIR, count * sizeof(Queue));
    bool opened = threads->queues;
    for (; opened && threads->count < count; threads->count++) {
        size_t capacity = 2 * envs[threads->count];
        threads->queues[threads->count] = (Queue){.envs = calloc(capacity, sizeof(uint32_t)),
                                                  .capacity = capacity,
                                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                                  .wake_up = PTHREAD_COND_INITIALIZER};
        opened = threads->queues[threads->count].envs;
    }
    return opened;
}

/* The locks hold no resources. They are not destroyed, since in the child of a fork that would wait
 * for threads which only the parent has. */
void threads_free(Threads *threads) {
    for (size_t index = 0; index < threads->count; index++)
        free(threads->queues[index].envs);
    free(threads->queues);
}

void threads_close(Threads *threads) {
    threads->closed = true;
    for (Queue *queue = threads->queues; queue < threads->queues + threads->count; queue++)
        for (bool claimed = true; claimed; sched_yield()) {
            pthread_mutex_lock(&queue->lock);
            claimed = queue->claimed;
            pthread_cond_signal(&queue->wake_up);
            pthread_mutex_unlock(&queue->lock);
        }
}

/* Claims */

static void wake(Queue *queue) {
    if (queue->ready && queue->sleeping)
        pthread_cond_signal(&queue->wake_up);
}

/* On success, `end` is how far the claimer may work. */
static bool claim(Queue *queue, size_t *end) {
    if (!queue->ready)
        return false;
    pthread_mutex_lock(&queue->lock);
    bool won = queue->ready;
    if (won) {
        queue->claimed = true;
        queue->ready = false;
        *end = queue->posted;
    }
    pthread_mutex_unlock(&queue->lock);
    return won;
}

/* Works on a claimed queue up to `end`, or for about so many frames, and lets go of it. Returns the
 * frames that are left. */
static size_t work(Threads *threads, Queue *queue, size_t end, size_t frames) {
    for (size_t at = queue->finished; at != end && frames && !threads->closed;) {
        size_t played = threads->work(threads->pool, queue->envs[at % queue->capacity]);
        frames -= played < frames ? played : frames;
        queue->finished = ++at;
        if (at == queue->awaited) {
            pthread_mutex_lock(&threads->lock);
            pthread_mutex_unlock(&threads->lock); /* the caller is now asleep, or has seen it */
            pthread_cond_signal(&threads->progress);
        }
    }
    pthread_mutex_lock(&queue->lock);
    queue->claimed = false;
    queue->ready = queue->finished != queue->posted;
    pthread_mutex_unlock(&queue->lock);
    return frames;
}

/* The threads wake each other as a binary tree, so that the caller's cost does not grow. A child
 * that has nothing to do is passed over. */
static void wake_children(Threads *threads, const Queue *queue) {
    size_t first = 2 * (size_t)(queue - threads->queues) + 1;
    for (size_t child = first; child < first + 2 && child < threads->count; child++)
        if (threads->queues[child].ready)
            wake(&threads->queues[child]);
        else
            wake_children(threads, &threads->queues[child]);
}

/* A queue's own thread */

/* It spins only if its last wait was short, so it takes nothing from a learner that is slower. */
static void wait_for_work(Threads *threads, Queue *queue) {
    int64_t spin_end = now(CLOCK_MONOTONIC) + SPIN_NANOSECONDS;
    while (queue->spins && !queue->ready && !threads->closed && now(CLOCK_MONOTONIC) < spin_end)
        sched_yield();
    if (queue->ready)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->sleeping = true;
    if (!queue->ready && !threads->closed)
        pthread_cond_wait(&queue->wake_up, &queue->lock);
    queue->sleeping = false;
    pthread_mutex_unlock(&queue->lock);
    queue->spins = now(CLOCK_MONOTONIC) < spin_end;
}

void threads_serve(Threads *threads, Queue *queue) {
    size_t end;
    while (!threads->closed)
        if (claim(queue, &end)) {
            wake_children(threads, queue);
            work(threads, queue, end, SIZE_MAX);
        } else {
            wait_for_work(threads, queue);
        }
}

/* The caller */

size_t queue_add(Queue *queue, size_t env) {
    assert(queue->added - queue->finished < queue->capacity);
    queue->envs[queue->added % queue->capacity] = (uint32_t)env;
    return ++queue->added;
}

/* With `to_claim`, the caller takes the claim at once if it is free, and this says so. */
static bool post(Queue *queue, bool to_claim) {
    if (queue->posted == queue->added)
        return false;
    pthread_mutex_lock(&queue->lock);
    queue->posted = queue->added;
    bool won = to_claim && !queue->claimed;
    queue->claimed |= won;
    queue->ready = !queue->claimed;
    pthread_mutex_unlock(&queue->lock);
    return won;
}

void threads_post(Threads *threads, bool helps) {
    Queue *first = threads->queues, *end = first + threads->count, *own = first;
    while (own + 1 < end && own->posted == own->added)
        own++;
    for (Queue *queue = end - 1; queue > own; queue--)
        post(queue, false);
    bool has_own = post(own, helps);
    if (first->ready && !helps)
        wake(first);
    else
        wake_children(threads, first);
    if (own != first)
        wake_children(threads, own);
    size_t frames = helps ? CALLER_FRAMES : 0, position;
    if (has_own)
        frames = work(threads, own, own->added, frames);
    /* A thread that has not started by now has no core, so the caller takes its queue too. */
    for (Queue *queue = first; helps && queue < end; queue++) {
        if (frames && claim(queue, &position)) {
            wake_children(threads, queue);
            frames = work(threads, queue, position, frames);
        }
        wake(queue);
    }
}

/* Whether any queue from `first` up to `end` has got to where it is awaited. */
static bool has_arrived(const Queue *first, const Queue *end) {
    for (; first < end; first++)
        if (first->awaited && first->finished >= first->awaited)
            return true;
    return false;
}

static void await(Threads *threads, Queue *first, Queue *end) {
    int64_t spin_end = now(CLOCK_MONOTONIC) + SPIN_NANOSECONDS;
    while (!has_arrived(first, end) && now(CLOCK_MONOTONIC) < spin_end)
        sched_yield();
    if (!has_arrived(first, end)) {
        int64_t until = now(CLOCK_REALTIME) + SLEEP_NANOSECONDS;
        struct timespec deadline = {until / NANOSECONDS, until % NANOSECONDS};
        pthread_mutex_lock(&threads->lock);
        if (!has_arrived(first, end))
            pthread_cond_timedwait(&threads->progress, &threads->lock, &deadline);
        pthread_mutex_unlock(&threads->lock);
    }
    for (; first < end; first++)
        first->awaited = 0;
}

bool threads_wait(Threads *threads, Queue *queue, size_t position) {
    if (queue->finished < position) {
        queue->awaited = position;
        await(threads, queue, queue + 1);
    }
    return queue->finished >= position;
}

/* If the queues have finished `count` between them, one of them has finished its share. */
void threads_wait_for_any(Threads *threads, size_t count) {
    Queue *first = threads->queues, *end = first + threads->count;
    size_t busy = 0;
    for (Queue *queue = first; queue < end; queue++)
        busy += queue->collected != queue->added;
    for (Queue *queue = first; queue < end; queue++)
        if (queue->collected != queue->added) {
            size_t share = queue->collected + (count + busy - 1) / busy;
            queue->awaited = share < queue->added ? share : queue->added;
        }
    await(threads, first, end);
}
