/* The registers and state of the TIA, which is the console's video chip.
 *
 * One processor cycle is three colour clocks, and the beam draws one pixel on each clock that
 * follows the horizontal blank. Line `n` of a frame has the cycles above 76 n, up to and including
 * 76 (n + 1), because ALE applies a write on a line's very first clock before it closes the line
 * above. */
#ifndef ENVSERVER_TIA_H
#define ENVSERVER_TIA_H

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    LINE_CYCLES = 76,
    CYCLE_CLOCKS = 3,
    LINE_CLOCKS = LINE_CYCLES * CYCLE_CLOCKS,
    LINE_PIXELS = 160,
    HBLANK_CLOCKS = LINE_CLOCKS - LINE_PIXELS,
};

/* clang-format off */
typedef enum {
    VSYNC, VBLANK, WSYNC, RSYNC, NUSIZ0, NUSIZ1, COLUP0, COLUP1,
    COLUPF, COLUBK, CTRLPF, REFP0, REFP1, PF0, PF1, PF2,
    RESP0, RESP1, RESM0, RESM1, RESBL, AUDC0, AUDC1, AUDF0,
    AUDF1, AUDV0, AUDV1, GRP0, GRP1, ENAM0, ENAM1, ENABL,
    HMP0, HMP1, HMM0, HMM1, HMBL, VDELP0, VDELP1, VDELBL,
    RESMP0, RESMP1, HMOVE, HMCLR, CXCLR, TIA_REGISTERS = 64
} TiaAddress;
/* clang-format on */

enum { COLLISION_REGISTERS = 8, TIA_READ_REGISTERS = 16, INPUT_HIGH = 0x80, UNDRIVEN_BITS = 0x3f };
enum { VSYNC_ON = 0x02, VBLANK_GROUNDS_PADDLES = 0x80 };

/* The bits of each register that can change a picture. The log keeps no others. */
extern const uint8_t TIA_VISIBLE_BITS[TIA_REGISTERS];
/* The same, with every bit of the registers that video/written.h follows. */
extern const uint8_t TIA_WRITTEN_BITS[TIA_REGISTERS];
enum { WRITTEN_REGISTERS = 1 << VSYNC | 1 << VBLANK | 1 << NUSIZ0 | 1 << NUSIZ1 | 1 << CTRLPF };

/* A logged write: its cycle, its register and its value, from the high bits to the low. So
 * comparing two writes as numbers compares their times. */
typedef uint32_t Write;
enum { WRITE_REGISTER_SHIFT = 8, WRITE_CYCLE_SHIFT = 16 };

static inline Write make_write(uint32_t cycle, unsigned reg, uint8_t value) {
    return cycle << WRITE_CYCLE_SHIFT | reg << WRITE_REGISTER_SHIFT | value;
}

static inline int write_cycle(Write write) {
    return (int)(write >> WRITE_CYCLE_SHIFT);
}

static inline unsigned write_register(Write write) {
    return (uint8_t)(write >> WRITE_REGISTER_SHIFT);
}

/* The movable objects are in the order of their registers. */
typedef enum {
    PLAYER0,
    PLAYER1,
    MISSILE0,
    MISSILE1,
    BALL,
    MOVABLE_OBJECTS,
    PLAYFIELD = MOVABLE_OBJECTS,
    OBJECTS
} Object;
typedef enum {
    COLOUR_PLAYER0,
    COLOUR_PLAYER1,
    COLOUR_PLAYFIELD,
    COLOUR_BACKGROUND,
    COLOUR_REGISTERS
} ColourRegister;
typedef enum { STAR_PLAIN, STAR_WIDE, STAR_HIDDEN } StarShape;

static_assert(RESBL - RESP0 == BALL && HMBL - HMP0 == BALL,
              "a register's address gives its object");
static_assert(COLUBK - COLUP0 == COLOUR_BACKGROUND, "a register's address gives its colour");
static_assert(PLAYER0 == 0 && MISSILE0 % 2 == 0, "`object % 2` is a player's or missile's number");

enum { LONG_AGO = -22 }; /* no quirk looks this many cycles back for an HMOVE */

/* All of the chip's state except its ObjectState and collisions. No value of any field can make the
 * engine read out of bounds. Arrays of two are indexed by the number of the player or missile. */
typedef struct {
    uint8_t playfield[3]; /* PF0, PF1 and PF2 */
    uint8_t ctrlpf;
    uint8_t playfield_reflected; /* the reflect bit of CTRLPF, as last latched */
    uint8_t nusiz[2];
    uint8_t graphics[2];          /* GRP0 and GRP1 */
    uint8_t delayed_graphics[2];  /* the old graphic of a delayed player, otherwise zero */
    uint8_t player_delayed[2];    /* VDELP0 and VDELP1 */
    uint8_t player_reflected[2];  /* REFP0 and REFP1 */
    uint8_t first_copy_hidden[2]; /* set from a player's reset to the end of the line */
    uint8_t missile_enabled[2];   /* ENAM0 and ENAM1 */
    uint8_t missile_locked[2];    /* RESMP0 and RESMP1 */
    uint8_t ball_enabled;         /* ENABL */
    uint8_t old_ball_enabled;     /* the copy that vertical delay shows */
    uint8_t ball_delayed;         /* VDELBL */
    uint8_t vblank;
    uint8_t hmove_blank; /* an HMOVE has yet to black out a line's first pixels */
    uint8_t starfield;   /* missile 0 jumps from line to line, as in Cosmic Ark */
    uint8_t star_phase;  /* counts the lines of the starfield */
    uint8_t star_shape;  /* a StarShape */
    uint8_t colour_loss; /* every colour's low bit: set in PAL after an odd line count */
    int8_t hmove_cycle;  /* of the last HMOVE, from this line's start, or LONG_AGO */
    uint8_t unused;      /* always zero */
} TiaRegisters;

enum { MOTIONS = 16 };

/* Most lines depend on few of these bytes, and the line cache's keys hold only those. */
typedef struct {
    uint8_t x[MOVABLE_OBJECTS];        /* below LINE_PIXELS */
    uint8_t motion[MOVABLE_OBJECTS];   /* the motion registers, HMP0 to HMBL; below MOTIONS */
    uint8_t colours[COLOUR_REGISTERS]; /* COLUP0, COLUP1, COLUPF and COLUBK */
    uint8_t old_graphics[2];           /* the copies of GRP0 and GRP1 that vertical delay shows */
} ObjectState;

typedef struct {
    TiaRegisters registers;
    ObjectState objects;
    uint32_t collisions; /* two bits for each collision register, from the lowest */
} Tia;

#endif
