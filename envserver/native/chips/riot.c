#include "riot.h"

enum { PORT_A, DIRECTION_A, PORT_B, DIRECTION_B, REGISTER_BITS = 7, SETS_TIMER = 0x14 };
enum { FEWEST_FIRST_TICKS = 25, FIRST_TICK_CHOICES = 75, FIRST_SHIFT = 6, RAN_OUT = 0x80 };

void riot_reset(Riot *riot, uint32_t random) {
    *riot = (Riot){
        .ticks = FEWEST_FIRST_TICKS + random % FIRST_TICK_CHOICES,
        .shift = FIRST_SHIFT,
        .sticks = riot->sticks,
        .switches = riot->switches,
    };
}

static uint32_t elapsed_at(const Riot *riot, uint32_t cycle) {
    return cycle - 1 - riot->set_at;
}

/* Negative once the timer has run out. */
static int32_t ticks_left(const Riot *riot, uint32_t elapsed) {
    return (int32_t)(riot->ticks - (elapsed >> riot->shift) - 1);
}

/* Once out, the timer falls every cycle until it is read, and then by whole ticks again. */
static uint8_t read_timer(Riot *riot, uint32_t cycle) {
    uint32_t elapsed = elapsed_at(riot, cycle), length = (uint32_t)riot->ticks << riot->shift;
    int32_t left = ticks_left(riot, elapsed);
    if (left >= 0)
        return (uint8_t)left;
    int32_t cycles_left = (int32_t)(length - elapsed - 1);
    if (cycles_left < -1 && !riot->noticed) {
        riot->noticed = true;
        riot->noticed_at = cycle;
    }
    if (!riot->noticed)
        return (uint8_t)cycles_left;
    return (uint8_t)((uint32_t)left + 1 - (riot->noticed_at - riot->set_at - length));
}

uint8_t riot_read(Riot *riot, unsigned address, uint32_t cycle) {
    switch (address & REGISTER_BITS) {
    case PORT_A: return riot->sticks;
    case DIRECTION_A: return riot->direction;
    case PORT_B: return riot->switches;
    case DIRECTION_B: return 0;
    }
    if (!(address & RIOT_FLAG_BIT))
        return read_timer(riot, cycle);
    return ticks_left(riot, elapsed_at(riot, cycle)) >= 0 || riot->noticed ? 0 : RAN_OUT;
}

void riot_write(Riot *riot, unsigned address, uint8_t value, uint32_t cycle) {
    static const uint8_t shifts[] = {0, 3, 6, RIOT_LONGEST_SHIFT};
    if ((address & REGISTER_BITS) == DIRECTION_A)
        riot->direction = value;
    if ((address & SETS_TIMER) == SETS_TIMER) {
        riot->ticks = value;
        riot->shift = shifts[address % sizeof shifts];
        riot->set_at = cycle;
        riot->noticed = false;
    }
}

uint32_t riot_reads_between(const Riot *riot, uint32_t cycle, uint32_t period, int low, int high) {
    uint32_t elapsed = elapsed_at(riot, cycle);
    int32_t left = ticks_left(riot, elapsed);
    if (left < low || left > high || elapsed >> riot->shift >= riot->ticks)
        return 0;
    uint32_t end = (uint32_t)(riot->ticks - low) << riot->shift;
    return (end - elapsed + period - 1) / period;
}
