/* What a write does to the TIA, and when it takes effect. Nothing here draws.
 *
 * The line cache must know what of the ObjectState a rule reads or sets. If you change that, change
 * video/line_inputs.c to match. tests/native/test_line_cache.py fails if the two disagree. */
#ifndef ENVSERVER_TIA_RULES_H
#define ENVSERVER_TIA_RULES_H

#include <string.h>

#include "tia.h"

#define TIA_RULE __attribute__((always_inline)) static inline

enum { REFLECT_BIT = 1, SCORE_BIT = 2, PRIORITY_BIT = 4, COPY_BITS = 7 };
enum { DOUBLE_SIZE = 5, QUAD_SIZE = 7, COPY_SPACING = 16, PLAYER_WIDTH = 8 };
enum { HMOVE_BLANK_PIXELS = 8, LAST_HMOVE_BLANK_CYCLE = 20, RESET_LEAD = 4, RESET_OVERRUN = 11 };
enum { LAST_REFLECT_CLOCK = HBLANK_CLOCKS + 78, STAR_TRIGGER_CYCLES = 21 };

/* `tia_apply` returns what a write may have changed: a bit for each object, and these bits. */
enum {
    CHANGED_VBLANK = 1 << OBJECTS,
    CHANGED_COLOUR = 2 << OBJECTS,
    CHANGED_COLLISIONS = 4 << OBJECTS
};
enum { ALL_MOVABLE = (1 << MOVABLE_OBJECTS) - 1 };

/* For each collision register, the pairs of objects that set its bits 6 and 7. Bit 6 of CXBLPF is
 * unused, which is written as the ball with itself. */
static const uint8_t COLLIDING[2 * COLLISION_REGISTERS][2] = {
    {MISSILE0, PLAYER0}, {MISSILE0, PLAYER1},   {MISSILE1, PLAYER1},  {MISSILE1, PLAYER0},
    {PLAYER0, BALL},     {PLAYER0, PLAYFIELD},  {PLAYER1, BALL},      {PLAYER1, PLAYFIELD},
    {MISSILE0, BALL},    {MISSILE0, PLAYFIELD}, {MISSILE1, BALL},     {MISSILE1, PLAYFIELD},
    {BALL, BALL},        {BALL, PLAYFIELD},     {MISSILE0, MISSILE1}, {PLAYER0, PLAYER1},
};

/* How far right an HMOVE moves an object, modulo 160, by its cycle and the motion register. */
extern uint8_t tia_moves[LINE_CYCLES][MOTIONS];
/* The clock of the line on which a write takes effect, by its register and cycle. */
extern uint8_t tia_effect_clocks[TIA_REGISTERS][LINE_CYCLES + 1];
void tia_prepare_rules(void);

TIA_RULE uint8_t wrapped(unsigned x) {
    assert(x < 2 * LINE_PIXELS);
    return (uint8_t)(x >= LINE_PIXELS ? x - LINE_PIXELS : x);
}

/* A cycle's clock within its line. To the hardware, cycle 76 is the start of the next line. */
TIA_RULE int clock_of(int cycle) {
    return cycle == LINE_CYCLES ? 0 : cycle * CYCLE_CLOCKS;
}

/* Each bit of a player's graphic is `1 << scale` pixels wide. */
TIA_RULE int player_scale(unsigned size) {
    return (size & COPY_BITS) == DOUBLE_SIZE ? 1 : (size & COPY_BITS) == QUAD_SIZE ? 2 : 0;
}

/* A bit for each copy of a player or missile, COPY_SPACING pixels apart. */
TIA_RULE unsigned copies_of(unsigned size) {
    return player_scale(size) ? 1 : 1 | (size & 3) << 1 | (size & 4) << 2;
}

TIA_RULE uint8_t player_graphic(const TiaRegisters *registers, int side) {
    return registers->player_delayed[side] ? registers->delayed_graphics[side]
                                           : registers->graphics[side];
}

