#include "lines.h"

#include "../chips/tia_rules.h"

enum { ALIGNMENT = 16, BYTES_PER_BUCKET = 64 };

/* A look or a row is stored once, after one of these. Its ref is the offset of its bytes. */
typedef struct {
    Ref next;
    uint32_t size, hash;
    Ref literal; /* a row's outcome without a script, if it has one */
} Label;

/* Each kind of record has its own quarter of the buckets. */
typedef enum { BLOBS, SCRIPTS, OUTCOMES, KINDS = 4 } Kind;

enum {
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

static Ref *bucket_of(const Arena *arena, Kind kind, uint32_t hash) {
    return &arena->buckets[(hash & arena->bucket_mask) * KINDS + kind];
}

static Ref take(Arena *arena, size_t size) {
    Ref ref = (Ref)arena->used;
    arena->used += (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return ref;
}

static Label *label_of(const Arena *arena, Ref blob) {
    return (Label *)(arena->bytes + blob) - 1;
}

__attribute__((always_inline)) static inline Ref intern(Arena *arena, const void *bytes,
                                                        uint32_t size) {
    uint32_t hash = hash_of(0, bytes, size);
    Ref *bucket = bucket_of(arena, BLOBS, hash), ref;
    for (ref = *bucket; ref; ref = label_of(arena, ref)->next) {
        const Label *label = label_of(arena, ref);
        if (label->hash == hash && label->size == size && !memcmp(label + 1, bytes, size))
            return ref;
    }
    ref = take(arena, sizeof(Label) + size) + sizeof(Label);
    *label_of(arena, ref) = (Label){.next = *bucket, .size = size, .hash = hash};
    memcpy(arena->bytes + ref, bytes, size);
    return *bucket = ref;
}

static Ref intern_row(Arena *arena, const uint8_t *pixels) {
    return intern(arena, pixels, LINE_PIXELS);
}

static Ref literal_in(Arena *arena, const uint8_t *pixels) {
    Ref row = intern_row(arena, pixels);
    Label *label = label_of(arena, row);
    if (!label->literal) {
        label->literal = take(arena, sizeof(Outcome));
        *(Outcome *)(arena->bytes + label->literal) = (Outcome){.row = row};
    }
    return label->literal;
}

/* Offset zero serves both as a black row's outcome and as a script that matches no line. */
static void clear_arena(Arena *arena) {
    static const uint8_t black[LINE_PIXELS];
    enum { RESERVED = sizeof(Outcome) + sizeof(Script) + WRITE_GROUP * sizeof(Write) };
    memset(arena->buckets, 0, (arena->bucket_mask + 1) * KINDS * sizeof(Ref));
    memset(arena->bytes, 0, RESERVED);
    arena->used = RESERVED;
    ((Outcome *)arena->bytes)->row = intern_row(arena, black);
}

/* Pages that are never reached are never touched, and so take no memory. */
static bool open_arena(Arena *arena, size_t size, size_t expected) {
    uint32_t buckets = 1;
    while (buckets * KINDS * BYTES_PER_BUCKET / 2 < expected)
        buckets *= 2;
    arena->bucket_mask = buckets - 1;
    arena->buckets = malloc(buckets * KINDS * sizeof(Ref));
    arena->bytes = size <= UINT32_MAX ? malloc(size) : NULL;
    return arena->buckets && arena->bytes;
}

bool lines_open(LineCache *cache, size_t budget, size_t pictures, bool combs) {
    *cache = (LineCache){.budget = budget, .limit = budget, .combs = combs, .avx2 = avx2_usable()};
    cache->sweep = sweep_portable;
#if AVX2_COMPILED
    if (cache->avx2)
        cache->sweep = sweep_avx2;
#endif
    /* Past its limit the arena may yet have to take a frame, and to draw every picture in use. */
    size_t in_use = pictures * PICTURE_ROWS * ROW_BYTES + FRAME_BYTES;
    if (!open_arena(&cache->arena, budget + 2 * in_use, budget) ||
        !open_arena(&cache->spare, in_use, budget / 4))
        return false;
    clear_arena(&cache->arena);
    return true;
}

void lines_close(LineCache *cache) {
    free(cache->arena.bytes);
    free(cache->arena.buckets);
    free(cache->spare.bytes);
    free(cache->spare.buckets);
}

/* Leaves each moved outcome pointing at its copy through `next`, which nothing will follow again.
 */
static void move_pictures(LineCache *from, Arena *to, Picture *const *pictures, size_t count) {
    enum { MOVED = UINT32_MAX };
    clear_arena(to);
    for (size_t index = 0; index < count; index++)
        for (int y = 0; y < PICTURE_ROWS; y++) {
            Ref *line = &pictures[index]->lines[y];
            Outcome *outcome = lines_at(from, *line);
            if (outcome->end_look != MOVED) {
                outcome->next = literal_in(to, lines_pixels(from, *line));
                outcome->end_look = MOVED;
            }
            *line = outcome->next;
        }
}

void lines_empty(LineCache *cache, Picture *const *pictures, size_t count) {
    move_pictures(cache, &cache->spare, pictures, count);
    LineCache staged = {.arena = cache->spare};
    move_pictures(&staged, &cache->arena, pictures, count);
    cache->limit = cache->arena.used + cache->budget;
}

Ref lines_look(LineCache *cache, const Look *look) {
    return intern(&cache->arena, look, sizeof *look);
}

const Look *lines_look_at(const LineCache *cache, Ref look) {
    return lines_at(cache, look);
}

Ref lines_literal(LineCache *cache, const uint8_t *pixels) {
    return literal_in(&cache->arena, pixels);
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
    script->kept_collisions = tia.collisions;
    unsigned read = uses.places_read | uses.motions_read << 8;
    unsigned kept = ~(uses.places_read | uses.places_set | uses.motions_set << 8);
    for (unsigned lane = 0; lane < sizeof(Places); lane++) {
        script->read[lane] = -(read >> lane & 1);
        script->kept[lane] = -(kept >> lane & 1);
    }
}

Ref lines_script(LineCache *cache, Ref look, const Write *writes, int count) {
    enum { GROUP_BYTES = WRITE_GROUP * sizeof(Write) };
    size_t size = (count / WRITE_GROUP + 1) * GROUP_BYTES;
    uint32_t hash = look;
    for (size_t at = 0; at < size; at += GROUP_BYTES)
        hash = hash_of(hash, (const uint8_t *)writes + at, GROUP_BYTES);
    Ref *bucket = bucket_of(&cache->arena, SCRIPTS, hash), ref;
    Script *script;
    for (ref = *bucket; ref; ref = script->next) {
        script = lines_at(cache, ref);
        if (script->look == look && script->count == (uint32_t)count &&
            !memcmp(script->writes, writes, size))
            return ref;
    }
    ref = take(&cache->arena, sizeof(Script) + size);
    script = lines_at(cache, ref);
    *script = (Script){.next = *bucket, .look = look, .count = count};
    memcpy(script->writes, writes, size);
    study_script(cache, script);
    return *bucket = ref;
}

/* Plays an outcome's line, with the places that it does not read at zero. */
static void play(LineCache *cache, Outcome *outcome, Tia *tia, bool draws) {
    const Script *script = lines_at(cache, outcome->script);
    Stretch stretch = {script->writes, script->count, 0, WHOLE_LINE, cache->combs, false};
    uint8_t pixels[LINE_PIXELS];
    tia->look = *lines_look_at(cache, script->look);
    memcpy(&tia->places, &outcome->start, sizeof tia->places);
    tia->collisions = 0;
    cache->sweep(tia, &stretch, draws ? pixels : NULL);
    if (draws)
        outcome->row = intern_row(&cache->arena, pixels);
}

Ref lines_draw(LineCache *cache, Ref ref) {
    Outcome *outcome = lines_at(cache, ref);
    Tia tia;
    play(cache, outcome, &tia, true);
    return outcome->row;
}

static void work_out(LineCache *cache, Outcome *outcome, bool draws) {
    const Script *script = lines_at(cache, outcome->script);
    Tia tia;
    play(cache, outcome, &tia, draws);
    tia_pass_lines(&tia.look, 1);
    PlaceBytes kept = outcome->start & script->kept, end;
    memcpy(&end, &tia.places, sizeof end);
    outcome->left = kept - end + ((PlaceBytes)(kept < end) & LINE_PIXELS);
    outcome->end_look = lines_look(cache, &tia.look);
    outcome->collisions = tia.collisions;
}

Ref lines_outcome(LineCache *cache, Ref script, PlaceBytes places, bool draws) {
    PlaceBytes start = places & ((const Script *)lines_at(cache, script))->read;
    Ref *bucket = bucket_of(&cache->arena, OUTCOMES, hash_of(script, &start, sizeof start)), ref;
    Outcome *outcome;
    for (ref = *bucket; ref; ref = outcome->next) {
        outcome = lines_at(cache, ref);
        if (outcome->script == script && !memcmp(&outcome->start, &start, sizeof start))
            return ref;
    }
    ref = take(&cache->arena, sizeof(Outcome));
    outcome = lines_at(cache, ref);
    *outcome = (Outcome){.next = *bucket, .script = script, .start = start};
    work_out(cache, outcome, draws);
    return *bucket = ref;
}
