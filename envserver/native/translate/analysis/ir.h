/* The intermediate representation: what the analysis tells a back end about each instruction.
 *
 * It is plain data. Opcodes, cycle counts, cartridge types and the meaning of each address are all
 * resolved here, so a back end only chooses host instructions. */
#ifndef ENVSERVER_IR_H
#define ENVSERVER_IR_H

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

#include "../../chips/tia.h"

/* A place in the program, and so the name of the block that starts there. Code for overtime is
 * translated separately, because it leaves every write to the TIA to the interpreter. */
typedef struct {
    uint16_t pc, mapping;
    bool overtime;
} BlockKey;

/* An entry of the block table is the offset of a block in the code memory, or one of the first two
 * of these. */
enum { NO_BLOCK, BLOCK_REQUESTED, FIRST_BLOCK_OFFSET };

/* The check with which a block begins. If it fails, control returns to C at `pc`. */
typedef struct {
    uint16_t pc;
    enum { NEEDS_CYCLE_BELOW, NEEDS_INSTRUCTIONS_LEFT } condition;
    int32_t limit;
} BlockGuard;

/* The 6507's registers. GUEST_NZ is `Cpu.nz`, the result from which the N and Z flags are read. */
typedef enum { GUEST_NZ, GUEST_A, GUEST_X, GUEST_Y } GuestRegister;

/* Updates that translated code has put off. They are added up during translation, and flushed to
 * the host's registers only where control can leave the trace. All zeros means none. */
typedef struct {
    int cycles;       /* to add to the clock; negative after a branch that was not taken */
    int instructions; /* to take from those left in the run */
    int writes;       /* entries that have been stored past the end of the write log */
    GuestRegister nz; /* the register to copy to GUEST_NZ */
} PendingState;

/* An address is in this range if `((address - start) & mask) < size`. */
typedef struct {
    unsigned start, mask, size;
} AddressRange;

/* The parts of the cartridge that code must recognise at run time. Either range may be empty. */
typedef struct {
    AddressRange plain_rom; /* can be read straight from the view */
    AddressRange hotspots;  /* switch banks */
} CartridgeMap;

/* Consecutive bytes that can be read or written with no side effect. */
typedef struct {
    enum { IN_RAM, IN_CARTRIDGE_RAM, IN_VIEW } memory;
    unsigned offset, size;
} Region;

/* How to compute an address at run time. A pointer that is not in RAM takes the side exit, and
 * one that is leaves its high byte on the data bus. */
typedef struct {
    enum {
        ZERO_PAGE_INDEXED, /* the low byte of base + index */
        ABSOLUTE_INDEXED,  /* base + index */
        INDEXED_INDIRECT,  /* the pointer at the low byte of base + index */
        INDIRECT_INDEXED,  /* the pointer at offset `base` in RAM, plus index */
    } form;
    uint16_t base;
    GuestRegister index;
    bool page_cross_costs; /* one more cycle passes if adding the index carries */
} ComputedAddress;

/* A write to a TIA register below this one affects the processor, so logging it is not enough. */
enum { FIRST_PASSIVE_REGISTER = RSYNC };
static_assert(VSYNC < RSYNC && VBLANK < RSYNC && WSYNC < RSYNC, "these three must come first");

typedef enum {
    ACCESS_NONE,
    ACCESS_CONSTANT,       /* read: `number` itself */
    ACCESS_REGISTER,       /* read: the GuestRegister `number` */
    ACCESS_STACK_POINTER,  /* the stack pointer itself */
    ACCESS_DIRECT,         /* the first byte of `region` */
    ACCESS_INDEXED,        /* read: `region` at `address.index`, which cannot be outside it */
    ACCESS_INPUT,          /* read: the TIA's input port `number` */
    ACCESS_BUS,            /* `board_read` or `board_write` at the address `number` */
    ACCESS_LOG,            /* write: log it for the TIA register `number` */
    ACCESS_VBLANK,         /* write: the same, but a side exit if it changes the paddles' ground */
    ACCESS_WSYNC,          /* write: round the clock up to a whole line, pending cycles included */
    ACCESS_COMPUTED,       /* `address`, whichever chip it selects: see below */
    ACCESS_LIKELY_INDEXED, /* as ACCESS_INDEXED if the index is within `region` */
    ACCESS_LIKELY_ROM,     /* read: the view if `address` is in `rom` without a carry */
    ACCESS_COMPUTED_RAM,   /* `address`, or a side exit unless in RAM. A write reuses it */
    ACCESS_PUSH,           /* write: as COMPUTED at the stack pointer, which then goes down */
    ACCESS_PULL,           /* read: as COMPUTED before and after the stack pointer goes up */
} AccessKind;

