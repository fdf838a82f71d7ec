/* Reading and writing the parts of a packed state. A reader never goes past its end: there it gives
 * zeros, so that the bytes of a forger can do no harm. */
#ifndef ENVSERVER_STATE_BYTES_H
#define ENVSERVER_STATE_BYTES_H

#include <stddef.h>
#include <stdint.h>

enum { MOST_NUMBER_BYTES = 10 };

typedef struct {
    const uint8_t *at, *end;
} Reader;

static inline uint8_t read_byte(Reader *in) {
    return in->at < in->end ? *in->at++ : 0;
}

/* Returns NULL if there are not that many. */
static inline const uint8_t *read_bytes(Reader *in, uint64_t count) {
    if (count > (size_t)(in->end - in->at))
        return NULL;
    in->at += count;
    return in->at - count;
}

/* LEB128: seven bits a byte, lowest first. Each writer returns where it stopped. */
static inline uint8_t *write_number(uint8_t *out, uint64_t number) {
    for (; number > 127; number >>= 7)
        *out++ = (uint8_t)(number | 128);
    *out++ = (uint8_t)number;
    return out;
}

static inline uint64_t read_number(Reader *in) {
    uint64_t number = 0;
    for (unsigned shift = 0, byte = 128; byte > 127 && shift < 64; shift += 7)
        number |= (uint64_t)((byte = read_byte(in)) & 127) << shift;
    return number;
}

/* Zigzag: the sign is the lowest bit. */
static inline uint8_t *write_signed(uint8_t *out, int64_t number) {
    return write_number(out, (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0));
}

static inline int64_t read_signed(Reader *in) {
    uint64_t number = read_number(in);
    return (int64_t)(number >> 1 ^ -(number & 1));
}

#endif
