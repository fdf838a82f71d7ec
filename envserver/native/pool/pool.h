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

/* The host's arrays, each with an entry for each env. All but the table may be NULL. */
typedef struct {
    Record *table;
    uint8_t *ram, *rgb, *stacks;
} Outputs;

/* An env's move pushes one frame onto its stack, or two if it resets in the same step. */
enum { MOST_PUSHES = 2 };

typedef struct {
    _Alignas(CACHE_LINE_PAIR) Seed seed; /* of an order that has one */
    float strength;                      /* likewise */
    uint8_t *state; /* what to check or load. A save makes one, which the caller frees */
    size_t state_size;
    const char *fault;               /* of the latest move. Saving or checking a state leaves it */
    size_t entry_bytes[MOST_PUSHES]; /* of its latest move. The second is 0 if it had one push */
    const Painter *rgb_painter;
    Env env;
} Slot;

/* What the caller knows of an env. With these it gives a step without touching the env's slot. */
typedef struct {
    uint32_t shard;
    uint8_t actions; /* how many it has */
    bool busy;
    bool collected; /* it joins `finished` when it is reaped */
} Ticket;

typedef struct {
    Rules rules;
    Batch *batch;
    size_t count;
    Slot *slots;
    Stacks stacks;
    bool non_temporal;
    Outputs latest; /* after each env's latest move */
    Outputs final;  /* at the end of its latest episode, if a reset in the same step covered that */
    size_t rgb_size;
    uint8_t *deltas; /* room for each env's entries, or NULL if the host wants none */
    size_t entry_room;
    atomic_bool has_faults;
    Threads threads;

    /* Only the caller uses the rest. */
    char apart[CACHE_LINE_PAIR];
    Ticket *tickets;
    size_t busy_count;
    uint32_t *finished; /* collected envs, until the host empties this */
    size_t finished_count;
} Pool;

/* `pool` has its rules and the shape of its stacks, and is otherwise zeros. Afterwards it needs its
 * arrays, and every env its actions and an ORDER_OPEN. */
bool pool_open(Pool *pool, Batch *batch, bool with_deltas);
void pool_free(Pool *pool);

/* Whether an env that is not busy may take this step. */
bool pool_can_step(const Pool *pool, size_t env, uint64_t action);

/* Queues an order for an env that is not busy. `threads_post` starts it. */
void pool_add(Pool *pool, Order order, bool collected);

/* Notes which envs have finished their orders. Until then they are busy. */
void pool_reap(Pool *pool);

/* The delta's entry for one of an env's latest pushes. */
uint8_t *pool_entry(const Pool *pool, size_t env, int push);

#endif
