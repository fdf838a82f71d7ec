/* A sweep moves the beam along one scanline. It applies the line's writes, and finds its collisions
 * and its pixels. This is the only code that draws, and the line cache remembers its results. */
#ifndef ENVSERVER_SWEEP_H
#define ENVSERVER_SWEEP_H

#include "../cpu_features.h"
#include "stale_masks.h"

enum {
    WHOLE_LINE = LINE_CLOCKS + 1, /* a clock past the end, which closes the line */
    MOST_LINE_WRITES = 40,        /* BRK is the fastest writer: three in seven cycles */
};

static_assert(MOST_LINE_WRITES >= 3 * (LINE_CYCLES / 7 + 2), "a line of BRKs must fit");

/* A whole line, or a part of one. */
typedef struct {
    const Write *writes; /* their cycles count from the start of the line */
    int count;
    int from, to;      /* clocks; a write that takes effect after `to` moves the beam further */
    bool hmove_blanks; /* whether an HMOVE blacks out pixels in this game */
    bool is_last;      /* the picture's last line is never closed */
    StaleMasks *stale_masks; /* NULL if there are none. The sweep keeps them up to date */
} Segment;

/* In both, `row` is NULL if no pixels are wanted. */
typedef struct {
    /* Returns the clock that the beam stops on. Pixels that it does not reach are left alone. */
    int (*segment)(Tia *tia, const Segment *segment, uint8_t *row);
    /* The usual segment: a whole line, with no stale masks. It leaves the TIA at the next one. */
    void (*line)(Tia *tia, const Write *writes, int count, bool hmove_blanks, uint8_t *row);
} Sweep;

extern const Sweep SWEEP_PORTABLE, SWEEP_AVX2;

/* Fills the tables. Call it once, before anything else here. */
void sweep_prepare(void);

#endif
