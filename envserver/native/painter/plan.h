/* Inside a painter: the tables that painter/painter.c works out once, and that the kernels follow.
 */
#ifndef ENVSERVER_PAINTER_PLAN_H
#define ENVSERVER_PAINTER_PLAN_H

#include <assert.h>

#include "../cpu_features.h"
#include "painter.h"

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
    uint8_t read[2][WINDOW]; /* ones in the bytes of each window that are picked */
    int windows[2];
} Group;

/* A brightness for each palette index. */
typedef struct {
    /* By the index's parity; each slice is XORed with the one before, and is stored twice over. */
    _Alignas(32) uint8_t slices[2][SLICES][2 * SLICE];
    uint8_t levels[PIXELS_PALETTE_SIZE];
} LevelTable;

/* One column or row of the frame, between two of the picture. The weights add up to about 2,048. */
typedef struct {
    uint8_t sources[2];
    uint16_t weights[2];
} Blend;

typedef enum { RESIZE_NONE, RESIZE_AREA, RESIZE_BOXES, RESIZE_LINEAR } Resize;

typedef void Paint(const Painter *painter, const Pictures *pictures, const uint64_t *changed,
                   uint8_t *out);

struct Painter {
    Paint *paint;
    PixelOrder order;
    Pooling pooling;
    Resize resize;
    int rows, width, height;
    int channels;              /* that are pooled and resized */
    float box_scale, box_bias; /* RESIZE_BOXES weighs by ones, and then applies these */
    bool has_groups;
    int group_taps;
    LevelTable level_tables[CHANNELS]; /* one for each channel */
    uint8_t colours[PIXELS_PALETTE_SIZE][CHANNELS];
    Axis across, down;
    Group groups[MAX_GROUPS];
    uint32_t groups_reading[ALL_BLOCKS + 1];   /* from a set of blocks to a set of groups */
    int16_t same_weights_row[PIXELS_MAX_ROWS]; /* the last frame row with the same weights, or -1 */
    uint64_t rows_reading[PIXELS_MAX_ROWS][PIXELS_MASK_WORDS]; /* frame rows, by picture row */
    Blend blends_across[PIXELS_MAX_SIDE], blends_down[PIXELS_MAX_SIDE];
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

static inline uint8_t pool_two(Pooling pooling, uint8_t a, uint8_t b) {
    return pooling == POOL_MEAN ? (uint8_t)((a + b + 1) / 2) : brighter(a, b);
}

/* For two pictures, `third` repeats `second` under POOL_MAX, and is not used under POOL_MEAN. */
static inline uint8_t pool_three(Pooling pooling, uint8_t first, uint8_t second, uint8_t third) {
    return pool_two(pooling, first, pooling == POOL_MEAN ? second : brighter(second, third));
}

static inline uint8_t gray_of_pooled_colours(const Painter *painter, uint8_t first, uint8_t second,
                                             uint8_t third) {
    const uint8_t *a = painter->colours[first], *b = painter->colours[second],
                  *c = painter->colours[third];
    Pooling pooling = painter->pooling;
    return opencv_gray(pool_three(pooling, a[0], b[0], c[0]), pool_three(pooling, a[1], b[1], c[1]),
                       pool_three(pooling, a[2], b[2], c[2]));
}

typedef uint64_t Words __attribute__((vector_size(16), aligned(1), may_alias));

/* Zero if the two blocks are equal. */
static inline Words block_difference(const uint8_t *one, const uint8_t *other) {
    static_assert(BLOCK == 2 * sizeof(Words), "a block is two vectors");
    const Words *a = (const Words *)one, *b = (const Words *)other;
    return (a[0] ^ b[0]) | (a[1] ^ b[1]);
}

static inline uint64_t eight_indices(const uint8_t *indices) {
    uint64_t word;
    memcpy(&word, indices, sizeof word);
    return word;
}

/* Pools one channel of the block that starts at `x`. It takes eight pixels at a time, since those
 * are usually of one colour in every picture. */
static inline void pool_pixels(const Painter *painter, const Pictures *pictures, int channel,
                               int row, int x, uint8_t *restrict pooled) {
    const uint64_t each = 0x0101010101010101;
    const uint8_t *levels = painter->level_tables[channel].levels;
    const uint8_t *a = pictures->first[row] + x, *b = pictures->second[row] + x;
    const uint8_t *c = pictures->third ? pictures->third[row] + x : b;
    for (int at = 0; at < BLOCK; at += sizeof each) {
        uint64_t word = eight_indices(b + at), flat = levels[b[at]] * each;
        bool alike = !((word ^ eight_indices(a + at)) | (word ^ eight_indices(c + at)));
        if (alike && word == b[at] * each)
            memcpy(pooled + at, &flat, sizeof flat);
        else if (alike)
            for (int k = at; k < at + (int)sizeof each; k++)
                pooled[k] = levels[b[k]];
        else if (painter->order == PIXELS_POOL_FIRST)
            for (int k = at; k < at + (int)sizeof each; k++)
                pooled[k] = gray_of_pooled_colours(painter, a[k], b[k], c[k]);
        else
            for (int k = at; k < at + (int)sizeof each; k++)
                pooled[k] = pool_three(painter->pooling, levels[a[k]], levels[b[k]], levels[c[k]]);
    }
}

static inline size_t painter_row_bytes(const Painter *painter) {
    return (size_t)painter->width * (painter->order == PIXELS_COLOUR ? CHANNELS : 1);
}

/* Makes a row of the frame from its channels, each of which is a whole number of blocks long. */
__attribute__((always_inline)) static inline void
merge_channels(const Painter *painter, uint8_t *restrict red, const uint8_t *restrict green,
               const uint8_t *restrict blue, uint8_t *restrict out) {
    long width = painter->width;
    if (painter->order == PIXELS_COLOUR) {
        for (long x = 0; x < width; x++, out += CHANNELS)
            out[0] = red[x], out[1] = green[x], out[2] = blue[x];
        return;
    }
    for (long start = 0; painter->channels > 1 && start < width; start += BLOCK)
        for (long x = 0; x < BLOCK; x++)
            red[start + x] = opencv_gray(red[start + x], green[start + x], blue[start + x]);
    memcpy(out, red, width);
}

Paint paint_by_rows, paint_area_portable;
#if AVX2_COMPILED
Paint paint_area_avx2;
#endif

#endif
