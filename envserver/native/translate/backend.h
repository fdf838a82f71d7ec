/* What a back end does: it turns the data of analysis/ir.h into code, and runs that code. x64/ and
 * a64/ emit machine code, and portable/ emits operations that plain C carries out.
 *
 * A block is named by its offset in the code memory. For machine code, the caller makes that memory
 * writable for all the functions that emit or link, and executable for `run`. */
#ifndef ENVSERVER_BACKEND_H
#define ENVSERVER_BACKEND_H

#include "../board/board.h"
#include "analysis/ir.h"

typedef struct Backend Backend;

/* A jump that has been emitted, and has no target until it is linked. */
typedef struct {
    uint8_t *site;
} Jump;

typedef struct {
    bool machine_code;

    /* Emits what all blocks share. Returns NULL when out of memory. Pass the result to `free`. */
    Backend *(*create)(uint8_t *memory, size_t size, CartridgeMap map);

    /* Whether there is room for a guard, any one instruction and the end of its trace, and after
     * those for so many calls of `link_to_exit`. */
    bool (*has_room)(const Backend *backend, size_t exits);

    void (*flush)(Backend *backend, PendingState pending);

    /* Returns the new block. Nothing may be pending. */
    uint32_t (*begin_block)(Backend *backend, BlockGuard guard);

    /* Returns the jump of a DO_BRANCH. For any other action the result has no site. */
    Jump (*emit)(Backend *backend, const Instruction *instruction);

    /* Emits a jump that is always taken. Nothing may be pending. */
    Jump (*jump)(Backend *backend);

    void (*link_to_block)(Backend *backend, Jump jump, uint32_t block);

    /* Makes the jump return to C with this program counter. */
    void (*link_to_exit)(Backend *backend, Jump jump, uint16_t pc);

    /* Makes the code since the last call visible to the processor. NULL if that takes nothing. */
    void (*publish)(Backend *backend);

    /* Runs from a block until a guard fails or an exit is taken. `view` is that of its mapping. */
    void (*run)(const Backend *backend, Board *board, const uint8_t *view, uint32_t block);
} BackendKind;

extern const BackendKind X64_BACKEND, A64_BACKEND, PORTABLE_BACKEND;

#endif
