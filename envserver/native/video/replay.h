/* Replays logged writes through the line cache, one whole line at a time.
 *
 * Most lines are the same as in an earlier frame. So before any hash lookup, a line is compared
 * with the same row of the frame before last, and then with that of the last frame. */
#ifndef ENVSERVER_REPLAY_H
#define ENVSERVER_REPLAY_H

#include "line_cache.h"

/* The log must end in WRITE_GROUP of these. */
static const Write END_OF_LOG = UINT32_MAX;

/* What will probably be done with a frame's picture. This affects only speed: a shown frame is
 * drawn at once, a kept one when its pixels are wanted, and a skipped one only if it has to be. */
typedef enum { FRAME_KEPT, FRAME_SHOWN, FRAME_SKIPPED } FrameUse;

typedef struct {
    const Write *log;     /* advanced past the writes that are replayed */
    Ref registers;        /* the TIA's registers in the cache, or 0; updated */
    uint32_t top;         /* the line of the picture's first row */
    int y, end;           /* replay from row `y` up to, but not including, `end` */
    Ref *results;         /* the picture to fill in, which holds the frame before last */
    const Ref *previous;  /* the last frame's picture */
    uint8_t *miss_scores; /* for each row, how badly it has been missing the cache */
    FrameUse frame_use;
} Replay;

/* Call once for each frame that is not skipped. */
void replay_start_frame(uint8_t *miss_scores);

void replay_lines(LineCache *cache, Tia *tia, Replay *replay);

/* Copies the writes of one line, with their cycles counted from its start, and pads them as in
 * LineWrites. Returns how many there are. `writes` needs room for MOST_PADDED_WRITES. */
int gather_line(const Write *log, uint32_t line, Write *writes);

#endif
