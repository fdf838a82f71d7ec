/* The steps of painter/walk.h in vectors of 16 bytes, which SSE2, NEON and others all have. */
#include "plan.h"

#define KERNEL __attribute__((always_inline)) static inline

enum { LANES = 4 };
typedef float Floats __attribute__((vector_size(LANES * sizeof(float)), may_alias));

/* Adding this to a small float rounds it to a whole number, ties to even, in its lowest bits. */
static const float ROUNDER = 0x1p23f;

KERNEL unsigned differing_blocks(const uint8_t *first, const uint8_t *first_shown,
                                 const uint8_t *second, const uint8_t *second_shown) {
    unsigned blocks = 0;
#pragma GCC unroll 5
    for (int x = 0; x < PIXELS_WIDTH; x += BLOCK) {
        Words difference = block_difference(first + x, first_shown + x) |
                           block_difference(second + x, second_shown + x);
        blocks |= (unsigned)((difference[0] | difference[1]) != 0) << x / BLOCK;
    }
    return blocks;
}

KERNEL void pool_block(const Painter *painter, const Pictures *pictures, int channel, int row,
                       int x, uint8_t *pooled) {
    pool_pixels(painter, pictures, channel, row, x, pooled);
}

/* For frames too narrow to have groups. */
KERNEL void narrow_by_spans(const Painter *painter, int group, Line *line) {
    for (int x = group * GROUP; x < (group + 1) * GROUP; x++) {
        Span span = painter->across.spans[x];
        float sum = 0;
        for (int tap = 0; tap < span.count; tap++)
            sum += line->pooled[span.start + tap] * span.weights[tap];
        line->narrowed[x] = sum;
    }
}

/* Most windows are of one level, and then nothing has to be gathered. */
KERNEL Floats narrow_half(const Painter *painter, const Group *group, int half, const Line *line) {
    typedef int32_t Ints __attribute__((vector_size(sizeof(Floats))));
    static_assert(2 * LANES == GROUP, "a group is two vectors");
    const uint8_t *window = line->pooled + group->windows[half];
    Words unlike = (*(const Words *)window ^ window[0] * UINT64_C(0x0101010101010101)) &
                   *(const Words *)group->read[half];
    bool flat = !(unlike[0] | unlike[1]);
    Floats sum = {0}, levels = (Floats){0} + (float)window[0];
    for (int tap = 0; tap < painter->group_taps; tap++) {
        const uint32_t *picks = group->taps[tap].picks + half * LANES;
        if (!flat)
            levels = __builtin_convertvector(
                ((Ints){window[(uint8_t)picks[0]], window[(uint8_t)picks[1]],
                        window[(uint8_t)picks[2]], window[(uint8_t)picks[3]]}),
                Floats);
        sum += levels * ((const Floats *)group->taps[tap].weights)[half];
    }
    return sum;
}

KERNEL void narrow_group(const Painter *painter, int index, Line *line) {
    if (!painter->has_groups) {
        narrow_by_spans(painter, index, line);
        return;
    }
    Floats *narrowed = (Floats *)(line->narrowed + index * GROUP);
    narrowed[0] = narrow_half(painter, &painter->groups[index], 0, line);
    narrowed[1] = narrow_half(painter, &painter->groups[index], 1, line);
}

KERNEL void weigh_rows(Line *line, int width, const float *weights, int count, bool add) {
    const Floats *narrowed = (const Floats *)line->narrowed;
    Floats *sums = (Floats *)line->sum;
    for (int tap = 0; tap < count; tap++, add = true) {
        Floats weight = (Floats){0} + weights[tap];
        for (long at = 0; at * LANES < width; at += GROUP / LANES) {
            sums[at] = narrowed[at] * weight + (add ? sums[at] : (Floats){0});
            sums[at + 1] = narrowed[at + 1] * weight + (add ? sums[at + 1] : (Floats){0});
        }
    }
}

KERNEL void round_sum(Line *line, int width) {
    for (long start = 0; start < width; start += BLOCK)
        for (long x = 0; x < BLOCK; x++) {
            union {
                float number;
                uint32_t bits;
            } shifted = {line->sum[start + x] + ROUNDER};
            line->rounded[start + x] = (uint8_t)shifted.bits;
        }
}

KERNEL void copy_row(uint8_t *to, const uint8_t *from, int bytes) {
    memcpy(to, from, bytes);
}

#include "walk.h"

void paint_area_portable(const Painter *painter, const Pictures *pictures, const uint64_t *changed,
                         uint8_t *out) {
    paint_frame(painter, pictures, changed, out);
}
