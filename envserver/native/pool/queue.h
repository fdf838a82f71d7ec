/* A shard's queue: the orders that wait for it, and the envs that it has finished.
 *
 * Whoever plays a shard must first claim it. Any thread may take an order from any queue. The
 * pool's caller, of which there is one at a time, adds the orders and reaps the finished envs.
 */
#ifndef ENVSERVER_POOL_QUEUE_H
#define ENVSERVER_POOL_QUEUE_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CACHE_LINE_PAIR = 128 };

typedef struct {
    uint8_t *out; /* where the stack goes afterwards, or NULL */
    uint32_t env;
    uint8_t kind;
    uint8_t choice;       /* a step's action, or a reset's rule */
    bool newest_only : 1; /* whether `out` is for one frame */
    bool has_seed : 1, has_strength : 1;
    bool may_move : 1; /* it takes long enough for another shard to gain by taking the env */
} Order;

/* Positions count entries since the start, and never go back. Fields are grouped by who writes
 * them, so that no two threads write to one cache line without need. */
typedef struct {
    _Alignas(CACHE_LINE_PAIR) Order *orders; /* a ring */
    uint32_t *done;                          /* a ring of envs */
    size_t room;                             /* of each ring, and the most envs of the shard */

    _Alignas(CACHE_LINE_PAIR) size_t added, posted, reaped; /* the caller's own */

    _Alignas(CACHE_LINE_PAIR) pthread_mutex_t lock; /* guards each change of the next five */
    atomic_size_t waiting;                          /* orders that are posted, and not taken */
    size_t taken;
    atomic_bool claimed;
    atomic_bool ready;    /* nobody has claimed the shard, and somebody should */
    atomic_bool sleeping; /* its thread waits for `wake_up` */
    pthread_cond_t wake_up;
    atomic_size_t envs; /* that are in the shard */
    bool spins;         /* its thread's own */

    _Alignas(CACHE_LINE_PAIR) atomic_size_t finished; /* written by whoever has the claim */
    atomic_size_t awaited;                            /* the position that wakes the caller, or 0 */
} Queue;

/* Call `queue_free` whatever this returns. */
bool queue_open(Queue *queue, size_t room);
void queue_free(Queue *queue);

/* For an env of this shard that has no other order. No thread sees it before it is posted. */
void queue_add(Queue *queue, Order order);

/* Shows the added orders, if any, and makes the queue ready unless it is claimed. With `to_claim`,
 * the caller takes the claim at once if it is free, and this says so. */
bool queue_post(Queue *queue, bool to_claim);

/* Succeeds only if the queue is ready. */
bool queue_claim(Queue *queue);
void queue_release(Queue *queue);

/* Takes the oldest order, if there is one. For `another_shard`, it must be one that may move. */
bool queue_take(Queue *queue, Order *order, bool another_shard);

/* Returns whether the caller waits for just this. */
bool queue_finish(Queue *queue, size_t env);

/* Fetches what reaping reads, so that the waits for many queues overlap. */
void queue_prefetch(const Queue *queue);

/* Gives the next finished env, or returns false. */
bool queue_reap(Queue *queue, size_t *env);

/* For the queue's own thread: sleeps until it is woken, unless it is ready or `*closed`. */
void queue_sleep(Queue *queue, const atomic_bool *closed);

/* Wakes the queue's thread if the queue is ready. */
void queue_wake(Queue *queue);

#endif
