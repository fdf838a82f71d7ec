/* The address space: which chip an address selects. */
#ifndef ENVSERVER_ADDRESS_H
#define ENVSERVER_ADDRESS_H

#include <assert.h>

#include "riot.h"
#include "tia.h"

enum {
    ADDRESS_MASK = 0x1fff, /* the 6507 has 13 address lines */
    PAGE_BYTES = 0x100,

    CARTRIDGE_BIT = 0x1000, /* selects the cartridge */
    RIOT_BIT = 0x80,        /* otherwise selects the RIOT, and not the TIA */
    RIOT_PORTS_BIT = 0x200, /* in the RIOT, selects the ports and the timer, and not the RAM */

    TIA_SELECT_BITS = CARTRIDGE_BIT | RIOT_BIT,

    RAM_START = RIOT_BIT,
    RAM_SIZE = 128,
    RAM_SELECT_BITS = CARTRIDGE_BIT | RIOT_PORTS_BIT | RIOT_BIT,

    /* INPT0 to INPT5, and two addresses that are not connected. */
    INPUT_START = COLLISION_REGISTERS,
    INPUT_PORTS = TIA_READ_REGISTERS - COLLISION_REGISTERS,
    INPUT_SELECT_BITS = TIA_SELECT_BITS | INPUT_START,
};

static_assert(RAM_START + RAM_SIZE == PAGE_BYTES, "RAM is the top half of the zero page");
static_assert(INPUT_START == 8 && INPUT_PORTS == 8, "one address bit selects the input ports");
static_assert((TIA_REGISTERS & (TIA_REGISTERS - 1)) == 0, "a mask picks the TIA register");

static inline bool is_ram(unsigned address) {
    return (address & RAM_SELECT_BITS) == RAM_START;
}

static inline bool is_tia(unsigned address) {
    return !(address & TIA_SELECT_BITS);
}

/* For a read. */
static inline bool is_input(unsigned address) {
    return (address & INPUT_SELECT_BITS) == INPUT_START;
}

/* For a read: INTIM or TIMINT. */
static inline bool is_timer(unsigned address) {
    return !(address & CARTRIDGE_BIT) && !is_tia(address) && !is_ram(address) &&
           address & RIOT_TIMER_BIT;
}

#endif
