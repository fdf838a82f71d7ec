/* The steps of sweep_steps.h in vectors of 16 bytes, which SSE2, NEON and others all have. */
#include "sweep_tables.h"

#define KERNEL __attribute__((always_inline)) static inline
#define ENTRY static

typedef uint64_t Pixels __attribute__((vector_size(16), aligned(1), may_alias));

KERNEL bool overlap(const Mask *one, const Mask *other) {
    const Pixels *a = (const Pixels *)one, *b = (const Pixels *)other;
    Pixels both = (a[0] & b[0]) | (a[1] & b[1]);
    return both[0] | both[1];
}

/* A byte of ones for each of the low sixteen bits. */
KERNEL Pixels spread(uint32_t bits) {
    return (Pixels){sweep_tables.spread[(uint8_t)bits], sweep_tables.spread[(uint8_t)(bits >> 8)]};
}

/* The background's entry in `layers` holds the pixels that are black. */
KERNEL void paint_lane(const uint8_t (*colours)[2 * LINE_PIXELS], int x, const uint32_t *layers,
                       uint8_t *row) {
#pragma GCC unroll 2
    for (int bit = 0; bit < LANE_PIXELS; bit += sizeof(Pixels)) {
        Pixels pixels = *(const Pixels *)(colours[COLOUR_BACKGROUND] + x + bit);
#pragma GCC unroll 3
        for (int colour = COLOUR_PLAYFIELD; colour >= 0; colour--)
            pixels ^= (pixels ^ *(const Pixels *)(colours[colour] + x + bit)) &
                      spread(layers[colour] >> bit);
        *(Pixels *)(row + x + bit) = pixels & ~spread(layers[COLOUR_BACKGROUND] >> bit);
    }
}

#include "sweep_steps.h"

const Sweep SWEEP_PORTABLE = {sweep_segment, sweep_line};
