/* The pixel kernel: two pictures of palette indices become one gray, max-pooled, shrunken frame.
 *
 * The bytes are those of OpenCV's INTER_AREA wherever it takes its general path, which is when the
 * frame is no larger than the picture and at least one of the two ratios is not whole.
 *
 * A painter does not change once made, so any number of consoles and threads may share one. */
#ifndef ENVSERVER_PIXELS_H
#define ENVSERVER_PIXELS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PIXELS_WIDTH = 160,
    PIXELS_MAX_ROWS = 256,
    PIXELS_MASK_WORDS = PIXELS_MAX_ROWS / 64,
    PIXELS_PALETTE_SIZE = 256,
};

typedef enum {
    PIXELS_GRAY_FIRST,   /* the palette's own gray, maximum, resize */
    PIXELS_POOL_FIRST,   /* maximum of RGB, OpenCV's gray, resize */
    PIXELS_RESIZE_FIRST, /* maximum of RGB, resize, OpenCV's gray */
} PixelOrder;

typedef struct Painter Painter;

/* `colours` has three bytes an index and `grays` one. Needs 1 <= width <= PIXELS_WIDTH and
 * 1 <= height <= rows <= PIXELS_MAX_ROWS. Returns NULL when out of memory. */
Painter *painter_new(PixelOrder order, const uint8_t *colours, const uint8_t *grays, int rows,
                     int width, int height);
void painter_free(Painter *painter);

/* How many rows of a picture are read, from the top. A picture may have more. */
int painter_rows(const Painter *painter);
size_t painter_frame_size(const Painter *painter);
bool painter_uses_avx2(const Painter *painter);

/* Paints pictures given as a pointer a row. Rows need no alignment or padding, and equal pointers
 * are quicker than equal bytes.
 *
 * `changed` is NULL, or says that `out` holds this painter's frame of an earlier pair: bit `y % 64`
 * of word `y / 64` must then be set if row `y` of either picture differs from that pair's. */
void painter_paint_rows(const Painter *painter, const uint8_t *const *first,
                        const uint8_t *const *second, const uint64_t *changed, uint8_t *out);

/* The same for contiguous pictures. */
void painter_paint(const Painter *painter, const uint8_t *first, const uint8_t *second,
                   const uint64_t *changed, uint8_t *out);

#endif
