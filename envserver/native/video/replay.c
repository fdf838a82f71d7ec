#include "replay.h"

#include "cursor.h"
#include "fast_forward.h"

/* Rows that rarely repeat, such as noise, are cheaper to sweep than to cache. So each row has a
 * miss score, which rises by the cost of each wrong guess and falls by one every frame. From
 * BYPASS_SCORE on, the row bypasses the cache and its score counts frames instead. At RETRY_SCORE
 * it tries the cache again. Skipped frames count for nothing. */
enum { BYPASS_SCORE = 100, RETRY_SCORE = 250, SCORE_AFTER_RETRY = 88 };
typedef enum { ALREADY_CACHED, NEW_OBJECTS, NEW_WRITES, MISS_KINDS } MissKind;
static const uint8_t MISS_COSTS[MISS_KINDS] = {1, 2, 3};

static_assert(SCORE_AFTER_RETRY < BYPASS_SCORE && RETRY_SCORE <= UINT8_MAX, "a score is one byte");

/* Works on a group of writes at a time, which the compiler turns into one vector. */
INLINE int gather_writes(const Write *restrict log, Write start, Write *restrict writes) {
    int count = 0;
    for (int first = 0; count == first; first += WRITE_GROUP)
        for (int index = 0; index < WRITE_GROUP; index++) {
            Write write = (log + first)[index] - start;
            (writes + first)[index] = write < PAST_LINE ? write : PAST_LINE;
            count += write < PAST_LINE;
        }
    assert(count <= MOST_LINE_WRITES);
    return count;
}

int gather_line(const Write *log, uint32_t line, Write *writes) {
    return gather_writes(log, line_start(line), writes);
}

/* An object that moves up or down the screen brings the same lines in the same order, so the line
 * that last followed the one above is tried before the hash table. */
INLINE Ref find_line_writes(LineCache *cache, const Cursor *cursor, SameWrites *same_writes) {
    LineWrites *above = line_cache_at(cache, cursor->line_above);
    if (matches(line_cache_at(cache, above->successor), cursor, same_writes))
        return above->successor;
    Write writes[MOST_PADDED_WRITES];
    int count = gather_writes(cursor->log, cursor->start, writes);
    Ref line = line_cache_find_writes(cache, cursor->registers, writes, count);
    if (cursor->line_above)
        above->successor = line;
    return line;
}

/* Rows whose results are yet to be found. The replay has gone on past them with another result of
 * the same LineWrites, which leaves the TIA alike but for the collisions. */
enum { MOST_PUT_OFF = 32 };
typedef struct {
    int count;
    ResultKey keys[MOST_PUT_OFF];
    uint8_t rows[MOST_PUT_OFF];
} PutOff;

INLINE const LineResult *find_result(LineCache *cache, const Replay *replay, int y,
                                     const ResultKey *key) {
    LineWrites *line = line_cache_at(cache, key->line);
    size_t used = cache->arena.used;
    Ref result = line_cache_find_result(cache, key, replay->frame_use == FRAME_SHOWN);
    MissKind miss = ALREADY_CACHED;
    if (cache->arena.used != used)
        miss = line->result ? NEW_OBJECTS : NEW_WRITES;
    replay->miss_scores[y] += MISS_COSTS[miss];
    return line_cache_at(cache, replay->results[y] = line->result = result);
}

/* Returns the collisions of those rows. */
static uint32_t find_put_off(LineCache *cache, const Replay *replay, PutOff *put_off) {
    uint32_t collisions = 0;
    for (int index = 0; index < put_off->count; index++)
        line_cache_fetch_result(cache, &put_off->keys[index]);
    for (int index = 0; index < put_off->count; index++) {
        const LineResult *result =
            find_result(cache, replay, put_off->rows[index], &put_off->keys[index]);
        collisions |= result->collisions;
        for (int x = 0; x < LINE_PIXELS; x += CACHE_LINE) /* for the painter */
            prefetch_for_later(line_cache_at(cache, result->row + x));
    }
    put_off->count = 0;
    return collisions;
}

