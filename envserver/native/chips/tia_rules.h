/* What a write does to the video chip, and when. Nothing here draws. */
#ifndef ENVSERVER_TIA_RULES_H
#define ENVSERVER_TIA_RULES_H

#include <string.h>

#include "tia.h"

#define TIA_RULE __attribute__((always_inline)) static inline

enum { MIRROR_BIT = 1, SCORE_BIT = 2, PRIORITY_BIT = 4, COPY_BITS = 7 };
enum { DOUBLE_SIZE = 5, QUAD_SIZE = 7, COPY_SPACING = 16, PLAYER_WIDTH = 8 };
enum { COMB_PIXELS = 8, LAST_COMB_CYCLE = 20, RESET_LEAD = 4, RESET_OVERRUN = 11 };
enum { LAST_MIRROR_CLOCK = HIDDEN_CLOCKS + 78, STAR_TRIGGER_CYCLES = 21 };

/* What a write may have changed: a bit for each object, and these. */
enum { CHANGED_DARK = 1 << OBJECTS, CHANGED_INK = 2 << OBJECTS, CHANGED_COLLISIONS = 4 << OBJECTS };
enum { ALL_MOVERS = (1 << MOVERS) - 1 };

/* For each collision register, the pairs behind its bits 6 and 7. One bit has none. */
static const uint8_t COLLIDING[2 * COLLISION_REGISTERS][2] = {
    {MISSILE0, PLAYER0}, {MISSILE0, PLAYER1}, {MISSILE1, PLAYER1},  {MISSILE1, PLAYER0},
    {PLAYER0, BALL},     {PLAYER0, FIELD},    {PLAYER1, BALL},      {PLAYER1, FIELD},
    {MISSILE0, BALL},    {MISSILE0, FIELD},   {MISSILE1, BALL},     {MISSILE1, FIELD},
    {BALL, BALL},        {BALL, FIELD},       {MISSILE0, MISSILE1}, {PLAYER0, PLAYER1},
};

/* By the cycle of an HMOVE and a motion register: how far right it moves an object, below 160. */
extern uint8_t tia_moves[LINE_CYCLES][MOTIONS];
/* By register and cycle: the clock of the line from which a write shows. */
extern uint8_t tia_shows_from[TIA_REGISTERS][LINE_CYCLES + 1];
void tia_prepare_rules(void);

TIA_RULE uint8_t wrapped(unsigned x) {
    return (uint8_t)(x >= LINE_PIXELS ? x - LINE_PIXELS : x);
}

/* The clock of a cycle within the line that the hardware would say it is on. */
TIA_RULE int clock_of(int cycle) {
    return cycle == LINE_CYCLES ? 0 : cycle * CYCLE_CLOCKS;
}

/* How many pixels a bit of a player covers, as a power of two. */
TIA_RULE int player_zoom(unsigned size) {
    return (size & COPY_BITS) == DOUBLE_SIZE ? 1 : (size & COPY_BITS) == QUAD_SIZE ? 2 : 0;
}

/* A bit for each copy of a player or missile, COPY_SPACING pixels apart. */
TIA_RULE unsigned copies_of(unsigned size) {
    return player_zoom(size) ? 1 : 1 | (size & 3) << 1 | (size & 4) << 2;
}

TIA_RULE uint8_t player_graphic(const Look *look, int side) {
    return look->delayed[side] ? look->old_graphics[side] : look->graphics[side];
}

TIA_RULE bool missile_on(const Look *look, int side) {
    return look->missiles[side] && !look->locked[side];
}

TIA_RULE bool ball_on(const Look *look) {
    return look->ball_delayed ? look->old_ball : look->ball;
}

TIA_RULE bool mover_on(const Look *look, Object object) {
    if (object == BALL)
        return ball_on(look);
    return object >= MISSILE0 ? missile_on(look, object % 2) : player_graphic(look, object);
}

/* A bit for each moving object that is switched on. */
TIA_RULE unsigned movers_on(const Look *look) {
    return (player_graphic(look, 0) != 0) << PLAYER0 | (player_graphic(look, 1) != 0) << PLAYER1 |
           missile_on(look, 0) << MISSILE0 | missile_on(look, 1) << MISSILE1 |
           ball_on(look) << BALL;
}

TIA_RULE uint8_t reset_place(int cycle, bool is_player) {
    int clock = clock_of(cycle);
    return clock < HIDDEN_CLOCKS ? 2 + is_player
                                 : wrapped(clock - HIDDEN_CLOCKS + RESET_LEAD + is_player);
}

