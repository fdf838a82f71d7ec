#include "line_inputs.h"

#include "../chips/tia_rules.h"

/* Each field has a bit for each object whose starting position or motion a line reads or sets. */
typedef struct {
    unsigned positions_read, positions_set, motions_read, motions_set;
} Uses;

/* Depending on the player's position, its reset can carry the beam RESET_OVERRUN clocks ahead. That
 * affects other objects only if it passes the next write or the end of the line. */
static bool overrun_matters(const Write *reset) {
    int next = write_cycle(reset[1]);
    next = next < LINE_CYCLES ? next : LINE_CYCLES;
    return write_cycle(*reset) * CYCLE_CLOCKS + RESET_OVERRUN > next * CYCLE_CLOCKS;
}

static void note_write(Uses *uses, const TiaRegisters *registers, const Write *write) {
    unsigned reg = write_register(*write);
    if (reg >= RESP0 && reg <= RESBL) {
        uses->positions_set |= 1 << (reg - RESP0);
        if (reg <= RESP1 && overrun_matters(write))
            uses->positions_read |= 1 << (reg - RESP0);
    } else if (reg == RESMP0 || reg == RESMP1) {
        if (registers->missile_locked[reg - RESMP0] && !(uint8_t)*write)
            uses->positions_read |= (1 << PLAYER0 | 1 << MISSILE0) << (reg - RESMP0);
    } else if (reg >= HMP0 && reg <= HMBL) {
        if (may_start_starfield(registers, *write))
            uses->motions_read |= 1 << MISSILE0;
        uses->motions_set |= 1 << (reg - HMP0);
    } else if (reg == HMCLR) {
        uses->motions_set = ALL_MOVABLE;
    } else if (reg == HMOVE) {
        uses->motions_read |= ALL_MOVABLE & ~uses->motions_set;
    }
}

/* Turns two sets of objects into a mask, with ones in the bytes of their positions and motions. */
static PositionBytes mask_of(uint8_t positions, uint8_t motions) {
    static_assert(MOVABLE_OBJECTS == 5, "each object's bit is listed here");
    const PositionBytes position_bits = {1, 2, 4, 8, 16, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0};
    const PositionBytes motion_bits = {0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 0, 0, 0};
    return (PositionBytes)(((position_bits & positions) | (motion_bits & motions)) != 0);
}

/* Which objects are enabled never depends on a position, so the writes are applied with every
 * position at zero. An object's position is read if it is enabled while the beam may be drawing. */
void find_line_inputs(LineWrites *line, const TiaRegisters *registers, bool hmove_blanks) {
    Tia tia = {.registers = *registers, .collisions = UINT32_MAX};
    Uses uses = {0};
    for (const Write *write = line->writes;; write++) {
        bool may_be_drawing = write_cycle(*write) * CYCLE_CLOCKS + RESET_OVERRUN > HBLANK_CLOCKS;
        if (may_be_drawing && !tia.registers.vblank)
            uses.positions_read |= enabled_objects(&tia.registers);
        if (*write == PAST_LINE)
            break;
        note_write(&uses, &tia.registers, write);
        tia_apply(&tia, *write, hmove_blanks);
    }
    line->kept_collisions = (uint16_t)tia.collisions;
    line->read = mask_of(uses.positions_read, uses.motions_read);
    line->kept = ~mask_of(uses.positions_read | uses.positions_set, uses.motions_set);
}
