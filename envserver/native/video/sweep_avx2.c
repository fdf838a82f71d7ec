/* The steps of sweep_steps.h in AVX2. A mask, or 32 pixels, is one vector. */
#include "sweep_tables.h"

#if AVX2_COMPILED
#include <immintrin.h>

#define KERNEL AVX2_FUNCTION __attribute__((always_inline)) static inline
#define ENTRY AVX2_FUNCTION static

KERNEL bool overlap(const Mask *one, const Mask *other) {
    return !_mm256_testz_si256((__m256i)*one, (__m256i)*other);
}

/* A byte of ones for each bit. */
KERNEL __m256i spread(uint32_t bits) {
    const long long each = 0x0101010101010101;
    const __m256i own_byte = _mm256_setr_epi64x(0, each, 2 * each, 3 * each);
    const __m256i own_bit = _mm256_set1_epi64x((long long)0x8040201008040201);
    __m256i bytes = _mm256_shuffle_epi8(_mm256_set1_epi32((int)bits), own_byte);
    return _mm256_cmpeq_epi8(bytes & own_bit, own_bit);
}

/* The background's entry in `layers` holds the pixels that are black. */
KERNEL void paint_lane(const uint8_t (*colours)[2 * LINE_PIXELS], int x, const uint32_t *layers,
                       uint8_t *row) {
    __m256i pixels = _mm256_loadu_si256((const void *)(colours[COLOUR_BACKGROUND] + x));
#pragma GCC unroll 3
    for (int colour = COLOUR_PLAYFIELD; colour >= 0; colour--)
        pixels = _mm256_blendv_epi8(pixels, _mm256_loadu_si256((const void *)(colours[colour] + x)),
                                    spread(layers[colour]));
    pixels = _mm256_andnot_si256(spread(layers[COLOUR_BACKGROUND]), pixels);
    _mm256_storeu_si256((void *)(row + x), pixels);
}

#include "sweep_steps.h"

const Sweep SWEEP_AVX2 = {sweep_segment, sweep_line};
#endif
