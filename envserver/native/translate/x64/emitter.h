/* The x86-64 back end's state, its use of registers, and its exits to C.
 *
 * The usual path through the code is emitted to the hot half of the memory, and exits and rare
 * cases to the cold half. */
#ifndef ENVSERVER_X64_EMITTER_H
#define ENVSERVER_X64_EMITTER_H

#include <stddef.h>

#include "../backend.h"
#include "encoder.h"

/* Where translated code keeps things. RAX, RCX, RDX, RSI and RDI are scratch registers. */
static const Register BOARD = RBX, LOG_END = R12, INSTRUCTIONS_LEFT = R10, VIEW = R11;
static const Register CLOCK = RBP; /* the cycle, shifted left as it is in a Write */
static const Register REG_A = R13, REG_X = R14, REG_Y = R15, CARRY = R8, NZ = R9;

enum { ONE_CYCLE = 1 << WRITE_CYCLE_SHIFT };

#define BOARD_FIELD(field) at(BOARD, offsetof(Board, field))

/* Translated code relies on all of this. */
#define BOARD_FIELD_IS(width, field)                                                               \
    static_assert(sizeof(((Board *)0)->field) == width, #field " is accessed as a " #width)
static_assert(offsetof(Board, machine.ram) == 0, "BOARD is also the address of RAM");
static_assert(sizeof(Write) == LONG, "a log entry is stored as a LONG");
BOARD_FIELD_IS(WORD, machine.cpu.pc);
BOARD_FIELD_IS(WORD, machine.cpu.nz);
BOARD_FIELD_IS(BYTE, machine.cpu.a);
BOARD_FIELD_IS(BYTE, machine.cpu.x);
BOARD_FIELD_IS(BYTE, machine.cpu.y);
BOARD_FIELD_IS(BYTE, machine.cpu.sp);
BOARD_FIELD_IS(BYTE, machine.cpu.carry);
BOARD_FIELD_IS(BYTE, machine.cpu.overflow);
BOARD_FIELD_IS(BYTE, machine.cpu.modes);
BOARD_FIELD_IS(BYTE, machine.timing.grounded);
BOARD_FIELD_IS(LONG, machine.cycle);
BOARD_FIELD_IS(LONG, instructions_left);
BOARD_FIELD_IS(LONG, input_high_after[0]);
BOARD_FIELD_IS(LONG, video.last_access);
BOARD_FIELD_IS(WORD, video.read_cycles[0]);

/* The routines that all blocks share. The last three need CLOCK and LOG_END up to date. They may
 * change the scratch registers, and leave VIEW as it was. */
typedef struct {
    const uint8_t *enter;     /* is called from C with the board, the view and a block's address */
    const uint8_t *leave;     /* returns to C, with the program counter in RAX */
    const uint8_t *read_any;  /* reads address RCX into RAX, with RDX on the data bus */
    const uint8_t *read_bus;  /* the same, always by `board_read` */
    const uint8_t *write_bus; /* writes RAX to address RCX, outside the TIA, by `board_write` */
} Routines;

struct Backend {
    uint8_t *memory;
    Code hot, cold;
    CartridgeMap map;
    Routines routines;
};

/* The state while one instruction is emitted. */
typedef struct {
    Backend *backend;
    const Instruction *instruction;
    Code *code;               /* the hot code, or the cold between `begin_cold` and `end_cold` */
    const uint8_t *side_exit; /* NULL until it is first needed */
} Emitter;

static inline Register host_register(GuestRegister guest) {
    const Register hosts[] = {
        [GUEST_NZ] = NZ, [GUEST_A] = REG_A, [GUEST_X] = REG_X, [GUEST_Y] = REG_Y};
    assert(guest < sizeof hosts / sizeof *hosts);
    return hosts[guest];
}

/* Changes the host's flags. */
void emit_flush(Code *code, PendingState pending);

/* Emits cold code that flushes and returns to C at `pc`. Returns its address. */
const uint8_t *emit_exit(Backend *backend, PendingState pending, uint16_t pc);

/* Leaves the instruction to the interpreter if the condition holds. */
void emit_side_exit(Emitter *emitter, ConditionCode condition);

/* Code goes to the cold half between these two. The first returns where that code starts. */
const uint8_t *begin_cold(Emitter *emitter);
void end_cold(Emitter *emitter);

#endif
