/* A replay's place in the log and in the TIA's state, and how it is compared with cached lines. */
#ifndef ENVSERVER_CURSOR_H
#define ENVSERVER_CURSOR_H

#include "line_records.h"

#define INLINE __attribute__((always_inline)) static inline

typedef uint64_t Halves __attribute__((vector_size(16)));

static inline Write line_start(uint32_t line) {
    return line * LINE_CYCLES << WRITE_CYCLE_SHIFT;
}

typedef bool SameWrites(const LineWrites *line, const Write *log, Write start);

/* A write of a later line matches the padding, and nothing else. */
INLINE bool same_writes_portable(const LineWrites *line, const Write *log, Write start) {
    typedef int32_t Writes __attribute__((vector_size(16), aligned(sizeof(Write)), may_alias));
    typedef Write Unsigned __attribute__((vector_size(sizeof(Writes))));
    enum { LANES = sizeof(Writes) / sizeof(Write) };
    uint32_t index = 0;
    do {
        Writes same = ~(Writes){0};
#pragma GCC unroll 2
        for (uint32_t at = index; at < index + WRITE_GROUP; at += LANES) {
            Writes writes = (Writes)((Unsigned) * (const Writes *)(log + at) - start);
            Writes expected = *(const Writes *)(line->writes + at);
            same &=
                (writes == expected) | (((Unsigned)writes >= PAST_LINE) & (expected == PAST_LINE));
        }
        if (~(((Halves)same)[0] & ((Halves)same)[1]))
            return false;
        index += WRITE_GROUP;
    } while (index <= line->count);
    return true;
}

#if AVX2_COMPILED
#include <immintrin.h>

/* Writes of later lines are clamped to PAST_LINE, so that they equal the padding. */
AVX2_FUNCTION INLINE bool same_writes_avx2(const LineWrites *line, const Write *log, Write start) {
    uint32_t index = 0;
    do {
        __m256i writes = _mm256_sub_epi32(_mm256_loadu_si256((const void *)(log + index)),
                                          _mm256_set1_epi32((int)start));
        __m256i difference = _mm256_min_epu32(writes, _mm256_set1_epi32(PAST_LINE)) ^
                             _mm256_loadu_si256((const void *)(line->writes + index));
        if (!_mm256_testz_si256(difference, difference))
            return false;
        index += WRITE_GROUP;
    } while (index <= line->count);
    return true;
}

static_assert(WRITE_GROUP * sizeof(Write) == sizeof(__m256i), "a group of writes is one vector");
#endif

INLINE bool is_zero(ObjectBytes bytes) {
    return !(((Halves)bytes)[0] | ((Halves)bytes)[1]);
}

INLINE bool same_objects(const LineWrites *line, const LineResult *result, ObjectBytes objects) {
    return is_zero((objects & line->read) ^ result->start);
}

/* The state of a replay at the start of a line. */
typedef struct {
    const Write *log;
    Write start; /* the line's first cycle, shifted as in a Write */
    Ref registers;
    Ref line_above;
    uint32_t collisions;
    ObjectBytes objects;
} Cursor;

INLINE void pass_line(Cursor *cursor, const LineWrites *line, const LineResult *result) {
    cursor->objects = subtract_objects(cursor->objects & line->kept, result->left);
    cursor->registers = result->end_registers;
    cursor->line_above = result->line;
    cursor->log += line->count;
    cursor->start += line_start(1);
    cursor->collisions = (cursor->collisions & line->kept_collisions) | result->collisions;
}

INLINE void cursor_to_tia(const uint8_t *arena, const Cursor *cursor, Tia *tia) {
    tia->registers = *(const TiaRegisters *)(arena + cursor->registers);
    memcpy(&tia->objects, &cursor->objects, sizeof cursor->objects);
    tia->collisions = cursor->collisions;
}

INLINE bool matches(const LineWrites *line, const Cursor *cursor, SameWrites *same_writes) {
    return line->registers == cursor->registers && same_writes(line, cursor->log, cursor->start);
}

/* Prefetches the writes of the guess `lines` rows down, and the result twice as far down. */
INLINE void prefetch_guesses(const uint8_t *arena, const Ref *guess, int lines) {
    const uint8_t *line = arena + ((const LineResult *)(arena + guess[lines]))->line;
    __builtin_prefetch(line);
    __builtin_prefetch(line + sizeof(LineWrites) + WRITE_GROUP * sizeof(Write) - 1);
    __builtin_prefetch(arena + guess[2 * lines]);
    __builtin_prefetch(arena + guess[2 * lines] + sizeof(LineResult) - 1);
}

#endif
