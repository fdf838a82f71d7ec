/* Emits what an instruction does to the registers, the flags and the program counter. */
#ifndef ENVSERVER_X64_INSTRUCTIONS_H
#define ENVSERVER_X64_INSTRUCTIONS_H

#include "emitter.h"

/* Returns the jump of a DO_BRANCH. */
Jump emit_instruction(Emitter *emitter);

#endif
