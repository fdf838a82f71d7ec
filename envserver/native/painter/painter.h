/* The painter: pictures of palette indices become one pooled, converted and resized frame.
 *
 * The bytes are those of OpenCV on x86-64, on every processor. atari/resize.py explains them.
 *
 * A painter does not change once made, so any number of consoles and threads may share one. */
#ifndef ENVSERVER_PAINTER_PAINTER_H
#define ENVSERVER_PAINTER_PAINTER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PIXELS_WIDTH = 160,
    PIXELS_MAX_ROWS = 256,
    PIXELS_MAX_SIDE = 1024,
    PIXELS_MASK_WORDS = PIXELS_MAX_ROWS / 64,
    PIXELS_PALETTE_SIZE = 256,
};

typedef enum {
    PIXELS_GRAY_FIRST,   /* the palette's own gray, pool, resize */
    PIXELS_POOL_FIRST,   /* pool RGB, OpenCV's gray, resize */
    PIXELS_RESIZE_FIRST, /* pool RGB, resize, OpenCV's gray */
    PIXELS_COLOUR,       /* pool RGB, resize */
} PixelOrder;

typedef enum { POOL_MAX, POOL_MEAN, POOL_NONE } Pooling;
typedef enum { INTERPOLATE_AREA, INTERPOLATE_LINEAR } Interpolation;

typedef struct {
    PixelOrder order;
    Pooling pooling;
    Interpolation interpolation;
    int rows;          /* of a picture: from 1 to PIXELS_MAX_ROWS */
    int width, height; /* of a frame: from 1 to PIXELS_MAX_SIDE */
} FrameFormat;

/* A pointer to each row. Rows need no alignment or padding, and equal pointers are quicker than
 * equal bytes. `third` is NULL, or one more picture for POOL_MAX. */
typedef struct {
    const uint8_t *const *first, *const *second, *const *third;
} Pictures;

typedef struct Painter Painter;

/* `colours` has three bytes an index and `grays` one. Returns NULL when out of memory. */
Painter *painter_new(FrameFormat format, const uint8_t *colours, const uint8_t *grays);
void painter_free(Painter *painter);

/* How many rows of a picture are read, from the top. A picture may have more. */
int painter_rows(const Painter *painter);
size_t painter_row_size(const Painter *painter);
size_t painter_frame_size(const Painter *painter);
bool painter_uses_avx2(const Painter *painter);
bool painter_takes_three(const Painter *painter);

/* `changed` is NULL, or says that `out` holds this painter's frame of earlier pictures: bit `y %
 * 64` of word `y / 64` must then be set if row `y` of any picture differs from theirs. */
void painter_paint(const Painter *painter, Pictures pictures, const uint64_t *changed,
                   uint8_t *out);

#endif
