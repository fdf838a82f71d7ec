/* Plans a painter: which pixels each output reads, with what weights, and which kernel runs. */
#include "pixels_plan.h"

#include <math.h>

static const double SLIVER = 1e-3;              /* OpenCV ignores a smaller overlap */
static const uint32_t ZERO_EXTEND = 0x80808000; /* shuffle controls that clear the upper bytes */

/* The roundings here are OpenCV's, down to the ratio being the inverse of its inverse. */
static Span plan_span(int index, int from, int to, float *weights) {
    double ratio = 1.0 / ((double)to / from);
    double begin = index * ratio, end = begin + ratio;
    double length = fmin(ratio, from - begin);
    int whole_end = (int)fmin(floor(end), from - 1);
    int whole_begin = (int)fmin(ceil(begin), whole_end);

    Span span = {.start = whole_begin, .weights = weights};
    if (whole_begin - begin > SLIVER) {
        span.start--;
        weights[span.count++] = (float)((whole_begin - begin) / length);
    }
    for (int whole = whole_begin; whole < whole_end; whole++)
        weights[span.count++] = (float)(1.0 / length);
    if (end - whole_end > SLIVER)
        weights[span.count++] = (float)(fmin(fmin(end - whole_end, 1.0), length) / length);
    return span;
}

static void plan_axis(Axis *axis, int from, int to) {
    float *weights = axis->weights;
    for (int index = 0; index < to; index++) {
        axis->spans[index] = plan_span(index, from, to, weights);
        weights += axis->spans[index].count;
    }
}

static bool same_weights(Span a, Span b) {
    return a.count == b.count && memcmp(a.weights, b.weights, a.count * sizeof(float)) == 0;
}

static void plan_rows(Painter *painter) {
    const Span *spans = painter->down.spans;
    for (int y = 0; y < painter->height; y++) {
        int earlier = y - 1;
        while (earlier >= 0 && !same_weights(spans[earlier], spans[y]))
            earlier--;
        painter->same_weights_row[y] = (int16_t)earlier;
        for (int row = spans[y].start; row < spans[y].start + spans[y].count; row++)
            painter->rows_reading[row][y / 64] |= UINT64_C(1) << y % 64;
    }
}

static void plan_readers(Painter *painter) {
    for (int x = 0; x < painter->width; x++) {
        Span span = painter->across.spans[x];
        unsigned reads = 0;
        for (int tap = 0; tap < span.count; tap++)
            reads |= 1u << (span.start + tap) / BLOCK;
        for (unsigned blocks = 0; blocks <= ALL_BLOCKS; blocks++)
            if (blocks & reads)
                painter->groups_reading[blocks] |= 1u << x / GROUP;
    }
}

/* Returns false if the frame is so narrow that half a group reads more than a window. */
static bool plan_groups(Painter *painter) {
    for (int x = 0; x < painter->width; x++) {
        Span span = painter->across.spans[x];
        Group *group = &painter->groups[x / GROUP];
        int lane = x % GROUP, *window = &group->windows[lane / (GROUP / 2)];
        if (lane % (GROUP / 2) == 0)
            *window = span.start;
        if (span.count > MAX_GROUP_TAPS || span.start + span.count > *window + WINDOW)
            return false;
        for (int tap = 0; tap < span.count; tap++) {
            group->taps[tap].picks[lane] = ZERO_EXTEND | (uint32_t)(span.start + tap - *window);
            group->taps[tap].weights[lane] = span.weights[tap];
        }
        if (span.count > painter->group_taps)
            painter->group_taps = span.count;
    }
    return true;
}

static void slice_levels(LevelTable *table) {
    for (int index = 0; index < PIXELS_PALETTE_SIZE; index++) {
        int slice = index / 2 / SLICE, place = index / 2 % SLICE;
        uint8_t before = slice ? table->levels[index - 2 * SLICE] : 0;
        uint8_t *entries = table->slices[index % 2][slice];
        entries[place] = entries[place + SLICE] = table->levels[index] ^ before;
    }
}

static void plan_levels(Painter *painter, const uint8_t *grays) {
    for (int channel = 0; channel < CHANNELS; channel++) {
        LevelTable *table = &painter->level_tables[channel];
        for (int index = 0; index < PIXELS_PALETTE_SIZE; index++) {
            const uint8_t *rgb = painter->colours[index];
            uint8_t *level = &table->levels[index];
            switch (painter->order) {
            case PIXELS_GRAY_FIRST: *level = grays[index]; break;
            case PIXELS_POOL_FIRST: *level = opencv_gray(rgb[0], rgb[1], rgb[2]); break;
            case PIXELS_RESIZE_FIRST: *level = rgb[channel]; break;
            }
        }
        slice_levels(table);
    }
}

static PaintRows *choose_kernel(bool groups_fit) {
#if AVX2_COMPILED
    if (groups_fit && avx2_usable())
        return paint_rows_avx2;
#endif
    (void)groups_fit;
    return paint_rows_portable;
}

Painter *painter_new(PixelOrder order, const uint8_t *colours, const uint8_t *grays, int rows,
                     int width, int height) {
    assert(width >= 1 && width <= PIXELS_WIDTH);
    assert(height >= 1 && height <= rows && rows <= PIXELS_MAX_ROWS);
    Painter *painter = aligned_alloc(_Alignof(Painter), sizeof(Painter));
    if (!painter)
        return NULL;
    *painter = (Painter){.order = order, .rows = rows, .width = width, .height = height};
    memcpy(painter->colours, colours, sizeof painter->colours);
    plan_levels(painter, grays);
    plan_axis(&painter->across, PIXELS_WIDTH, width);
    plan_axis(&painter->down, rows, height);
    plan_rows(painter);
    plan_readers(painter);
    painter->paint = choose_kernel(plan_groups(painter));
    return painter;
}

void painter_free(Painter *painter) {
    free(painter);
}

int painter_rows(const Painter *painter) {
    return painter->rows;
}

bool painter_uses_avx2(const Painter *painter) {
    return painter->paint != paint_rows_portable;
}

size_t painter_frame_size(const Painter *painter) {
    return (size_t)painter->width * painter->height;
}

void painter_paint_rows(const Painter *painter, const uint8_t *const *first,
                        const uint8_t *const *second, const uint64_t *changed, uint8_t *out) {
    painter->paint(painter, first, second, changed, out);
}

void painter_paint(const Painter *painter, const uint8_t *first, const uint8_t *second,
                   const uint64_t *changed, uint8_t *out) {
    const uint8_t *first_rows[PIXELS_MAX_ROWS], *second_rows[PIXELS_MAX_ROWS];
    for (int row = 0; row < painter->rows; row++) {
        first_rows[row] = first + row * PIXELS_WIDTH;
        second_rows[row] = second + row * PIXELS_WIDTH;
    }
    painter->paint(painter, first_rows, second_rows, changed, out);
}