/* Passes a line that differs from the same row of the frame before last. */
INLINE void pass_missed_line(LineCache *cache, const Replay *replay, int y, Cursor *cursor,
                             PutOff *put_off, SameWrites *same_writes) {
    const LineResult *first = line_cache_at(cache, replay->results[y]);
    const LineResult *second = line_cache_at(cache, replay->previous[y]);
    prefetch_guesses(cache->arena.bytes, replay->previous + y, 1); /* misses come in runs */
    const LineResult *alike = second;
    Ref found = second->line, ref = replay->previous[y];
    if (!matches(line_cache_at(cache, found), cursor, same_writes)) {
        found = first->line;
        ref = replay->results[y];
        if (!matches(line_cache_at(cache, found), cursor, same_writes)) {
            found = find_line_writes(cache, cursor, same_writes);
            ref = ((const LineWrites *)line_cache_at(cache, found))->result;
        }
        alike = line_cache_at(cache, ref);
    }
    const LineWrites *line = line_cache_at(cache, found);
    ObjectBytes start = cursor->objects & line->read;
    if (put_off->count == MOST_PUT_OFF || !line->kept_collisions)
        cursor->collisions |= find_put_off(cache, replay, put_off);
    if (ref && is_zero(start ^ alike->start)) {
        replay->miss_scores[y] += alike != second;
        replay->results[y] = ref;
        pass_line(cursor, line, alike);
    } else if (ref && is_zero((start ^ alike->start) & ~only_shown(line))) {
        uint32_t collisions = cursor->collisions & line->kept_collisions;
        put_off->keys[put_off->count] = line_cache_fetch_slot(cache, found, start);
        __builtin_prefetch(line_cache_at(cache, line->result));
        put_off->rows[put_off->count++] = (uint8_t)y;
        pass_line(cursor, line, alike);
        cursor->collisions = collisions;
    } else {
        ResultKey key = line_cache_fetch_slot(cache, found, start);
        pass_line(cursor, line, find_result(cache, replay, y, &key));
    }
}

/* The row's guess often starts with the same registers, which saves a lookup. */
INLINE Ref registers_ref(LineCache *cache, const Tia *tia, const Replay *replay) {
    const LineResult *guess = line_cache_at(cache, replay->results[replay->y]);
    Ref usual = ((const LineWrites *)line_cache_at(cache, guess->line))->registers;
    bool as_usual =
        usual && !memcmp(line_cache_at(cache, usual), &tia->registers, sizeof tia->registers);
    return as_usual ? usual : line_cache_store_registers(cache, &tia->registers);
}

/* Replays rows until the end, or until one that should bypass the cache. */
INLINE void replay_cached(LineCache *cache, Tia *tia, Replay *replay, SameWrites *same_writes) {
    const uint8_t *arena = cache->arena.bytes;
    Cursor cursor = {.log = replay->log, .start = line_start(replay->top + replay->y)};
    cursor.registers = replay->registers ? replay->registers : registers_ref(cache, tia, replay);
    memcpy(&cursor.objects, &tia->objects, sizeof cursor.objects);
    Ref *results = replay->results;
    cursor.collisions = tia->collisions;
    PutOff put_off;
    put_off.count = 0;
    int y = replay->y;
    for (int end = replay->end; y < end; y++) {
        prefetch_guesses(arena, results + y, LOOKAHEAD);
        prefetcher_step(&cache->prefetcher);
        const LineResult *result = (const LineResult *)(arena + results[y]);
        const LineWrites *line = (const LineWrites *)(arena + result->line);
        if (__builtin_expect(!matches(line, &cursor, same_writes) ||
                                 !same_objects(line, result, cursor.objects),
                             0)) {
            if (replay->miss_scores[y] >= BYPASS_SCORE)
                break;
            pass_missed_line(cache, replay, y, &cursor, &put_off, same_writes);
            continue;
        }
        if (__builtin_expect(!line->kept_collisions, 0))
            find_put_off(cache, replay, &put_off);
        pass_line(&cursor, line, result);
    }
    if (put_off.count)
        cursor.collisions |= find_put_off(cache, replay, &put_off);
    cursor_to_tia(arena, &cursor, tia);
    replay->y = y;
    replay->log = cursor.log;
    replay->registers = cursor.registers;
}

INLINE void replay_uncached(LineCache *cache, Tia *tia, Replay *replay) {
    Write writes[MOST_PADDED_WRITES];
    int y = replay->y++;
    prefetcher_step(&cache->prefetcher);
    int count = gather_writes(replay->log, line_start(replay->top + y), writes);
    replay->results[y] = line_cache_play_uncached(cache, tia, writes, count);
    replay->log += count;
    replay->registers = 0;
    if (++replay->miss_scores[y] >= RETRY_SCORE)
        replay->miss_scores[y] = SCORE_AFTER_RETRY;
}

