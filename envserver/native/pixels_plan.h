/* Inside a painter: the tables that pixels.c works out once, and that the kernels follow. */
#ifndef ENVSERVER_PIXELS_PLAN_H
#define ENVSERVER_PIXELS_PLAN_H

#include <assert.h>

#include "cpu_features.h"
#include "pixels.h"

enum {
    CHANNELS = 3,
    /* A picture's row is compared and pooled a block at a time. A set of blocks is a bit mask. */
    BLOCK = 32,
    BLOCKS = PIXELS_WIDTH / BLOCK,
    ALL_BLOCKS = (1 << BLOCKS) - 1,
    /* A frame's row is computed a group at a time, each half from one window of the picture's. */
    GROUP = 8,
    MAX_GROUPS = PIXELS_WIDTH / GROUP,
    WINDOW = 16,
    MAX_GROUP_TAPS = 5,
    /* A palette's even or odd half is looked up a slice at a time. */
    SLICE = 16,
    SLICES = PIXELS_PALETTE_SIZE / 2 / SLICE,
};

static_assert(PIXELS_WIDTH % BLOCK == 0 && MAX_GROUPS <= 32, "sets of blocks and groups are masks");

/* One column or row of the frame: a weighted sum of consecutive ones of the picture. */
typedef struct {
    int start, count;
    const float *weights;
} Span;

typedef struct {
    Span spans[PIXELS_MAX_ROWS];
    float weights[2 * PIXELS_MAX_ROWS];
} Axis;

/* The spans of a group of columns, laid out for byte shuffles. Unused taps weigh nothing. */
typedef struct {
    struct {
        _Alignas(32) uint32_t picks[GROUP];
        float weights[GROUP];
    } taps[MAX_GROUP_TAPS];
    int windows[2];
} Group;

/* A brightness for each palette index. */
typedef struct {
    /* By the index's parity; each slice is XORed with the one before, and is stored twice over. */
    _Alignas(32) uint8_t slices[2][SLICES][2 * SLICE];
    uint8_t levels[PIXELS_PALETTE_SIZE];
} LevelTable;

typedef void PaintRows(const Painter *painter, const uint8_t *const *first,
                       const uint8_t *const *second, const uint64_t *changed, uint8_t *out);

struct Painter {
    PaintRows *paint;
    PixelOrder order;
    int rows, width, height;
    int group_taps;
    LevelTable level_tables[CHANNELS]; /* red, green and blue for PIXELS_RESIZE_FIRST; otherwise one
                                          gray */
    uint8_t colours[PIXELS_PALETTE_SIZE][CHANNELS];
    Axis across, down;
    Group groups[MAX_GROUPS];
    uint32_t groups_reading[ALL_BLOCKS + 1];   /* from a set of blocks to a set of groups */
    int16_t same_weights_row[PIXELS_MAX_ROWS]; /* the last frame row with the same weights, or -1 */
    uint64_t rows_reading[PIXELS_MAX_ROWS][PIXELS_MASK_WORDS]; /* frame rows, by picture row */
};

/* One channel of the picture row in hand, at each stage. */
typedef struct {
    _Alignas(32) uint8_t pooled[PIXELS_WIDTH + BLOCK]; /* with room for the last window */
    float narrowed[PIXELS_WIDTH];
    float sum[PIXELS_WIDTH];
    uint8_t rounded[PIXELS_WIDTH];
} Line;

static inline uint8_t opencv_gray(unsigned red, unsigned green, unsigned blue) {
    return (uint8_t)((9798 * red + 19235 * green + 3735 * blue + 16384) >> 15);
}

static inline uint8_t brighter(uint8_t a, uint8_t b) {
    return a > b ? a : b;
}

static inline uint8_t gray_of_pooled_colours(const Painter *painter, uint8_t first,
                                             uint8_t second) {
    const uint8_t *a = painter->colours[first], *b = painter->colours[second];
    return opencv_gray(brighter(a[0], b[0]), brighter(a[1], b[1]), brighter(a[2], b[2]));
}

PaintRows paint_rows_portable;
#if AVX2_COMPILED
PaintRows paint_rows_avx2;
#endif

#endif
