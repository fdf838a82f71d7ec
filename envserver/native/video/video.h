/* The TIA over the course of a frame. The processor only appends its writes to a log. The log is
 * applied when a collision register is read, and when the processor stops.
 *
 * As in ALE, the chip draws and finds collisions only on the lines of the picture, and only up to
 * its last access. Frames are drawn into two pictures in turn, so the rows that a short frame does
 * not reach still show the frame before last. */
#ifndef ENVSERVER_VIDEO_H
#define ENVSERVER_VIDEO_H

#include "replay.h"
#include "written.h"

enum {
    MOST_FRAME_LINES = 343, /* a write after this many ends the frame, and is not logged */
    LOG_SIZE = MOST_FRAME_LINES * MOST_LINE_WRITES + WRITE_GROUP,
    READ_CYCLES = UINT8_MAX + 1,
    LOGS = 3,
};

static_assert(MOST_FRAME_LINES * LINE_CYCLES < UINT16_MAX, "a logged cycle must fit in a Write");

/* The chip and its beam. This is the part of the video state that a snapshot saves, besides the
 * pictures. */
typedef struct {
    Tia tia;
    uint32_t line;   /* the lines above this one are done */
    uint8_t clock;   /* how far the beam is along that line, if it is in the picture */
    uint8_t front;   /* which picture is being drawn: 0 or 1 */
    uint8_t shifted; /* a reset in mid-frame makes ALE draw the rest of it from line 0 */
    uint8_t unused;
    /* The rest is only for a console that is played as ALE's own interface. */
    Written written;
    StaleMasks stale_masks;
    int32_t displacement; /* of the rest of this frame in its picture, in pixels */
} Raster;

/* Rows of a skipped frame that its picture does not hold. Nearly always a later frame covers them
 * before anyone looks. If not, they are replayed from the frame's log. */
typedef struct {
    Tia tia;          /* at the start of row `first` */
    const Write *log; /* likewise */
    int first, end;
    int covered; /* the rows above this one are wanted no more */
} SkippedRows;

typedef struct {
    Write *log_end;       /* where the next write goes */
    const Write *unread;  /* the first write not yet applied */
    Write *unfollowed;    /* the first that `Raster.written` has not seen */
    const Write *scanned; /* `active` covers the unread writes before this one. May be NULL */
    unsigned active;      /* see `active_objects` */
    uint32_t last_access; /* the cycle of the last access that was not logged, or 0 */
    Ref registers;        /* the TIA's registers in the cache after a replay; otherwise 0 */
    uint32_t first_line, height;
    FrameUse frame_use;
    LineCache *cache;
    Picture pictures[2];
    SkippedRows skipped[2]; /* of each picture's latest frame */
    SkippedRows underneath; /* during a run, those of the frame that is being drawn over */
    uint8_t miss_scores[PICTURE_ROWS]; /* see Replay */
    uint16_t
        read_cycles[READ_CYCLES]; /* the cycles of recent unlogged accesses, by their low byte */
} Video;

/* Notes an access that is not logged: a read, or a write to WSYNC. ALE draws up to every access,
 * and where it paused can be seen on a frame's last line. */
static inline void video_note_access(Video *video, uint32_t cycle) {
    video->last_access = cycle;
    video->read_cycles[cycle % READ_CYCLES] = (uint16_t)cycle;
}

void video_reset(Video *video, Raster *raster);

/* Switches to the other picture. The new frame's line 0 is the old frame's line `lines`. */
void video_start_frame(Raster *raster, uint32_t lines, bool colour_loss);

/* Starts a run of the processor. `log` has room for LOG_SIZE, and is needed for this run and, if
 * frames are skipped, for the next LOGS - 1. */
void video_open_log(Video *video, const Raster *raster, Write *log);

/* Returns the two bits of a collision register, as they are on this cycle. */
unsigned video_collisions(Video *video, Raster *raster, unsigned reg, uint32_t cycle);

/* Applies the log, and draws up to the last access. */
void video_flush(Video *video, Raster *raster);

/* Ends a run of the processor, after `video_flush`. */
void video_close_log(Video *video, const Raster *raster, bool frame_ended);

/* Fills in the pictures after skipped frames. Until then they must not be read or copied. */
void video_end_skipping(Video *video);

/* Applies a write that comes too late in the frame for the log. */
void video_write_late(Video *video, Raster *raster, uint32_t cycle, unsigned reg, uint8_t value);

/* ALE's states leave out which pixel is drawn next, so an unfinished frame goes on from the same
 * one, wherever the restored beam is. */
void video_keep_next_pixel(const Video *video, const Raster *before, Raster *restored);

/* ALE dims the picture from the line on which an unfinished frame stands. */
void video_dim(Video *video, const Raster *raster, uint32_t cycle);

#endif
