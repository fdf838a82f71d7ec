/* Loops that only wait for the timer: a read of it, and a branch back to that read. */
#ifndef ENVSERVER_WAITS_H
#define ENVSERVER_WAITS_H

#include "board.h"
#include "opcodes.h"

enum { WAIT_BYTES = 5, WAIT_INSTRUCTIONS = 2, WAIT_READ_CYCLES = 4 };

typedef struct {
    int cycles;    /* of a lap; zero if this is no such loop */
    int low, high; /* it goes round at least while the timer is between these */
} Wait;

static inline bool is_timer(unsigned address) {
    return !(address & CARTRIDGE_BIT) && !is_tia(address) && !is_ram(address) &&
           address & RIOT_TIMER_BIT;
}

/* The loop that begins at `pc`, in a view of the ROM. */
Wait wait_at(const Rom *rom, const uint8_t *view, uint16_t pc);

#endif
