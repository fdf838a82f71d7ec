/* The steps of painter/walk.h in AVX2. A block of pixels, or a group of floats, is one vector. */
#include "plan.h"

#if AVX2_COMPILED
#include <immintrin.h>

#define KERNEL AVX2_FUNCTION __attribute__((always_inline)) static inline

KERNEL __m256i load(const void *from) {
    return _mm256_loadu_si256(from);
}

KERNEL void store(void *to, __m256i value) {
    _mm256_storeu_si256(to, value);
}

KERNEL bool is_zero(__m256i value) {
    return _mm256_testz_si256(value, value);
}

KERNEL unsigned differing_blocks(const uint8_t *first, const uint8_t *first_shown,
                                 const uint8_t *second, const uint8_t *second_shown) {
    __m256i differences[BLOCKS], any = _mm256_setzero_si256();
#pragma GCC unroll 5
    for (int block = 0; block < BLOCKS; block++) {
        int x = block * BLOCK;
        differences[block] =
            (load(first + x) ^ load(first_shown + x)) | (load(second + x) ^ load(second_shown + x));
        any |= differences[block];
    }
    if (is_zero(any))
        return 0;
    unsigned blocks = 0;
#pragma GCC unroll 5
    for (int block = BLOCKS - 1; block >= 0; block--)
        blocks = 2 * blocks + !is_zero(differences[block]);
    return blocks;
}

/* A shuffle gives zero for a negative place, so only the slices up to a pixel's own contribute, and
 * the XOR of those is its level. */
KERNEL __m256i look_up_half(const uint8_t (*slices)[2 * SLICE], __m256i places) {
    __m256i levels = _mm256_setzero_si256();
#pragma GCC unroll 8
    for (int slice = 0; slice < SLICES; slice++) {
        levels ^= _mm256_shuffle_epi8(load(slices[slice]), places);
        places = _mm256_sub_epi8(places, _mm256_set1_epi8(SLICE));
    }
    return levels;
}

KERNEL __m256i look_up(const LevelTable *table, __m256i indices) {
    __m256i places = _mm256_srli_epi16(indices, 1) & _mm256_set1_epi8(0x7f);
    __m256i odd = _mm256_slli_epi16(indices, 7);
    __m256i levels = look_up_half(table->slices[0], places);
    if (__builtin_expect(_mm256_movemask_epi8(odd), 0))
        levels = _mm256_blendv_epi8(levels, look_up_half(table->slices[1], places), odd);
    return levels;
}

KERNEL void pool_block(const Painter *painter, const Pictures *pictures, int channel, int row,
                       int start, uint8_t *pooled) {
    const LevelTable *table = &painter->level_tables[channel];
    const uint8_t *first = pictures->first[row] + start, *second = pictures->second[row] + start;
    __m256i older = load(first), newer = load(second);
    __m256i levels = look_up(table, newer);
    unsigned unequal = ~(unsigned)_mm256_movemask_epi8(_mm256_cmpeq_epi8(older, newer));
    store(pooled, levels);
    if (!unequal)
        return;
    if (painter->order != PIXELS_POOL_FIRST) {
        __m256i others = look_up(table, older);
        bool mean = painter->pooling == POOL_MEAN;
        store(pooled, mean ? _mm256_avg_epu8(levels, others) : _mm256_max_epu8(levels, others));
        return;
    }
    for (; unequal; unequal &= unequal - 1) {
        int x = __builtin_ctz(unequal);
        pooled[x] = gray_of_pooled_colours(painter, first[x], second[x], second[x]);
    }
}

KERNEL __m256 weigh_tap(const Group *group, int tap, __m256i windows) {
    __m256i levels = _mm256_shuffle_epi8(windows, load(group->taps[tap].picks));
    return _mm256_cvtepi32_ps(levels) * _mm256_load_ps(group->taps[tap].weights);
}

KERNEL void narrow_group(const Painter *painter, long index, Line *line) {
    const Group *group = &painter->groups[index];
    __m256i windows = _mm256_loadu2_m128i((const void *)(line->pooled + group->windows[1]),
                                          (const void *)(line->pooled + group->windows[0]));
    /* Every width from 80 up has at most three taps. */
    __m256 sum =
        weigh_tap(group, 0, windows) + weigh_tap(group, 1, windows) + weigh_tap(group, 2, windows);
    for (int tap = 3; __builtin_expect(tap < painter->group_taps, 0); tap++)
        sum += weigh_tap(group, tap, windows);
    _mm256_store_ps(line->narrowed + index * GROUP, sum);
}

KERNEL void weigh_row(Line *line, int width, float weight, bool add) {
#pragma GCC unroll 5
    for (int start = 0; start < PIXELS_WIDTH; start += BLOCK) {
#pragma GCC unroll 4
        for (int x = start; x < start + BLOCK; x += GROUP) {
            __m256 part = _mm256_load_ps(line->narrowed + x) * _mm256_set1_ps(weight);
            if (add)
                part += _mm256_load_ps(line->sum + x);
            _mm256_store_ps(line->sum + x, part);
        }
        if (start + BLOCK >= width)
            return;
    }
}

KERNEL void weigh_rows(Line *line, int width, const float *weights, int count, bool add) {
    if (!add)
        weigh_row(line, width, weights[0], false);
    for (int tap = !add; tap < count; tap++)
        weigh_row(line, width, weights[tap], true);
}

KERNEL __m256i round_two_groups(const float *sums) {
    return _mm256_packs_epi32(_mm256_cvtps_epi32(_mm256_load_ps(sums)),
                              _mm256_cvtps_epi32(_mm256_load_ps(sums + GROUP)));
}

KERNEL void round_sum(Line *line, int width) {
    const __m256i unpack_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    for (long x = 0; x < width; x += BLOCK) {
        __m256i bytes = _mm256_packus_epi16(round_two_groups(line->sum + x),
                                            round_two_groups(line->sum + x + 2 * GROUP));
        store(line->rounded + x, _mm256_permutevar8x32_epi32(bytes, unpack_order));
    }
}

/* This kernel is never chosen for frames narrower than a block. */
KERNEL void copy_row(uint8_t *to, const uint8_t *from, int width) {
    for (long x = 0; x < width - BLOCK; x += BLOCK)
        store(to + x, load(from + x));
    store(to + width - BLOCK, load(from + width - BLOCK));
}

#include "walk.h"

AVX2_FUNCTION void paint_area_avx2(const Painter *painter, const Pictures *pictures,
                                   const uint64_t *changed, uint8_t *out) {
    assert(!pictures->third);
    paint_frame(painter, &(Pictures){pictures->first, pictures->second, NULL}, changed, out);
}
#endif
