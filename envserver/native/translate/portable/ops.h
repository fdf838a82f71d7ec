/* The portable back end's code: a list of small operations, which run.c carries out.
 *
 * It needs no executable memory, and is faster than the interpreter because the analysis has
 * already decoded every address and added up the cycles. The guest's registers stay in the board,
 * so one operation serves for a register and for a byte of RAM alike. */
#ifndef ENVSERVER_PORTABLE_OPS_H
#define ENVSERVER_PORTABLE_OPS_H

#include "../backend.h"

/* "The operand" is `(board[from] & mask) | constant`, and `to` and `index` are bytes of the board.
 */
typedef enum {
    /* These change `to` by the operand. */
    OP_LOAD,
    OP_OR,
    OP_AND,
    OP_XOR,
    OP_ADD,
    OP_SUBTRACT,
    OP_COUNT,       /* adds without carry */
    OP_SHIFT_LEFT,  /* the operand is the bit that comes in */
    OP_SHIFT_RIGHT, /* likewise */
    /* These change only flags. */
    OP_COMPARE,
    OP_TEST_BITS,
    OP_SET_NZ,
    /* These read into `to`. The middle three do what OP_READ does if their guess is wrong. */
    OP_LOAD_VIEW,          /* the view at `from` */
    OP_LOAD_VIEW_INDEXED,  /* the same plus `index`, if that is below `number` */
    OP_LOAD_BOARD_INDEXED, /* likewise */
    OP_LOAD_POINTER,       /* ACCESS_LIKELY_ROM */
    OP_READ,               /* any other read of the instruction */
    OP_PACK_STATUS,        /* with N and Z from `from`, unless `mask` is zero */
    /* These write the operand. */
    OP_STORE_INDEXED, /* to `to` plus `index`, if that is below `number`; otherwise as OP_WRITE */
    OP_WRITE,         /* any other write of the instruction */
    OP_LOG,           /* to the TIA register `number` */
    OP_WSYNC,
    /* These flush `cycles`, `number` instructions and, unless `mask` is zero, N and Z from `from`.
     */
    OP_FLUSH,
    OP_BRANCH_ON_NZ,   /* goes to `link` if whether NZ has any of the bits `to` equals `constant` */
    OP_BRANCH_ON_BYTE, /* the same, by whether the byte at `to` is set */
    /* Control */
    OP_JUMP,
    OP_GUARD_CYCLE, /* the limit is `number` */
    OP_GUARD_INSTRUCTIONS,
    OP_EXIT_IF_DECIMAL,
    OP_EXIT,
    OP_CALL,
    OP_COMPUTED_JUMP, /* a return or an indirect jump */
    OP_SWITCH_VIEW,
} OpKind;

typedef struct {
    uint8_t kind, mask, constant, index;
    uint16_t to, from, number;
    int16_t cycles; /* pending, with the instruction's own */
    /* An offset in the memory. For a jump it is of an Op, and otherwise of the Instruction, which
     * has the side exit and all that a rare case needs. */
    uint32_t link;
} Op;

void run_ops(const uint8_t *memory, uint32_t block, CartridgeMap map, Board *board,
             const uint8_t *view);

#endif
