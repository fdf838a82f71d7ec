/* The routines that all blocks share, and the short sequences that blocks also have in line. */
#ifndef ENVSERVER_X64_ROUTINES_H
#define ENVSERVER_X64_ROUTINES_H

#include "emitter.h"

Routines emit_routines(Code *code, CartridgeMap map);

/* Sets the flags to "below" if the address in RCX is in the range, and leaves its distance from the
 * range's start in RAX. */
void emit_range_test(Code *code, AddressRange range);

/* Loads into RAX the byte of plain ROM that `emit_range_test` has just found in this range. */
void emit_rom_load(Code *code, AddressRange range);

/* Sets the flags to "zero" if the address in RCX is in RAM. Changes RSI. */
void emit_ram_test(Code *code);

/* Records the cycle of an access to the TIA that is not logged, and leaves that cycle in RAX. */
void emit_tia_access(Code *code, int pending_cycles);

/* Records a read on the cycle in RAX, and replaces RAX with what an input port gives on that cycle.
 * Changes RSI. */
void emit_input_read(Code *code, Operand high_after, Operand undriven_bits);

#endif
