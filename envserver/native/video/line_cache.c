#include "line_cache.h"

#include "../chips/tia_rules.h"
#include "line_inputs.h"

enum {
    MOST_PROBES = 8,
    GROUP_BYTES = WRITE_GROUP * sizeof(Write),
    MOST_WRITES_BYTES = sizeof(LineWrites) + MOST_PADDED_WRITES * sizeof(Write),
};

/* Offset zero reads both as the result of a black row and as a LineWrites that matches no line. */
enum { NULL_RECORD_BYTES = sizeof(LineResult) + sizeof(LineWrites) + GROUP_BYTES };

/* A bare row is a result that is only pixels. They take the room of its two vectors. */
enum {
    BARE_PIXELS_AT = offsetof(LineResult, start),
    BARE_ROW_BYTES = BARE_PIXELS_AT + LINE_PIXELS
};

/* The most that storing a row, looking up a line, and playing a frame can add to the arena. A frame
 * is given six times its lines, since a reset, dimming and skipped frames add rows too. */
enum {
    MOST_ROW_BYTES = sizeof(InternHeader) + LINE_PIXELS + sizeof(LineResult) + 2 * ARENA_RED_ZONE,
    MOST_REGISTERS_BYTES = sizeof(InternHeader) + sizeof(TiaRegisters) + ARENA_ALIGNMENT +
        ARENA_RED_ZONE,
    MOST_LINE_BYTES = MOST_ROW_BYTES + 2 * MOST_REGISTERS_BYTES + MOST_WRITES_BYTES +
        ARENA_RED_ZONE,
    MOST_FRAME_BYTES = 6 * PICTURE_ROWS * MOST_LINE_BYTES,
};

static_assert((int)TABLES == ARENA_TABLES, "the arena holds every table");
static_assert(BARE_ROW_BYTES % ARENA_ALIGNMENT == 0,
              "survivors lie back to back, and must stay aligned");

/* During a collection, a result that has been copied has this in `end_registers`, and the ref of
 * its copy in `line`. */
static const Ref FORWARDED = UINT32_MAX;

static Ref intern_row(Arena *arena, const uint8_t *pixels) {
    return arena_intern(arena, ROWS_TABLE, hash_bytes(0, pixels, LINE_PIXELS), pixels, LINE_PIXELS);
}

static void clear_records(Arena *arena) {
    static const uint8_t black[LINE_PIXELS];
    arena_clear(arena);
    LineResult *null_record = (LineResult *)(arena->bytes + arena_take(arena, NULL_RECORD_BYTES));
    memset(null_record, 0, NULL_RECORD_BYTES);
    null_record->row = intern_row(arena, black);
}

bool line_cache_open(LineCache *cache, size_t budget, size_t pictures, bool hmove_blanks) {
    *cache = (LineCache){
        .budget = budget,
        .generation = 1,
        .enabled = !environment_flag("ENVSERVER_NO_LINE_CACHE"),
        .avx2 = avx2_usable(),
        .hmove_blanks = hmove_blanks,
        .sweep = SWEEP_PORTABLE,
    };
#if AVX2_COMPILED
    if (cache->avx2)
        cache->sweep = SWEEP_AVX2;
#endif
    /* A cache that is just within its budget may still play a frame and draw every picture. */
    size_t rows = pictures * PICTURE_ROWS, space = rows * BARE_ROW_BYTES;
    size_t capacity =
        (budget + MOST_FRAME_BYTES + rows * MOST_ROW_BYTES) / ARENA_ALIGNMENT * ARENA_ALIGNMENT;
    if (!arena_open(&cache->arena, budget, capacity, 2 * space))
        return false;
    cache->survivor_space[0] = (Ref)capacity;
    cache->survivor_space[1] = (Ref)(capacity + space);
    clear_records(&cache->arena);
    return true;
}

void line_cache_close(LineCache *cache) {
    arena_close(&cache->arena);
}

/* Makes a bare row at `ref`, and returns where its pixels go. */
static uint8_t *begin_bare_row(LineCache *cache, Ref ref) {
    LineResult *result = line_cache_at(cache, ref);
    result->line = result->end_registers = 0;
    result->row = ref + BARE_PIXELS_AT;
    return line_cache_at(cache, result->row);
}

/* Returns a result's copy in the survivor space, which it makes at `*next_free` if need be. */
static Ref survivor_of(LineCache *cache, Ref ref, Ref *next_free) {
    LineResult *result = line_cache_at(cache, ref);
    if (result->end_registers == FORWARDED)
        return result->line;
    Ref copy = *next_free;
    *next_free += BARE_ROW_BYTES;
    ASAN_UNPOISON_MEMORY_REGION(line_cache_at(cache, copy), BARE_ROW_BYTES);
    memcpy(begin_bare_row(cache, copy), line_cache_pixels(cache, ref), LINE_PIXELS);
    result->end_registers = FORWARDED;
    result->line = copy;
    return copy;
}

