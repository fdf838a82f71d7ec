/* An env's entry in a delta: its record, and how its new frame differs from the last. deltas.py has
 * the format. The client's extension and the server's core both use this. */
#ifndef ENVSERVER_FRAMES_DELTAS_H
#define ENVSERVER_FRAMES_DELTAS_H

#include "records.h"
#include "stacks.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "a word's first byte is taken to be its lowest"
#endif

/* An entry describes a vector, which is a `Record` and then a frame. */
enum { WORD_BYTES = 8, CHUNK = 8 * WORD_BYTES, SPAN = 8 * CHUNK, FRAME_AT = sizeof(Record) };
enum { REPEAT_LAG = 3 };

static inline size_t chunk_map_bytes(size_t frame_size) {
    return (FRAME_AT + frame_size + SPAN - 1) / SPAN;
}

static inline size_t entry_most_bytes(size_t frame_size) {
    return chunk_map_bytes(frame_size) * (1 + 8 + 2 * CHUNK + SPAN) + 1;
}

/* Without this, GCC calls a library function on processors that may lack the instruction. */
static inline size_t count_bits(const uint8_t *bytes, size_t count) {
    size_t total = 0;
    for (size_t at = 0; at < count; at += WORD_BYTES) {
        uint64_t word = 0;
        if (at + WORD_BYTES <= count)
            memcpy(&word, bytes + at, WORD_BYTES);
        else
            for (size_t rest = at; rest < count; rest++)
                word = word << 8 | bytes[rest];
        word -= word >> 1 & 0x5555555555555555;
        word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
        total += ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
    }
    return total;
}

/* Runs the statement that follows for each word that the maps name, with `at` as its offset in the
 * vector. */
#define FOR_EACH_WORD(at, chunk_map, chunk_bytes, word_maps)                                       \
    for (size_t span_ = 0, next_ = 0, at; span_ < (chunk_bytes); span_++)                          \
        for (unsigned chunks_ = (chunk_map)[span_]; chunks_; chunks_ &= chunks_ - 1)               \
            for (unsigned words_ = (word_maps)[next_++];                                           \
                 words_ && (at = span_ * SPAN + __builtin_ctz(chunks_) * CHUNK +                   \
                                 __builtin_ctz(words_) * WORD_BYTES,                               \
                           true);                                                                  \
                 words_ &= words_ - 1)

/* Writing */

/* A word of a vector. Past its end there are zeros, and so there are for a NULL record. */
static inline uint64_t word_at(const int64_t *record, const uint8_t *frame, size_t size,
                               size_t at) {
    uint64_t word = 0;
    if (at < FRAME_AT)
        return record && at < RECORD_BYTES ? (uint64_t)record[at / WORD_BYTES] : 0;
    if ((at -= FRAME_AT) + WORD_BYTES <= size)
        memcpy(&word, frame + at, WORD_BYTES);
    else if (at < size)
        memcpy(&word, frame + at, size - at);
    return word;
}

static inline bool chunks_differ(const uint8_t *one, const uint8_t *other) {
    const Block *a = (const Block *)one, *b = (const Block *)other;
    Block any = (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]);
    return any[0] | any[1];
}

/* A bit for each byte that is not zero. */
static inline unsigned map_of(uint64_t word) {
    const uint64_t low = 0x7f7f7f7f7f7f7f7f;
    return (unsigned)(((((word & low) + low) | word) & ~low) * 0x0002040810204081 >> 56);
}

/* `record` has FIELDS words, and `out` room for `entry_most_bytes`. Returns where it stopped. */
static inline uint8_t *entry_write(uint8_t *out, const int64_t *record, const uint8_t *last,
                                   const uint8_t *next, size_t size) {
    size_t chunk_bytes = chunk_map_bytes(size);
    const uint8_t *chunk_map = memset(out, 0, chunk_bytes), *word_maps = out + chunk_bytes;
    uint8_t *end = out + chunk_bytes;
    for (size_t chunk = 0; chunk < FRAME_AT + size; chunk += CHUNK) {
        size_t at = chunk - FRAME_AT;
        bool whole = chunk >= FRAME_AT && at + CHUNK <= size;
        if (whole && !chunks_differ(last + at, next + at))
            continue;
        unsigned words = 0;
        for (size_t word = 0; word < 8; word++, at += WORD_BYTES) {
            bool differs = whole ? memcmp(last + at, next + at, WORD_BYTES) != 0
                                 : word_at(NULL, last, size, at + FRAME_AT) !=
                                       word_at(record, next, size, at + FRAME_AT);
            words |= (unsigned)differs << word;
        }
        out[chunk / SPAN] |= (uint8_t)((words != 0) << chunk / CHUNK % 8);
        *end = (uint8_t)words;
        end += words != 0;
    }

    const uint8_t *byte_maps = end;
    FOR_EACH_WORD(at, chunk_map, chunk_bytes, word_maps)
    *end++ = (uint8_t)map_of(word_at(NULL, last, size, at) ^ word_at(record, next, size, at));

    size_t given_bytes = (count_bits(byte_maps, end - byte_maps) + 7) / 8, count = 0;
    uint8_t *given = end;
    end += given_bytes;
    uint32_t recent = 0, flags = 0;
    FOR_EACH_WORD(at, chunk_map, chunk_bytes, word_maps) {
        uint64_t word = word_at(record, next, size, at);
        for (unsigned bytes = *byte_maps++; bytes; bytes &= bytes - 1, count++) {
            uint8_t value = *end = (uint8_t)(word >> 8 * __builtin_ctz(bytes));
            bool is_given =
                (count < REPEAT_LAG) | (value != (uint8_t)(recent >> 8 * (REPEAT_LAG - 1)));
            flags = (count % 8 ? flags : 0) | (unsigned)is_given << count % 8;
            given[count / 8] = (uint8_t)flags;
            recent = recent << 8 | value;
            end += is_given;
        }
    }
    return end;
}

