#include "riot.h"

#include <assert.h>

enum { SWCHA, SWACNT, SWCHB, SWBCNT, REGISTER_BITS = 7, SETS_TIMER = 0x14 };
enum { FEWEST_FIRST_TICKS = 25, FIRST_TICK_CHOICES = 75, FIRST_SHIFT = 6, TIMER_FLAG = 0x80 };

void riot_reset(Riot *riot, uint32_t random) {
    *riot = (Riot){
        .ticks = FEWEST_FIRST_TICKS + random % FIRST_TICK_CHOICES,
        .shift = FIRST_SHIFT,
        .sticks = riot->sticks,
        .switches = riot->switches,
    };
}

static uint32_t elapsed_at(const Riot *riot, uint32_t cycle) {
    assert(riot->shift <= RIOT_LONGEST_SHIFT);
    return cycle - 1 - riot->set_at;
}

/* This is negative once the timer has expired. */
static int32_t intervals_left(const Riot *riot, uint32_t elapsed) {
    return (int32_t)(riot->ticks - (elapsed >> riot->shift) - 1);
}

/* Once it has expired, the timer counts down on every cycle until it is read. After that it counts
 * whole intervals again. */
static uint8_t read_timer(Riot *riot, uint32_t cycle) {
    uint32_t elapsed = elapsed_at(riot, cycle), length = (uint32_t)riot->ticks << riot->shift;
    int32_t left = intervals_left(riot, elapsed);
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
    case SWCHA: return riot->sticks;
    case SWACNT: return riot->direction;
    case SWCHB: return riot->switches;
    case SWBCNT: return 0;
    }
    if (!(address & RIOT_FLAG_BIT))
        return read_timer(riot, cycle);
    return intervals_left(riot, elapsed_at(riot, cycle)) >= 0 || riot->noticed ? 0 : TIMER_FLAG;
}

void riot_write(Riot *riot, unsigned address, uint8_t value, uint32_t cycle) {
    static const uint8_t shifts[] = {0, 3, 6, RIOT_LONGEST_SHIFT};
    if ((address & REGISTER_BITS) == SWACNT)
        riot->direction = value;
    if ((address & SETS_TIMER) == SETS_TIMER) {
        riot->ticks = value;
        riot->shift = shifts[address % sizeof shifts];
        riot->set_at = cycle;
        riot->noticed = false;
    }
}

uint32_t riot_reads_in_range(const Riot *riot, uint32_t cycle, uint32_t period, int low, int high) {
    assert(period > 0 && low <= high);
    uint32_t elapsed = elapsed_at(riot, cycle);
    int32_t left = intervals_left(riot, elapsed);
    if (left < low || left > high || elapsed >> riot->shift >= riot->ticks)
        return 0;
    uint32_t end = (uint32_t)(riot->ticks - low) << riot->shift;
    return (end - elapsed + period - 1) / period;
}
