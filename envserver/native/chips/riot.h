/* The timer and ports of the RIOT, the 6532 chip. Its RAM is the machine's `ram`. */
#ifndef ENVSERVER_RIOT_H
#define ENVSERVER_RIOT_H

#include <stdbool.h>
#include <stdint.h>

enum { RIOT_TIMER_BIT = 4, RIOT_FLAG_BIT = 1, RIOT_LONGEST_SHIFT = 10 };

typedef struct {
    uint32_t set_at;     /* the cycle on which the timer was written */
    uint32_t noticed_at; /* the cycle on which it was first read after it expired */
    uint8_t ticks;       /* the number of intervals that was written */
    uint8_t shift;       /* an interval is 1 << shift cycles */
    uint8_t noticed;     /* whether `noticed_at` is set */
    uint8_t direction;   /* SWACNT, which can be read back but has no effect */
    uint8_t sticks;      /* SWCHA: the joysticks */
    uint8_t switches;    /* SWCHB: the console's switches */
    uint8_t unused[2];
} Riot;

void riot_reset(Riot *riot, uint32_t random);
uint8_t riot_read(Riot *riot, unsigned address, uint32_t cycle);
void riot_write(Riot *riot, unsigned address, uint8_t value, uint32_t cycle);

/* How many reads in a row, `period` cycles apart from `cycle` on, find the timer still counting
 * down and between `low` and `high`. */
uint32_t riot_reads_in_range(const Riot *riot, uint32_t cycle, uint32_t period, int low, int high);

#endif
