/* The AArch64 back end's state, its use of registers, and its ways in from C and out to it.
 *
 * The usual path through the code is emitted to the hot half of the memory, and exits and rare
 * cases to the cold half. */
#ifndef ENVSERVER_A64_EMITTER_H
#define ENVSERVER_A64_EMITTER_H

#include "../backend.h"
#include "encoder.h"

enum {
    /* Scratch registers. The first three are also the result and the arguments of a bus access. */
    VALUE = 0,
    ADDRESS,
    BUS,
    TEMP,
    OTHER_TEMP,
    /* A call to C keeps all of these. The guest's registers have zeros above their bits. */
    BOARD = 19,
    LOG_END,
    INSTRUCTIONS_LEFT,
    VIEW,
    CLOCK,
    CARRY,
    NZ,
    REG_A,
    REG_X,
    REG_Y,
};

static_assert(REG_Y == 28, "the calling convention keeps registers 19 to 28");
static_assert(REG_A - NZ == GUEST_A && REG_X - NZ == GUEST_X && REG_Y - NZ == GUEST_Y,
              "`host_register` relies on this order");
static_assert(offsetof(Board, machine.ram) == 0, "BOARD is also the address of RAM");
static_assert(sizeof(Board) <= A64_OFFSET_LIMIT && (int)VIEW_SIZE <= A64_OFFSET_LIMIT,
              "one instruction reaches any field, and any byte of the view");

/* The field's own size picks the width of the access. */
#define FIELD_WIDTH(field) ((Width)__builtin_ctz(sizeof(((Board *)0)->field)))
#define LOAD_FIELD(code, to, field)                                                                \
    a64_load(code, FIELD_WIDTH(field), to, BOARD, offsetof(Board, field))
#define STORE_FIELD(code, from, field)                                                             \
    a64_store(code, FIELD_WIDTH(field), from, BOARD, offsetof(Board, field))

/* The routines that all blocks share. The last two take the cycle in TEMP and the end of the log in
 * OTHER_TEMP, and change the scratch registers. */
typedef struct {
    const uint32_t *enter;     /* is called from C with the board, the view and a block's address */
    const uint32_t *leave;     /* returns to C, with the program counter in VALUE */
    const uint32_t *read_bus;  /* reads ADDRESS into VALUE, with BUS on the data bus */
    const uint32_t *write_bus; /* writes BUS to ADDRESS, which is outside the TIA */
} Routines;

struct Backend {
    uint32_t *memory;
    Code hot, cold;
    Code published_hot, published_cold; /* as they were when the processor last saw them */
    CartridgeMap map;
    Routines routines;
};

/* The state while one instruction is emitted. */
typedef struct {
    Backend *backend;
    const Instruction *instruction;
    Code *code;                /* the hot code, or the cold */
    const uint32_t *side_exit; /* NULL until it is first needed */
} Emitter;

static inline Register host_register(GuestRegister guest) {
    return NZ + guest;
}

Routines a64_emit_routines(Code *code);

void a64_emit_flush(Code *code, PendingState pending);

/* Emits cold code that flushes and returns to C at `pc`. Returns its address. */
const uint32_t *a64_emit_exit(Backend *backend, PendingState pending, uint16_t pc);

/* Leaves the instruction to the interpreter if the condition holds. */
void a64_side_exit(Emitter *emitter, ConditionCode condition);

/* Sends what follows to the cold half, and returns where it will start. */
const uint32_t *a64_begin_cold(Emitter *emitter);

/* Goes back to the hot half. Returns a jump from the end of the cold code, to be patched. */
uint32_t *a64_end_cold(Emitter *emitter);

#endif