TIA_RULE bool missile_enabled(const TiaRegisters *registers, int side) {
    return registers->missile_enabled[side] && !registers->missile_locked[side];
}

TIA_RULE bool ball_enabled(const TiaRegisters *registers) {
    return registers->ball_delayed ? registers->old_ball_enabled : registers->ball_enabled;
}

TIA_RULE bool playfield_enabled(const TiaRegisters *registers) {
    return registers->playfield[0] | registers->playfield[1] | registers->playfield[2];
}

TIA_RULE bool object_enabled(const TiaRegisters *registers, Object object) {
    if (object == BALL)
        return ball_enabled(registers);
    return object >= MISSILE0 ? missile_enabled(registers, object % 2)
                              : player_graphic(registers, object);
}

/* Returns a bit for each movable object that is enabled. */
TIA_RULE unsigned enabled_objects(const TiaRegisters *registers) {
    unsigned enabled = 0;
#pragma GCC unroll 5
    for (int object = 0; object < MOVABLE_OBJECTS; object++)
        enabled |= (unsigned)object_enabled(registers, object) << object;
    return enabled;
}

TIA_RULE uint8_t reset_position(int cycle, bool is_player) {
    int clock = clock_of(cycle);
    return clock < HBLANK_CLOCKS ? 2 + is_player
                                 : wrapped(clock - HBLANK_CLOCKS + RESET_LEAD + is_player);
}

typedef enum { BETWEEN_COPIES, BEFORE_COPY, DURING_COPY } ResetTiming;

/* Where a reset on this cycle falls among the player's present copies. */
TIA_RULE ResetTiming reset_timing(const Tia *tia, int side, int cycle) {
    unsigned size = tia->registers.nusiz[side];
    unsigned past = wrapped(reset_position(cycle, true) + LINE_PIXELS - tia->objects.x[side]);
    if (!player_scale(size)) {
        if (!(copies_of(size) >> past / COPY_SPACING & 1))
            return BETWEEN_COPIES;
        past %= COPY_SPACING;
    }
    if (past < RESET_LEAD)
        return BEFORE_COPY;
    return past - RESET_LEAD < (unsigned)PLAYER_WIDTH << player_scale(size) ? DURING_COPY
                                                                            : BETWEEN_COPIES;
}

/* The clock up to which the line is drawn before a write is applied. */
TIA_RULE int write_clock(const Tia *tia, Write write) {
    unsigned reg = write_register(write);
    int cycle = write_cycle(write);
    if ((reg == RESP0 || reg == RESP1) && reset_timing(tia, reg - RESP0, cycle) == DURING_COPY)
        return cycle * CYCLE_CLOCKS + RESET_OVERRUN;
    return tia_effect_clocks[reg][cycle];
}

/* ALE places a missile or ball specially after a few exact sequences of an HMOVE and a reset. */
TIA_RULE uint8_t missile_or_ball_reset_position(const TiaRegisters *registers, Object object,
                                                int cycle) {
    int since = cycle - registers->hmove_cycle;
    bool after_usual_hmove = registers->hmove_cycle == 3;
    if (object == MISSILE0 && after_usual_hmove && since == 20)
        return 8;
    if (object != MISSILE0 && after_usual_hmove && since == 3)
        return 3;
    if (object == BALL && after_usual_hmove && (since == 6 || since == 7))
        return (uint8_t)(since - 1);
    if (object == BALL && since == 18 && (cycle == 20 || cycle == 23))
        return 10;
    return reset_position(cycle, false);
}

