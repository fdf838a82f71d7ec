/* ALE's states hold some registers as they were written, with the bits that do nothing, and the
 * time of the last HMOVE however long ago that was. Only a console that is played as ALE's own
 * interface follows these, since that costs a pass over its log. */
#ifndef ENVSERVER_WRITTEN_H
#define ENVSERVER_WRITTEN_H

#include "../chips/tia.h"

typedef struct {
    uint32_t hmove_clock;
    uint8_t values[CTRLPF + 1]; /* of the registers in WRITTEN_REGISTERS */
    uint8_t unused;
} Written;

static inline void written_note(Written *written, uint32_t cycle, unsigned reg, uint8_t value) {
    if (reg == HMOVE)
        written->hmove_clock = cycle * CYCLE_CLOCKS;
    else if (reg <= CTRLPF && WRITTEN_REGISTERS >> reg & 1)
        written->values[reg] = value;
}

/* Notes logged writes that have TIA_WRITTEN_BITS, and leaves them only the visible bits. */
static inline void written_follow(Written *written, Write *write, const Write *end) {
    const uint64_t noted = WRITTEN_REGISTERS | UINT64_C(1) << HMOVE;
    for (; write < end; write++) {
        unsigned reg = write_register(*write);
        if (noted >> reg & 1) {
            written_note(written, write_cycle(*write), reg, (uint8_t)*write);
            *write &= ~(Write)UINT8_MAX | TIA_VISIBLE_BITS[reg];
        }
    }
}

#endif