void line_cache_collect(LineCache *cache, Picture *const *pictures, size_t count) {
    assert(!cache->drawn_count);
    size_t space_bytes = cache->survivor_space[1] - cache->survivor_space[0];
    assert(count * PICTURE_ROWS * BARE_ROW_BYTES <= space_bytes);
    Ref old_space = cache->survivor_space[cache->current_space];
    cache->current_space = !cache->current_space;
    Ref next_free = cache->survivor_space[cache->current_space];
    for (size_t index = 0; index < count; index++) {
        Ref *lines = pictures[index]->lines;
        for (int y = 0; y < PICTURE_ROWS; y++)
            __builtin_prefetch(line_cache_at(cache, lines[y]));
        for (int y = 0; y < PICTURE_ROWS; y++)
            if (lines[y])
                lines[y] = survivor_of(cache, lines[y], &next_free);
    }
    ASAN_POISON_MEMORY_REGION(line_cache_at(cache, old_space), space_bytes);
    clear_records(&cache->arena);
    cache->generation++;
}

Ref line_cache_store_registers(LineCache *cache, const TiaRegisters *registers) {
    uint32_t hash = hash_bytes(0, registers, sizeof *registers);
    return arena_intern(&cache->arena, REGISTERS_TABLE, hash, registers, sizeof *registers);
}

Ref line_cache_store_pixels(LineCache *cache, const uint8_t *pixels) {
    Arena *arena = &cache->arena;
    Ref row = intern_row(arena, pixels);
    InternHeader *header = arena_header(arena, row);
    if (!header->attached) {
        header->attached = arena_take(arena, sizeof(LineResult));
        *(LineResult *)line_cache_at(cache, header->attached) = (LineResult){.row = row};
    }
    return header->attached;
}

/* Refs are aligned, so a probed slot keeps the top bits of its record's hash in the ref's low bits.
 * Most records with another hash are then passed over without being read. */
static Ref tag_of(uint32_t hash) {
    return hash / (UINT32_MAX / ARENA_ALIGNMENT + 1);
}

static bool has_tag(Ref slot, uint32_t hash) {
    return slot % ARENA_ALIGNMENT == tag_of(hash);
}

static size_t padded_size(int count) {
    return (count / WRITE_GROUP + 1) * GROUP_BYTES;
}

static bool has_writes(const LineWrites *line, Ref registers, const Write *writes, int count) {
    return line->registers == registers && line->count == count &&
           !memcmp(line->writes, writes, padded_size(count));
}

static Ref add_writes(LineCache *cache, Ref registers, const Write *writes, int count) {
    assert(count <= MOST_LINE_WRITES && writes[count] == PAST_LINE);
    Ref ref = arena_take(&cache->arena, sizeof(LineWrites) + padded_size(count));
    LineWrites *line = line_cache_at(cache, ref);
    *line = (LineWrites){.registers = registers, .count = (uint8_t)count};
    for (int at = 0; at <= count; at += WRITE_GROUP)
        memcpy(line->writes + at, writes + at, GROUP_BYTES);
    find_line_inputs(line, line_cache_at(cache, registers), cache->hmove_blanks);
    return ref;
}

/* Most registers only ever start one line, so the first is attached to them and gets no slot. */
Ref line_cache_find_writes(LineCache *cache, Ref registers, const Write *writes, int count) {
    uint32_t hash = registers;
    for (size_t at = 0; at < padded_size(count); at += GROUP_BYTES)
        hash = hash_bytes(hash, (const uint8_t *)writes + at, GROUP_BYTES);
    __builtin_prefetch(arena_slot(&cache->arena, WRITES_TABLE, hash));
    InternHeader *header = arena_header(&cache->arena, registers);
    if (!header->attached) {
        header->attached_hash = hash;
        return header->attached = add_writes(cache, registers, writes, count);
    }
    if (header->attached_hash == hash &&
        has_writes(line_cache_at(cache, header->attached), registers, writes, count))
        return header->attached;
    Ref *slot;
    for (int probe = 0; *(slot = arena_slot(&cache->arena, WRITES_TABLE, hash + probe)); probe++) {
        Ref ref = *slot - tag_of(hash);
        if (has_tag(*slot, hash) && has_writes(line_cache_at(cache, ref), registers, writes, count))
            return ref;
        if (probe == MOST_PROBES)
            break;
    }
    Ref ref = add_writes(cache, registers, writes, count);
    *slot = ref + tag_of(hash);
    return ref;
}

/* Sets `tia` from a result's key alone, and plays its line. Bytes outside the key start at
 * zero. `pixels` may be NULL. */
static void play_key(const LineCache *cache, const LineResult *result, Tia *tia, uint8_t *pixels) {
    const LineWrites *line = line_cache_at(cache, result->line);
    tia->registers = *(const TiaRegisters *)line_cache_at(cache, line->registers);
    memcpy(&tia->objects, &result->start, sizeof tia->objects);
    tia->collisions = 0;
    cache->sweep.line(tia, line->writes, line->count, cache->hmove_blanks, pixels);
}

/* Another thread may be in `line_cache_copy_pixels`, where it must see the row whole or not at all.
 */
