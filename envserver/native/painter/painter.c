/* Plans a painter: which pixels each output reads, with what weights, and which kernel runs. */
#include "plan.h"

#include <float.h>
#include <math.h>

static const double SLIVER = 1e-3;              /* OpenCV ignores a smaller overlap */
static const uint32_t ZERO_EXTEND = 0x80808000; /* shuffle controls that clear the upper bytes */

/* The roundings in this file are OpenCV's, down to a ratio being the inverse of its inverse. */
static double ratio_of(int from, int to) {
    return 1.0 / ((double)to / from);
}

static Blend plan_blend(int index, int from, int to, Interpolation interpolation, bool across) {
    enum { WHOLE_WEIGHT = 2048 };
    double ratio = ratio_of(from, to);
    float fraction = (float)((index + 0.5) * ratio - 0.5);
    int source = (int)floorf(fraction);
    if (interpolation == INTERPOLATE_AREA) {
        source = (int)floor(index * ratio);
        fraction = fmaxf((float)(index + 1 - (source + 1) * ((double)to / from)), 0);
    }
    fraction = across && (source < 0 || source >= from - 1) ? 0 : fraction - floorf(fraction);
    Blend blend;
    for (int side = 0; side < 2; side++) {
        blend.sources[side] = (uint8_t)fmin(fmax(source + side, 0), from - 1);
        blend.weights[side] = (uint16_t)lrintf((side ? fraction : 1 - fraction) * WHOLE_WEIGHT);
    }
    return blend;
}

static Span plan_span(int index, int from, int to, float *weights) {
    double ratio = ratio_of(from, to);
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

static Span plan_box(int index, int size, float *weights) {
    for (int tap = 0; tap < size; tap++)
        weights[tap] = 1;
    return (Span){index * size, size, weights};
}

static void plan_axis(Axis *axis, int from, int to, bool boxes) {
    float *weights = axis->weights;
    for (int index = 0; index < to; index++) {
        axis->spans[index] =
            boxes ? plan_box(index, from / to, weights) : plan_span(index, from, to, weights);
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
            group->read[lane / (GROUP / 2)][span.start + tap - *window] = UINT8_MAX;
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
            case PIXELS_COLOUR:
            case PIXELS_RESIZE_FIRST: *level = rgb[channel]; break;
            }
        }
        slice_levels(table);
    }
}

static bool is_whole(double ratio) {
    return fabs(ratio - rint(ratio)) < DBL_EPSILON;
}

static Resize choose_resize(FrameFormat format) {
    double across = ratio_of(PIXELS_WIDTH, format.width),
           down = ratio_of(format.rows, format.height);
    if (across == 1 && down == 1)
        return RESIZE_NONE;
    if (across == 2 && down == 2)
        return RESIZE_BOXES;
    if (format.interpolation == INTERPOLATE_LINEAR || across < 1 || down < 1)
        return RESIZE_LINEAR;
    return is_whole(across) && is_whole(down) ? RESIZE_BOXES : RESIZE_AREA;
}

static void plan_area(Painter *painter) {
    bool boxes = painter->resize == RESIZE_BOXES;
    int box_width = PIXELS_WIDTH / painter->width, box_height = painter->rows / painter->height;
    painter->box_scale = 1.f / (float)(box_width * box_height);
    painter->box_bias = box_width == 2 && box_height == 2 ? 0.125f : 0; /* halves then round up */
    plan_axis(&painter->across, PIXELS_WIDTH, painter->width, boxes);
    plan_axis(&painter->down, painter->rows, painter->height, boxes);
    plan_rows(painter);
    plan_readers(painter);
    painter->has_groups = plan_groups(painter);
    painter->paint = paint_area_portable;
#if AVX2_COMPILED
    if (painter->has_groups && avx2_usable())
        painter->paint = paint_area_avx2;
#endif
}

static void plan_linear(Painter *painter, Interpolation interpolation) {
    for (int x = 0; x < painter->width; x++)
        painter->blends_across[x] =
            plan_blend(x, PIXELS_WIDTH, painter->width, interpolation, true);
    for (int y = 0; y < painter->height; y++)
        painter->blends_down[y] =
            plan_blend(y, painter->rows, painter->height, interpolation, false);
    painter->paint = paint_by_rows;
}

Painter *painter_new(FrameFormat format, const uint8_t *colours, const uint8_t *grays) {
    assert(format.width >= 1 && format.width <= PIXELS_MAX_SIDE);
    assert(format.height >= 1 && format.height <= PIXELS_MAX_SIDE);
    assert(format.rows >= 1 && format.rows <= PIXELS_MAX_ROWS);
    Painter *painter;
    if (posix_memalign((void **)&painter, _Alignof(Painter), sizeof(Painter)))
        return NULL;
    *painter = (Painter){.order = format.order,
                         .pooling = format.pooling,
                         .resize = choose_resize(format),
                         .rows = format.rows,
                         .width = format.width,
                         .height = format.height,
                         .channels = format.order >= PIXELS_RESIZE_FIRST ? CHANNELS : 1};
    memcpy(painter->colours, colours, sizeof painter->colours);
    plan_levels(painter, grays);
    if (painter->resize == RESIZE_AREA || painter->resize == RESIZE_BOXES)
        plan_area(painter);
    else
        plan_linear(painter, format.interpolation);
    return painter;
}

void painter_free(Painter *painter) {
    free(painter);
}

int painter_rows(const Painter *painter) {
    return painter->rows;
}

bool painter_uses_avx2(const Painter *painter) {
    return painter->paint != paint_area_portable && painter->paint != paint_by_rows;
}

size_t painter_row_size(const Painter *painter) {
    return painter_row_bytes(painter);
}

size_t painter_frame_size(const Painter *painter) {
    return painter_row_bytes(painter) * painter->height;
}

void painter_paint(const Painter *painter, Pictures pictures, const uint64_t *changed,
                   uint8_t *out) {
    assert(!pictures.third || painter->pooling == POOL_MAX);
    if (painter->pooling == POOL_NONE)
        pictures.first = pictures.second;
    bool too_rare = pictures.third && painter_uses_avx2(painter);
    (too_rare ? paint_area_portable : painter->paint)(painter, &pictures, changed, out);
}

bool painter_takes_three(const Painter *painter) {
    return painter->pooling == POOL_MAX;
}
