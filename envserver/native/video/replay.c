#include "replay.h"

#define INLINE __attribute__((always_inline)) static inline

/* A row's novelty falls by one a frame, and rises by what each wrong guess costs. At RESTLESS, as
 * with noise, the row goes round the cache for a while, and then has a few more chances. New lines
 * count for less while the cache lasts long enough to use them again. */
enum { RESTLESS = 100, RESTED = 250, FORGIVEN = 88 };
typedef enum { KNOWN, MOVED, NEW, MISSES } Miss;
static const uint8_t COSTS[2][MISSES] = {[false] = {1, 1, 2}, [true] = {2, 4, 6}};

typedef uint64_t Halves __attribute__((vector_size(16)));

static Write line_start(uint32_t line) {
    return line * LINE_CYCLES << WRITE_CYCLE_SHIFT;
}

/* A group at a time, which the compiler turns into one vector. */
INLINE int gather_writes(const Write *restrict log, Write start, Write *restrict writes) {
    int count = 0;
    for (int first = 0; count == first; first += WRITE_GROUP)
        for (int index = 0; index < WRITE_GROUP; index++) {
            Write write = (log + first)[index] - start;
            (writes + first)[index] = write < PAST_LINE ? write : PAST_LINE;
            count += write < PAST_LINE;
        }
    return count;
}

