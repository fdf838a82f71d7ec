#include "queue.h"

#include <assert.h>
#include <stdlib.h>

bool queue_open(Queue *queue, size_t room) {
    size_t lines = room * (sizeof(Order) + sizeof(uint32_t)) / CACHE_LINE_PAIR + 1;
    Order *orders = aligned_alloc(CACHE_LINE_PAIR, lines * CACHE_LINE_PAIR);
    *queue = (Queue){.orders = orders,
                     .done = orders ? (uint32_t *)(orders + room) : NULL,
                     .room = room,
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .wake_up = PTHREAD_COND_INITIALIZER};
    return orders;
}

/* The locks hold no resources. They are not destroyed, since in the child of a fork that would wait
 * for threads which only the parent has. */
void queue_free(Queue *queue) {
    free(queue->orders);
}

void queue_add(Queue *queue, Order order) {
    assert(queue->added - queue->posted + queue->waiting < queue->room);
    queue->orders[queue->added++ % queue->room] = order;
}

bool queue_post(Queue *queue, bool to_claim) {
    pthread_mutex_lock(&queue->lock);
    queue->waiting = queue->added - queue->taken;
    bool won = to_claim && !queue->claimed;
    if (won)
        queue->claimed = true;
    queue->ready = !queue->claimed;
    pthread_mutex_unlock(&queue->lock);
    queue->posted = queue->added;
    return won;
}

bool queue_claim(Queue *queue) {
    if (!queue->ready)
        return false;
    pthread_mutex_lock(&queue->lock);
    bool won = queue->ready;
    if (won) {
        queue->claimed = true;
        queue->ready = false;
    }
    pthread_mutex_unlock(&queue->lock);
    return won;
}

void queue_release(Queue *queue) {
    pthread_mutex_lock(&queue->lock);
    queue->claimed = false;
    queue->ready = queue->waiting;
    pthread_mutex_unlock(&queue->lock);
}

bool queue_take(Queue *queue, Order *order, bool another_shard) {
    if (!queue->waiting)
        return false;
    pthread_mutex_lock(&queue->lock);
    const Order *oldest = &queue->orders[queue->taken % queue->room];
    bool found = queue->waiting && (!another_shard || oldest->may_move);
    if (found) {
        *order = *oldest;
        queue->taken++;
        queue->waiting--;
    }
    pthread_mutex_unlock(&queue->lock);
    return found;
}

bool queue_finish(Queue *queue, size_t env) {
    size_t position = queue->finished;
    queue->done[position++ % queue->room] = (uint32_t)env;
    queue->finished = position;
    return position == queue->awaited;
}

void queue_prefetch(const Queue *queue) {
    __builtin_prefetch(&queue->finished);
    __builtin_prefetch(&queue->done[queue->reaped % queue->room]);
}

bool queue_reap(Queue *queue, size_t *env) {
    if (queue->reaped == queue->finished)
        return false;
    *env = queue->done[queue->reaped++ % queue->room];
    return true;
}

void queue_sleep(Queue *queue, const atomic_bool *closed) {
    pthread_mutex_lock(&queue->lock);
    queue->sleeping = true;
    if (!queue->ready && !*closed)
        pthread_cond_wait(&queue->wake_up, &queue->lock);
    queue->sleeping = false;
    pthread_mutex_unlock(&queue->lock);
}

void queue_wake(Queue *queue) {
    if (queue->ready && queue->sleeping)
        pthread_cond_signal(&queue->wake_up);
}
