/* The kernel for frames that are not shrunk by area. Each of their rows is a pooled row of the
 * pictures as it is, or lies between two such rows. */
#include "plan.h"

enum { NO_ROW = -1 };

/* A pooled row of the pictures, at the width of the frame. */
typedef struct {
    int row;
    uint16_t levels[CHANNELS][PIXELS_MAX_SIDE];
} StretchedRow;

static bool is_changed(const uint64_t *changed, int row) {
    return !changed || changed[row / 64] >> row % 64 & 1;
}

static bool same_rows(const Pictures *pictures, int row, int other) {
    return pictures->first[row] == pictures->first[other] &&
           pictures->second[row] == pictures->second[other] && !pictures->third;
}

static void pool_row(const Painter *painter, const Pictures *pictures, int channel, int row,
                     uint8_t *pooled) {
    for (int x = 0; x < PIXELS_WIDTH; x += BLOCK)
        pool_pixels(painter, pictures, channel, row, x, pooled + x);
}

static void paint_unresized(const Painter *painter, const Pictures *pictures,
                            const uint64_t *changed, uint8_t *out) {
    size_t bytes = painter_row_bytes(painter);
    for (int y = 0; y < painter->height; y++, out += bytes) {
        if (!is_changed(changed, y))
            continue;
        if (y > 0 && same_rows(pictures, y, y - 1)) {
            memcpy(out, out - bytes, bytes);
            continue;
        }
        uint8_t pooled[CHANNELS][PIXELS_WIDTH];
        for (int channel = 0; channel < painter->channels; channel++)
            pool_row(painter, pictures, channel, y, pooled[channel]);
        merge_channels(painter, pooled[0], pooled[1], pooled[2], out);
    }
}

/* Makes `stretched` hold a row, unless it already holds an equal one. */
static void stretch(const Painter *painter, const Pictures *pictures, int row,
                    StretchedRow *stretched) {
    if (stretched->row != NO_ROW && same_rows(pictures, row, stretched->row))
        return;
    stretched->row = row;
    for (int channel = 0; channel < painter->channels; channel++) {
        uint8_t pooled[PIXELS_WIDTH];
        pool_row(painter, pictures, channel, row, pooled);
        for (int x = 0; x < painter->width; x++) {
            const Blend *blend = &painter->blends_across[x];
            unsigned sum = pooled[blend->sources[0]] * blend->weights[0] +
                           pooled[blend->sources[1]] * blend->weights[1];
            stretched->levels[channel][x] = (uint16_t)(sum >> 4);
        }
    }
}

/* The shifts are OpenCV's: each product is cut short before the sum is rounded. */
static void blend_rows(const uint16_t *upper, const uint16_t *lower, Blend blend, int width,
                       uint8_t *restrict out) {
    for (long start = 0; start < width; start += BLOCK)
        for (long x = start; x < start + BLOCK; x++) {
            uint16_t above = (uint32_t)upper[x] * blend.weights[0] >> 16;
            uint16_t below = (uint32_t)lower[x] * blend.weights[1] >> 16;
            out[x] = (uint8_t)((above + below + 2) >> 2);
        }
}

static void paint_linear(const Painter *painter, const Pictures *pictures, const uint64_t *changed,
                         uint8_t *out) {
    static_assert(PIXELS_MAX_SIDE % BLOCK == 0, "rows are blended in whole blocks");
    StretchedRow rows[2] = {{.row = NO_ROW}, {.row = NO_ROW}}, *upper = rows, *lower = rows + 1;
    for (int y = 0; y < painter->height; y++, out += painter_row_bytes(painter)) {
        Blend blend = painter->blends_down[y];
        if (!is_changed(changed, blend.sources[0]) && !is_changed(changed, blend.sources[1]))
            continue;
        if (lower->row == blend.sources[0]) {
            StretchedRow *spare = upper;
            upper = lower, lower = spare;
        }
        stretch(painter, pictures, blend.sources[0], upper);
        stretch(painter, pictures, blend.sources[1], lower);
        uint8_t blended[CHANNELS][PIXELS_MAX_SIDE];
        for (int channel = 0; channel < painter->channels; channel++)
            blend_rows(upper->levels[channel], lower->levels[channel], blend, painter->width,
                       blended[channel]);
        merge_channels(painter, blended[0], blended[1], blended[2], out);
    }
}

void paint_by_rows(const Painter *painter, const Pictures *pictures, const uint64_t *changed,
                   uint8_t *out) {
    (painter->resize == RESIZE_NONE ? paint_unresized : paint_linear)(painter, pictures, changed,
                                                                      out);
}
