/* Emits what an instruction does between its read and its write, and its changes of control. */
#ifndef ENVSERVER_A64_INSTRUCTIONS_H
#define ENVSERVER_A64_INSTRUCTIONS_H

#include "emitter.h"

/* Returns the jump of a DO_BRANCH, and otherwise NULL. */
uint32_t *a64_emit_instruction(Emitter *emitter);

#endif
