/* A pool: Atari envs with their autoreset and frame stacks, played on any number of threads.
 *
 * It has one operation. The caller gives each of some envs an order, and starts them together. An
 * env's thread carries out its order, and writes the outputs that the host has asked for.
 */
#ifndef ENVSERVER_POOL_POOL_H
#define ENVSERVER_POOL_POOL_H

#include "../console/batch.h"
#include "../state/state.h"
#include "threads.h"

typedef enum {
    ORDER_STEP,
    ORDER_RESET,
    ORDER_OPEN,
    ORDER_READ,
    ORDER_SAVE,
    ORDER_CHECK,
    ORDER_LOAD
} OrderKind;

typedef struct {
    OrderKind kind;
    uint8_t choice; /* a step's action, or a reset's rule */
    bool has_seed;
    bool collected; /* `pool_collect` is to report the env */
    uint8_t *out;   /* where the stack goes after a step, a reset or a read, or NULL */
    uint8_t *state; /* what to check or load. A save makes one, which the caller frees */
    size_t state_size;
    Seed seed;
} Order;

/* The host's arrays, each with an entry for each env. All but the table may be NULL. */
typedef struct {
    int64_t *table; /* a row for each field, and a column for each env */
    uint8_t *ram, *rgb, *stacks;
} Outputs;

/* An env's move pushes one frame onto its stack, or two if it resets in the same step. */
enum { MOST_PUSHES = 2 };

typedef struct {
    _Alignas(CACHE_LINE_PAIR) Order order;
    const char *fault; /* of the latest move. Saving or checking a state leaves it */
    size_t delta_blocks[MOST_PUSHES];
    Batch *batch;
    const Painter *rgb_painter;
    Env env;
} Slot;

/* Only the caller uses these. */
typedef struct {
    Queue *queue;
    size_t position; /* at which its latest order is finished */
} Ticket;

typedef struct {
    Rules rules;
    size_t count;
    Slot *slots;
    Ticket *tickets;
    Stacks stacks;
    bool non_temporal;
    Outputs latest; /* after each env's latest move */
    Outputs final;  /* at the end of its latest episode, if a reset in the same step covered that */
    size_t rgb_size;
    uint8_t *deltas; /* room for each env's, or NULL if the host wants none */
    atomic_bool has_faults;
    Threads threads;
} Pool;

/* `pool` has its rules, stacks and outputs, and is otherwise zeros. Each batch is a shard, which
 * one thread plays. Afterwards every env needs its actions, and an ORDER_OPEN. */
bool pool_open(Pool *pool, Batch *const *batches, size_t shards, bool with_deltas);
void pool_free(Pool *pool);

bool pool_is_busy(const Pool *pool, size_t env);

/* Whether an env that is not busy may take this step. */
bool pool_can_step(const Pool *pool, size_t env, uint64_t action);

/* Queues the order that the caller has put into the env's slot. `threads_post` starts it. */
void pool_add(Pool *pool, size_t env);

/* Gives the next env that is to be collected and has finished, or returns false. */
bool pool_collect(Pool *pool, Queue *queue, size_t *env);

/* The delta of one of an env's latest pushes: its map, and then its `delta_blocks`. */
uint8_t *pool_delta(const Pool *pool, size_t env, int push);

#endif