/* One read or write. A computed read takes a side exit at a hotspot. A computed write takes one
 * unless it is to RAM, or to a passive TIA register while `may_log`. The two LIKELY kinds fall back
 * to ACCESS_COMPUTED. */
typedef struct {
    AccessKind kind;
    unsigned number;
    Region region;
    ComputedAddress address;
    AddressRange rom;
    uint8_t bus;          /* the byte on the data bus before a read */
    uint8_t visible_bits; /* the bits of the value that ACCESS_LOG and ACCESS_VBLANK keep */
    bool may_log;
    const uint8_t *logged_bits; /* the same for every register, if it `may_log` */
} Access;

/* Operations on 8 bits. Only a compare and a bit test set GUEST_NZ. After the others, the analysis
 * notes in the pending state which register has the result. */
typedef enum {
    ALU_NONE,
    ALU_LOAD,
    ALU_LOAD_A_AND_X,
    ALU_OR,
    ALU_AND,
    ALU_XOR,
    ALU_ADD,       /* with carry, in binary; sets carry and overflow */
    ALU_SUBTRACT,  /* the same, where a clear carry is a borrow */
    ALU_COMPARE,   /* puts the difference in GUEST_NZ, and sets carry unless it borrows */
    ALU_TEST_BITS, /* GUEST_NZ = (A & operand) | (operand & 0x80) << 1; overflow = bit 6 */
    /* These take no operand. Shifts and rotations go through carry. */
    ALU_SHIFT_LEFT,
    ALU_ROTATE_LEFT,
    ALU_SHIFT_RIGHT,
    ALU_ROTATE_RIGHT,
    ALU_DECREMENT,
    ALU_INCREMENT,
} AluOperation;

typedef enum {
    DO_NOTHING,
    DO_COMPUTE,       /* apply `alu` to `guest`, with `read` as the operand */
    DO_STORE,         /* `write` the register `guest` */
    DO_STORE_A_AND_X, /* `write` A & X */
    DO_STORE_STATUS,  /* `write` the flags, packed as by `pack_status` */
    DO_MODIFY,        /* `read` into GUEST_NZ, `modify` it, `write` it; then `alu` as in COMPUTE */
    DO_SET_FLAG,      /* set `flag` to `flag_value` */
    DO_BRANCH,        /* flush `pending`, then jump to `target` if `flag` equals `flag_value` */
    DO_CALL,          /* store `return_address` in `stack` */
    /* Control does not go on to the next instruction after these. */
    DO_RETURN,        /* jump through `blocks` to 1 + the address in the top two bytes of `stack` */
    DO_JUMP_INDIRECT, /* jump through `blocks` to the address at the start of `read.region` */
    DO_INTERPRET,     /* always take the side exit */
} Action;

/* The stack bytes that a call or a return touches. It takes a side exit unless all are in RAM. */
typedef struct {
    int first, count; /* `first` is relative to the stack pointer */
    int change;       /* to add to the stack pointer */
} StackUse;

/* A side exit flushes `before` and returns to C at `pc`, where the interpreter runs the instruction
 * instead. So the instruction must have had no effect by then. */
typedef struct {
    Action action;
    uint16_t pc;
    PendingState before;  /* without this instruction */
    PendingState pending; /* with its cycles and its count, but not its write or its result */
    bool exits_if_decimal;

    Access read, write;
    AluOperation modify, alu;
    GuestRegister guest;
    const uint8_t *next_view; /* the view from here on if it switches banks, or NULL */

    uint8_t flag; /* one of the FLAG_ bits */
    bool flag_value;

    BlockKey target;
    StackUse stack;
    uint16_t return_address;
    /* The block table's entries by program counter. A jump through it flushes `pending`, or takes
     * the side exit if there is no block yet. */
    const uint32_t *blocks;
    unsigned unsafe_return_offset; /* a return to this offset in the view takes the side exit */
} Instruction;

static inline bool ends_trace(const Instruction *instruction) {
    Action action = instruction->action;
    return action == DO_RETURN || action == DO_JUMP_INDIRECT || action == DO_INTERPRET;
}

#endif
