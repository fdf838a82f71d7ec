/* The video chip as a frame sees it. The processor only logs its writes; they are applied when a
 * collision register is read, and when the processor stops.
 *
 * As in ALE, the chip draws and finds collisions only on the picture's lines, and only up to its
 * last access. Frames go to two pictures in turn, so what a short frame leaves shows the frame
 * before last.
 */
#ifndef ENVSERVER_VIDEO_H
#define ENVSERVER_VIDEO_H

#include "replay.h"

enum {
    MOST_FRAME_LINES = 343, /* a write after this many ends the frame, and is not logged */
    LOG_SIZE = MOST_FRAME_LINES * MOST_LINE_WRITES + WRITE_GROUP,
    GLANCES = UINT8_MAX + 1,
};

/* The saved part. */
typedef struct {
    Tia tia;
    uint32_t line;   /* the lines above this one are done */
    uint8_t clock;   /* how far along it the beam has come, if it is in the picture */
    uint8_t front;   /* which picture is being drawn: 0 or 1 */
    uint8_t shifted; /* a reset in mid-frame makes ALE draw the rest of it from line 0 */
    uint8_t unused;
} Raster;

typedef struct {
    Write *log_end;      /* where the next write goes */
    const Write *unread; /* the first write not yet applied */
    uint32_t touched;    /* the cycle of the last access that was not logged, or 0 */
    Ref look;            /* the chip's, if the last thing done to it was a replay; otherwise none */
    uint32_t first_line, height;
    FrameFate fate;
    LineCache *cache;
    Picture pictures[2];
    uint8_t novelty[PICTURE_ROWS]; /* see Replay */
    uint16_t glances[GLANCES];     /* the cycles of recent reads, each at its own low byte */
} Video;

/* Notes an access that is not logged. ALE draws up to each, which can show on a frame's last line.
 */
static inline void video_touch(Video *video, uint32_t cycle) {
    video->touched = cycle;
    video->glances[cycle % GLANCES] = (uint16_t)cycle;
}

void video_reset(Video *video, Raster *raster);

/* Turns to the other picture. Lines and cycles now count from `lines` further on. */
void video_start_frame(Raster *raster, uint32_t lines, bool tint);

/* Starts a run of the processor. `log` has room for LOG_SIZE, and is needed until `video_settle`.
 */
void video_open_log(Video *video, Write *log);

/* The two bits of a collision register. */
unsigned video_collisions(Video *video, Raster *raster, unsigned reg, uint32_t cycle);

/* Applies the log, and draws up to the last access. */
void video_settle(Video *video, Raster *raster);

/* Applies a write that comes too late in the frame for the log. */
void video_write_late(Video *video, Raster *raster, uint32_t cycle, unsigned reg, uint8_t value);

/* ALE dims the picture from the line on which an unfinished frame stands. */
void video_dim(Video *video, const Raster *raster, uint32_t cycle);

#endif