TIA_RULE unsigned apply_hmove(Tia *tia, int cycle, bool hmove_blanks) {
    TiaRegisters *registers = &tia->registers;
    const uint8_t *moves = tia_moves[cycle == LINE_CYCLES ? 0 : cycle];
#pragma GCC unroll 5
    for (int object = 0; object < MOVABLE_OBJECTS; object++)
        tia->objects.x[object] =
            wrapped(tia->objects.x[object] + moves[tia->objects.motion[object]]);
    if (hmove_blanks && (cycle <= LAST_HMOVE_BLANK_CYCLE || cycle >= LINE_CYCLES - 1))
        registers->hmove_blank = true;
    registers->first_copy_hidden[0] = registers->first_copy_hidden[1] = false;
    registers->starfield = registers->star_shape = 0;
    registers->hmove_cycle = (int8_t)cycle;
    return ALL_MOVABLE;
}

TIA_RULE unsigned apply_nusiz(TiaRegisters *registers, int side, uint8_t value) {
    registers->nusiz[side] = value;
    registers->first_copy_hidden[side] = false;
    if (side == 0)
        registers->star_shape = STAR_PLAIN;
    return (1 << PLAYER0 | 1 << MISSILE0) << side;
}

TIA_RULE unsigned apply_player_reset(Tia *tia, int side, int cycle) {
    tia->registers.first_copy_hidden[side] = reset_timing(tia, side, cycle) != BEFORE_COPY;
    tia->objects.x[side] = reset_position(cycle, true);
    return 1 << side;
}

TIA_RULE unsigned apply_missile_or_ball_reset(Tia *tia, Object object, int cycle) {
    tia->objects.x[object] = missile_or_ball_reset_position(&tia->registers, object, cycle);
    if (object == MISSILE0)
        tia->registers.star_shape = STAR_PLAIN;
    return 1 << object;
}

/* When a missile is unlocked from its player, it starts from the player's middle. */
TIA_RULE unsigned apply_missile_lock(Tia *tia, int side, uint8_t value) {
    TiaRegisters *registers = &tia->registers;
    if (registers->missile_locked[side] && !value) {
        int half = PLAYER_WIDTH / 2 << player_scale(registers->nusiz[side]);
        tia->objects.x[MISSILE0 + side] = wrapped(tia->objects.x[side] + half);
        if (side == 0)
            registers->star_shape = STAR_PLAIN;
    }
    registers->missile_locked[side] = value;
    return 1 << (MISSILE0 + side);
}

/* Call this when a player's delay or old graphic has changed. */
TIA_RULE void update_delayed_graphic(Tia *tia, int side) {
    tia->registers.delayed_graphics[side] =
        tia->registers.player_delayed[side] ? tia->objects.old_graphics[side] : 0;
}

TIA_RULE unsigned apply_player_delay(Tia *tia, int side, uint8_t value) {
    tia->registers.player_delayed[side] = value;
    update_delayed_graphic(tia, side);
    return 1 << side;
}

TIA_RULE unsigned apply_graphic(Tia *tia, int side, uint8_t value) {
    TiaRegisters *registers = &tia->registers;
    registers->graphics[side] = value;
    tia->objects.old_graphics[!side] = registers->graphics[!side];
    update_delayed_graphic(tia, !side);
    if (side == 1)
        registers->old_ball_enabled = registers->ball_enabled;
    return 1 << side | (registers->player_delayed[!side] != 0) << !side |
           (side && registers->ball_delayed) << BALL;
}

TIA_RULE bool may_start_starfield(const TiaRegisters *registers, Write write) {
    return write_register(write) == HMM0 && (uint8_t)write >> 4 == 6 &&
           write_cycle(write) - registers->hmove_cycle == STAR_TRIGGER_CYCLES;
}

TIA_RULE void apply_motion(Tia *tia, Write write) {
    if (may_start_starfield(&tia->registers, write) && tia->objects.motion[MISSILE0] == 7) {
        tia->registers.starfield = true;
        tia->registers.star_phase = 0;
    }
    tia->objects.motion[write_register(write) - HMP0] = (uint8_t)write >> 4;
}

