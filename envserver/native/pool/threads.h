/* Which thread plays which env, and when threads sleep.
 *
 * Each shard has a thread of its own, which the host starts if it wants any. The caller's thread
 * helps while it waits. A thread that runs out of orders takes one from a busier shard, and the env
 * then stays with it. All functions but `threads_serve` are for one caller at a time.
 */
#ifndef ENVSERVER_POOL_THREADS_H
#define ENVSERVER_POOL_THREADS_H

#include "queue.h"

typedef struct {
    Queue *queues;
    size_t count;
    void *pool;
    size_t (*work)(void *pool,
                   const Order *order); /* returns about how many frames it has played */
    void (*move)(void *pool, size_t env, size_t shard);
    atomic_bool closed;
    char apart[CACHE_LINE_PAIR]; /* every thread reads the above for each env */

    /* Posted orders. A thread takes off those that it has finished only when it runs out. */
    atomic_size_t unfinished;
    atomic_bool caller_sleeps;
    pthread_mutex_t lock;
    pthread_cond_t progress;
} Threads;

/* `threads` has its `pool`, `work` and `move`, and is otherwise zeros. */
bool threads_open(Threads *threads, size_t count, size_t room);
void threads_free(Threads *threads);

/* Has every thread stop after its present env, and waits for that. */
void threads_close(Threads *threads);

/* Works on a queue, and sleeps while it is empty, until `threads_close`. */
void threads_serve(Threads *threads, Queue *queue);

/* Gives the threads what has been added. With `helps`, the caller works on it too, for a short
 * while at most, so that its host can look for signals. */
void threads_post(Threads *threads, bool helps);

/* When a caller that begins to wait now should come back to its host. */
int64_t threads_deadline(void);

/* Waits until `count` envs are there to be reaped, or returns false at the deadline. If that is
 * `all` that have orders, the threads wake the caller only once. */
bool threads_wait(Threads *threads, size_t count, bool all, bool spins, int64_t deadline);

#endif
