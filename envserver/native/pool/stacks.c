#include "stacks.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef uint64_t Vector __attribute__((vector_size(16), aligned(1), may_alias));

uint8_t *stacks_frame(const Stacks *stacks, size_t row, size_t age) {
    size_t slots = stacks->depth + 1;
    return stacks->frames +
           (row * slots + (stacks->oldest[row] + age) % slots) * stacks->frame_size;
}

/* The volatile keeps this a loop. glibc's memcpy is slow on AMD at the size of a frame. */
void stacks_copy(uint8_t *to, const uint8_t *from, size_t size) {
    size_t whole = size - size % sizeof(Vector);
#pragma GCC unroll 4
    for (size_t at = 0; at < whole; at += sizeof(Vector))
        *(volatile Vector *)(to + at) = *(const Vector *)(from + at);
    memcpy(to + whole, from + whole, size - whole);
}

void stacks_push(const Stacks *stacks, size_t row, const uint8_t *frame) {
    stacks_copy(stacks_frame(stacks, row, stacks->depth), frame, stacks->frame_size);
    stacks->oldest[row] = (stacks->oldest[row] + 1) % (stacks->depth + 1);
}

/* Streaming stores neither read the lines that they overwrite nor evict the line cache. Returns
 * false where they cannot be used. */
static bool stream_stack(const Stacks *stacks, size_t row, uint8_t *out) {
#ifdef __SSE2__
    if (((uintptr_t)out | stacks->frame_size) % sizeof(__m128i) == 0) {
        __m128i *to = (__m128i *)out;
        for (size_t age = 0; age < stacks->depth; age++) {
            const __m128i *from = (const __m128i *)stacks_frame(stacks, row, age);
            size_t vectors = stacks->frame_size / sizeof *to;
#pragma GCC unroll 4
            for (size_t index = 0; index < vectors; index++)
                _mm_stream_si128(to++, _mm_loadu_si128(from + index));
        }
        _mm_sfence();
        return true;
    }
#endif
    (void)stacks, (void)row, (void)out;
    return false;
}

void stacks_read(const Stacks *stacks, size_t row, uint8_t *out) {
    if (stacks->past_cache && stream_stack(stacks, row, out))
        return;
    for (size_t age = 0; age < stacks->depth; age++)
        stacks_copy(out + age * stacks->frame_size, stacks_frame(stacks, row, age),
                    stacks->frame_size);
}
