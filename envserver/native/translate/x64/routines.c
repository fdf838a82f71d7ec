#include "routines.h"

/* The registers in use that the System V calling convention has a function keep, and those that it
 * lets a function change. */
enum { CALLEE_SAVED_COUNT = 6, CALLER_SAVED_COUNT = 4 };
static const Register CALLEE_SAVED[CALLEE_SAVED_COUNT] = {RBX, RBP, R12, R13, R14, R15};
static const Register CALLER_SAVED[CALLER_SAVED_COUNT] = {R8, R9, R10, R11};

/* C calls `enter`, and a block calls a routine, so two return addresses are on the stack too. */
static_assert((CALLEE_SAVED_COUNT + CALLER_SAVED_COUNT + 2) * QUAD % 16 == 0,
              "the stack must be aligned for a call to C");

void emit_range_test(Code *code, AddressRange range) {
    x64_address(code, LONG, RAX, at(RCX, -(int32_t)range.start));
    x64_arithmetic(code, X_AND, LONG, reg(RAX), constant(range.mask));
    x64_arithmetic(code, X_CMP, LONG, reg(RAX), constant(range.size));
}

void emit_rom_load(Code *code, AddressRange range) {
    assert(range.start % VIEW_SIZE + range.size <= VIEW_SIZE);
    x64_load(code, BYTE, RAX, at_sum(VIEW, RAX, range.start % VIEW_SIZE));
}

void emit_ram_test(Code *code) {
    static_assert((RAM_SELECT_BITS & -RAM_SELECT_BITS) == RAM_START,
                  "the subtraction clears the lowest select bit, or sets it if it was clear");
    x64_address(code, LONG, RSI, at(RCX, -RAM_START));
    x64_test(code, LONG, reg(RSI), constant(RAM_SELECT_BITS));
}

void emit_tia_access(Code *code, int pending_cycles) {
    x64_address(code, QUAD, RAX, at(CLOCK, pending_cycles * ONE_CYCLE));
    x64_shift(code, X_SHR, QUAD, reg(RAX), WRITE_CYCLE_SHIFT);
    x64_move(code, LONG, BOARD_FIELD(video.last_access), reg(RAX));
}

void emit_input_read(Code *code, Operand high_after, Operand undriven_bits) {
    static_assert(sizeof(((Board *)0)->video.read_cycles) == WORD << 8,
                  "a byte indexes this table");
    x64_load(code, BYTE, RSI, reg(RAX));
    x64_move(code, WORD, at_scaled(BOARD, RSI, WORD, offsetof(Board, video.read_cycles)), reg(RAX));
    x64_arithmetic(code, X_CMP, LONG, high_after, reg(RAX));
    x64_arithmetic(code, X_SBB, LONG, reg(RAX), reg(RAX));
    x64_arithmetic(code, X_AND, LONG, reg(RAX), constant(INPUT_HIGH));
    x64_arithmetic(code, X_OR, LONG, reg(RAX), undriven_bits);
}

static void store_clock_and_log(Code *code) {
    x64_move(code, QUAD, reg(RDI), reg(CLOCK));
    x64_shift(code, X_SHR, QUAD, reg(RDI), WRITE_CYCLE_SHIFT);
    x64_move(code, LONG, BOARD_FIELD(machine.cycle), reg(RDI));
    x64_move(code, QUAD, BOARD_FIELD(video.log_end), reg(LOG_END));
}

static void emit_enter(Code *code) {
    for (int index = 0; index < CALLEE_SAVED_COUNT; index++)
        x64_push(code, CALLEE_SAVED[index]);
    x64_move(code, QUAD, reg(BOARD), reg(RDI));
    x64_move(code, QUAD, reg(VIEW), reg(RSI));
    x64_move(code, LONG, reg(CLOCK), BOARD_FIELD(machine.cycle));
    x64_shift(code, X_SHL, QUAD, reg(CLOCK), WRITE_CYCLE_SHIFT);
    x64_move(code, QUAD, reg(LOG_END), BOARD_FIELD(video.log_end));
    x64_move(code, LONG, reg(INSTRUCTIONS_LEFT), BOARD_FIELD(instructions_left));
    x64_load(code, BYTE, REG_A, BOARD_FIELD(machine.cpu.a));
    x64_load(code, BYTE, REG_X, BOARD_FIELD(machine.cpu.x));
    x64_load(code, BYTE, REG_Y, BOARD_FIELD(machine.cpu.y));
    x64_load(code, BYTE, CARRY, BOARD_FIELD(machine.cpu.carry));
    x64_load(code, WORD, NZ, BOARD_FIELD(machine.cpu.nz));
    x64_jump_to(code, RDX);
}

