/* The line cache: what whole scanlines do, remembered for all the consoles of one game.
 *
 * A line depends on the chip's look at its start, its writes, and the places of the objects that it
 * shows. The first two are its script. The script says which places matter, and those pick an
 * outcome. Every lookup compares the whole key, so the cache changes only the speed.
 *
 * An outcome is also the recipe for its pixels, which are drawn when somebody first wants them. So
 * a picture is a list of outcomes, and a frame that nobody looks at is never drawn.
 *
 * Records lie in one arena and name each other by offset. When it fills, the rows of the pictures
 * in use are kept and all else is dropped. */
#ifndef ENVSERVER_LINES_H
#define ENVSERVER_LINES_H

#include <stddef.h>

#include "sweep.h"

enum { LOOKAHEAD = 3 }; /* lines. A picture has twice this many spare rows, which stay black */
enum { PICTURE_ROWS = 256, WRITE_GROUP = 8, PAST_LINE = (LINE_CYCLES + 1) << WRITE_CYCLE_SHIFT };

typedef uint32_t Ref; /* zero is none */
typedef uint8_t PlaceBytes __attribute__((vector_size(sizeof(Places))));

typedef struct {
    Ref lines[PICTURE_ROWS]; /* outcomes; zero is a black row */
} Picture;

typedef struct {
    Ref look;
    uint16_t count;
    uint16_t kept_collisions; /* none if the line clears them, otherwise all */
    Ref successor, outcome;   /* guesses: the script last found after it, and its last outcome */
    PlaceBytes read;          /* ones where the outcome depends on the places at the start */
    PlaceBytes kept;          /* ones where a place at the end is the one at the start, moved */
    Write writes[];           /* then PAST_LINE, at least once, to the end of a WRITE_GROUP */
} Script;

typedef struct {
    Ref script; /* a row that came from elsewhere has none */
    Ref end_look;
    Ref row; /* none until drawn */
    uint32_t collisions;
    PlaceBytes start; /* the places that the script reads */
    PlaceBytes left;  /* how far left of its kept part each place ends */
} Outcome;

typedef struct {
    uint8_t *bytes;
    size_t used;
    Ref *tables;
    uint32_t table_size;
} Arena;

typedef struct {
    Arena arena;
    Ref shelves[2]; /* past the records: each in turn takes the rows that are kept */
    int shelf;
    Ref sketches; /* past those */
    void *memory;
    size_t memory_size;
    size_t budget;
    uint64_t frames; /* played since it was last emptied */
    bool churns;     /* it then had filled quickly */
    Sweep *sweep;
    bool avx2, combs;
} LineCache;

/* `pictures` is the most that will be in use. Returns false when out of memory; `lines_close` is
 * needed either way. */
bool lines_open(LineCache *cache, size_t budget, size_t pictures, bool combs);
void lines_close(LineCache *cache);

static inline void *lines_at(const LineCache *cache, Ref ref) {
    return cache->arena.bytes + ref;
}

/* Between one frame and the next, a full cache must be emptied of all but the pictures in use.
 * Other refs mean nothing afterwards. */
static inline bool lines_full(const LineCache *cache) {
    return cache->arena.used > cache->budget;
}
void lines_empty(LineCache *cache, Picture *const *pictures, size_t count);

Ref lines_look(LineCache *cache, const Look *look);
const Look *lines_look_at(const LineCache *cache, Ref look);

/* `writes` must be padded as a script's are. */
Ref lines_script(LineCache *cache, Ref look, const Write *writes, int count);

/* With `draws`, a new outcome is drawn at once, which is cheaper than later. */
Ref lines_outcome(LineCache *cache, Ref script, PlaceBytes places, bool draws);

/* Plays and draws a line that is unlikely to come again, without a lookup. The outcome serves only
 * for its pixels. */
Ref lines_one_off(LineCache *cache, Tia *tia, const Write *writes, int count);

/* The same for a line that is unlikely to be looked at either, whose writes have been put at
 * `lines_sketch_writes`. It takes no room, since there is one sketch for each row of each side of
 * the video chip's pair of pictures. So before another console plays, the sketches in a picture
 * must be drawn over, or kept. */
Ref lines_sketch(LineCache *cache, Tia *tia, int side, int y, int count);
Write *lines_sketch_writes(const LineCache *cache, int side, int y);
void lines_keep_sketches(LineCache *cache, Picture *picture);

/* An outcome that is only these pixels. */
Ref lines_literal(LineCache *cache, const uint8_t *pixels);

Ref lines_draw(LineCache *cache, Ref outcome);

/* An outcome's pixels. Equal rows mostly have the same ref. */
static inline Ref lines_row(LineCache *cache, Ref outcome) {
    Ref row = ((const Outcome *)lines_at(cache, outcome))->row;
    return row ? row : lines_draw(cache, outcome);
}

static inline const uint8_t *lines_pixels(LineCache *cache, Ref outcome) {
    return lines_at(cache, lines_row(cache, outcome));
}

#endif
