/* Sweeps the beam along a line: applies its writes, and finds its collisions and its pixels. */
#ifndef ENVSERVER_SWEEP_H
#define ENVSERVER_SWEEP_H

#include "../chips/tia.h"
#include "../cpu_features.h"

enum {
    WHOLE_LINE = LINE_CLOCKS + 1, /* a clock past the end, which closes the line */
    MOST_LINE_WRITES = 40,        /* BRK makes three in seven cycles */
};

typedef struct {
    const Write *writes; /* their cycles count from the start of the line */
    int count;
    int from, to; /* clocks; a write that shows later than `to` takes the beam further */
    bool combs;   /* whether an HMOVE blacks out pixels in this game */
    bool is_last; /* the picture's last line is never closed */
} Stretch;

/* Returns the clock that the beam stops on. `row` is NULL if no pixels are wanted; those that the
 * beam does not reach are left as they are. */
typedef int Sweep(Tia *tia, const Stretch *stretch, uint8_t *row);

Sweep sweep_portable;
#if AVX2_COMPILED
Sweep sweep_avx2;
#endif

/* Fills the tables. Call it once, before anything else here. */
void sweep_prepare(void);

#endif