int gather_line(const Write *log, uint32_t line, Write *writes) {
    return gather_writes(log, line_start(line), writes);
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

/* Where a replay stands. */
typedef struct {
    const Write *log;
    Write start; /* of the line */
    Ref look;
    Ref script_above;
    PlaceBytes places;
} Cursor;

INLINE bool fits(const Script *script, const Cursor *cursor, SameWrites *same_writes) {
    return script->look == cursor->look && same_writes(script, cursor->log, cursor->start);
}

/* Starts to load the script of the guess `lines` further down, and the outcome twice as far. */
INLINE void fetch_ahead(const uint8_t *arena, const Ref *guess, int lines) {
    const uint8_t *script = arena + ((const Outcome *)(arena + guess[lines]))->script;
    __builtin_prefetch(script);
    __builtin_prefetch(script + sizeof(Script) + WRITE_GROUP * sizeof(Write) - 1);
    __builtin_prefetch(arena + guess[2 * lines]);
    __builtin_prefetch(arena + guess[2 * lines] + sizeof(Outcome) - 1);
}

/* Things that move down the screen bring the same scripts in the same order. */
INLINE Ref find_script(LineCache *cache, const Cursor *cursor, SameWrites *same_writes) {
    Script *above = lines_at(cache, cursor->script_above);
    if (fits(lines_at(cache, above->successor), cursor, same_writes))
        return above->successor;
    Write writes[MOST_LINE_WRITES + WRITE_GROUP];
    int count = gather_writes(cursor->log, cursor->start, writes);
    Ref script = lines_script(cache, cursor->look, writes, count);
    if (cursor->script_above)
        above->successor = script;
    return script;
}

/* The outcome of a line that the first guess got wrong. */
INLINE Ref look_further(LineCache *cache, const Replay *replay, int y, const Cursor *cursor,
                        SameWrites *same_writes) {
    const Outcome *first = lines_at(cache, replay->outcomes[y]);
    const Outcome *second = lines_at(cache, replay->guesses[y]);
    fetch_ahead(cache->arena.bytes, replay->guesses + y, 1); /* misses come in runs */
    Ref found;
    if (fits(lines_at(cache, second->script), cursor, same_writes)) {
        if (same_places(lines_at(cache, second->script), second, cursor->places))
            return replay->guesses[y];
        found = second->script;
    } else if (fits(lines_at(cache, first->script), cursor, same_writes)) {
        found = first->script;
    } else {
        found = find_script(cache, cursor, same_writes);
    }
    Script *script = lines_at(cache, found);
    size_t used = cache->arena.used;
    Ref outcome = lines_outcome(cache, found, cursor->places, replay->fate == FRAME_SHOWN);
    bool is_new = cache->arena.used != used;
    replay->novelty[y] += COSTS[cache->churns][!is_new ? KNOWN : script->outcome ? MOVED : NEW];
    return script->outcome = outcome;
}

/* Stops early at a restless row. */
INLINE void replay_cached(LineCache *cache, Tia *tia, Replay *replay, SameWrites *same_writes) {
    const uint8_t *arena = cache->arena.bytes;
    Cursor cursor = {.log = replay->log, .start = line_start(replay->top + replay->y)};
    cursor.look = replay->look ? replay->look : lines_look(cache, &tia->look);
    memcpy(&cursor.places, &tia->places, sizeof cursor.places);
    Ref *outcomes = replay->outcomes;
    uint32_t collisions = tia->collisions;
    int y = replay->y;
    for (int end = replay->end; y < end; y++) {
        fetch_ahead(arena, outcomes + y, LOOKAHEAD);
        const Outcome *outcome = (const Outcome *)(arena + outcomes[y]);
        const Script *script = (const Script *)(arena + outcome->script);
        if (__builtin_expect(!fits(script, &cursor, same_writes) ||
                                 !same_places(script, outcome, cursor.places),
                             0)) {
            if (replay->novelty[y] >= RESTLESS)
                break;
            outcomes[y] = look_further(cache, replay, y, &cursor, same_writes);
            outcome = (const Outcome *)(arena + outcomes[y]);
            script = (const Script *)(arena + outcome->script);
        }
        PlaceBytes kept = cursor.places & script->kept;
        cursor.places = kept - outcome->left + ((PlaceBytes)(kept < outcome->left) & LINE_PIXELS);
        cursor.look = outcome->end_look;
        cursor.script_above = outcome->script;
        cursor.log += script->count;
        cursor.start += line_start(1);
        collisions = (collisions & script->kept_collisions) | outcome->collisions;
    }
    tia->look = *(const Look *)(arena + cursor.look);
    memcpy(&tia->places, &cursor.places, sizeof cursor.places);
    tia->collisions = collisions;
    replay->y = y;
    replay->log = cursor.log;
    replay->look = cursor.look;
}

INLINE void replay_one_off(LineCache *cache, Tia *tia, Replay *replay) {
    Write own[MOST_LINE_WRITES + WRITE_GROUP];
    int y = replay->y++;
    bool sketches = replay->fate == FRAME_SKIPPED;
    Write *writes = sketches ? lines_sketch_writes(cache, replay->side, y) : own;
    int count = gather_writes(replay->log, line_start(replay->top + y), writes);
    replay->outcomes[y] = sketches ? lines_sketch(cache, tia, replay->side, y, count)
                                   : lines_one_off(cache, tia, writes, count);
    replay->log += count;
    replay->look = 0;
    if (++replay->novelty[y] >= RESTED)
        replay->novelty[y] = FORGIVEN;
}

INLINE void replay_with(LineCache *cache, Tia *tia, Replay *replay, SameWrites *same_writes) {
    while (replay->y < replay->end) {
        if (replay->novelty[replay->y] >= RESTLESS)
            replay_one_off(cache, tia, replay);
        else
            replay_cached(cache, tia, replay, same_writes);
    }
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

void replay_start_frame(LineCache *cache, uint8_t *novelty) {
    cache->frames++;
    for (int y = 0; y < PICTURE_ROWS; y++)
        novelty[y] -= novelty[y] > 0 && novelty[y] < RESTLESS;
}

void replay_lines(LineCache *cache, Tia *tia, Replay *replay) {
#if AVX2_COMPILED
    if (cache->avx2) {
        replay_avx2(cache, tia, replay);
        return;
    }
#endif
    replay_with(cache, tia, replay, same_writes_portable);
}