/* In a skipped frame, another result of the same LineWrites will do if it leaves the TIA alike, and
 * the line can have no collision that is not known already. */
INLINE bool stands_in(const LineWrites *line, const LineResult *result, const Cursor *cursor) {
    ObjectBytes difference = (cursor->objects & line->read) ^ result->start;
    return is_zero(difference) ||
           (is_zero(difference & ~only_shown(line)) &&
            !(line->possible_collisions & ~(cursor->collisions & line->kept_collisions)));
}

/* Follows the guesses from row `y` for as long as one stands in. Returns the row after. */
INLINE int follow_guesses(const uint8_t *arena, Tia *tia, Replay *replay, int y,
                          SameWrites *same_writes) {
    const Ref *guesses = replay->results;
    const LineResult *result = (const LineResult *)(arena + guesses[y]);
    const LineWrites *line = (const LineWrites *)(arena + result->line);
    Cursor cursor = {
        .log = replay->log, .start = line_start(replay->top + y), .collisions = tia->collisions};
    prefetch_guesses(arena, guesses + y, LOOKAHEAD);
    if (!same_writes(line, cursor.log, cursor.start))
        return y;
    memcpy(&cursor.objects, &tia->objects, sizeof cursor.objects);
    if (!stands_in(line, result, &cursor) ||
        memcmp(arena + line->registers, &tia->registers, sizeof tia->registers))
        return y;
    do {
        pass_line(&cursor, line, result);
        if (++y == replay->end)
            break;
        prefetch_guesses(arena, guesses + y, LOOKAHEAD);
        result = (const LineResult *)(arena + guesses[y]);
        line = (const LineWrites *)(arena + result->line);
        if (!matches(line, &cursor, same_writes)) {
            prefetch_guesses(arena, replay->previous + y, 1);
            result = (const LineResult *)(arena + replay->previous[y]);
            line = (const LineWrites *)(arena + result->line);
            if (!matches(line, &cursor, same_writes))
                break;
        }
    } while (stands_in(line, result, &cursor));
    cursor_to_tia(arena, &cursor, tia);
    replay->log = cursor.log;
    return y;
}

/* The picture is left as it is, and its lines serve only as guesses. */
INLINE void replay_skipped(LineCache *cache, Tia *tia, Replay *replay, SameWrites *same_writes) {
    for (int y = replay->y; y < replay->end; y++) {
        if (replay->miss_scores[y] < BYPASS_SCORE &&
            (y = follow_guesses(cache->arena.bytes, tia, replay, y, same_writes)) == replay->end)
            break;
        prefetcher_step(&cache->prefetcher);
        replay->log = fast_forward_line(cache, tia, replay->log, line_start(replay->top + y));
    }
    replay->y = replay->end;
    replay->registers = 0;
}

INLINE void replay_with(LineCache *cache, Tia *tia, Replay *replay, SameWrites *same_writes) {
    if (replay->frame_use == FRAME_SKIPPED)
        replay_skipped(cache, tia, replay, same_writes);
    while (replay->y < replay->end) {
        if (replay->miss_scores[replay->y] >= BYPASS_SCORE)
            replay_uncached(cache, tia, replay);
        else
            replay_cached(cache, tia, replay, same_writes);
    }
}

#if AVX2_COMPILED
AVX2_FUNCTION static void replay_avx2(LineCache *cache, Tia *tia, Replay *replay) {
    replay_with(cache, tia, replay, same_writes_avx2);
}
#endif

void replay_start_frame(uint8_t *miss_scores) {
    typedef int8_t Scores __attribute__((vector_size(16), aligned(1), may_alias));
    static_assert(BYPASS_SCORE <= INT8_MAX, "the scores that fall are positive as signed bytes");
    for (Scores *at = (Scores *)miss_scores; at < (Scores *)(miss_scores + PICTURE_ROWS); at++)
        *at += (*at > 0) & (*at < (int8_t)BYPASS_SCORE);
}

void replay_lines(LineCache *cache, Tia *tia, Replay *replay) {
    assert(cache->enabled);
    assert(replay->y >= 0 && replay->end <= MOST_PICTURE_HEIGHT);
    assert(!replay->registers || !memcmp(line_cache_at(cache, replay->registers), &tia->registers,
                                         sizeof tia->registers));
#if AVX2_COMPILED
    if (cache->avx2) {
        replay_avx2(cache, tia, replay);
        return;
    }
#endif
    replay_with(cache, tia, replay, same_writes_portable);
}