/* Reading */

typedef struct {
    const uint8_t *chunk_map, *word_maps, *byte_maps, *given, *values, *end;
} Entry;

/* Finds the parts of the entry at `start`. Returns false if it does not end by `limit`. */
static inline bool entry_find(Entry *entry, const uint8_t *start, const uint8_t *limit,
                              size_t size) {
    const uint8_t **ends[] = {&entry->word_maps, &entry->byte_maps, &entry->given, &entry->values,
                              &entry->end};
    size_t length = chunk_map_bytes(size);
    entry->chunk_map = start;
    for (int part = 0; part < 5; part++) {
        if (length > (size_t)(limit - start))
            return false;
        *ends[part] = start + length;
        length = ends[part] == &entry->end ? 0 : count_bits(start, length);
        length = ends[part] == &entry->given ? (length + 7) / 8 : length;
        start = *ends[part];
    }
    return true;
}

/* Whether its record is terminated or truncated. */
static inline bool entry_ends_episode(const Entry *entry) {
    return *entry->chunk_map & 1 &&
           *entry->word_maps & (1 << FIELD_TERMINATED | 1 << FIELD_TRUNCATED);
}

/* Sets the record, and turns the last frame into the new one. `copy` is another copy of the last
 * frame to be changed likewise, or `frame` itself. Bytes past the vector's end are passed over. */
static inline void entry_read(const Entry *entry, int64_t *record, uint8_t *frame, uint8_t *copy,
                              size_t size) {
    const uint8_t *byte_maps = entry->byte_maps, *given = entry->given, *values = entry->values;
    const uint8_t *last_value = entry->end - 1;
    for (size_t span = 0; span < chunk_map_bytes(size); span++)
        for (unsigned chunks = entry->chunk_map[span]; chunks; chunks &= chunks - 1) {
            size_t at = span * SPAN + __builtin_ctz(chunks) * CHUNK - FRAME_AT;
            __builtin_prefetch((void *)((uintptr_t)frame + at), true);
            __builtin_prefetch((void *)((uintptr_t)frame + at + CHUNK - 1), true);
            __builtin_prefetch((void *)((uintptr_t)copy + at), true);
        }
    Record fields = {0};
    size_t count = 0;
    uint32_t recent = 0;
    FOR_EACH_WORD(at, entry->chunk_map, chunk_map_bytes(size), entry->word_maps) {
        uint64_t word = word_at(NULL, frame, size, at);
        for (unsigned bytes = *byte_maps++; bytes; bytes &= bytes - 1, count++) {
            unsigned is_given = given[count / 8] >> count % 8 & 1, shift = 8 * __builtin_ctz(bytes);
            uint8_t repeat = (uint8_t)(recent >> 8 * (REPEAT_LAG - 1));
            uint8_t next = *(values < last_value ? values : last_value);
            uint8_t value =
                repeat ^ ((repeat ^ next) & -is_given); /* with no branch to mispredict */
            values += is_given;
            recent = recent << 8 | value;
            word = (word & ~(UINT64_C(0xff) << shift)) | (uint64_t)value << shift;
        }
        if (at < FRAME_AT) {
            fields[at / WORD_BYTES] = (int64_t)word;
        } else if (at - FRAME_AT + WORD_BYTES <= size) {
            memcpy(frame + at - FRAME_AT, &word, WORD_BYTES);
            memcpy(copy + at - FRAME_AT, &word, WORD_BYTES);
        } else if (at - FRAME_AT < size) {
            memcpy(frame + at - FRAME_AT, &word, size - (at - FRAME_AT));
            memcpy(copy + at - FRAME_AT, &word, size - (at - FRAME_AT));
        }
    }
    memcpy(record, fields, RECORD_BYTES);
}

#endif
