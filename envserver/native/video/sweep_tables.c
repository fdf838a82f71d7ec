#include "sweep_tables.h"

SweepTables sweep_tables;

static void set_pixels(Mask *mask, int start, int count) {
    for (int x = start; x < start + count; x++)
        (*mask)[x % LINE_PIXELS / LANE_PIXELS] |= 1u << x % LANE_PIXELS;
}

/* A zoomed player starts a pixel late. */
static void prepare_cover(Mask *cover, bool first_hidden, unsigned size, int place) {
    int zoom = player_zoom(size);
    unsigned copies = copies_of(size) & ~(unsigned)first_hidden;
    for (int start = place + (zoom > 0); copies; copies >>= 1, start += COPY_SPACING)
        if (copies & 1)
            set_pixels(cover, start, PLAYER_WIDTH << zoom);
}

/* Half a line is 20 blocks: PF0's upper bits rising, PF1's falling, and PF2's rising. */
static void prepare_field(Mask *field, bool mirrored, int reg, unsigned value) {
    enum { BLOCK_PIXELS = 4, HALF = LINE_PIXELS / BLOCK_PIXELS / 2 };
    for (int bit = reg == 0 ? 4 : 0; bit < 8; bit++) {
        int block = reg == 0 ? bit - 4 : reg == 1 ? 11 - bit : 12 + bit;
        int twin = mirrored ? 2 * HALF - 1 - block : HALF + block;
        if (value >> bit & 1) {
            set_pixels(field, block * BLOCK_PIXELS, BLOCK_PIXELS);
            set_pixels(field, twin * BLOCK_PIXELS, BLOCK_PIXELS);
        }
    }
}

static uint32_t pattern_of(int zoom, bool reflected, unsigned graphic) {
    uint32_t pattern = 0;
    for (int x = 0; x < LANE_PIXELS; x++) {
        int bit = ((x + LANE_PIXELS - (zoom > 0)) >> zoom) % PLAYER_WIDTH;
        pattern |= (graphic >> (reflected ? bit : PLAYER_WIDTH - 1 - bit) & 1) << x;
    }
    return pattern;
}

void sweep_prepare(void) {
    SweepTables *tables = &sweep_tables;
    tia_prepare_rules();
    for (int x = 0; x < LINE_PIXELS; x++)
        set_pixels(&tables->from[x], x, LINE_PIXELS - x);
    for (int size = 0; size < SIZES; size++)
        tables->zooms[size] = (uint8_t)player_zoom(size);
    for (int flag = 0; flag < 2; flag++) {
        for (int size = 0; size < SIZES; size++)
            for (int place = 0; place < LINE_PIXELS; place++)
                prepare_cover(&tables->covers[flag][size][place], flag, size, place);
        for (int value = 0; value < 256; value++) {
            for (int reg = 0; reg < 3; reg++)
                prepare_field(&tables->fields[flag][reg][value], flag, reg, value);
            for (int zoom = 0; zoom < ZOOMS; zoom++)
                tables->patterns[zoom][flag][value] = pattern_of(zoom, flag, value);
        }
    }
}
