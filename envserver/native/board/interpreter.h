/* Interprets the 6507 as ALE does: all of an instruction's cycles pass before its accesses, and it
 * makes almost no dummy accesses. It can run any code; translate/ runs most code faster. */
#ifndef ENVSERVER_INTERPRETER_H
#define ENVSERVER_INTERPRETER_H

#include "board.h"

/* Runs for as long as `board_running`. */
void cpu_run(Board *board);

/* Runs one instruction, and then more until the program counter is in plain ROM. If an instruction
 * begins a wait loop, the iterations that would change nothing are skipped first. */
void cpu_run_to_rom(Board *board);

#endif
