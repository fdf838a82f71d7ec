/* The line cache remembers what whole scanlines do, for all the consoles of one thread.
 *
 * A line depends on the TIA's registers at its start, on its writes, and on part of the
 * ObjectState, such as the positions and colours of what it shows. A lookup has two stages. The
 * registers and the writes find a LineWrites, which says which bytes of the ObjectState matter.
 * Those bytes then find a LineResult. Every lookup compares the whole key, so the cache changes
 * only the speed.
 *
 * A result holds all that is needed to draw its pixels, which is done when they are first wanted. A
 * picture is a list of results.
 *
 * The arena has these parts:
 *
 *     records | survivor space 0 | survivor space 1
 *
 * When the records fill their budget, the cache is collected as by a copying garbage collector: the
 * pixels of the pictures in use are copied to a survivor space, and everything else is dropped. */
#ifndef ENVSERVER_LINE_CACHE_H
#define ENVSERVER_LINE_CACHE_H

#include "line_records.h"
#include "prefetcher.h"

/* A replay prefetches twice LOOKAHEAD rows ahead, so a picture ends in that many black rows. */
enum { PICTURE_ROWS = 256, LOOKAHEAD = 3, MOST_PICTURE_HEIGHT = PICTURE_ROWS - 2 * LOOKAHEAD };

typedef struct {
    Ref lines[PICTURE_ROWS]; /* a LineResult for each row; zero is a black row */
} Picture;

/* The hash tables. Registers and rows are interned. The other two use linear probing: a record lies
 * a few slots after its hash at most, and if it is crowded out it is simply made again. */
typedef enum { REGISTERS_TABLE, ROWS_TABLE, WRITES_TABLE, RESULTS_TABLE, TABLES } Table;

/* New rows wait here and are interned together, so that their waits for memory overlap. */
enum { MOST_DRAWN_ROWS = 16 };
typedef struct {
    uint8_t pixels[LINE_PIXELS];
    Ref result;
    uint32_t hash;
} DrawnRow;

typedef struct {
    Arena arena;
    Ref survivor_space[2]; /* where each starts */
    int current_space;     /* the one that the last collection filled */
    size_t budget;         /* bytes of records, past which the cache is full */
    uint64_t generation;   /* starts at 1, and goes up with each collection */
    uint64_t results_made; /* by lookups, ever */
    bool enabled;          /* if not, every line is swept, and the arena only stores pixels */
    bool avx2, hmove_blanks;
    bool follows_written; /* whether its consoles do: see written.h */
    Sweep sweep;
    Prefetcher prefetcher; /* for the step that its thread is playing */
    int drawn_count;
    DrawnRow drawn[MOST_DRAWN_ROWS];
} LineCache;

/* `pictures` is the most that will ever be in use. Returns false when out of memory. Call
 * `line_cache_close` either way.
 *
 * ENVSERVER_NO_LINE_CACHE=1 in the environment turns lookups off, so that tests can compare. */
bool line_cache_open(LineCache *cache, size_t budget, size_t pictures, bool hmove_blanks);
void line_cache_close(LineCache *cache);

static inline void *line_cache_at(const LineCache *cache, Ref ref) {
    return cache->arena.bytes + ref;
}

/* A full cache must be collected before the next frame is played. */
static inline bool line_cache_full(const LineCache *cache) {
    return cache->arena.used > cache->budget;
}

/* Drops all but the pixels of these pictures, and updates their refs. Other refs become invalid. */
void line_cache_collect(LineCache *cache, Picture *const *pictures, size_t count);

/* Equal registers get the same ref. */
Ref line_cache_store_registers(LineCache *cache, const TiaRegisters *registers);

/* Returns a result that is only these pixels. */
Ref line_cache_store_pixels(LineCache *cache, const uint8_t *pixels);

/* Likewise, for the pixels of a result in another cache. That cache's own thread may meanwhile do
 * anything but collect it. */
Ref line_cache_copy_pixels(LineCache *cache, const LineCache *from, Ref result);

/* The first stage of a lookup: finds or adds a LineWrites. `writes` must be padded as its are. */
Ref line_cache_find_writes(LineCache *cache, Ref registers, const Write *writes, int count);

/* A lookup in the second stage. It waits for memory twice, so a replay takes several through each
 * of these three steps together. */
typedef struct {
    ObjectBytes start; /* masked by the line's `read` */
    Ref line;
    uint32_t hash;
} ResultKey;

static inline ResultKey line_cache_fetch_slot(const LineCache *cache, Ref line, ObjectBytes start) {
    uint32_t hash = hash_bytes(line, &start, sizeof start);
    __builtin_prefetch(arena_slot(&cache->arena, RESULTS_TABLE, hash));
    return (ResultKey){start, line, hash};
}

static inline void line_cache_fetch_result(const LineCache *cache, const ResultKey *key) {
    Ref slot = *arena_slot(&cache->arena, RESULTS_TABLE, key->hash);
    const uint8_t *result = line_cache_at(cache, slot - slot % ARENA_ALIGNMENT);
    __builtin_prefetch(result);
    __builtin_prefetch(result + sizeof(LineResult) - 1);
}

/* Finds or adds a LineResult. With `draws`, a new one is drawn at once, which is cheaper than
 * drawing it later. */
Ref line_cache_find_result(LineCache *cache, const ResultKey *key, bool draws);

/* Gives the results that have been drawn their rows. Call it at the end of a frame. */
void line_cache_store_drawn(LineCache *cache);

/* Plays and draws a line that is unlikely to come again, without a lookup. Only the pixels of the
 * result may be used. */
Ref line_cache_play_uncached(LineCache *cache, Tia *tia, const Write *writes, int count);

/* Draws a result that has no row yet, and returns the row. */
Ref line_cache_draw(LineCache *cache, Ref result);

/* Returns the ref of a result's pixels. Equal rows usually have the same ref. */
static inline Ref line_cache_row(LineCache *cache, Ref result) {
    Ref row = ((const LineResult *)line_cache_at(cache, result))->row;
    return row ? row : line_cache_draw(cache, result);
}

static inline const uint8_t *line_cache_pixels(LineCache *cache, Ref result) {
    return line_cache_at(cache, line_cache_row(cache, result));
}

#endif
