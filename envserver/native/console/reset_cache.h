/* Most games clear their RAM as they start. So a few frames into a reset, the board is usually as
 * it was in an earlier one, and the rest of the reset is then the same too. In about half of the
 * games the timer's random start leaves a trace, which makes 75 such states.
 *
 * The cache also has the state after loading the ROM. Threads share it. */
#ifndef ENVSERVER_CONSOLE_RESET_CACHE_H
#define ENVSERVER_CONSOLE_RESET_CACHE_H

#include <pthread.h>

#include "console_state.h"

enum { KNOWN_RESETS = 160 };

typedef struct KnownReset KnownReset;
typedef struct KnownLoad KnownLoad;

typedef struct {
    _Atomic(KnownLoad *) load; /* it is set once */
    pthread_rwlock_t lock;     /* guards the rest */
    KnownReset *known[KNOWN_RESETS];
    uint32_t hashes[KNOWN_RESETS];
    size_t added;
} ResetCache;

void reset_cache_open(ResetCache *cache);
void reset_cache_free(ResetCache *cache);

/* If the end of loading the ROM is known, this puts it into `state`, and returns true. */
bool reset_cache_load(ResetCache *cache, ConsoleState *state, uint64_t *sticky_draws);

/* `state` is the end of loading the ROM, to which no random number has made a difference. */
void reset_cache_add_load(ResetCache *cache, ConsoleState *state, uint64_t sticky_draws);

/* Notes all that the rest of a reset depends on. Returns NULL when out of memory. The result must
 * be given to one of the next two functions, or to `free`. */
KnownReset *reset_cache_key(Board *board, int mode, int difficulty);

/* If the reset is known, this puts its end into `state`, frees the key, and returns true. */
bool reset_cache_finish(ResetCache *cache, KnownReset *key, ConsoleState *state,
                        uint64_t *sticky_draws);

/* `state` is the reset's end, to which no random number has made a difference. */
void reset_cache_add(ResetCache *cache, KnownReset *key, ConsoleState *state,
                     uint64_t sticky_draws);

#endif
