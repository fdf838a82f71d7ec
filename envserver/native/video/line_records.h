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

/* An ObjectState as one vector. */
typedef uint8_t ObjectBytes __attribute__((vector_size(sizeof(ObjectState))));

/* The first part of a line's key: the registers at its start, and its writes. */
typedef struct {
    Ref registers;
    uint8_t count;
    int8_t kept_collisions; /* a mask: zero if the line clears the collisions, otherwise ones */
    uint16_t possible_collisions; /* those that it has for some positions of its objects */
    Ref successor;    /* a guess: the LineWrites that was last found on the line below */
    Ref result;       /* a guess: the LineResult that was last found for this one */
    ObjectBytes read; /* ones in the starting bytes on which the result depends */
    ObjectBytes kept; /* ones in the bytes that the line keeps, or moves by a fixed amount */
    Write writes[];   /* then PAST_LINE, at least once, to the end of a WRITE_GROUP */
} LineWrites;

/* What a line does. `line` and `start` together are its whole key. */
typedef struct {
    Ref line; /* its LineWrites, or none if the result is only a row of pixels */
    Ref end_registers;
    Ref row; /* its pixels, or none until they are drawn */
    uint32_t collisions;
    ObjectBytes start; /* the starting ObjectState, masked by `read` */
    ObjectBytes left;  /* the ObjectState masked by `kept`, less this, is the one at the end */
} LineResult;

static_assert(sizeof(ObjectBytes) == 16 && offsetof(ObjectState, x) == 0 && MOVABLE_OBJECTS == 5,
              "an ObjectState is one vector, which starts with five positions");
static_assert(_Alignof(TiaRegisters) == 1 && sizeof(TiaRegisters) % sizeof(uint64_t) == 0,
              "registers are hashed as whole words, and must have no padding");
static_assert(_Alignof(LineWrites) <= ARENA_ALIGNMENT && _Alignof(LineResult) <= ARENA_ALIGNMENT,
              "the arena must align every record");
static_assert(offsetof(LineWrites, writes) == sizeof(LineWrites), "the writes follow the record");
static_assert(MOST_LINE_WRITES % WRITE_GROUP == 0, "the longest line's padding is one group");
static_assert(2 * COLLISION_REGISTERS <= 16, "`possible_collisions` has a bit for every collision");

/* Subtracts the positions modulo LINE_PIXELS, and the other bytes modulo 256. */
__attribute__((always_inline)) static inline ObjectBytes subtract_objects(ObjectBytes from,
                                                                          ObjectBytes amount) {
    const ObjectBytes moduli = {LINE_PIXELS, LINE_PIXELS, LINE_PIXELS, LINE_PIXELS, LINE_PIXELS};
    return from - amount + ((ObjectBytes)(from < amount) & moduli);
}

/* The starting bytes that can change only a line's pixels and collisions: the colours, and the
 * positions that it keeps. Results that differ only in these leave the TIA alike. */
__attribute__((always_inline)) static inline ObjectBytes only_shown(const LineWrites *line) {
    static_assert(offsetof(ObjectState, colours) == 10, "where the four colours are");
    const ObjectBytes positions = {255, 255, 255, 255, 255};
    const ObjectBytes colours = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 255, 255};
    return (line->kept & positions) | colours;
}

#endif
