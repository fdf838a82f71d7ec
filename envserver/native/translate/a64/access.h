/* Emits an instruction's read and its write. */
#ifndef ENVSERVER_A64_ACCESS_H
#define ENVSERVER_A64_ACCESS_H

#include "emitter.h"

/* `to` changes only once there can be no side exit. It is VALUE or one of the guest's. */
void a64_emit_read(Emitter *emitter, const Access *access, Register to);

/* `value` is VALUE or one of the guest's. ACCESS_COMPUTED_RAM needs ADDRESS as the read left it. */
void a64_emit_write(Emitter *emitter, const Access *access, Register value);

#endif
