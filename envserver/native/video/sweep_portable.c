/* The steps of sweep_steps.h for any processor. */
#include "sweep_tables.h"

#define KERNEL __attribute__((always_inline)) static inline

KERNEL bool overlap(const Mask *one, const Mask *other) {
    Mask both = *one & *other;
    return both[0] | both[1] | both[2] | both[3] | both[4];
}

/* A byte of ones for each of the low eight bits. */
KERNEL uint64_t spread(uint32_t bits) {
    const uint64_t each = 0x0101010101010101, own_bit = 0x8040201008040201;
    return ((((uint8_t)bits * each & own_bit) + 0x7f * each) >> 7 & each) * 0xff;
}

KERNEL uint64_t eight_pixels(const uint8_t *pixels) {
    uint64_t word;
    memcpy(&word, pixels, sizeof word);
    return word;
}

/* The background's entry in `layers` holds the pixels that are black. */
KERNEL void paint_lane(const uint8_t (*colours)[2 * LINE_PIXELS], int x, const uint32_t *layers,
                       uint8_t *row) {
    for (int bit = 0; bit < LANE_PIXELS; bit += 8) {
        uint64_t pixels = eight_pixels(colours[COLOUR_BACKGROUND] + x + bit);
        for (int colour = COLOUR_PLAYFIELD; colour >= 0; colour--)
            pixels ^=
                (pixels ^ eight_pixels(colours[colour] + x + bit)) & spread(layers[colour] >> bit);
        pixels &= ~spread(layers[COLOUR_BACKGROUND] >> bit);
        memcpy(row + x + bit, &pixels, sizeof pixels);
    }
}

#include "sweep_steps.h"

int sweep_portable(Tia *tia, const Segment *segment, uint8_t *row) {
    return sweep(tia, segment, row);
}
