/* The routines that all translated code shares.
 *
 *   enter       from C: takes the board, the view and a block
 *   leave       back to C, with the program counter in RAX
 *   read_any    RAX = the byte at address RCX, with RDX last on the bus
 *   read_chip   the same, by `board_read`
 *   write_chip  writes RAX to address RCX, which is not in the video chip, by `board_write`
 *
 * The last three need CLOCK and LOG_END up to date, and leave VIEW as it was. */
#include "trace.h"

enum { KEPT_BY_C = 6, LOST_TO_C = 4, ADDRESS_BITS = 2 * VIEW_SIZE - 1 };
static const Register kept_by_c[KEPT_BY_C] = {RBX, RBP, R12, R13, R14, R15};
static const Register lost_to_c[LOST_TO_C] = {R8, R9, R10, R11};

void test_cartridge_range(Code *code, unsigned start, unsigned size, unsigned address_bits) {
    x64_address(code, LONG, RAX, at(RCX, -(int32_t)(CARTRIDGE_BIT + start)));
    x64_arithmetic(code, X_AND, LONG, reg(RAX), constant(ADDRESS_BITS | address_bits));
    x64_arithmetic(code, X_CMP, LONG, reg(RAX), constant(size));
}

void test_ram(Code *code) {
    x64_address(code, LONG, RSI, at(RCX, -RIOT_BIT));
    x64_test(code, LONG, reg(RSI), constant(CARTRIDGE_BIT | RIOT_PORTS_BIT | RIOT_BIT));
}

void touch_tia(Code *code, int cycles_owed) {
    x64_address(code, QUAD, RAX, at(CLOCK, cycles_owed * ONE_CYCLE));
    x64_shift(code, X_SHR, QUAD, reg(RAX), WRITE_CYCLE_SHIFT);
    x64_move(code, LONG, BOARD_FIELD(video.touched), reg(RAX));
}

void sense_input(Code *code, Operand high_after, Operand undriven) {
    x64_load(code, BYTE, RSI, reg(RAX));
    x64_move(code, WORD, (Operand){IN_MEMORY, BOARD, RSI, 1, offsetof(Board, video.glances)},
             reg(RAX));
    x64_arithmetic(code, X_CMP, LONG, high_after, reg(RAX));
    x64_arithmetic(code, X_SBB, LONG, reg(RAX), reg(RAX));
    x64_arithmetic(code, X_AND, LONG, reg(RAX), constant(INPUT_HIGH));
    x64_arithmetic(code, X_OR, LONG, reg(RAX), undriven);
}

static void store_time(Code *code) {
    x64_move(code, QUAD, reg(RDI), reg(CLOCK));
    x64_shift(code, X_SHR, QUAD, reg(RDI), WRITE_CYCLE_SHIFT);
    x64_move(code, LONG, BOARD_FIELD(machine.cycle), reg(RDI));
    x64_move(code, QUAD, BOARD_FIELD(video.log_end), reg(LOG_END));
}

static void make_enter(Code *code) {
    for (int index = 0; index < KEPT_BY_C; index++)
        x64_push(code, kept_by_c[index]);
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

static void make_leave(Code *code) {
    store_time(code);
    x64_move(code, LONG, BOARD_FIELD(instructions_left), reg(INSTRUCTIONS_LEFT));
    x64_move(code, WORD, BOARD_FIELD(machine.cpu.pc), reg(RAX));
    x64_move(code, BYTE, BOARD_FIELD(machine.cpu.a), reg(REG_A));
    x64_move(code, BYTE, BOARD_FIELD(machine.cpu.x), reg(REG_X));
    x64_move(code, BYTE, BOARD_FIELD(machine.cpu.y), reg(REG_Y));
    x64_move(code, BYTE, BOARD_FIELD(machine.cpu.carry), reg(CARRY));
    x64_move(code, WORD, BOARD_FIELD(machine.cpu.nz), reg(NZ));
    for (int index = KEPT_BY_C - 1; index >= 0; index--)
        x64_pop(code, kept_by_c[index]);
    x64_return(code);
}

/* Calls `function(board, RCX, RDX)`. The pushes leave the stack aligned as C needs it. */
static void make_call_to_c(Code *code, uintptr_t function) {
    store_time(code);
    for (int index = 0; index < LOST_TO_C; index++)
        x64_push(code, lost_to_c[index]);
    x64_move(code, QUAD, reg(RDI), reg(BOARD));
    x64_move(code, LONG, reg(RSI), reg(RCX));
    x64_load_pointer(code, RAX, function);
    x64_call_to(code, RAX);
    for (int index = LOST_TO_C - 1; index >= 0; index--)
        x64_pop(code, lost_to_c[index]);
    x64_load(code, BYTE, RAX, reg(RAX));
    x64_return(code);
}

/* Paddle games read an input on every line. */
static void make_read_port(Code *code, const uint8_t *read_chip) {
    x64_move(code, LONG, reg(RAX), reg(RCX));
    x64_arithmetic(code, X_XOR, LONG, reg(RAX), constant(COLLISION_REGISTERS));
    x64_test(code, LONG, reg(RAX), constant(CARTRIDGE_BIT | RIOT_BIT | COLLISION_REGISTERS));
    x64_jump(code, IF_NOT_ZERO, read_chip);
    x64_arithmetic(code, X_AND, LONG, reg(RCX), constant(COLLISION_REGISTERS - 1));
    x64_arithmetic(code, X_AND, LONG, reg(RDX), constant(UNDRIVEN_BITS));
    touch_tia(code, 0);
    sense_input(code, (Operand){IN_MEMORY, BOARD, RCX, 2, offsetof(Board, high_after)}, reg(RDX));
    x64_return(code);
}

static void make_read_any(Code *code, const Rom *rom, const uint8_t *read_port) {
    if (rom->banking != BANKING_FE) {
        test_cartridge_range(code, rom->plain_start, rom->plain_end - rom->plain_start, 0);
        uint8_t *elsewhere = x64_jump(code, IF_NOT_BELOW, NULL);
        x64_load(code, BYTE, RAX, at_sum(VIEW, RAX, rom->plain_start));
        x64_return(code);
        x64_aim(elsewhere, code->next);
    }
    test_ram(code);
    x64_jump(code, IF_NOT_ZERO, read_port);
    x64_arithmetic(code, X_AND, LONG, reg(RCX), constant(RAM_SIZE - 1));
    x64_load(code, BYTE, RAX, at_sum(BOARD, RCX, 0));
    x64_return(code);
}

static void write_chip(Board *board, unsigned address, uint8_t value) {
    board_write(board, address, value, true);
}

void make_routines(Translator *translator) {
    Code *code = &translator->hot;
    translator->enter = code->next;
    make_enter(code);
    translator->leave = code->next;
    make_leave(code);
    translator->read_chip = code->next;
    make_call_to_c(code, (uintptr_t)board_read);
    const uint8_t *read_port = code->next;
    make_read_port(code, translator->read_chip);
    translator->read_any = code->next;
    make_read_any(code, translator->rom, read_port);
    translator->write_chip = code->next;
    x64_move(code, LONG, reg(RDX), reg(RAX));
    make_call_to_c(code, (uintptr_t)write_chip);
}
