#include "patch.h"

#include <stdbool.h>
#include <string.h>

#include "little_endian.h"

/* An operation is a byte with its kind in the top two bits, and a length below. The length 0 means
 * that the real one follows as a number. But AS_ABOVE is always short, and so the zero byte
 * ends a patch. */
typedef enum { AS_ABOVE, KEEP, FILL, LITERAL } Kind;
enum { END = 0, SHORTEST_AS_ABOVE = 8 };
enum { LENGTH_BITS = 6, LONGEST_SHORT = (1 << LENGTH_BITS) - 1, WORD = sizeof(uint64_t) };

typedef uint64_t Block __attribute__((vector_size(16), aligned(1), may_alias));

static uint8_t *write_operation(uint8_t *out, Kind kind, size_t length) {
    bool is_short = length <= LONGEST_SHORT;
    *out++ = (uint8_t)(kind << LENGTH_BITS | (is_short ? length : 0));
    return is_short ? out : write_number(out, length);
}

/* Returns the first place from `at` on where the two differ, or `size`. */
static inline size_t first_difference(const uint8_t *one, const uint8_t *other, size_t at,
                                      size_t size) {
    for (; at + 2 * sizeof(Block) <= size; at += 2 * sizeof(Block)) {
        const Block *ones = (const Block *)(one + at), *others = (const Block *)(other + at);
        Block different = (ones[0] ^ others[0]) | (ones[1] ^ others[1]);
        if (different[0] | different[1])
            break;
    }
    for (; at + WORD <= size; at += WORD) {
        uint64_t different = read_le64(one + at) ^ read_le64(other + at);
        if (different)
            return at + __builtin_ctzll(different) / 8;
    }
    while (at < size && one[at] == other[at])
        at++;
    return at;
}

/* Whether the next three bytes are cheaper to keep or to fill than to spell out. Four must exist.
 */
static inline bool starts_fill(const uint8_t *bytes) {
    uint32_t word = read_le32(bytes);
    return !((word ^ word >> 8) & 0xffff);
}

static inline bool starts_keep(const uint8_t *base, const uint8_t *bytes) {
    return !((read_le32(base) ^ read_le32(bytes)) & 0xffffff);
}

static inline bool starts_as_above(const uint8_t *bytes, size_t at, size_t size, size_t width) {
    return at >= width && at + SHORTEST_AS_ABOVE <= size &&
           read_le64(bytes + at) == read_le64(bytes + at - width);
}

uint8_t *patch_write(uint8_t *out, const uint8_t *base, const uint8_t *bytes, size_t size,
                     size_t width) {
    size_t done = 0, start;
    while ((start = first_difference(base, bytes, done, size)) < size) {
        if (start > done)
            out = write_operation(out, KEEP, start - done);
        if (starts_as_above(bytes, start, size, width)) {
            size_t most = size - start < LONGEST_SHORT ? size - start : LONGEST_SHORT;
            done = start + first_difference(bytes + start, bytes + start - width, 0, most);
            out = write_operation(out, AS_ABOVE, done - start);
        } else if (start + 4 <= size && starts_fill(bytes + start)) {
            done = first_difference(bytes, bytes + 1, start, size - 1) + 1;
            out = write_operation(out, FILL, done - start);
            *out++ = bytes[start];
        } else {
            done = start + 1;
            while (done + 4 <= size && !starts_keep(base + done, bytes + done) &&
                   !starts_fill(bytes + done))
                done++;
            done = done + 4 <= size ? done : size;
            out = write_operation(out, LITERAL, done - start);
            memcpy(out, bytes + start, done - start);
            out += done - start;
        }
    }
    *out++ = END;
    return out;
}

void patch_apply(Reader *in, uint8_t *bytes, size_t size, size_t width) {
    size_t done = 0;
    for (uint8_t operation; (operation = read_byte(in)) != END;) {
        uint64_t length = operation & LONGEST_SHORT ? operation & LONGEST_SHORT : read_number(in);
        Kind kind = operation >> LENGTH_BITS;
        const uint8_t *literal;
        if (length > size - done)
            return;
        if (kind == FILL)
            memset(bytes + done, read_byte(in), length);
        else if (kind == LITERAL && (literal = read_bytes(in, length)))
            memcpy(bytes + done, literal, length);
        else if (kind == AS_ABOVE && done >= width)
            for (size_t at = done; at < done + length; at++) /* the two may overlap */
                bytes[at] = bytes[at - width];
        done += length;
    }
}
