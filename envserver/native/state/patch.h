/* A patch turns one string of bytes, its base, into another of the same size. docs/formats.md
 * gives the format. */
#ifndef ENVSERVER_STATE_PATCH_H
#define ENVSERVER_STATE_PATCH_H

#include "bytes.h"

static inline size_t patch_most_bytes(size_t size) {
    return 2 * size + 1;
}

/* The bytes are rows of `width`, which may be all of them. Returns where it stopped writing. */
uint8_t *patch_write(uint8_t *out, const uint8_t *base, const uint8_t *bytes, size_t size,
                     size_t width);

/* `bytes` holds the base at first. A malformed patch ends at its first fault. */
void patch_apply(Reader *in, uint8_t *bytes, size_t size, size_t width);

#endif
