/* The loop over the rows of a frame that is shrunk by area, which is compiled once for each kernel.
 *
 * OpenCV resizes each picture row horizontally to floats, which is called narrowing here. It then
 * adds the weighted rows from the top down, and rounds. This code does the same, but it keeps the
 * narrowed row, and recomputes only the blocks in which the next picture row differs.
 *
 * The including file defines KERNEL, the attributes of its functions, and these steps:
 *   differing_blocks  compares two rows of one picture
 *   pool_block        fills a block of `pooled`
 *   narrow_group      fills a group of `narrowed` from `pooled`
 *   weigh_rows        adds `narrowed`, once for each weight, to `sum` or to zero
 *   round_sum         fills `rounded` from `sum`
 *   copy_row          copies one row of the frame */

/* The state of the loop. `lines` holds picture row `row`. */
typedef struct {
    Line lines[CHANNELS];
    int row;
    int flat_from; /* picture rows from this one to `row` are all alike */
} Walk;

KERNEL unsigned blocks_to_redo(const Pictures *pictures, int row, int shown) {
    const uint8_t *const *first = pictures->first, *const *second = pictures->second;
    if (shown < 0 || pictures->third)
        return ALL_BLOCKS;
    if (first[row] == first[shown] && second[row] == second[shown])
        return 0;
    return differing_blocks(first[row], first[shown], second[row], second[shown]);
}

KERNEL void redo_blocks(const Painter *painter, const Pictures *pictures, int channel, int row,
                        unsigned blocks, Line *line) {
    for (unsigned left = blocks; left; left &= left - 1) {
        int x = __builtin_ctz(left) * BLOCK;
        pool_block(painter, pictures, channel, row, x, line->pooled + x);
    }
    for (unsigned left = painter->groups_reading[blocks]; left; left &= left - 1)
        narrow_group(painter, __builtin_ctz(left), line);
}

KERNEL void average_boxes(const Painter *painter, Line *line) {
    const float scale = painter->box_scale, bias = painter->box_bias;
    for (long start = 0; start < painter->width; start += BLOCK)
        for (long x = 0; x < BLOCK; x++)
            line->sum[start + x] = line->sum[start + x] * scale + bias;
}

/* Frame row `y` repeats the last one with the same weights if all the picture rows that the two
 * read are alike. */
KERNEL bool repeats_earlier_row(const Painter *painter, int y, int flat_from) {
    int earlier = painter->same_weights_row[y];
    return earlier >= 0 && painter->down.spans[earlier].start >= flat_from;
}

KERNEL void paint_row(const Painter *painter, int channels, const Pictures *pictures, int y,
                      Walk *walk, uint8_t *out) {
    const Span span = painter->down.spans[y];
    const int width = painter->width, bytes = (int)painter_row_bytes(painter);
    Line *lines = walk->lines;
    int summed = 0; /* taps are weighed late, so that equal rows share one pass */
    if (span.start > walk->row + 1)
        walk->flat_from = span.start;
    for (int tap = span.start == walk->row; tap < span.count; tap++) {
        int row = span.start + tap;
        unsigned blocks = blocks_to_redo(pictures, row, walk->row);
        walk->row = row;
        if (!blocks)
            continue;
        for (int channel = 0; channel < channels; channel++) {
            if (tap > summed)
                weigh_rows(&lines[channel], width, span.weights + summed, tap - summed, summed > 0);
            redo_blocks(painter, pictures, channel, row, blocks, &lines[channel]);
        }
        summed = tap;
        walk->flat_from = row;
    }
    if (repeats_earlier_row(painter, y, walk->flat_from)) {
        copy_row(out + y * bytes, out + painter->same_weights_row[y] * bytes, bytes);
        return;
    }
    for (int channel = 0; channel < channels; channel++) {
        weigh_rows(&lines[channel], width, span.weights + summed, span.count - summed, summed > 0);
        if (painter->resize == RESIZE_BOXES)
            average_boxes(painter, &lines[channel]);
        round_sum(&lines[channel], width);
    }
    if (channels > 1)
        merge_channels(painter, lines[0].rounded, lines[1].rounded, lines[2].rounded,
                       out + y * bytes);
    else
        copy_row(out + y * width, lines[0].rounded, width);
}

/* Marks the frame rows that read a changed picture row. */
KERNEL void find_stale_rows(const Painter *painter, const uint64_t *changed, uint64_t *stale) {
    for (int word = 0; word < PIXELS_MASK_WORDS; word++)
        stale[word] = changed ? 0 : UINT64_MAX;
    for (int word = 0; changed && word * 64 < painter->rows; word++)
        for (uint64_t left = changed[word]; left; left &= left - 1) {
            const uint64_t *readers = painter->rows_reading[word * 64 + __builtin_ctzll(left)];
            for (int part = 0; part < PIXELS_MASK_WORDS; part++)
                stale[part] |= readers[part];
        }
}

KERNEL void paint_channels(const Painter *painter, int channels, const Pictures *pictures,
                           const uint64_t *changed, uint8_t *out) {
    uint64_t stale[PIXELS_MASK_WORDS];
    find_stale_rows(painter, changed, stale);
    Walk walk;
    walk.row = -1;
    walk.flat_from = 0;
    for (int channel = 0; channel < channels; channel++)
        walk.lines[channel] = (Line){0};
    for (int word = 0; word < PIXELS_MASK_WORDS; word++)
        for (uint64_t left = stale[word]; left; left &= left - 1) {
            int y = word * 64 + __builtin_ctzll(left);
            if (y >= painter->height)
                return;
            paint_row(painter, channels, pictures, y, &walk, out);
        }
}

KERNEL void paint_frame(const Painter *painter, const Pictures *pictures, const uint64_t *changed,
                        uint8_t *out) {
    if (painter->channels > 1)
        paint_channels(painter, CHANNELS, pictures, changed, out);
    else
        paint_channels(painter, 1, pictures, changed, out);
}
