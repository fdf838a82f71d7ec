/* An env's seed, and the random stream from which it draws its no-ops, as each peer draws them.
 * atari/noops.py has the same streams in NumPy. */
#ifndef ENVSERVER_EPISODE_NOOPS_H
#define ENVSERVER_EPISODE_NOOPS_H

#include "../chips/twister.h"

enum { SEED_WORDS = 9 };

/* A number up to 2^256, with its lowest word first. */
typedef struct {
    uint32_t words[SEED_WORDS];
} Seed;

/* NumPy's PCG64, which hands out each of its numbers in two halves. */
typedef struct {
    unsigned __int128 state, increment;
    bool has_half;
    uint32_t half;
} Pcg;

typedef struct {
    bool hashed; /* Gymnasium's stream, and not that of the C++ peers */
    union {
        Pcg pcg;
        Twister twister;
    };
} NoopStream;

/* Starts the stream anew, and returns the seed for the console's sticky actions. */
uint32_t noops_seed(NoopStream *stream, const Seed *seed);

/* A number from 0 to `choices` - 1. */
uint32_t noops_draw(NoopStream *stream, uint32_t choices);

#endif
