#include "sweep_tables.h"

SweepTables sweep_tables;

static void set_pixels(Mask *mask, int start, int count) {
    for (int x = start; x < start + count; x++)
        (*mask)[x % LINE_PIXELS / LANE_PIXELS] |= 1u << x % LANE_PIXELS;
}

/* A player of double or quadruple width starts one pixel late. */
static void prepare_coverage(Mask *coverage, bool first_hidden, unsigned size, int position) {
    int scale = player_scale(size);
    unsigned copies = copies_of(size) & ~(unsigned)first_hidden;
    for (int start = position + (scale > 0); copies; copies >>= 1, start += COPY_SPACING)
        if (copies & 1)
            set_pixels(coverage, start, PLAYER_WIDTH << scale);
}

/* Half a line is 20 blocks. From the left, they are PF0's bits 4 to 7, PF1's bits 7 to 0, and PF2's
 * bits 0 to 7. */
static void prepare_playfield(Mask *playfield, bool reflected, int reg, unsigned value) {
    enum { BLOCK_PIXELS = 4, HALF = LINE_PIXELS / BLOCK_PIXELS / 2 };
    for (int bit = reg == 0 ? 4 : 0; bit < 8; bit++) {
        int block = reg == 0 ? bit - 4 : reg == 1 ? 11 - bit : 12 + bit;
        int right_block = reflected ? 2 * HALF - 1 - block : HALF + block;
        if (value >> bit & 1) {
            set_pixels(playfield, block * BLOCK_PIXELS, BLOCK_PIXELS);
            set_pixels(playfield, right_block * BLOCK_PIXELS, BLOCK_PIXELS);
        }
    }
}

static uint32_t pattern_of(int scale, bool reflected, unsigned graphic) {
    uint32_t pattern = 0;
    for (int x = 0; x < LANE_PIXELS; x++) {
        int bit = ((x + LANE_PIXELS - (scale > 0)) >> scale) % PLAYER_WIDTH;
        pattern |= (graphic >> (reflected ? bit : PLAYER_WIDTH - 1 - bit) & 1) << x;
    }
    return pattern;
}

void sweep_prepare(void) {
    for (int bits = 0; bits < 256; bits++)
        for (int bit = 0; bit < 8; bit++)
            sweep_tables.spread[bits] |= (uint64_t)(bits >> bit & 1) * UINT8_MAX << 8 * bit;
    SweepTables *tables = &sweep_tables;
    tia_prepare_rules();
    for (int x = 0; x < LINE_PIXELS; x++)
        set_pixels(&tables->from[x], x, LINE_PIXELS - x);
    for (int size = 0; size < SIZES; size++)
        tables->scales[size] = (uint8_t)player_scale(size);
    for (int flag = 0; flag < 2; flag++) {
        for (int size = 0; size < SIZES; size++)
            for (int position = 0; position < LINE_PIXELS; position++)
                prepare_coverage(&tables->coverage[flag][size][position], flag, size, position);
        for (int value = 0; value < 256; value++) {
            for (int reg = 0; reg < 3; reg++)
                prepare_playfield(&tables->playfields[flag][reg][value], flag, reg, value);
            for (int scale = 0; scale < SCALES; scale++)
                tables->patterns[scale][flag][value] = pattern_of(scale, flag, value);
        }
    }
}
