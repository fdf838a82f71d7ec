/* The video chip's registers and state.
 *
 * Line `n` of a frame has the cycles above 76 n, up to and including 76 (n + 1): ALE applies a
 * write on a line's very first clock before it closes the line above. A cycle is three clocks, and
 * a pixel is one. */
#ifndef ENVSERVER_TIA_H
#define ENVSERVER_TIA_H

#include <stdbool.h>
#include <stdint.h>

enum {
    LINE_CYCLES = 76,
    CYCLE_CLOCKS = 3,
    LINE_CLOCKS = LINE_CYCLES * CYCLE_CLOCKS,
    LINE_PIXELS = 160,
    HIDDEN_CLOCKS = LINE_CLOCKS - LINE_PIXELS,
};

/* clang-format off */
typedef enum {
    VSYNC, VBLANK, WSYNC, RSYNC, NUSIZ0, NUSIZ1, COLUP0, COLUP1,
    COLUPF, COLUBK, CTRLPF, REFP0, REFP1, PF0, PF1, PF2,
    RESP0, RESP1, RESM0, RESM1, RESBL, AUDC0, AUDC1, AUDF0,
    AUDF1, AUDV0, AUDV1, GRP0, GRP1, ENAM0, ENAM1, ENABL,
    HMP0, HMP1, HMM0, HMM1, HMBL, VDELP0, VDELP1, VDELBL,
    RESMP0, RESMP1, HMOVE, HMCLR, CXCLR, TIA_REGISTERS = 64
} TiaRegister;
/* clang-format on */

enum { COLLISION_REGISTERS = 8, TIA_READ_REGISTERS = 16, INPUT_HIGH = 0x80, UNDRIVEN_BITS = 0x3f };
enum { VSYNC_ON = 0x02, VBLANK_GROUNDS_PADDLES = 0x80 };

/* The bits of each register that can change a picture. The log keeps no others. */
extern const uint8_t TIA_VISIBLE_BITS[TIA_REGISTERS];

/* A logged write. Writes sort by time. */
typedef uint32_t Write;
enum { WRITE_REGISTER_SHIFT = 8, WRITE_CYCLE_SHIFT = 16 };

static inline Write make_write(uint32_t cycle, unsigned reg, uint8_t value) {
    return cycle << WRITE_CYCLE_SHIFT | reg << WRITE_REGISTER_SHIFT |
           (value & TIA_VISIBLE_BITS[reg]);
}

static inline int write_cycle(Write write) {
    return (int)(write >> WRITE_CYCLE_SHIFT);
}

static inline unsigned write_register(Write write) {
    return (uint8_t)(write >> WRITE_REGISTER_SHIFT);
}

/* In the order of their registers. */
typedef enum { PLAYER0, PLAYER1, MISSILE0, MISSILE1, BALL, MOVERS, FIELD = MOVERS, OBJECTS } Object;
typedef enum { INK_PLAYER0, INK_PLAYER1, INK_FIELD, INK_BACKGROUND, INKS } Ink;
typedef enum { STAR_PLAIN, STAR_WIDE, STAR_HIDDEN } StarShape;

enum { LONG_AGO = -22 }; /* no quirk looks this many cycles back for an HMOVE */

/* All of the chip but where its objects are and what they have hit. Any bytes are safe. */
typedef struct {
    uint8_t inks[INKS];
    uint8_t field[3];
    uint8_t control;  /* CTRLPF */
    uint8_t mirrored; /* its mirror bit, as last latched */
    uint8_t sizes[2]; /* NUSIZ */
    uint8_t graphics[2], old_graphics[2], delayed[2], reflected[2];
    uint8_t first_copy_hidden[2]; /* from a player's reset to the end of the line */
    uint8_t missiles[2], locked[2];
    uint8_t ball, old_ball, ball_delayed;
    uint8_t dark;       /* VBLANK */
    uint8_t comb;       /* an HMOVE has yet to black out a line's first pixels */
    uint8_t stars;      /* missile 0 scatters from line to line, as in a starfield */
    uint8_t star_phase; /* counts lines */
    uint8_t star_shape;
    uint8_t tint;    /* the low bit of every ink: PAL sets it after an odd number of lines */
    int8_t hmove_at; /* the cycle of the last HMOVE, from the start of this line, or LONG_AGO */
    uint8_t unused[5];
} Look;

/* Where the objects are, below LINE_PIXELS, and their motion registers, below MOTIONS. */
typedef struct {
    uint8_t at[8], motion[8];
} Places;

enum { MOTIONS = 16 };

typedef struct {
    Look look;
    Places places;
    uint32_t collisions; /* two bits for each collision register, from the lowest */
} Tia;

#endif
