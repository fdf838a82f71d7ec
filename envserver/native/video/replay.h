/* Takes logged writes through the line cache, a whole line at a time. */
#ifndef ENVSERVER_REPLAY_H
#define ENVSERVER_REPLAY_H

#include "lines.h"

/* The log must end in WRITE_GROUP of these. */
static const Write END_OF_LOG = UINT32_MAX;

/* What is likely to become of a frame. A skipped one may leave sketches in its picture. */
typedef enum { FRAME_KEPT, FRAME_SHOWN, FRAME_SKIPPED } FrameFate;

typedef struct {
    const Write *log;   /* moved past the writes that are used */
    Ref look;           /* the chip's, if known; set to the one it ends with, if known */
    uint32_t top;       /* the line of the picture's first row */
    int y, end;         /* the rows to do */
    Ref *outcomes;      /* by row, filled in. What they held before is the first guess at each */
    const Ref *guesses; /* the second guess */
    uint8_t *novelty;   /* by row: rises while it is new to the cache */
    int side;           /* which of the two pictures this is */
    FrameFate fate;
} Replay;

/* Call once a frame. */
void replay_start_frame(LineCache *cache, uint8_t *novelty);

void replay_lines(LineCache *cache, Tia *tia, Replay *replay);

/* Copies the writes of one line, with cycles from its start, and pads them as a script's are.
 * Returns how many there are. `writes` needs room for MOST_LINE_WRITES + WRITE_GROUP. */
int gather_line(const Write *log, uint32_t line, Write *writes);

#endif
