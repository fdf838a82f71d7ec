/* Objects as bit masks: pixel `x` of a line is bit `x % 32` of lane `x / 32`.
 *
 * An object's mask is a pattern that repeats every 32 pixels. It is rotated to the object's
 * position, and then cut down to its coverage: the pixels on which its copies lie. */
#ifndef ENVSERVER_SWEEP_TABLES_H
#define ENVSERVER_SWEEP_TABLES_H

#include "../chips/tia_rules.h"
#include "sweep.h"

enum {
    LANE_PIXELS = 32,
    USED_LANES = LINE_PIXELS / LANE_PIXELS,
    SCALES = 3,
    SIZES = COPY_BITS + 1
};

typedef uint32_t Mask __attribute__((vector_size(32), aligned(32)));

static_assert(LINE_PIXELS % LANE_PIXELS == 0, "a pattern must wrap round the line without a seam");
static_assert(USED_LANES == 5, "`overlap` and the unrolled loops spell out five lanes");

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The native engine needs a little-endian processor."
#endif

typedef struct {
    Mask from[LINE_PIXELS + 1];           /* this pixel and all to its right */
    Mask coverage[2][SIZES][LINE_PIXELS]; /* by first_copy_hidden, NUSIZ and position */
    Mask playfields[2][3][256];           /* by reflection, register and value */
    uint32_t patterns[SCALES][2][256];    /* by scale, reflection and graphic */
    uint64_t spread[256];                 /* a byte of ones for each bit */
    uint8_t scales[SIZES];
} SweepTables;

extern SweepTables sweep_tables;

#endif