typedef enum { BETWEEN_COPIES, BEFORE_COPY, DURING_COPY } ResetTiming;

/* Where a reset on this cycle falls among the player's present copies. */
TIA_RULE ResetTiming reset_timing(const Tia *tia, int side, int cycle) {
    unsigned size = tia->look.sizes[side];
    unsigned past = wrapped(reset_place(cycle, true) + LINE_PIXELS - tia->places.at[side]);
    if (!player_zoom(size)) {
        if (!(copies_of(size) >> past / COPY_SPACING & 1))
            return BETWEEN_COPIES;
        past %= COPY_SPACING;
    }
    if (past < RESET_LEAD)
        return BEFORE_COPY;
    return past - RESET_LEAD < (unsigned)PLAYER_WIDTH << player_zoom(size) ? DURING_COPY
                                                                           : BETWEEN_COPIES;
}

/* The clock up to which the line is drawn before a write is applied. */
TIA_RULE int write_clock(const Tia *tia, Write write) {
    unsigned reg = write_register(write);
    int cycle = write_cycle(write);
    if ((reg == RESP0 || reg == RESP1) && reset_timing(tia, reg - RESP0, cycle) == DURING_COPY)
        return cycle * CYCLE_CLOCKS + RESET_OVERRUN;
    return tia_shows_from[reg][cycle];
}

/* ALE places a missile or ball specially after a few exact sequences of an HMOVE and a reset. */
TIA_RULE uint8_t small_reset_place(const Look *look, Object object, int cycle) {
    int since = cycle - look->hmove_at;
    bool after_usual_hmove = look->hmove_at == 3;
    if (object == MISSILE0 && after_usual_hmove && since == 20)
        return 8;
    if (object != MISSILE0 && after_usual_hmove && since == 3)
        return 3;
    if (object == BALL && after_usual_hmove && (since == 6 || since == 7))
        return (uint8_t)(since - 1);
    if (object == BALL && since == 18 && (cycle == 20 || cycle == 23))
        return 10;
    return reset_place(cycle, false);
}

TIA_RULE unsigned apply_hmove(Tia *tia, int cycle, bool combs) {
    Look *look = &tia->look;
    const uint8_t *moves = tia_moves[cycle == LINE_CYCLES ? 0 : cycle];
#pragma GCC unroll 5
    for (int object = 0; object < MOVERS; object++)
        tia->places.at[object] =
            wrapped(tia->places.at[object] + moves[tia->places.motion[object]]);
    if (combs && (cycle <= LAST_COMB_CYCLE || cycle >= LINE_CYCLES - 1))
        look->comb = true;
    look->first_copy_hidden[0] = look->first_copy_hidden[1] = false;
    look->stars = look->star_phase = look->star_shape = 0;
    look->hmove_at = (int8_t)cycle;
    return ALL_MOVERS;
}

TIA_RULE unsigned apply_size(Look *look, int side, uint8_t value) {
    look->sizes[side] = value;
    look->first_copy_hidden[side] = false;
    if (side == 0)
        look->star_shape = STAR_PLAIN;
    return (1 << PLAYER0 | 1 << MISSILE0) << side;
}

TIA_RULE unsigned apply_player_reset(Tia *tia, int side, int cycle) {
    tia->look.first_copy_hidden[side] = reset_timing(tia, side, cycle) != BEFORE_COPY;
    tia->places.at[side] = reset_place(cycle, true);
    return 1 << side;
}

TIA_RULE unsigned apply_small_reset(Tia *tia, Object object, int cycle) {
    tia->places.at[object] = small_reset_place(&tia->look, object, cycle);
    if (object == MISSILE0)
        tia->look.star_shape = STAR_PLAIN;
    return 1 << object;
}

/* A missile that is let go starts from the middle of its player. */
TIA_RULE unsigned apply_lock(Tia *tia, int side, uint8_t value) {
    Look *look = &tia->look;
    if (look->locked[side] && !value) {
        int half = PLAYER_WIDTH / 2 << player_zoom(look->sizes[side]);
        tia->places.at[MISSILE0 + side] = wrapped(tia->places.at[side] + half);
        if (side == 0)
            look->star_shape = STAR_PLAIN;
    }
    look->locked[side] = value;
    return 1 << (MISSILE0 + side);
}

