/* The steps of pixels_walk.h in plain C. Loops of a fixed length let compilers vectorise them. */
#include "pixels_plan.h"

#define KERNEL static inline

/* Adding this to a small float rounds it to a whole number, ties to even. */
static const float ROUNDER = 0x1p23f;

KERNEL unsigned differing_blocks(const uint8_t *first, const uint8_t *first_shown,
                                 const uint8_t *second, const uint8_t *second_shown) {
    unsigned blocks = 0;
    for (int x = 0; x < PIXELS_WIDTH; x += BLOCK)
        if (memcmp(first + x, first_shown + x, BLOCK) ||
            memcmp(second + x, second_shown + x, BLOCK))
            blocks |= 1u << x / BLOCK;
    return blocks;
}

KERNEL void pool_block(const Painter *painter, const LevelTable *table, const uint8_t *first,
                       const uint8_t *second, uint8_t *pooled) {
    if (memcmp(first, second, BLOCK) == 0)
        for (int x = 0; x < BLOCK; x++)
            pooled[x] = table->levels[first[x]];
    else if (painter->order == PIXELS_POOL_FIRST)
        for (int x = 0; x < BLOCK; x++)
            pooled[x] = gray_of_pooled_colours(painter, first[x], second[x]);
    else
        for (int x = 0; x < BLOCK; x++)
            pooled[x] = brighter(table->levels[first[x]], table->levels[second[x]]);
}

KERNEL void narrow_group(const Painter *painter, int group, Line *line) {
    for (int x = group * GROUP; x < (group + 1) * GROUP; x++) {
        Span span = painter->across.spans[x];
        float sum = 0;
        for (int tap = 0; tap < span.count; tap++)
            sum += line->pooled[span.start + tap] * span.weights[tap];
        line->narrowed[x] = sum;
    }
}

KERNEL void weigh_rows(Line *line, int width, const float *weights, int count, bool add) {
    if (!add)
        memset(line->sum, 0, sizeof line->sum);
    for (int tap = 0; tap < count; tap++) {
        float weight = weights[tap];
        for (long start = 0; start < width; start += BLOCK)
            for (long x = 0; x < BLOCK; x++)
                line->sum[start + x] += line->narrowed[start + x] * weight;
    }
}

KERNEL void round_sum(Line *line, int width) {
    for (long start = 0; start < width; start += BLOCK)
        for (long x = 0; x < BLOCK; x++) {
            float shifted = line->sum[start + x] + ROUNDER;
            line->rounded[start + x] = (uint8_t)(int)(shifted - ROUNDER);
        }
}

KERNEL void copy_row(uint8_t *to, const uint8_t *from, int width) {
    memcpy(to, from, width);
}

#include "pixels_walk.h"

void paint_rows_portable(const Painter *painter, const uint8_t *const *first,
                         const uint8_t *const *second, const uint64_t *changed, uint8_t *out) {
    paint_frame(painter, first, second, changed, out);
}
