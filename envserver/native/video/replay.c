#include "replay.h"

#define INLINE __attribute__((always_inline)) static inline

typedef uint64_t Halves __attribute__((vector_size(16)));

static Write line_start(uint32_t line) {
    return line * LINE_CYCLES << WRITE_CYCLE_SHIFT;
}

int gather_line(const Write *log, uint32_t line, Write *writes) {
    Write start = line_start(line);
    int count = 0;
    for (; log[count] - start < PAST_LINE; count++)
        writes[count] = log[count] - start;
    for (int index = 0; index < WRITE_GROUP; index++)
        writes[count + index] = PAST_LINE;
    return count;
}

typedef bool SameWrites(const Script *script, const Write *log, Write start);

INLINE bool same_writes_portable(const Script *script, const Write *log, Write start) {
    for (uint32_t index = 0; index < script->count; index++)
        if (log[index] - start != script->writes[index])
            return false;
    return log[script->count] - start >= PAST_LINE;
}

INLINE bool same_places(const Script *script, const Outcome *outcome, PlaceBytes places) {
    Halves difference = (Halves)((places & script->read) ^ outcome->start);
    return !(difference[0] | difference[1]);
}

INLINE const Script *script_of(const uint8_t *arena, Ref outcome) {
    return (const Script *)(arena + ((const Outcome *)(arena + outcome))->script);
}

/* The outcome of a line that the first guess got wrong. */
INLINE Ref look_further(LineCache *cache, const Replay *replay, int index, const Write *log,
                        Ref look, PlaceBytes places, SameWrites *same_writes) {
    const uint8_t *arena = cache->arena.bytes;
    uint32_t line = replay->first_line + index;
    Ref guesses[] = {replay->guesses[index], replay->outcomes[index]};
    for (int guess = 0; guess < 2; guess++) {
        const Outcome *outcome = (const Outcome *)(arena + guesses[guess]);
        const Script *script = script_of(arena, guesses[guess]);
        if (script->look != look || !same_writes(script, log, line_start(line)))
            continue;
        if (same_places(script, outcome, places))
            return guesses[guess];
        return lines_outcome(cache, outcome->script, places, replay->draws);
    }
    Write writes[MOST_LINE_WRITES + WRITE_GROUP];
    int count = gather_line(log, line, writes);
    return lines_outcome(cache, lines_script(cache, look, writes, count), places, replay->draws);
}

INLINE void replay_with(LineCache *cache, Tia *tia, Replay *replay, SameWrites *same_writes) {
    const uint8_t *arena = cache->arena.bytes;
    const Write *log = replay->log;
    Write start = line_start(replay->first_line);
    Ref look = lines_look(cache, &tia->look), *outcomes = replay->outcomes;
    uint32_t collisions = tia->collisions;
    PlaceBytes places;
    memcpy(&places, &tia->places, sizeof places);
    for (int index = 0, count = replay->count; index < count; index++, start += line_start(1)) {
        const Outcome *outcome = (const Outcome *)(arena + outcomes[index]);
        const Script *script = (const Script *)(arena + outcome->script);
        if (__builtin_expect(script->look != look || !same_writes(script, log, start) ||
                                 !same_places(script, outcome, places),
                             0)) {
            outcomes[index] = look_further(cache, replay, index, log, look, places, same_writes);
            outcome = (const Outcome *)(arena + outcomes[index]);
            script = (const Script *)(arena + outcome->script);
        }
        PlaceBytes kept = places & script->kept;
        places = kept - outcome->left + ((PlaceBytes)(kept < outcome->left) & LINE_PIXELS);
        collisions = (collisions & script->kept_collisions) | outcome->collisions;
        look = outcome->end_look;
        log += script->count;
    }
    tia->look = *lines_look_at(cache, look);
    memcpy(&tia->places, &places, sizeof places);
    tia->collisions = collisions;
    replay->log = log;
}

#if AVX2_COMPILED
#include <immintrin.h>

/* Writes of later lines all become PAST_LINE, like the script's padding. */
AVX2_FUNCTION INLINE bool same_writes_avx2(const Script *script, const Write *log, Write start) {
    uint32_t index = 0;
    do {
        __m256i writes = _mm256_sub_epi32(_mm256_loadu_si256((const void *)(log + index)),
                                          _mm256_set1_epi32((int)start));
        __m256i difference = _mm256_min_epu32(writes, _mm256_set1_epi32(PAST_LINE)) ^
                             _mm256_loadu_si256((const void *)(script->writes + index));
        if (!_mm256_testz_si256(difference, difference))
            return false;
        index += WRITE_GROUP;
    } while (index <= script->count);
    return true;
}

AVX2_FUNCTION static void replay_avx2(LineCache *cache, Tia *tia, Replay *replay) {
    replay_with(cache, tia, replay, same_writes_avx2);
}
#endif

void replay_lines(LineCache *cache, Tia *tia, Replay *replay) {
#if AVX2_COMPILED
    if (cache->avx2) {
        replay_avx2(cache, tia, replay);
        return;
    }
#endif
    replay_with(cache, tia, replay, same_writes_portable);
}