TIA_RULE unsigned apply_graphic(Look *look, int side, uint8_t value) {
    look->graphics[side] = value;
    look->old_graphics[!side] = look->graphics[!side];
    if (side == 1)
        look->old_ball = look->ball;
    return 1 << side | (look->delayed[!side] != 0) << !side | (side && look->ball_delayed) << BALL;
}

TIA_RULE bool may_start_stars(const Look *look, Write write) {
    return write_register(write) == HMM0 && (uint8_t)write >> 4 == 6 &&
           write_cycle(write) - look->hmove_at == STAR_TRIGGER_CYCLES;
}

TIA_RULE void apply_motion(Tia *tia, Write write) {
    if (may_start_stars(&tia->look, write) && tia->places.motion[MISSILE0] == 7) {
        tia->look.stars = true;
        tia->look.star_phase = 0;
    }
    tia->places.motion[write_register(write) - HMP0] = (uint8_t)write >> 4;
}

/* Applies a write whose cycle counts from the start of the line. Returns what may have changed. */
TIA_RULE unsigned tia_apply(Tia *tia, Write write, bool combs) {
    Look *look = &tia->look;
    unsigned reg = write_register(write);
    int cycle = write_cycle(write);
    uint8_t value = (uint8_t)write;
    switch (reg) {
    case VBLANK: look->dark = value; return CHANGED_DARK;
    case NUSIZ0: return apply_size(look, 0, value);
    case NUSIZ1: return apply_size(look, 1, value);
    case COLUP0 ... COLUBK: look->inks[reg - COLUP0] = value; return CHANGED_INK;
    case CTRLPF:
        look->control = value;
        if (clock_of(cycle) <= LAST_MIRROR_CLOCK)
            look->mirrored = value & MIRROR_BIT;
        return 1 << FIELD | 1 << BALL | CHANGED_DARK;
    case REFP0: look->reflected[0] = value; return 1 << PLAYER0;
    case REFP1: look->reflected[1] = value; return 1 << PLAYER1;
    case PF0 ... PF2: look->field[reg - PF0] = value; return 1 << FIELD;
    case RESP0: return apply_player_reset(tia, 0, cycle);
    case RESP1: return apply_player_reset(tia, 1, cycle);
    case RESM0: return apply_small_reset(tia, MISSILE0, cycle);
    case RESM1: return apply_small_reset(tia, MISSILE1, cycle);
    case RESBL: return apply_small_reset(tia, BALL, cycle);
    case GRP0: return apply_graphic(look, 0, value);
    case GRP1: return apply_graphic(look, 1, value);
    case ENAM0: look->missiles[0] = value; return 1 << MISSILE0;
    case ENAM1: look->missiles[1] = value; return 1 << MISSILE1;
    case ENABL: look->ball = value; return 1 << BALL;
    case HMP0 ... HMBL: apply_motion(tia, write); return 0;
    case VDELP0: look->delayed[0] = value; return 1 << PLAYER0;
    case VDELP1: look->delayed[1] = value; return 1 << PLAYER1;
    case VDELBL: look->ball_delayed = value; return 1 << BALL;
    case RESMP0: return apply_lock(tia, 0, value);
    case RESMP1: return apply_lock(tia, 1, value);
    case HMOVE: return apply_hmove(tia, cycle, combs);
    case HMCLR: memset(tia->places.motion, 0, sizeof tia->places.motion); return 0;
    case CXCLR: tia->collisions = 0; return CHANGED_COLLISIONS;
    default: return 0;
    }
}

/* What happens as the beam leaves a drawn line for another. */
TIA_RULE void tia_close_line(Tia *tia) {
    static const struct {
        uint8_t step_left, shape;
    } scatter[] = {{18, STAR_PLAIN}, {33, STAR_WIDE}, {0, STAR_HIDDEN}, {17, STAR_PLAIN}};
    Look *look = &tia->look;
    look->mirrored = look->control & MIRROR_BIT;
    look->first_copy_hidden[0] = look->first_copy_hidden[1] = false;
    if (look->stars) {
        look->star_phase = (look->star_phase + 1) % 4;
        look->star_shape = scatter[look->star_phase].shape;
        tia->places.at[MISSILE0] =
            wrapped(tia->places.at[MISSILE0] + LINE_PIXELS - scatter[look->star_phase].step_left);
    }
}

/* Makes cycles count from a later line. */
TIA_RULE void tia_pass_lines(Look *look, uint32_t lines) {
    int64_t at = look->hmove_at - (int64_t)lines * LINE_CYCLES;
    look->hmove_at = (int8_t)(at < LONG_AGO ? LONG_AGO : at);
}

#endif
