#include "emitter.h"

enum { SAVED_REGISTERS = REG_Y - BOARD + 1, FRAME_BYTES = 96 };
static_assert(
    (SAVED_REGISTERS + 1) * sizeof(void *) <= FRAME_BYTES && FRAME_BYTES % 16 == 0,
    "the frame holds those registers and the return address, and keeps the stack aligned");

typedef void Transfer(Code *code, Width width, Register value, Register base, unsigned offset);

static void transfer_host_registers(Code *code, Transfer *transfer) {
    for (unsigned index = 0; index <= SAVED_REGISTERS; index++)
        transfer(code, POINTER, index < SAVED_REGISTERS ? BOARD + index : LINK, STACK,
                 index * sizeof(uint64_t));
}

static void transfer_machine(Code *code, Transfer *transfer) {
#define TRANSFER(host, field)                                                                      \
    transfer(code, FIELD_WIDTH(field), host, BOARD, offsetof(Board, field))
    TRANSFER(CLOCK, machine.cycle);
    TRANSFER(LOG_END, video.log_end);
    TRANSFER(INSTRUCTIONS_LEFT, instructions_left);
    TRANSFER(REG_A, machine.cpu.a);
    TRANSFER(REG_X, machine.cpu.x);
    TRANSFER(REG_Y, machine.cpu.y);
    TRANSFER(CARRY, machine.cpu.carry);
    TRANSFER(NZ, machine.cpu.nz);
#undef TRANSFER
}

static void emit_entry(Code *code) {
    enum { FIRST_ARGUMENT, SECOND_ARGUMENT, THIRD_ARGUMENT };
    a64_offset_pointer(code, STACK, STACK, -FRAME_BYTES);
    transfer_host_registers(code, a64_store);
    a64_offset_pointer(code, BOARD, FIRST_ARGUMENT, 0);
    a64_offset_pointer(code, VIEW, SECOND_ARGUMENT, 0);
    transfer_machine(code, a64_load);
    a64_jump_to(code, THIRD_ARGUMENT);
}

static void emit_return_to_c(Code *code) {
    STORE_FIELD(code, VALUE, machine.cpu.pc);
    transfer_machine(code, a64_store);
    transfer_host_registers(code, a64_load);
    a64_offset_pointer(code, STACK, STACK, FRAME_BYTES);
    a64_return(code);
}

/* Jumps to `function(board, ADDRESS, BUS)`, which returns to the block. Branch protection lets a
 * jump into a function come only through SPARE or the register after it. */
static void emit_jump_to_c(Code *code, uintptr_t function) {
    STORE_FIELD(code, TEMP, machine.cycle);
    STORE_FIELD(code, OTHER_TEMP, video.log_end);
    a64_offset_pointer(code, VALUE, BOARD, 0);
    a64_constant(code, SPARE, function);
    a64_jump_to(code, SPARE);
}

/* These return and take whole words, since the bits above a byte would be undefined. */
static unsigned read_through_board(Board *board, unsigned address, unsigned bus) {
    return board_read(board, address, (uint8_t)bus);
}

static void write_through_board(Board *board, unsigned address, unsigned value) {
    board_write(board, address, (uint8_t)value, true);
}

Routines a64_emit_routines(Code *code) {
    Routines routines;
    routines.enter = code->next;
    emit_entry(code);
    routines.leave = code->next;
    emit_return_to_c(code);
    routines.read_bus = code->next;
    emit_jump_to_c(code, (uintptr_t)read_through_board);
    routines.write_bus = code->next;
    emit_jump_to_c(code, (uintptr_t)write_through_board);
    return routines;
}

void a64_emit_flush(Code *code, PendingState pending) {
    if (pending.cycles)
        a64_operate_constant(code, A_ADD, CLOCK, CLOCK, pending.cycles);
    if (pending.instructions)
        a64_operate_constant(code, A_SUB, INSTRUCTIONS_LEFT, INSTRUCTIONS_LEFT,
                             pending.instructions);
    if (pending.writes)
        a64_offset_pointer(code, LOG_END, LOG_END, pending.writes * sizeof(Write));
    a64_move(code, NZ, host_register(pending.nz));
}

const uint32_t *a64_emit_exit(Backend *backend, PendingState pending, uint16_t pc) {
    Code *cold = &backend->cold;
    const uint32_t *exit = cold->next;
    a64_emit_flush(cold, pending);
    a64_constant(cold, VALUE, pc);
    a64_jump(cold, ALWAYS, backend->routines.leave);
    return exit;
}

static const uint32_t *side_exit_of(Emitter *emitter) {
    const Instruction *instruction = emitter->instruction;
    if (!emitter->side_exit)
        emitter->side_exit = a64_emit_exit(emitter->backend, instruction->before, instruction->pc);
    return emitter->side_exit;
}

void a64_side_exit(Emitter *emitter, ConditionCode condition) {
    const uint32_t *exit = side_exit_of(emitter);
    a64_jump(emitter->code, condition, exit);
}

const uint32_t *a64_begin_cold(Emitter *emitter) {
    assert(emitter->code == &emitter->backend->hot);
    side_exit_of(emitter); /* if left until later, it would land in the middle of this code */
    emitter->code = &emitter->backend->cold;
    return emitter->code->next;
}

uint32_t *a64_end_cold(Emitter *emitter) {
    emitter->code = &emitter->backend->hot;
    return a64_jump(&emitter->backend->cold, ALWAYS, NULL);
}
