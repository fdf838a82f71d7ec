/* Frame stacks, as rings.py lays them out. The client's extension and the server's core both use
 * this. */
#ifndef ENVSERVER_FRAMES_STACKS_H
#define ENVSERVER_FRAMES_STACKS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { BLOCK = 16 };
typedef enum { PAD_NONE, PAD_REPEAT, PAD_ZEROS } Padding; /* as in table.py */
typedef uint64_t Block __attribute__((vector_size(BLOCK), aligned(1), may_alias));

/* The first word is the slot of an env's oldest frame. The rest keep it off its neighbours' cache
 * lines, since they may be on other threads. */
typedef uint64_t Oldest[16];

/* Each env has a ring of `depth` frames and a spare one, which follows the newest. */
typedef struct {
    uint8_t *frames;
    Oldest *oldest;
    size_t depth, frame_size;
} Stacks;

/* Age 0 is the oldest frame, and `depth` is the spare one. */
static inline uint8_t *stacks_frame(const Stacks *stacks, size_t row, size_t age) {
    size_t slots = stacks->depth + 1, slot = (stacks->oldest[row][0] + age) % slots;
    return stacks->frames + (row * slots + slot) * stacks->frame_size;
}

/* The volatile keeps this a loop. glibc's memcpy is slow on AMD at the size of a frame. */
static inline void copy_frame(uint8_t *out, const uint8_t *frame, size_t size) {
    size_t whole = size - size % BLOCK;
#pragma GCC unroll 4
    for (size_t at = 0; at < whole; at += BLOCK)
        *(volatile Block *)(out + at) = *(const Block *)(frame + at);
    memmove(out + whole, frame + whole, size - whole);
}

/* Makes the spare frame the newest, and pads the stack. */
static inline void stacks_rotate(const Stacks *stacks, size_t row, int64_t padding) {
    stacks->oldest[row][0] = (stacks->oldest[row][0] + 1) % (stacks->depth + 1);
    for (size_t age = 0; padding != PAD_NONE && age < stacks->depth - 1; age++)
        if (padding == PAD_REPEAT)
            copy_frame(stacks_frame(stacks, row, age), stacks_frame(stacks, row, stacks->depth - 1),
                       stacks->frame_size);
        else
            memset(stacks_frame(stacks, row, age), 0, stacks->frame_size);
}

/* `non_temporal` suits an output that is too large for the processor's cache: its stores neither
 * read the lines that they overwrite nor evict others. They need `finish_copies` afterwards. */
static inline void copy_out(uint8_t *out, const uint8_t *frame, size_t size, bool non_temporal) {
#ifdef __SSE2__
    if (non_temporal && ((uintptr_t)out | size) % sizeof(__m128i) == 0) {
#pragma GCC unroll 4
        for (size_t at = 0; at < size; at += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(out + at), _mm_loadu_si128((const __m128i *)(frame + at)));
        return;
    }
#endif
    (void)non_temporal;
    copy_frame(out, frame, size);
}

static inline void finish_copies(bool non_temporal) {
#ifdef __SSE2__
    if (non_temporal)
        _mm_sfence();
#endif
    (void)non_temporal;
}

/* Writes so many of an env's newest frames, oldest first. */
static inline void stacks_read_last(const Stacks *stacks, size_t row, size_t frames, uint8_t *out,
                                    bool non_temporal) {
    for (size_t age = stacks->depth - frames; age < stacks->depth; age++, out += stacks->frame_size)
        copy_out(out, stacks_frame(stacks, row, age), stacks->frame_size, non_temporal);
    finish_copies(non_temporal);
}

static inline void stacks_read(const Stacks *stacks, size_t row, uint8_t *out, bool non_temporal) {
    stacks_read_last(stacks, row, stacks->depth, out, non_temporal);
}

#endif
