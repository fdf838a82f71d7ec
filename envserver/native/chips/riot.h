/* The 6532's timer and ports. Its RAM is the machine's `ram`. */
#ifndef ENVSERVER_RIOT_H
#define ENVSERVER_RIOT_H

#include <stdbool.h>
#include <stdint.h>

enum { RIOT_TIMER_BIT = 4, RIOT_FLAG_BIT = 1, RIOT_LONGEST_SHIFT = 10 };

typedef struct {
    uint32_t set_at;     /* the cycle on which the timer was written */
    uint32_t noticed_at; /* the cycle on which it was first read after running out */
    uint8_t ticks;       /* what was written */
    uint8_t shift;       /* a tick is 1 << shift cycles */
    uint8_t noticed;     /* whether `noticed_at` counts */
    uint8_t direction;   /* of port A: it can be read back, and does nothing */
    uint8_t sticks;      /* port A's pins */
    uint8_t switches;    /* port B's pins */
    uint8_t unused[2];
} Riot;

void riot_reset(Riot *riot, uint32_t random);
uint8_t riot_read(Riot *riot, unsigned address, uint32_t cycle);
void riot_write(Riot *riot, unsigned address, uint8_t value, uint32_t cycle);

/* How many reads in a row, `period` cycles apart from `cycle` on, find the timer still counting
 * down and between `low` and `high`. */
uint32_t riot_reads_between(const Riot *riot, uint32_t cycle, uint32_t period, int low, int high);

#endif
