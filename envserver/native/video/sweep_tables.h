/* Objects as bit masks: pixel `x` of a line is bit `x % 32` of lane `x / 32`.
 *
 * An object is a pattern that repeats every 32 pixels, rotated to its place, and cut down to the
 * pixels that its copies cover. */
#ifndef ENVSERVER_SWEEP_TABLES_H
#define ENVSERVER_SWEEP_TABLES_H

#include "../chips/tia_rules.h"
#include "sweep.h"

enum { LANE_PIXELS = 32, USED_LANES = LINE_PIXELS / LANE_PIXELS, ZOOMS = 3, SIZES = COPY_BITS + 1 };

typedef uint32_t Mask __attribute__((vector_size(32), aligned(32)));

typedef struct {
    Mask from[LINE_PIXELS + 1];         /* the pixels from this one on */
    Mask covers[2][SIZES][LINE_PIXELS]; /* by whether the first copy is hidden, size and place */
    Mask fields[2][3][256];             /* by mirroring, register and value */
    uint32_t patterns[ZOOMS][2][256];   /* by zoom, reflection and graphic */
    uint8_t zooms[SIZES];
} SweepTables;

extern SweepTables sweep_tables;

#endif
