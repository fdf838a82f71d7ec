/* The frame stacks of a shard, in the layout of frames/rings.py: each env has a ring of `depth`
 * frames and a spare one. */
#ifndef ENVSERVER_STACKS_H
#define ENVSERVER_STACKS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint8_t *frames;
    uint64_t *oldest; /* for each env, the slot of its oldest frame */
    size_t depth, frame_size;
    bool past_cache; /* the stacks of a step are too many to stay in the processor's cache */
} Stacks;

/* Age 0 is the oldest frame, and `depth` is the spare one. */
uint8_t *stacks_frame(const Stacks *stacks, size_t row, size_t age);

/* A `memcpy` that suits the size of a frame. */
void stacks_copy(uint8_t *to, const uint8_t *from, size_t size);

void stacks_push(const Stacks *stacks, size_t row, const uint8_t *frame);

/* Writes an env's stack, oldest frame first. */
void stacks_read(const Stacks *stacks, size_t row, uint8_t *out);

#endif
