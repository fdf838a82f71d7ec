/* The queues from which a pool's threads take their envs.
 *
 * A shard's consoles share caches that are not thread-safe, so whoever works on its queue first
 * claims the shard. That is its own thread, or the caller's while it waits. The host starts the
 * threads, if it wants any. All functions but `threads_serve` are for one caller at a time.
 */
#ifndef ENVSERVER_POOL_THREADS_H
#define ENVSERVER_POOL_THREADS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CACHE_LINE_PAIR = 128 };

/* Its positions count entries since the start, and never go back. */
typedef struct {
    _Alignas(CACHE_LINE_PAIR) uint32_t *envs; /* a ring */
    size_t capacity;
    size_t added, collected; /* by the caller */

    pthread_mutex_t lock; /* guards `posted`, `claimed`, and each change of the next two */
    pthread_cond_t wake_up;
    size_t posted;
    bool claimed;
    atomic_bool ready;    /* entries are posted, and nobody has claimed the shard */
    atomic_bool sleeping; /* its thread waits for `wake_up` */
    bool spins;           /* its thread's own */

    _Alignas(CACHE_LINE_PAIR) atomic_size_t finished; /* written by whoever has the claim */
    atomic_size_t awaited;                            /* the position that wakes the caller, or 0 */
} Queue;

typedef struct {
    Queue *queues;
    size_t count;
    size_t (*work)(void *pool, size_t env); /* returns about how many frames it has played */
    void *pool;
    atomic_bool closed;
    pthread_mutex_t lock;
    pthread_cond_t progress;
} Threads;

/* `threads` has its `work` and `pool`, and is otherwise zeros. Each queue has room for two entries
 * of each of its envs: one that is finished and not yet collected, and the next. */
bool threads_open(Threads *threads, const size_t *envs, size_t count);
void threads_free(Threads *threads);

/* Has every thread stop after its present env, and waits for that. */
void threads_close(Threads *threads);

/* Works on a queue, and sleeps while it is empty, until `threads_close`. */
void threads_serve(Threads *threads, Queue *queue);

/* Returns the position at which the entry is finished. No thread sees it before it is posted. */
size_t queue_add(Queue *queue, size_t env);

/* Gives the threads what has been added. With `helps`, the caller works on it too, for a short
 * while at most, so that its host can look for signals. */
void threads_post(Threads *threads, bool helps);

/* Waits a short while at most, and returns whether the queue has finished up to `position`. */
bool threads_wait(Threads *threads, Queue *queue, size_t position);

/* Waits a short while at most, or until so many more entries than were collected may be finished.
 */
void threads_wait_for_any(Threads *threads, size_t count);

#endif
