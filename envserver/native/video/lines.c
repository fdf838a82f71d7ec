#include "lines.h"

#include <sys/mman.h>

#include "../chips/tia_rules.h"

enum {
    ALIGNMENT = 16,
    BYTES_PER_SLOT = 64,
    MOST_PROBES = 8,
    WRITE_AHEAD = 512,
    CHURN_BYTES = 6000, /* added in a frame, on average */
    HUGE_PAGE = 2 << 20
};

/* A look or a row is stored once, after one of these. Its ref is the offset of its bytes. */
typedef struct {
    Ref next;
    uint32_t hash, unused;
    Ref literal; /* a row's outcome without a script, if it has one */
} Label;

typedef struct {
    Outcome outcome;
    Look look;
    _Alignas(Script) uint8_t script[sizeof(Script)];
    Write writes[MOST_LINE_WRITES + WRITE_GROUP]; /* the script's */
} Sketch;

static const Ref SHELVED = UINT32_MAX;

/* The hash tables. Looks and rows are chained. A script or an outcome lies in
 * one of the MOST_PROBES slots after its hash, with more of the hash in the ref's low bits; if it
 * is crowded out, it is just made again. */
typedef enum { LOOKS, ROWS, SCRIPTS, OUTCOMES, TABLES } Table;

enum {
    RESERVED = sizeof(Outcome) + sizeof(Script) + WRITE_GROUP * sizeof(Write),
    BARE_ROW_BYTES = offsetof(Outcome, start) + LINE_PIXELS,
    ROW_BYTES = sizeof(Label) + LINE_PIXELS + sizeof(Outcome),
    LINE_BYTES = ROW_BYTES + 2 * (sizeof(Label) + sizeof(Look) + ALIGNMENT) + sizeof(Script) +
        (MOST_LINE_WRITES + WRITE_GROUP) * sizeof(Write),
    FRAME_BYTES = 4 * PICTURE_ROWS * LINE_BYTES, /* well over what one frame can add */
};

static uint64_t mix(uint64_t hash, uint64_t word) {
    __uint128_t product = (__uint128_t)(hash ^ word) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The words are mixed apart and then summed, so that none waits for the one before. */
__attribute__((always_inline)) static inline uint32_t hash_of(uint64_t hash, const void *bytes,
                                                              size_t size) {
#pragma GCC unroll 20
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word;
        memcpy(&word, (const uint8_t *)bytes + at, sizeof word);
        hash += mix((at + 1) * 0x2545f491, word);
    }
    return (uint32_t)mix(hash, 0);
}

static Ref *slot_of(const Arena *arena, Table table, uint32_t hash) {
    return &arena->tables[table * arena->table_size + (hash & (arena->table_size - 1))];
}

static Ref tag_of(uint32_t hash) {
    return hash / (UINT32_MAX / ALIGNMENT + 1);
}

