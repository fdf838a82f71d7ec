/* Emits an instruction's read and its write. */
#ifndef ENVSERVER_X64_ACCESS_H
#define ENVSERVER_X64_ACCESS_H

#include "emitter.h"

/* Returns where the byte is. That place is good until a scratch register changes. */
Operand emit_read(Emitter *emitter, const Access *access);

/* `value` must not be RCX, RDX, RSI or RDI. */
void emit_write(Emitter *emitter, const Access *access, Register value);

#endif
