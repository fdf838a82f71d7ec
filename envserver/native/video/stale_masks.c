#include "stale_masks.h"

#include "../chips/tia_rules.h"

enum { PLAYER_SIZE_BITS = 0x07, BALL_SIZE_BITS = 0x30, LONGEST_DELAY_CYCLES = 4 };
enum { SET_AFTER_EACH_ROW = 1 << PLAYER0 | 1 << PLAYER1 | 1 << PLAYFIELD };

/* All that decides an object's mask, as one number. */
static unsigned mask_of(const Tia *tia, Object object) {
    const TiaRegisters *registers = &tia->registers;
    if (object == PLAYFIELD)
        return registers->playfield_reflected;
    unsigned shape = registers->nusiz[object % 2];
    if (object == BALL)
        shape = registers->ctrlpf & BALL_SIZE_BITS;
    else if (object == MISSILE0)
        shape |= registers->star_shape << 8;
    else if (object != MISSILE1)
        shape = (shape & PLAYER_SIZE_BITS) | registers->first_copy_hidden[object] << 8;
    return shape << 8 | tia->objects.x[object];
}

unsigned masks_that_differ(const Tia *one, const Tia *other) {
    unsigned differing = 0;
    for (Object object = 0; object < OBJECTS; object++)
        differing |= (unsigned)(mask_of(one, object) != mask_of(other, object)) << object;
    return differing;
}

static unsigned masks_set_by(const TiaRegisters *registers, Write write) {
    unsigned reg = write_register(write);
    switch (reg) {
    case NUSIZ0 ... NUSIZ1: return (1 << PLAYER0 | 1 << MISSILE0) << (reg - NUSIZ0);
    case CTRLPF:
        return 1 << BALL | (clock_of(write_cycle(write)) <= LAST_REFLECT_CLOCK) << PLAYFIELD;
    case RESP0 ... RESBL: return 1 << (reg - RESP0);
    case RESMP0 ... RESMP1:
        return (registers->missile_locked[reg - RESMP0] && !(uint8_t)write)
               << (MISSILE0 + reg - RESMP0);
    case HMOVE: return ALL_MOVABLE;
    default: return 0;
    }
}

static unsigned drawn_objects(const TiaRegisters *registers) {
    return registers->vblank
               ? 0
               : enabled_objects(registers) | playfield_enabled(registers) << PLAYFIELD;
}

bool stale_masks_show(unsigned *stale, Tia tia, const Write *log, const Video *video) {
    int first_pixel = (int)video->first_line * LINE_CYCLES + HBLANK_CLOCKS / CYCLE_CLOCKS;
    for (const Write *write = log; *stale && write < video->log_end; write++) {
        int cycle = write_cycle(*write), line = cycle ? (cycle - 1) / LINE_CYCLES : 0;
        if (cycle + LONGEST_DELAY_CYCLES > first_pixel && drawn_objects(&tia.registers) & *stale)
            return true;
        if (line > (int)video->first_line)
            *stale &= ~SET_AFTER_EACH_ROW;
        Write in_line = *write - ((Write)(line * LINE_CYCLES) << WRITE_CYCLE_SHIFT);
        *stale &= ~masks_set_by(&tia.registers, in_line);
        tia_apply(&tia, in_line, false);
    }
    return drawn_objects(&tia.registers) & *stale;
}
