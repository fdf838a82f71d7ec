/* The checksum of saved states. It is part of their formats, so it must never change. */
#ifndef ENVSERVER_STATE_CHECKSUM_H
#define ENVSERVER_STATE_CHECKSUM_H

#include <string.h>

#include "little_endian.h"

/* Each step can be undone, so any change to a single word changes the checksum. */
static inline uint64_t add_to_checksum(uint64_t sum, uint64_t word) {
    return ((sum << 29 | sum >> 35) ^ word) * 0x9e3779b97f4a7c15;
}

static inline uint64_t checksum_of(const uint8_t *bytes, size_t size) {
    uint64_t sum = size;
    size_t at = 0;
    for (; at + sizeof sum <= size; at += sizeof sum)
        sum = add_to_checksum(sum, read_le64(bytes + at));
    if (at == size)
        return sum;
    uint8_t last_word[sizeof sum] = {0};
    memcpy(last_word, bytes + at, size - at);
    return add_to_checksum(sum, read_le64(last_word));
}

#endif
