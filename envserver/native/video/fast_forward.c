#include "fast_forward.h"

#include "../chips/tia_rules.h"

enum {
    ALL_OBJECTS = (1 << OBJECTS) - 1,
    LAST_SAFE_CYCLE = (LINE_CLOCKS - RESET_OVERRUN) / CYCLE_CLOCKS
};

/* For each set of objects, the collisions that may happen among them. */
static uint16_t collisions_among[ALL_OBJECTS + 1];

void fast_forward_prepare(void) {
    for (unsigned active = 0; active <= ALL_OBJECTS; active++)
        for (int bit = 0; bit < 2 * COLLISION_REGISTERS; bit++) {
            const uint8_t *pair = COLLIDING[bit];
            if (pair[0] != pair[1] && active >> pair[0] & active >> pair[1] & 1)
                collisions_among[active] |= 1 << bit;
        }
}

uint32_t possible_collisions(unsigned active) {
    return collisions_among[active & ALL_OBJECTS];
}

__attribute__((always_inline)) inline unsigned active_objects(const TiaRegisters *registers) {
    return ((registers->graphics[0] | registers->delayed_graphics[0]) != 0) << PLAYER0 |
           ((registers->graphics[1] | registers->delayed_graphics[1]) != 0) << PLAYER1 |
           (registers->missile_enabled[0] != 0) << MISSILE0 |
           (registers->missile_enabled[1] != 0) << MISSILE1 |
           ((registers->ball_enabled | registers->old_ball_enabled) != 0) << BALL |
           playfield_enabled(registers) << PLAYFIELD;
}

static inline unsigned activated_by(Write write) {
    static const uint16_t effects[2][TIA_REGISTERS] = {
        {[CXCLR] = CHANGED_COLLISIONS},
        {[GRP0] = 1 << PLAYER0,
         [GRP1] = 1 << PLAYER1,
         [VDELP0] = 1 << PLAYER0,
         [VDELP1] = 1 << PLAYER1,
         [ENAM0] = 1 << MISSILE0,
         [ENAM1] = 1 << MISSILE1,
         [ENABL] = 1 << BALL,
         [PF0... PF2] = 1 << PLAYFIELD},
    };
    return effects[(uint8_t)write != 0][write_register(write)];
}

unsigned activated_objects(const Write *writes, const Write *end) {
    unsigned active = 0;
    for (; writes < end; writes++)
        active |= activated_by(*writes);
    return active;
}

/* What a sweep does to the TIA, for a line on which nothing new can collide. */
static inline void apply_line(Tia *tia, const Write *writes, int count, bool hmove_blanks) {
    bool closed = false;
    for (const Write *write = writes; write < writes + count; write++) {
        if (write_cycle(*write) > LAST_SAFE_CYCLE && !closed &&
            write_clock(tia, *write) > LINE_CLOCKS) {
            tia_close_line(tia);
            closed = true;
        }
        tia_apply(tia, *write, hmove_blanks);
    }
    if (!closed)
        tia_close_line(tia);
    /* Only a blank for the next line is left. */
    tia->registers.hmove_blank = hmove_blanks && tia->registers.hmove_cycle >= LINE_CYCLES - 1;
    tia_pass_lines(&tia->registers, 1);
}

const Write *fast_forward_line(const LineCache *cache, Tia *tia, const Write *log, Write start) {
    Write writes[MOST_LINE_WRITES];
    unsigned active = active_objects(&tia->registers);
    int count = 0;
    for (Write write; (write = log[count] - start) < PAST_LINE; count++) {
        active |= activated_by(write);
        writes[count] = write;
    }
    uint32_t known = active & CHANGED_COLLISIONS ? 0 : tia->collisions;
    if (possible_collisions(active) & ~known)
        cache->sweep.line(tia, writes, count, cache->hmove_blanks, NULL);
    else
        apply_line(tia, writes, count, cache->hmove_blanks);
    return log + count;
}