static Ref take(Arena *arena, size_t size) {
    Ref ref = (Ref)arena->used;
    arena->used += (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    __builtin_prefetch(arena->bytes + arena->used + WRITE_AHEAD, true);
    return ref;
}

static Label *label_of(const Arena *arena, Ref blob) {
    return (Label *)(arena->bytes + blob) - 1;
}

__attribute__((always_inline)) static inline Ref intern(Arena *arena, Table table,
                                                        const void *bytes, uint32_t size) {
    uint32_t hash = hash_of(0, bytes, size);
    Ref *first = slot_of(arena, table, hash), ref;
    for (ref = *first; ref; ref = label_of(arena, ref)->next)
        if (label_of(arena, ref)->hash == hash && !memcmp(arena->bytes + ref, bytes, size))
            return ref;
    ref = take(arena, sizeof(Label) + size) + sizeof(Label);
    *label_of(arena, ref) = (Label){.next = *first, .hash = hash};
    memcpy(arena->bytes + ref, bytes, size);
    return *first = ref;
}

static Ref intern_row(Arena *arena, const uint8_t *pixels) {
    return intern(arena, ROWS, pixels, LINE_PIXELS);
}

/* Offset zero serves both as a black row's outcome and as a script that matches no line. */
static void clear_arena(Arena *arena) {
    static const uint8_t black[LINE_PIXELS];
    memset(arena->tables, 0, arena->bytes - (uint8_t *)arena->tables);
    memset(arena->bytes, 0, RESERVED);
    arena->used = RESERVED;
    ((Outcome *)arena->bytes)->row = intern_row(arena, black);
}

/* Pages that are never reached take no memory. */
static bool map_memory(LineCache *cache, size_t arena_bytes) {
    Arena *arena = &cache->arena;
    arena->table_size = 1;
    while (2 * arena->table_size * BYTES_PER_SLOT <= cache->budget)
        arena->table_size *= 2;
    size_t table_bytes = TABLES * arena->table_size * sizeof(Ref);
    if (arena_bytes > UINT32_MAX)
        return false;
    size_t size = HUGE_PAGE + table_bytes + arena_bytes;
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    cache->memory = memory;
    cache->memory_size = size;
    arena->tables = (Ref *)(memory + -(uintptr_t)memory % HUGE_PAGE);
    arena->bytes = (uint8_t *)arena->tables + table_bytes;
#ifdef MADV_HUGEPAGE
    /* Lookups land all over the arena, and small pages would double their cost. */
    madvise(arena->tables, (table_bytes + cache->budget) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    return true;
}

bool lines_open(LineCache *cache, size_t budget, size_t pictures, bool combs) {
    *cache = (LineCache){.budget = budget, .combs = combs, .avx2 = avx2_usable()};
    cache->sweep = sweep_portable;
#if AVX2_COMPILED
    if (cache->avx2)
        cache->sweep = sweep_avx2;
#endif
    /* Past its budget the arena may yet have to take a frame, and to draw every picture in use. */
    size_t rows = pictures * PICTURE_ROWS, shelf = rows * BARE_ROW_BYTES;
    size_t records = (budget + FRAME_BYTES + rows * ROW_BYTES) / ALIGNMENT * ALIGNMENT;
    if (!map_memory(cache, records + 2 * shelf + 2 * PICTURE_ROWS * sizeof(Sketch)))
        return false;
    cache->shelves[0] = (Ref)records;
    cache->shelves[1] = (Ref)(records + shelf);
    cache->sketches = (Ref)(records + 2 * shelf);
    clear_arena(&cache->arena);
    return true;
}

void lines_close(LineCache *cache) {
    if (cache->memory)
        munmap(cache->memory, cache->memory_size);
}

/* An outcome without a script has no use for places, so its row lies over them. Returns the row. */
static uint8_t *begin_bare_row(LineCache *cache, Ref ref) {
    Outcome *outcome = lines_at(cache, ref);
    outcome->script = outcome->end_look = 0;
    outcome->row = ref + offsetof(Outcome, start);
    return lines_at(cache, outcome->row);
}

/* Leaves the outcome with its copy in place of its script. */
static void shelve(LineCache *cache, Ref ref, Ref copy) {
    Outcome *outcome = lines_at(cache, ref);
    memcpy(begin_bare_row(cache, copy), lines_pixels(cache, ref), LINE_PIXELS);
    outcome->script = copy;
    outcome->end_look = SHELVED;
}

void lines_empty(LineCache *cache, Picture *const *pictures, size_t count) {
    Ref copy = cache->shelves[cache->shelf ^= 1];
    for (size_t index = 0; index < count; index++) {
        Ref *lines = pictures[index]->lines;
        for (int y = 0; y < PICTURE_ROWS; y++)
            __builtin_prefetch(lines_at(cache, lines[y]));
        for (int y = 0; y < PICTURE_ROWS; y++) {
            const Outcome *outcome = lines_at(cache, lines[y]);
            if (lines[y] && outcome->end_look != SHELVED) {
                shelve(cache, lines[y], copy);
                copy += BARE_ROW_BYTES;
            }
            lines[y] = outcome->script;
        }
    }
    clear_arena(&cache->arena);
    cache->churns = cache->frames * CHURN_BYTES < cache->budget;
    cache->frames = 0;
}

Ref lines_look(LineCache *cache, const Look *look) {
    return intern(&cache->arena, LOOKS, look, sizeof *look);
}

const Look *lines_look_at(const LineCache *cache, Ref look) {
    return lines_at(cache, look);
}

Ref lines_literal(LineCache *cache, const uint8_t *pixels) {
    Arena *arena = &cache->arena;
    Ref row = intern_row(arena, pixels);
    Label *label = label_of(arena, row);
    if (!label->literal) {
        label->literal = take(arena, sizeof(Outcome));
        *(Outcome *)(arena->bytes + label->literal) = (Outcome){.row = row};
    }
    return label->literal;
}

/* Sets of objects whose starting place, and whose starting motion, a line reads or replaces. */
typedef struct {
    unsigned places_read, places_set, motions_read, motions_set;
} Uses;

/* Whether it can matter to other objects if the reset of a player makes the beam overrun. */
static bool overrun_matters(const Write *reset) {
    int next = write_cycle(reset[1]);
    next = next < LINE_CYCLES ? next : LINE_CYCLES;
    return write_cycle(*reset) * CYCLE_CLOCKS + RESET_OVERRUN > next * CYCLE_CLOCKS;
}

static void note_write(Uses *uses, const Look *look, const Write *write) {
    unsigned reg = write_register(*write);
    if (reg >= RESP0 && reg <= RESBL) {
        uses->places_set |= 1 << (reg - RESP0);
        if (reg <= RESP1 && overrun_matters(write))
            uses->places_read |= 1 << (reg - RESP0);
    } else if (reg == RESMP0 || reg == RESMP1) {
        if (look->locked[reg - RESMP0] && !(uint8_t)*write)
            uses->places_read |= (1 << PLAYER0 | 1 << MISSILE0) << (reg - RESMP0);
    } else if (reg >= HMP0 && reg <= HMBL) {
        if (may_start_stars(look, *write))
            uses->motions_read |= 1 << MISSILE0;
        uses->motions_set |= 1 << (reg - HMP0);
    } else if (reg == HMCLR) {
        uses->motions_set = ALL_MOVERS;
    } else if (reg == HMOVE) {
        uses->motions_read |= ALL_MOVERS & ~uses->motions_set;
    }
}

/* Ones in the lanes of these objects' places and motions. */
static PlaceBytes lanes_of(unsigned places, unsigned motions) {
    typedef uint64_t Halves __attribute__((vector_size(sizeof(PlaceBytes))));
    const uint64_t each = 0x0101010101010101, own_bit = 0x8040201008040201;
    return (PlaceBytes)((PlaceBytes)((Halves){places * each, motions * each} & own_bit) != 0);
}

/* Works out which places a script reads and keeps. Which objects are on does not depend on them. */
static void study_script(const LineCache *cache, Script *script) {
    Tia tia = {.look = *lines_look_at(cache, script->look), .collisions = UINT32_MAX};
    Uses uses = {0};
    for (const Write *write = script->writes;; write++) {
        bool is_past = write_cycle(*write) * CYCLE_CLOCKS + RESET_OVERRUN > HIDDEN_CLOCKS;
        if (is_past && !tia.look.dark)
            uses.places_read |= movers_on(&tia.look);
        if (*write == PAST_LINE)
            break;
        note_write(&uses, &tia.look, write);
        tia_apply(&tia, *write, cache->combs);
    }
    script->kept_collisions = (uint16_t)tia.collisions;
    script->read = lanes_of(uses.places_read, uses.motions_read);
    script->kept = ~lanes_of(uses.places_read | uses.places_set, uses.motions_set);
}

enum { GROUP_BYTES = WRITE_GROUP * sizeof(Write) };

static size_t padded_size(int count) {
    return (count / WRITE_GROUP + 1) * GROUP_BYTES;
}

static Ref add_script(LineCache *cache, Ref look, const Write *writes, int count) {
    Ref ref = take(&cache->arena, sizeof(Script) + padded_size(count));
    Script *script = lines_at(cache, ref);
    *script = (Script){.look = look, .count = (uint16_t)count};
    for (int at = 0; at <= count; at += WRITE_GROUP)
        memcpy(script->writes + at, writes + at, GROUP_BYTES);
    return ref;
}

Ref lines_script(LineCache *cache, Ref look, const Write *writes, int count) {
    size_t size = padded_size(count);
    uint32_t hash = look;
    for (size_t at = 0; at < size; at += GROUP_BYTES)
        hash = hash_of(hash, (const uint8_t *)writes + at, GROUP_BYTES);
    Ref *slot;
    for (int probe = 0; *(slot = slot_of(&cache->arena, SCRIPTS, hash + probe)); probe++) {
        Ref ref = *slot ^ tag_of(hash);
        const Script *script = ref % ALIGNMENT ? NULL : lines_at(cache, ref);
        if (script && script->look == look && script->count == count &&
            !memcmp(script->writes, writes, size))
            return ref;
        if (probe == MOST_PROBES)
            break;
    }
    Ref ref = add_script(cache, look, writes, count);
    study_script(cache, lines_at(cache, ref));
    *slot = ref | tag_of(hash);
    return ref;
}

static void sweep_whole(const LineCache *cache, Tia *tia, const Write *writes, int count,
                        uint8_t *pixels) {
    Stretch stretch = {writes, count, 0, WHOLE_LINE, cache->combs, false};
    cache->sweep(tia, &stretch, pixels);
}

/* Plays an outcome's line, with the places that it does not read at zero. */
static void play(LineCache *cache, Outcome *outcome, Tia *tia, bool draws) {
    const Script *script = lines_at(cache, outcome->script);
    uint8_t pixels[LINE_PIXELS];
    tia->look = *lines_look_at(cache, script->look);
    memcpy(&tia->places, &outcome->start, sizeof tia->places);
    tia->collisions = 0;
    sweep_whole(cache, tia, script->writes, script->count, draws ? pixels : NULL);
    if (draws)
        outcome->row = intern_row(&cache->arena, pixels);
}

Ref lines_draw(LineCache *cache, Ref ref) {
    Outcome *outcome = lines_at(cache, ref);
    Tia tia;
    play(cache, outcome, &tia, true);
    return outcome->row;
}

static Ref add_outcome(LineCache *cache, Ref script_ref, PlaceBytes start, bool draws) {
    const Script *script = lines_at(cache, script_ref);
    Ref ref = take(&cache->arena, sizeof(Outcome));
    Outcome *outcome = lines_at(cache, ref);
    *outcome = (Outcome){.script = script_ref, .start = start};
    Tia tia;
    play(cache, outcome, &tia, draws);
    tia_pass_lines(&tia.look, 1);
    PlaceBytes kept = start & script->kept, end;
    memcpy(&end, &tia.places, sizeof end);
    outcome->left = kept - end + ((PlaceBytes)(kept < end) & LINE_PIXELS);
    outcome->collisions = tia.collisions;
    Ref usual = ((const Outcome *)lines_at(cache, script->outcome))->end_look;
    bool as_usual = usual && !memcmp(lines_look_at(cache, usual), &tia.look, sizeof tia.look);
    outcome->end_look = as_usual ? usual : lines_look(cache, &tia.look);
    return ref;
}

Ref lines_outcome(LineCache *cache, Ref script, PlaceBytes places, bool draws) {
    const Script *wanted = lines_at(cache, script);
    PlaceBytes start = places & wanted->read;
    if (!wanted->outcome) /* most scripts only ever have one, and so it needs no slot */
        return add_outcome(cache, script, start, draws);
    uint32_t hash = hash_of(script, &start, sizeof start);
    __builtin_prefetch(slot_of(&cache->arena, OUTCOMES, hash));
    const Outcome *last = lines_at(cache, wanted->outcome);
    if (!memcmp(&last->start, &start, sizeof start))
        return wanted->outcome;
    Ref *slot;
    for (int probe = 0; *(slot = slot_of(&cache->arena, OUTCOMES, hash + probe)); probe++) {
        Ref ref = *slot ^ tag_of(hash);
        const Outcome *outcome = ref % ALIGNMENT ? NULL : lines_at(cache, ref);
        if (outcome && outcome->script == script && !memcmp(&outcome->start, &start, sizeof start))
            return ref;
        if (probe == MOST_PROBES)
            break;
    }
    Ref ref = add_outcome(cache, script, start, draws);
    *slot = ref | tag_of(hash);
    return ref;
}

static Sketch *sketch_at(const LineCache *cache, int side, int y) {
    return (Sketch *)lines_at(cache, cache->sketches) + side * PICTURE_ROWS + y;
}

Ref lines_one_off(LineCache *cache, Tia *tia, const Write *writes, int count) {
    Ref ref = take(&cache->arena, BARE_ROW_BYTES);
    sweep_whole(cache, tia, writes, count, begin_bare_row(cache, ref));
    tia_pass_lines(&tia->look, 1);
    return ref;
}

Write *lines_sketch_writes(const LineCache *cache, int side, int y) {
    return sketch_at(cache, side, y)->writes;
}

/* Its script has a copy of the look, which no other line can start from. */
Ref lines_sketch(LineCache *cache, Tia *tia, int side, int y, int count) {
    Sketch *sketch = sketch_at(cache, side, y);
    Ref ref = (Ref)((uint8_t *)sketch - cache->arena.bytes);
    sketch->outcome = (Outcome){.script = ref + offsetof(Sketch, script)};
    memcpy(&sketch->outcome.start, &tia->places, sizeof tia->places);
    sketch->look = tia->look;
    Script *script = (Script *)sketch->script;
    script->look = ref + offsetof(Sketch, look);
    script->count = (uint16_t)count;
    sweep_whole(cache, tia, sketch->writes, count, NULL);
    tia_pass_lines(&tia->look, 1);
    return ref;
}

void lines_keep_sketches(LineCache *cache, Picture *picture) {
    int any = 0;
    for (int y = 0; y < PICTURE_ROWS; y++) /* apart, so that it is vectorised */
        any |= picture->lines[y] >= cache->sketches;
    for (int y = 0; any && y < PICTURE_ROWS; y++)
        if (picture->lines[y] >= cache->sketches)
            picture->lines[y] = lines_literal(cache, lines_pixels(cache, picture->lines[y]));
}