/* Applies a write whose cycle counts from the start of the line. Returns what may have changed. */
TIA_RULE unsigned tia_apply(Tia *tia, Write write, bool hmove_blanks) {
    TiaRegisters *registers = &tia->registers;
    unsigned reg = write_register(write);
    int cycle = write_cycle(write);
    uint8_t value = (uint8_t)write;
    assert(reg < TIA_REGISTERS && cycle <= LINE_CYCLES);
    switch (reg) {
    case VBLANK: registers->vblank = value; return CHANGED_VBLANK;
    case NUSIZ0: return apply_nusiz(registers, 0, value);
    case NUSIZ1: return apply_nusiz(registers, 1, value);
    case COLUP0 ... COLUBK: tia->objects.colours[reg - COLUP0] = value; return CHANGED_COLOUR;
    case CTRLPF:
        registers->ctrlpf = value;
        if (clock_of(cycle) <= LAST_REFLECT_CLOCK)
            registers->playfield_reflected = value & REFLECT_BIT;
        return 1 << PLAYFIELD | 1 << BALL | CHANGED_VBLANK;
    case REFP0: registers->player_reflected[0] = value; return 1 << PLAYER0;
    case REFP1: registers->player_reflected[1] = value; return 1 << PLAYER1;
    case PF0 ... PF2: registers->playfield[reg - PF0] = value; return 1 << PLAYFIELD;
    case RESP0: return apply_player_reset(tia, 0, cycle);
    case RESP1: return apply_player_reset(tia, 1, cycle);
    case RESM0: return apply_missile_or_ball_reset(tia, MISSILE0, cycle);
    case RESM1: return apply_missile_or_ball_reset(tia, MISSILE1, cycle);
    case RESBL: return apply_missile_or_ball_reset(tia, BALL, cycle);
    case GRP0: return apply_graphic(tia, 0, value);
    case GRP1: return apply_graphic(tia, 1, value);
    case ENAM0: registers->missile_enabled[0] = value; return 1 << MISSILE0;
    case ENAM1: registers->missile_enabled[1] = value; return 1 << MISSILE1;
    case ENABL: registers->ball_enabled = value; return 1 << BALL;
    case HMP0 ... HMBL: apply_motion(tia, write); return 0;
    case VDELP0: return apply_player_delay(tia, 0, value);
    case VDELP1: return apply_player_delay(tia, 1, value);
    case VDELBL: registers->ball_delayed = value; return 1 << BALL;
    case RESMP0: return apply_missile_lock(tia, 0, value);
    case RESMP1: return apply_missile_lock(tia, 1, value);
    case HMOVE: return apply_hmove(tia, cycle, hmove_blanks);
    case HMCLR: memset(tia->objects.motion, 0, sizeof tia->objects.motion); return 0;
    case CXCLR: tia->collisions = 0; return CHANGED_COLLISIONS;
    default: return 0;
    }
}

/* What happens as the beam leaves a drawn line for another. */
TIA_RULE void tia_close_line(Tia *tia) {
    static const struct {
        uint8_t step_left, shape;
    } scatter[] = {{18, STAR_PLAIN}, {33, STAR_WIDE}, {0, STAR_HIDDEN}, {17, STAR_PLAIN}};
    TiaRegisters *registers = &tia->registers;
    registers->playfield_reflected = registers->ctrlpf & REFLECT_BIT;
    registers->first_copy_hidden[0] = registers->first_copy_hidden[1] = false;
    if (registers->starfield) {
        registers->star_phase = (registers->star_phase + 1) % 4;
        registers->star_shape = scatter[registers->star_phase].shape;
        tia->objects.x[MISSILE0] = wrapped(tia->objects.x[MISSILE0] + LINE_PIXELS -
                                           scatter[registers->star_phase].step_left);
    }
}

/* Moves on by some lines. The last HMOVE's cycle counts from the current line, so it goes down. */
TIA_RULE void tia_pass_lines(TiaRegisters *registers, uint32_t lines) {
    int64_t at = registers->hmove_cycle - (int64_t)lines * LINE_CYCLES;
    registers->hmove_cycle = (int8_t)(at < LONG_AGO ? LONG_AGO : at);
}

#endif