static void emit_leave(Code *code) {
    store_clock_and_log(code);
    x64_move(code, LONG, BOARD_FIELD(instructions_left), reg(INSTRUCTIONS_LEFT));
    x64_move(code, WORD, BOARD_FIELD(machine.cpu.pc), reg(RAX));
    x64_move(code, BYTE, BOARD_FIELD(machine.cpu.a), reg(REG_A));
    x64_move(code, BYTE, BOARD_FIELD(machine.cpu.x), reg(REG_X));
    x64_move(code, BYTE, BOARD_FIELD(machine.cpu.y), reg(REG_Y));
    x64_move(code, BYTE, BOARD_FIELD(machine.cpu.carry), reg(CARRY));
    x64_move(code, WORD, BOARD_FIELD(machine.cpu.nz), reg(NZ));
    for (int index = CALLEE_SAVED_COUNT - 1; index >= 0; index--)
        x64_pop(code, CALLEE_SAVED[index]);
    x64_return(code);
}

/* Calls `function(board, RCX, RDX)`. */
static void emit_call_to_c(Code *code, uintptr_t function) {
    store_clock_and_log(code);
    for (int index = 0; index < CALLER_SAVED_COUNT; index++)
        x64_push(code, CALLER_SAVED[index]);
    x64_move(code, QUAD, reg(RDI), reg(BOARD));
    x64_move(code, LONG, reg(RSI), reg(RCX));
    x64_load_pointer(code, RAX, function);
    x64_call_to(code, RAX);
    for (int index = CALLER_SAVED_COUNT - 1; index >= 0; index--)
        x64_pop(code, CALLER_SAVED[index]);
    x64_load(code, BYTE, RAX, reg(RAX));
    x64_return(code);
}

/* Reads an input port without calling C, because paddle games read one on every line. */
static void emit_read_port(Code *code, const uint8_t *read_bus) {
    x64_move(code, LONG, reg(RAX), reg(RCX));
    x64_arithmetic(code, X_XOR, LONG, reg(RAX), constant(INPUT_START));
    x64_test(code, LONG, reg(RAX), constant(INPUT_SELECT_BITS));
    x64_jump(code, IF_NOT_ZERO, read_bus);
    x64_arithmetic(code, X_AND, LONG, reg(RCX), constant(INPUT_PORTS - 1));
    x64_arithmetic(code, X_AND, LONG, reg(RDX), constant(UNDRIVEN_BITS));
    emit_tia_access(code, 0);
    emit_input_read(code, at_scaled(BOARD, RCX, LONG, offsetof(Board, input_high_after)), reg(RDX));
    x64_return(code);
}

static void emit_read_any(Code *code, AddressRange plain_rom, const uint8_t *read_port) {
    if (plain_rom.size) {
        emit_range_test(code, plain_rom);
        uint8_t *elsewhere = x64_jump(code, IF_NOT_BELOW, NULL);
        emit_rom_load(code, plain_rom);
        x64_return(code);
        x64_patch(elsewhere, code->next);
    }
    emit_ram_test(code);
    x64_jump(code, IF_NOT_ZERO, read_port);
    x64_arithmetic(code, X_AND, LONG, reg(RCX), constant(RAM_SIZE - 1));
    x64_load(code, BYTE, RAX, at_sum(BOARD, RCX, 0));
    x64_return(code);
}

static void write_bus(Board *board, unsigned address, uint8_t value) {
    board_write(board, address, value, true);
}

Routines emit_routines(Code *code, CartridgeMap map) {
    Routines routines;
    routines.enter = code->next;
    emit_enter(code);
    routines.leave = code->next;
    emit_leave(code);
    routines.read_bus = code->next;
    emit_call_to_c(code, (uintptr_t)board_read);
    const uint8_t *read_port = code->next;
    emit_read_port(code, routines.read_bus);
    routines.read_any = code->next;
    emit_read_any(code, map.plain_rom, read_port);
    routines.write_bus = code->next;
    x64_move(code, LONG, reg(RDX), reg(RAX));
    emit_call_to_c(code, (uintptr_t)write_bus);
    return routines;
}
