#include "line_inputs.h"

#include "../chips/tia_rules.h"
#include "fast_forward.h"

/* Sets of the bytes of an ObjectState, with a bit for each. */
typedef struct {
    unsigned read;       /* those whose starting value may matter to the TIA's state at the end */
    unsigned shown;      /* those whose starting value may matter to the pixels and collisions */
    unsigned set;        /* those that the line has overwritten so far */
    uint32_t collisions; /* those that the objects drawn together can have */
} Uses;

/* Where each array's bits start in such a set. */
enum {
    X = offsetof(ObjectState, x),
    MOTION = offsetof(ObjectState, motion),
    COLOUR = offsetof(ObjectState, colours),
    OLD_GRAPHIC = offsetof(ObjectState, old_graphics),
};

/* Depending on the player's position, its reset can carry the beam RESET_OVERRUN clocks ahead. That
 * affects other objects only if it passes the next write or the end of the line. */
static bool overrun_matters(const Write *reset) {
    int next = write_cycle(reset[1]);
    next = next < LINE_CYCLES ? next : LINE_CYCLES;
    return write_cycle(*reset) * CYCLE_CLOCKS + RESET_OVERRUN > next * CYCLE_CLOCKS;
}

static void note_write(Uses *uses, const TiaRegisters *registers, const Write *write) {
    unsigned reg = write_register(*write);
    switch (reg) {
    case COLUP0 ... COLUBK: uses->set |= 1 << (COLOUR + reg - COLUP0); break;
    case GRP0 ... GRP1: uses->set |= 1 << (OLD_GRAPHIC + (reg == GRP0)); break;
    case VDELP0 ... VDELP1:
        if ((uint8_t)*write)
            uses->read |= 1 << (OLD_GRAPHIC + reg - VDELP0) & ~uses->set;
        break;
    case RESP0 ... RESBL:
        uses->set |= 1 << (X + reg - RESP0);
        if (reg <= RESP1 && overrun_matters(write))
            uses->read |= 1 << (X + reg - RESP0);
        break;
    case RESMP0 ... RESMP1:
        if (registers->missile_locked[reg - RESMP0] && !(uint8_t)*write)
            uses->read |= (1 << PLAYER0 | 1 << MISSILE0) << (X + reg - RESMP0);
        break;
    case HMP0 ... HMBL:
        if (may_start_starfield(registers, *write))
            uses->read |= 1 << (MOTION + MISSILE0);
        uses->set |= 1 << (MOTION + reg - HMP0);
        break;
    case HMCLR: uses->set |= ALL_MOVABLE << MOTION; break;
    case HMOVE: uses->read |= ALL_MOVABLE << MOTION & ~uses->set; break;
    }
}

/* The beam reads the position and the colour of everything that is enabled. */
static void note_drawing(Uses *uses, const TiaRegisters *registers) {
    enum { BOTH_PLAYERS = 1 << COLOUR_PLAYER0 | 1 << COLOUR_PLAYER1 };
    unsigned enabled = enabled_objects(registers);
    bool playfield = playfield_enabled(registers);
    bool scored = playfield && registers->ctrlpf & SCORE_BIT;
    unsigned colours = scored ? BOTH_PLAYERS : (enabled | enabled >> MISSILE0) & BOTH_PLAYERS;
    colours |= (playfield | enabled >> BALL) << COLOUR_PLAYFIELD | 1 << COLOUR_BACKGROUND;
    uses->collisions |= possible_collisions(enabled | playfield << PLAYFIELD);
    uses->shown |= enabled << X | (colours << COLOUR & ~uses->set);
}

/* Turns a set of bytes into a mask, with ones in those bytes. */
static ObjectBytes mask_of(unsigned bytes) {
    const ObjectBytes low = {1, 2, 4, 8, 16, 32, 64, 128};
    const ObjectBytes high = {0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128};
    return (ObjectBytes)(((low & (uint8_t)bytes) | (high & (uint8_t)(bytes >> 8))) != 0);
}

/* The writes are applied to a stand-in for the ObjectState. Only its old graphics can decide what
 * is enabled, so they are full, which enables the most. */
void find_line_inputs(LineWrites *line, const TiaRegisters *registers, bool hmove_blanks) {
    Tia tia = {.registers = *registers,
               .objects.old_graphics = {UINT8_MAX, UINT8_MAX},
               .collisions = UINT32_MAX};
    Uses uses = {0};
    for (const Write *write = line->writes;; write++) {
        bool may_be_drawing = write_cycle(*write) * CYCLE_CLOCKS + RESET_OVERRUN > HBLANK_CLOCKS;
        if (may_be_drawing && !tia.registers.vblank)
            note_drawing(&uses, &tia.registers);
        if (*write == PAST_LINE)
            break;
        note_write(&uses, &tia.registers, write);
        tia_apply(&tia, *write, hmove_blanks);
    }
    line->kept_collisions = (int8_t)tia.collisions;
    line->possible_collisions = (uint16_t)uses.collisions;
    line->read = mask_of(uses.read | uses.shown);
    line->kept = ~mask_of(uses.set | (uses.read & ALL_MOVABLE << X));
}
