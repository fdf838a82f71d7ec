/* What a back end does: it turns the data of analysis/ir.h into the host's machine code, and runs
 * that code. x64/ is the one for x86-64.
 *
 * A block is named by its offset in the code memory. The caller makes that memory writable for all
 * the functions that emit or link code, and executable for `backend_run`. */
#ifndef ENVSERVER_BACKEND_H
#define ENVSERVER_BACKEND_H

#include "../chips/board.h"
#include "analysis/ir.h"

typedef struct Backend Backend;

/* A jump that has been emitted, and has no target until it is linked. */
typedef struct {
    uint8_t *site;
} Jump;

/* Whether this process may run the back end's code. */
bool backend_usable(void);

/* Emits the routines that all blocks share. Returns NULL when out of memory. */
Backend *backend_new(uint8_t *memory, size_t size, CartridgeMap map);
void backend_free(Backend *backend);

/* Whether there is room for a guard, any one instruction and the end of its trace, and after those
 * for so many calls of `backend_link_to_exit`. */
bool backend_has_room(const Backend *backend, size_t exits);

void backend_flush(Backend *backend, PendingState pending);

/* Returns the new block. Nothing may be pending. */
uint32_t backend_begin_block(Backend *backend, BlockGuard guard);

/* Returns the jump of a DO_BRANCH. For any other action the result has no site. */
Jump backend_emit(Backend *backend, const Instruction *instruction);

/* Emits a jump that is always taken. Nothing may be pending. */
Jump backend_jump(Backend *backend);

void backend_link_to_block(Backend *backend, Jump jump, uint32_t block);

/* Makes the jump return to C with this program counter. */
void backend_link_to_exit(Backend *backend, Jump jump, uint16_t pc);

/* Runs from a block until a guard fails or an exit is taken. `view` is that of its mapping. */
void backend_run(const Backend *backend, Board *board, const uint8_t *view, uint32_t block);

#endif
