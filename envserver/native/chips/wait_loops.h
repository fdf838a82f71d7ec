/* Recognises loops that only wait for the RIOT's timer: a read of it, and a branch back to that
 * read. */
#ifndef ENVSERVER_WAIT_LOOPS_H
#define ENVSERVER_WAIT_LOOPS_H

#include "cartridge.h"

enum { WAIT_LOOP_INSTRUCTIONS = 2 };

typedef struct {
    int cycles;    /* of one iteration; zero if there is no such loop */
    int low, high; /* the loop is certain to repeat while the timer is in this range */
} WaitLoop;

/* The loop that begins at `pc`, in a view of the ROM. */
WaitLoop wait_loop_at(const Rom *rom, const uint8_t *view, uint16_t pc);

#endif
