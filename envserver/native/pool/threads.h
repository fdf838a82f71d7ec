/* Runs the shards of a pool on threads, inside the learner's process.
 *
 * Each shard has a queue, and a thread that Python starts and that spends its life in
 * `threads_serve`. That returns only when Python is needed: for an env whose step was not ordinary,
 * or for a task such as a reset. Ordinary steps so run without the GIL.
 *
 * A shard's consoles share caches that are not thread-safe, so whoever works on its queue first
 * claims the shard. That is its own thread, or the learner's during `threads_step_all`. All the
 * other functions are the learner's, and one thread at a time may call them.
 *
 * A job is some steps of one shard, or one task. Each shard does its jobs in order.
 */
#ifndef ENVSERVER_THREADS_H
#define ENVSERVER_THREADS_H

#include <pthread.h>
#include <stdatomic.h>

#include "stacks.h"
#include "step.h"

/* What `threads_serve` returns, if not the row of an env that needs the episode rules. */
enum { SERVE_TASK = -1, SERVE_CLOSED = -2 };

enum { CACHE_LINE_PAIR = 128 };

typedef struct {
    int32_t row; /* or SERVE_TASK */
    uint8_t action;
    bool ends_job;
    uint8_t *out; /* where the env's stack goes, or NULL */
} QueueEntry;

typedef struct {
    _Alignas(CACHE_LINE_PAIR) Stepper *stepper;
    Stacks stacks;
    size_t first_env;

    QueueEntry *queue; /* a ring with room for a step of each env, and a task */
    size_t capacity;
    size_t added;        /* entries written by the learner, posted or not */
    uint64_t jobs_added; /* by the learner */

    pthread_mutex_t lock; /* guards `posted`, `claimed`, and each change of the next two */
    pthread_cond_t wake_up;
    size_t posted;
    bool claimed;
    atomic_bool ready;    /* entries are posted, and nobody has claimed the shard */
    atomic_bool sleeping; /* its thread waits for `wake_up` */

    /* These are written by whoever has the claim. */
    atomic_size_t finished; /* entries */
    _Atomic uint64_t jobs_done;
    bool needs_rules; /* the next entry has been played, and was not ordinary */

    /* These are its thread's own. */
    bool in_python, spins;
} ShardQueue;

typedef struct {
    ShardQueue *shards;
    size_t shard_count;
    Table table;              /* the whole pool's, to which ordinary results are copied */
    uint8_t (*ram)[RAM_SIZE]; /* likewise, or NULL */
    bool autoreset;
    uint64_t steps, jobs_added;
    atomic_bool closed;

    _Alignas(CACHE_LINE_PAIR) _Atomic uint64_t jobs_done;
    _Atomic uint64_t awaited; /* the value of `jobs_done` for which the learner sleeps, or 0 */
    pthread_mutex_t lock;
    pthread_cond_t progress;
} Threads;

/* Both return false or NULL when out of memory. The stepper and the arrays must outlive them. */
Threads *threads_new(size_t shard_count, Table table, uint8_t (*ram)[RAM_SIZE], bool autoreset);
bool threads_add_shard(Threads *threads, Stepper *stepper, Stacks stacks, size_t first_env);

/* No thread may be in `threads_serve` any more, except in the child of a fork. */
void threads_free(Threads *threads);

/* Has every thread stop after its present env, and return SERVE_CLOSED. */
void threads_close(Threads *threads);

/* A job is added an entry at a time, and then posted. The queue must have room. */
size_t threads_room(const ShardQueue *shard);
void threads_add(ShardQueue *shard, int32_t row, uint8_t action, uint8_t *out);
void threads_post(Threads *threads, ShardQueue *shard);

/* Whether no job is out, and every env may step. */
bool threads_can_step_all(const Threads *threads);

/* Posts the job that has been added to every shard, and works on them too. Returns whether they
 * are all done: it comes back early from a long step, so that Python can see signals. */
bool threads_step_all(Threads *threads);

/* Waits a short while at most, and returns whether `jobs_done` has reached `wanted`. */
bool threads_wait(Threads *threads, uint64_t wanted);

/* Works on a shard's queue, and sleeps while it is empty. Once Python has done what this returned
 * for, it calls again. */
int32_t threads_serve(Threads *threads, ShardQueue *shard);

#endif
