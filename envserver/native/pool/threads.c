#include "threads.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>

enum {
    /* Waking a thread costs as much as a step of an env. So a thread that has nothing to do spins
     * for this long before it sleeps, and yields its core to anyone who wants it meanwhile. */
    SPIN_NANOSECONDS = 500000,
    /* A shard's last order is left to it for this long, since moving an env costs half a step. */
    PATIENCE_NANOSECONDS = 100000,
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

bool threads_open(Threads *threads, size_t count, size_t room) {
    threads->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    threads->progress = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    bool opened = (threads->queues = aligned_alloc(CACHE_LINE_PAIR, count * sizeof(Queue)));
    while (opened && threads->count < count)
        opened = queue_open(&threads->queues[threads->count++], room);
    return opened;
}

void threads_free(Threads *threads) {
    for (size_t index = 0; index < threads->count; index++)
        queue_free(&threads->queues[index]);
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

/* Waking */

static void wake_caller(Threads *threads) {
    if (!threads->caller_sleeps)
        return;
    pthread_mutex_lock(&threads->lock);
    pthread_mutex_unlock(&threads->lock); /* the caller is now asleep, or has seen the progress */
    pthread_cond_signal(&threads->progress);
}

/* The threads wake each other as a binary tree, so that the caller's cost does not grow. A child
 * that has nothing to do is passed over. */
static void wake_children(Threads *threads, const Queue *queue) {
    size_t first = 2 * (size_t)(queue - threads->queues) + 1;
    for (size_t child = first; child < first + 2 && child < threads->count; child++)
        if (threads->queues[child].ready)
            queue_wake(&threads->queues[child]);
        else
            wake_children(threads, &threads->queues[child]);
}

/* Stealing */

/* What to do about a shard that has orders, and whose thread has yet to start on them. */
typedef enum { LEAVE_UNCLAIMED, ROB_UNCLAIMED, PREFER_UNCLAIMED } Manner;

/* The next shard that has several orders waiting, or else one that has any, or NULL. */
static Queue *find_victim(Threads *threads, const Queue *own, Manner manner) {
    Queue *found = NULL;
    for (size_t turn = 1; turn < threads->count; turn++) {
        Queue *queue = &threads->queues[((size_t)(own - threads->queues) + turn) % threads->count];
        size_t waiting = queue->waiting;
        if (!waiting || (manner == LEAVE_UNCLAIMED && !queue->claimed))
            continue;
        if (waiting > 1)
            return queue;
        found = queue;
    }
    return found;
}

/* Takes an order from another shard, and moves its env into this one. */
static bool steal(Threads *threads, Queue *own, Manner manner, Order *order) {
    int64_t patience_end = 0;
    for (Queue *victim; own->envs < own->room && !own->waiting && !threads->closed &&
                        (victim = find_victim(threads, own, manner));) {
        if (manner == PREFER_UNCLAIMED && victim->ready)
            return false;
        if (victim->waiting < 2 && victim->envs < own->envs + 2) {
            int64_t time = now(CLOCK_MONOTONIC);
            patience_end = patience_end ? patience_end : time + PATIENCE_NANOSECONDS;
            if (time < patience_end) {
                sched_yield();
                continue;
            }
        }
        if (queue_take(victim, order, true)) {
            threads->move(threads->pool, order->env, own - threads->queues);
            victim->envs--;
            own->envs++;
            return true;
        }
        if (victim->waiting)
            return false;
    }
    return false;
}

/* Playing */

static void count_finished(Threads *threads, size_t *finished) {
    if (*finished && (threads->unfinished -= *finished) == 0)
        wake_caller(threads);
    *finished = 0;
}

/* Works in a claimed shard until nothing is left, or for about so many frames, and lets go of it.
 * Returns the frames that are left. */
static size_t work(Threads *threads, Queue *queue, Manner manner, size_t frames) {
    size_t finished = 0;
    for (Order order; frames && !threads->closed; finished++) {
        if (!queue_take(queue, &order, false)) {
            count_finished(threads, &finished);
            if (!steal(threads, queue, manner, &order))
                break;
        }
        size_t played = threads->work(threads->pool, &order);
        frames -= played < frames ? played : frames;
        if (queue_finish(queue, order.env))
            wake_caller(threads);
    }
    count_finished(threads, &finished);
    queue_release(queue);
    return frames;
}

/* It spins only if its last wait was short, so it takes nothing from a learner that is slower. */
static void wait_for_work(Threads *threads, Queue *queue) {
    int64_t spin_end = now(CLOCK_MONOTONIC) + SPIN_NANOSECONDS;
    while (queue->spins && !queue->ready && !threads->closed && now(CLOCK_MONOTONIC) < spin_end)
        sched_yield();
    if (queue->ready)
        return;
    queue_sleep(queue, &threads->closed);
    queue->spins = now(CLOCK_MONOTONIC) < spin_end;
}

void threads_serve(Threads *threads, Queue *queue) {
    while (!threads->closed)
        if (queue_claim(queue)) {
            wake_children(threads, queue);
            work(threads, queue, queue->waiting ? LEAVE_UNCLAIMED : ROB_UNCLAIMED, SIZE_MAX);
        } else {
            wait_for_work(threads, queue);
        }
}

/* The caller */

/* Posts all queues but `own`. If some have many orders, those with none are called on to steal. */
static void post_others(Threads *threads, const Queue *own) {
    Queue *first = threads->queues, *end = first + threads->count;
    size_t added = 0, spare = 0;
    for (const Queue *queue = first; queue < end; queue++) {
        size_t count = queue->added - queue->posted;
        added += count;
        spare += count ? (count - 1) / 2 : 0;
    }
    if (!added)
        return;
    threads->unfinished += added;
    for (Queue *queue = end; queue-- > first;) {
        bool invited = spare && queue->added == queue->posted;
        spare -= invited;
        if (queue != own && (invited || queue->added != queue->posted))
            queue_post(queue, false);
    }
}

void threads_post(Threads *threads, bool helps) {
    Queue *first = threads->queues, *end = first + threads->count, *own = first;
    while (own + 1 < end && own->posted == own->added)
        own++;
    post_others(threads, own);
    bool has_own = own->posted != own->added && queue_post(own, helps);
    queue_wake(first);
    if (helps || !first->ready)
        wake_children(threads, first);
    if (own != first)
        wake_children(threads, own);
    size_t frames = helps ? CALLER_FRAMES : 0;
    if (has_own)
        frames = work(threads, own, PREFER_UNCLAIMED, frames);
    /* A thread that has not started by now has no core, so the caller takes its whole shard. */
    for (Queue *queue = first; helps && queue < end; queue++) {
        if (frames && queue_claim(queue)) {
            wake_children(threads, queue);
            frames = work(threads, queue, PREFER_UNCLAIMED, frames);
        }
        queue_wake(queue);
    }
}

static size_t unreaped(const Threads *threads) {
    size_t count = 0;
    for (const Queue *queue = threads->queues; queue < threads->queues + threads->count; queue++)
        count += queue->finished - queue->reaped;
    return count;
}

static bool has_enough(const Threads *threads, size_t count, bool all) {
    return !threads->unfinished || (!all && unreaped(threads) >= count);
}

/* If the shards finish so many more between them, one of them has finished its share. This asks
 * each to wake the caller then, and returns false if it has come too late for one. */
static bool await_shares(Threads *threads, size_t count) {
    Queue *first = threads->queues, *end = first + threads->count;
    size_t have = 0;
    for (Queue *queue = first; queue < end; queue++)
        have += (queue->awaited = queue->finished) - queue->reaped;
    size_t share = have < count ? (count - have + threads->count - 1) / threads->count : 0;
    bool in_time = true;
    for (Queue *queue = first; queue < end; queue++) {
        queue->awaited += share;
        in_time &= queue->finished < queue->awaited;
    }
    return in_time;
}

int64_t threads_deadline(void) {
    return now(CLOCK_MONOTONIC) + SLEEP_NANOSECONDS;
}

bool threads_wait(Threads *threads, size_t count, bool all, bool spins, int64_t deadline) {
    if (now(CLOCK_MONOTONIC) >= deadline)
        return false;
    int64_t spin_end = now(CLOCK_MONOTONIC) + spins * SPIN_NANOSECONDS;
    while (!has_enough(threads, count, all) && now(CLOCK_MONOTONIC) < spin_end)
        sched_yield();
    if (has_enough(threads, count, all))
        return true;
    int64_t until = now(CLOCK_REALTIME) + deadline - now(CLOCK_MONOTONIC);
    struct timespec end = {until / NANOSECONDS, until % NANOSECONDS};
    pthread_mutex_lock(&threads->lock);
    threads->caller_sleeps = true;
    bool enough = false;
    for (bool late = false; !enough && !late;) {
        bool may_sleep = all || await_shares(threads, count);
        if (!(enough = has_enough(threads, count, all)) && may_sleep)
            late = pthread_cond_timedwait(&threads->progress, &threads->lock, &end);
    }
    threads->caller_sleeps = false;
    pthread_mutex_unlock(&threads->lock);
    return enough;
}