static Ref give_row(LineResult *result, Ref row) {
    __atomic_store_n(&result->row, row, __ATOMIC_RELEASE);
    return row;
}

Ref line_cache_copy_pixels(LineCache *cache, const LineCache *from, Ref ref) {
    const LineResult *result = line_cache_at(from, ref);
    Ref row = __atomic_load_n(&result->row, __ATOMIC_ACQUIRE);
    if (row)
        return line_cache_store_pixels(cache, line_cache_at(from, row));
    Tia tia;
    uint8_t pixels[LINE_PIXELS];
    play_key(from, result, &tia, pixels);
    return line_cache_store_pixels(cache, pixels);
}

Ref line_cache_draw(LineCache *cache, Ref ref) {
    LineResult *result = line_cache_at(cache, ref);
    assert(result->line && !result->row);
    Tia tia;
    uint8_t pixels[LINE_PIXELS];
    play_key(cache, result, &tia, pixels);
    return give_row(result, intern_row(&cache->arena, pixels));
}

void line_cache_store_drawn(LineCache *cache) {
    Arena *arena = &cache->arena;
    for (int index = 0; index < cache->drawn_count; index++) {
        DrawnRow *row = &cache->drawn[index];
        row->hash = hash_bytes(0, row->pixels, LINE_PIXELS);
        __builtin_prefetch(arena_slot(arena, ROWS_TABLE, row->hash));
    }
    for (int index = 0; index < cache->drawn_count; index++) {
        Ref first = *arena_slot(arena, ROWS_TABLE, cache->drawn[index].hash);
        for (size_t at = 0; first && at < sizeof(InternHeader) + LINE_PIXELS; at += CACHE_LINE)
            __builtin_prefetch((uint8_t *)arena_header(arena, first) + at);
    }
    for (int index = 0; index < cache->drawn_count; index++) {
        const DrawnRow *row = &cache->drawn[index];
        LineResult *result = line_cache_at(cache, row->result);
        if (!result->row)
            give_row(result, arena_intern(arena, ROWS_TABLE, row->hash, row->pixels, LINE_PIXELS));
    }
    cache->drawn_count = 0;
}

/* Returns where to draw a new result's row. */
static uint8_t *next_drawn_row(LineCache *cache, Ref result) {
    if (cache->drawn_count == MOST_DRAWN_ROWS)
        line_cache_store_drawn(cache);
    cache->drawn[cache->drawn_count].result = result;
    return cache->drawn[cache->drawn_count++].pixels;
}

static Ref add_result(LineCache *cache, Ref line_ref, ObjectBytes start, bool draws) {
    const LineWrites *line = line_cache_at(cache, line_ref);
    Ref ref = arena_take(&cache->arena, sizeof(LineResult));
    LineResult *result = line_cache_at(cache, ref);
    *result = (LineResult){.line = line_ref, .start = start};
    Tia tia;
    play_key(cache, result, &tia, draws ? next_drawn_row(cache, ref) : NULL);
    ObjectBytes end;
    memcpy(&end, &tia.objects, sizeof end);
    result->left = subtract_objects(start & line->kept, end);
    result->collisions = tia.collisions;
    /* The results of one LineWrites nearly always end with the same registers, which saves a
     * lookup. */
    Ref usual = ((const LineResult *)line_cache_at(cache, line->result))->end_registers;
    bool as_usual =
        usual && !memcmp(line_cache_at(cache, usual), &tia.registers, sizeof tia.registers);
    result->end_registers = as_usual ? usual : line_cache_store_registers(cache, &tia.registers);
    cache->results_made++;
    return ref;
}

Ref line_cache_find_result(LineCache *cache, const ResultKey *key, bool draws) {
    Ref line_ref = key->line;
    ObjectBytes start = key->start;
    uint32_t hash = key->hash;
    const LineWrites *line = line_cache_at(cache, line_ref);
    if (!line->result) /* most lines only ever have one result, so the first gets no slot */
        return add_result(cache, line_ref, start, draws);
    const LineResult *last = line_cache_at(cache, line->result);
    if (!memcmp(&last->start, &start, sizeof start))
        return line->result;
    Ref *slot;
    for (int probe = 0; *(slot = arena_slot(&cache->arena, RESULTS_TABLE, hash + probe)); probe++) {
        if (has_tag(*slot, hash)) {
            Ref ref = *slot - tag_of(hash);
            const LineResult *result = line_cache_at(cache, ref);
            if (result->line == line_ref && !memcmp(&result->start, &start, sizeof start))
                return ref;
        }
        if (probe == MOST_PROBES)
            break;
    }
    Ref ref = add_result(cache, line_ref, start, draws);
    *slot = ref + tag_of(hash);
    return ref;
}

Ref line_cache_play_uncached(LineCache *cache, Tia *tia, const Write *writes, int count) {
    Ref ref = arena_take(&cache->arena, BARE_ROW_BYTES);
    cache->sweep.line(tia, writes, count, cache->hmove_blanks, begin_bare_row(cache, ref));
    return ref;
}
