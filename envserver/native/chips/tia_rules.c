#include "tia_rules.h"

#define OTHER_BITS                                                                                 \
    [COLUP0... COLUBK] = 0xfe, [REFP0... REFP1] = 0x08, [PF0] = 0xf0, [PF1... PF2] = 0xff,         \
               [GRP0... GRP1] = 0xff, [ENAM0... ENABL] = 0x02, [HMP0... HMBL] = 0xf0,              \
               [VDELP0... VDELBL] = 0x01, [RESMP0... RESMP1] = 0x02

const uint8_t TIA_VISIBLE_BITS[TIA_REGISTERS] = {
    [VBLANK] = 0x02, [NUSIZ0... NUSIZ1] = 0x37, [CTRLPF] = 0x37, OTHER_BITS};
const uint8_t TIA_WRITTEN_BITS[TIA_REGISTERS] = {
    [VSYNC... VBLANK] = 0xff, [NUSIZ0... NUSIZ1] = 0xff, [CTRLPF] = 0xff, OTHER_BITS};

uint8_t tia_moves[LINE_CYCLES][MOTIONS];
uint8_t tia_effect_clocks[TIA_REGISTERS][LINE_CYCLES + 1];

/* An HMOVE sends up to 15 pulses, four clocks apart. Each pulse that falls in the horizontal blank
 * moves the object one pixel left. An HMOVE early in the line also lengthens the blank, which moves
 * every object eight pixels right. */
static int move_right(int cycle, int motion) {
    enum { PULSE_CLOCKS = 4, LAST_EARLY_PULSE = 70, FIRST_LATE_PULSE = 222 };
    int pulses = motion ^ MOTIONS / 2;
    int clock = cycle == LINE_CYCLES - 1 ? 0 : cycle * CYCLE_CLOCKS;
    if (clock <= LAST_HMOVE_BLANK_CYCLE * CYCLE_CLOCKS) {
        int room = (LAST_EARLY_PULSE - clock) / PULSE_CLOCKS;
        return HMOVE_BLANK_PIXELS - (pulses < room ? pulses : room);
    }
    int wasted = (FIRST_LATE_PULSE - clock) / PULSE_CLOCKS;
    return pulses > wasted ? wasted - pulses : 0;
}

static int delay_of(int reg, int cycle) {
    switch (reg) {
    case VBLANK:
    case REFP0 ... REFP1:
    case GRP0 ... GRP1: return 1;
    case NUSIZ0 ... NUSIZ1:
    case RESM0 ... RESM1: return 8;
    case PF0 ... PF2: return 2 + (cycle + 2) % 4; /* up to the edge of a four-pixel block */
    default: return 0;
    }
}

void tia_prepare_rules(void) {
    for (int cycle = 0; cycle < LINE_CYCLES; cycle++)
        for (int motion = 0; motion < MOTIONS; motion++)
            tia_moves[cycle][motion] = wrapped(move_right(cycle, motion) + LINE_PIXELS);
    for (int reg = 0; reg < TIA_REGISTERS; reg++)
        for (int cycle = 0; cycle <= LINE_CYCLES; cycle++)
            tia_effect_clocks[reg][cycle] = (uint8_t)(cycle * CYCLE_CLOCKS + delay_of(reg, cycle));
}
