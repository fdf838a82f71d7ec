/* The records that the line cache keeps in its arena. line_cache.h says how they are used. */
#ifndef ENVSERVER_LINE_RECORDS_H
#define ENVSERVER_LINE_RECORDS_H

#include "arena.h"
#include "sweep.h"

enum {
    WRITE_GROUP = 8, /* writes are copied and compared this many at a time */
    MOST_PADDED_WRITES = MOST_LINE_WRITES + WRITE_GROUP,
    PAST_LINE = (LINE_CYCLES + 1) << WRITE_CYCLE_SHIFT, /* later than any write of a line */
};

/* A Positions as one vector. */
typedef uint8_t PositionBytes __attribute__((vector_size(sizeof(Positions))));

/* The first part of a line's key: the registers at its start, and its writes. */
typedef struct {
    Ref registers;
    uint16_t count;
    uint16_t kept_collisions; /* a mask: zero if the line clears the collisions, otherwise ones */
    Ref successor;            /* a guess: the LineWrites that was last found on the line below */
    Ref result;               /* a guess: the LineResult that was last found for this one */
    PositionBytes read;       /* ones in the starting positions on which the result depends */
    PositionBytes kept; /* ones in the positions that the line at most moves by a fixed amount */
    Write writes[];     /* then PAST_LINE, at least once, to the end of a WRITE_GROUP */
} LineWrites;

/* What a line does. `line` and `start` together are its whole key. */
typedef struct {
    Ref line; /* its LineWrites, or none if the result is only a row of pixels */
    Ref end_registers;
    Ref row; /* its pixels, or none until they are drawn */
    uint32_t collisions;
    PositionBytes start; /* the starting positions, masked by `read` */
    PositionBytes
        left; /* subtract this from the positions masked by `kept` to get those at the end */
} LineResult;

static_assert(sizeof(PositionBytes) == 16 && offsetof(Positions, motion) == 8,
              "positions are one vector");
static_assert(_Alignof(TiaRegisters) == 1 && sizeof(TiaRegisters) % sizeof(uint64_t) == 0,
              "registers are hashed as whole words, and must have no padding");
static_assert(_Alignof(LineWrites) <= ARENA_ALIGNMENT && _Alignof(LineResult) <= ARENA_ALIGNMENT,
              "the arena must align every record");
static_assert(offsetof(LineWrites, writes) == sizeof(LineWrites), "the writes follow the record");
static_assert(MOST_LINE_WRITES % WRITE_GROUP == 0, "the longest line's padding is one group");
static_assert(2 * COLLISION_REGISTERS <= 16, "`kept_collisions` has a bit for every collision");

/* Subtracts each byte modulo LINE_PIXELS. */
__attribute__((always_inline)) static inline PositionBytes
subtract_positions(PositionBytes from, PositionBytes amount) {
    return from - amount + ((PositionBytes)(from < amount) & LINE_PIXELS);
}

#endif
