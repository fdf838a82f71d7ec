/* Translates an instruction's reads and writes. */
#include "../chips/waits.h"
#include "trace.h"

enum { PAGE_SIZE = 0x100 };

static const Rom *rom_of(const Trace *trace) {
    return trace->translator->rom;
}

static Operand in_ram(unsigned address) {
    return at(BOARD, address % RAM_SIZE);
}

static Register index_of(Mode mode) {
    return mode == ZERO_PAGE_X || mode == ABSOLUTE_X || mode == POINTER_X ? REG_X : REG_Y;
}

static bool is_fixed(Mode mode) {
    return mode == ZERO_PAGE || mode == ABSOLUTE;
}

static bool is_switch(const Trace *trace, unsigned address) {
    return address & CARTRIDGE_BIT && rom_switches_at(rom_of(trace), address % VIEW_SIZE);
}

/* The CLOCK of the present cycle, plus a register, plus a number. */
static Operand clock_plus(const Trace *trace, Register addend, int32_t number) {
    return at_sum(CLOCK, addend, trace->debt.cycles * ONE_CYCLE + number);
}

/* Bytes in a row that can be read or written directly. */
typedef struct {
    Operand first;
    unsigned count;
} Region;

static Region region_at(const Trace *trace, unsigned address, bool writes) {
    const Rom *rom = rom_of(trace);
    unsigned offset = address % VIEW_SIZE, in_port = offset % CARTRIDGE_RAM_SIZE;
    if (is_ram(address))
        return (Region){in_ram(address), RAM_SIZE - address % RAM_SIZE};
    if (!(address & CARTRIDGE_BIT))
        return (Region){0};
    if (rom->has_ram && offset / CARTRIDGE_RAM_SIZE == !writes)
        return (Region){at(BOARD, offsetof(Board, machine.cartridge.ram) + in_port),
                        CARTRIDGE_RAM_SIZE - in_port};
    if (writes || offset < rom->plain_start || offset >= rom->plain_end ||
        (rom->banking == BANKING_FE && (address ^ trace->spot.pc) & FE_VIEW_BIT))
        return (Region){0};
    return (Region){at(VIEW, offset), rom->plain_end - offset};
}

bool can_access(const Trace *trace) {
    Operation operation = operation_of(trace->opcode);
    Mode mode = mode_of(trace->opcode);
    unsigned address = trace->operand, tia_register = address % TIA_REGISTERS;
    if (mode == POINTER_Y && (!is_ram(address) || !is_ram(address + 1)))
        return false;
    if (!is_fixed(mode))
        return true;
    if (only_reads(operation)) {
        Rom *rom = trace->translator->rom;
        return !wait_at(rom, rom_view(rom, trace->spot.mapping), trace->spot.pc).cycles;
    }
    if (!is_tia(address))
        return only_writes(operation) || is_ram(address);
    return !trace->spot.overtime && tia_register != VSYNC &&
           (tia_register != VBLANK || only_writes(operation));
}

static void call_routine(Trace *trace, const uint8_t *routine) {
    int32_t cycles = trace->debt.cycles * ONE_CYCLE, bytes = trace->debt.writes * sizeof(Write);
    x64_address(trace->code, QUAD, CLOCK, at(CLOCK, cycles));
    x64_address(trace->code, QUAD, LOG_END, at(LOG_END, bytes));
    x64_call(trace->code, routine);
    x64_address(trace->code, QUAD, CLOCK, at(CLOCK, -cycles));
    x64_address(trace->code, QUAD, LOG_END, at(LOG_END, -bytes));
}

static void call_chip(Trace *trace, const uint8_t *routine, unsigned address) {
    x64_move(trace->code, LONG, reg(RCX), constant(address));
    call_routine(trace, routine);
    if (is_switch(trace, address))
        trace->next_mapping = rom_switch(rom_of(trace), trace->spot.mapping, address % VIEW_SIZE);
}

/* The last byte of the instruction, which is on the bus when a direct operand is read. */
static uint8_t last_byte(const Trace *trace) {
    return length_of(mode_of(trace->opcode)) == 3 ? trace->operand >> 8 : trace->operand;
}

static void read_input(Trace *trace, unsigned input) {
    touch_tia(trace->code, trace->debt.cycles);
    sense_input(trace->code, at(BOARD, offsetof(Board, high_after) + input * sizeof(uint32_t)),
                constant(last_byte(trace) & UNDRIVEN_BITS));
}

static Operand read_fixed(Trace *trace, unsigned address) {
    Region region = region_at(trace, address, false);
    if (region.count)
        return region.first;
    if (is_tia(address) && address % TIA_READ_REGISTERS >= COLLISION_REGISTERS) {
        read_input(trace, address % COLLISION_REGISTERS);
    } else {
        x64_move(trace->code, LONG, reg(RDX), constant(last_byte(trace)));
        call_chip(trace, trace->translator->read_chip, address);
    }
    return reg(RAX);
}

/* Leaves a zero-page address, plus an index, in RCX. */
static void index_zero_page(Trace *trace, Register index) {
    x64_address(trace->code, LONG, RCX, at(index, (int8_t)trace->operand));
    x64_load(trace->code, BYTE, RCX, reg(RCX));
}

/* Leaves any indexed address in RCX, and the last byte on the bus in RDX. RAX is left alone. */
static void find_address(Trace *trace, Mode mode) {
    Code *code = trace->code;
    if (mode == POINTER_X) {
        index_zero_page(trace, REG_X);
        x64_arithmetic(code, X_SUB, LONG, reg(RCX), constant(RIOT_BIT));
        x64_arithmetic(code, X_CMP, LONG, reg(RCX), constant(RAM_SIZE - 1));
        bail(trace, IF_NOT_BELOW);
        x64_load(code, BYTE, RDX, at_sum(BOARD, RCX, 1));
        x64_load(code, WORD, RCX, at_sum(BOARD, RCX, 0));
    } else if (mode == POINTER_Y) {
        x64_load(code, BYTE, RDX, in_ram(trace->operand + 1));
        x64_load(code, WORD, RCX, in_ram(trace->operand));
        x64_arithmetic(code, X_ADD, WORD, reg(RCX), reg(REG_Y));
    } else if (mode == ABSOLUTE_X || mode == ABSOLUTE_Y) {
        x64_move(code, LONG, reg(RDX), constant(last_byte(trace)));
        x64_address(code, LONG, RCX, at(index_of(mode), trace->operand));
    } else {
        x64_move(code, LONG, reg(RDX), constant(last_byte(trace)));
        index_zero_page(trace, index_of(mode));
    }
}

/* Changes RAX. */
static void bail_at_switch(Trace *trace) {
    const Rom *rom = rom_of(trace);
    if (rom->switch_end == rom->switch_start)
        return;
    test_cartridge_range(trace->code, rom->switch_start, rom->switch_end - rom->switch_start, 0);
    bail(trace, IF_BELOW);
}

/* Any indexed read, into RAX. */
static void read_anywhere(Trace *trace, Mode mode) {
    Code *code = trace->code;
    find_address(trace, mode);
    bail_at_switch(trace);
    if (mode == POINTER_Y || mode == ABSOLUTE_X || mode == ABSOLUTE_Y) {
        /* A page was crossed if the address's low byte has come out below the index. */
        x64_arithmetic(code, X_CMP, BYTE, reg(RCX), reg(index_of(mode)));
        x64_arithmetic(code, X_SBB, LONG, reg(RAX), reg(RAX));
        x64_arithmetic(code, X_AND, LONG, reg(RAX), constant(ONE_CYCLE));
        x64_arithmetic(code, X_ADD, QUAD, reg(CLOCK), reg(RAX));
    }
    call_routine(trace, trace->translator->read_any);
}

/* Returns the cold code's start. The caller aims `*back` when the usual case is done. */
static const uint8_t *read_in_cold(Trace *trace, Mode mode, uint8_t **back) {
    const uint8_t *cold = begin_cold(trace);
    read_anywhere(trace, mode);
    *back = x64_jump(trace->code, ALWAYS, NULL);
    end_cold(trace);
    return cold;
}

/* The usual pointer is into plain ROM, and the index keeps it within a page. */
static void read_through_pointer(Trace *trace) {
    const Rom *rom = rom_of(trace);
    Code *code = trace->code;
    uint8_t *back;
    const uint8_t *cold = read_in_cold(trace, POINTER_Y, &back);
    unsigned view_bit = rom->banking == BANKING_FE ? FE_VIEW_BIT : 0;
    x64_load(code, WORD, RCX, in_ram(trace->operand));
    x64_arithmetic(code, X_ADD, BYTE, reg(RCX), reg(REG_Y));
    x64_jump(code, IF_BELOW, cold);
    test_cartridge_range(code, rom->plain_start + (trace->spot.pc & view_bit),
                         rom->plain_end - rom->plain_start, view_bit);
    x64_jump(code, IF_NOT_BELOW, cold);
    x64_load(code, BYTE, RAX, at_sum(VIEW, RAX, rom->plain_start));
    x64_aim(back, code->next);
}

/* The usual index keeps the address within its base's region, and its page. */
static Region usual_region(const Trace *trace, Mode mode, bool writes) {
    if (mode == POINTER_X || mode == POINTER_Y)
        return (Region){0};
    Region region = region_at(trace, trace->operand, writes);
    unsigned in_page = PAGE_SIZE - trace->operand % PAGE_SIZE;
    region.count = region.count < in_page ? region.count : in_page;
    region.first.index = index_of(mode);
    return region;
}

static void jump_if_outside(Trace *trace, Region region, const uint8_t *cold) {
    x64_arithmetic(trace->code, X_CMP, BYTE, reg(region.first.index), constant(region.count));
    x64_jump(trace->code, IF_NOT_BELOW, cold);
}

Operand read_operand(Trace *trace) {
    Mode mode = mode_of(trace->opcode);
    if (mode == IMMEDIATE)
        return constant(trace->operand);
    if (is_fixed(mode))
        return read_fixed(trace, trace->operand);
    Region region = usual_region(trace, mode, false);
    if (region.count == PAGE_SIZE)
        return region.first;
    if (mode == POINTER_Y) {
        read_through_pointer(trace);
    } else if (region.count) {
        uint8_t *back;
        jump_if_outside(trace, region, read_in_cold(trace, mode, &back));
        x64_load(trace->code, BYTE, RAX, region.first);
        x64_aim(back, trace->code->next);
    } else {
        read_anywhere(trace, mode);
    }
    return reg(RAX);
}

static Operand next_log_entry(const Trace *trace) {
    return at(LOG_END, trace->debt.writes * sizeof(Write));
}

static void log_write(Trace *trace, unsigned tia_register, Register value) {
    uint8_t visible = TIA_VISIBLE_BITS[tia_register];
    if (visible && visible != UINT8_MAX) {
        x64_move(trace->code, LONG, reg(RCX), reg(value));
        x64_arithmetic(trace->code, X_AND, LONG, reg(RCX), constant((int8_t)visible));
        value = RCX;
    }
    x64_address(
        trace->code, LONG, RCX,
        clock_plus(trace, visible ? value : NO_REGISTER, tia_register << WRITE_REGISTER_SHIFT));
    x64_move(trace->code, LONG, next_log_entry(trace), reg(RCX));
    trace->debt.writes++;
}

/* Rounds the cycle up to a whole line. The reciprocal is exact for every cycle before overtime. */
static void wait_for_line(Trace *trace) {
    enum { RECIPROCAL_BITS = 32, RECIPROCAL = (1ll << RECIPROCAL_BITS) / LINE_CYCLES + 1 };
    touch_tia(trace->code, trace->debt.cycles);
    x64_address(trace->code, LONG, CLOCK, at(RAX, LINE_CYCLES - 1));
    x64_multiply(trace->code, CLOCK, RECIPROCAL);
    x64_shift(trace->code, X_SHR, QUAD, reg(CLOCK), RECIPROCAL_BITS);
    x64_multiply(trace->code, CLOCK, LINE_CYCLES * ONE_CYCLE);
    trace->debt.cycles = 0;
    trace->block_cycles += LINE_CYCLES;
}

static void write_tia(Trace *trace, unsigned tia_register, Register value) {
    if (tia_register == VBLANK) {
        x64_load(trace->code, BYTE, RCX, BOARD_FIELD(machine.timing.grounded));
        x64_arithmetic(trace->code, X_XOR, BYTE, reg(RCX), reg(value));
        bail(trace, IF_SIGN);
    }
    if (tia_register == WSYNC)
        wait_for_line(trace);
    else
        log_write(trace, tia_register, value);
}

/* Logs a write to the video register that RCX addresses, unless it is one that acts at once. */
static void log_any_write(Trace *trace, Register value) {
    Code *code = trace->code;
    x64_arithmetic(code, X_AND, LONG, reg(RCX), constant(TIA_REGISTERS - 1));
    x64_arithmetic(code, X_CMP, LONG, reg(RCX), constant(RSYNC));
    bail(trace, trace->spot.overtime ? ALWAYS : IF_BELOW);
    x64_load_pointer(code, RDX, (uintptr_t)TIA_VISIBLE_BITS);
    x64_load(code, BYTE, RDX, at_sum(RDX, RCX, 0));
    x64_arithmetic(code, X_AND, LONG, reg(RDX), reg(value));
    x64_shift(code, X_SHL, LONG, reg(RCX), WRITE_REGISTER_SHIFT);
    x64_arithmetic(code, X_OR, LONG, reg(RCX), reg(RDX));
    x64_address(code, LONG, RCX, clock_plus(trace, RCX, 0));
    x64_move(code, LONG, next_log_entry(trace), reg(RCX));
    x64_arithmetic(code, X_ADD, QUAD, reg(LOG_END), constant(sizeof(Write)));
}

/* Any write to the address in RCX. Those to the timer and the cartridge are left alone. */
static void write_anywhere(Trace *trace, Register value) {
    Code *code = trace->code;
    x64_test(code, LONG, reg(RCX), constant(CARTRIDGE_BIT | RIOT_BIT));
    uint8_t *not_tia = x64_jump(code, IF_NOT_ZERO, NULL);
    log_any_write(trace, value);
    uint8_t *done = x64_jump(code, ALWAYS, NULL);
    x64_aim(not_tia, code->next);
    test_ram(code);
    bail(trace, IF_NOT_ZERO);
    x64_arithmetic(code, X_AND, LONG, reg(RCX), constant(RAM_SIZE - 1));
    x64_move(code, BYTE, at_sum(BOARD, RCX, 0), reg(value));
    x64_aim(done, code->next);
}

static void write_fixed(Trace *trace, unsigned address, Register value) {
    Region region = region_at(trace, address, true);
    if (region.count) {
        x64_move(trace->code, BYTE, region.first, reg(value));
    } else if (is_tia(address)) {
        write_tia(trace, address % TIA_REGISTERS, value);
    } else {
        x64_move(trace->code, LONG, reg(RAX), reg(value));
        call_chip(trace, trace->translator->write_chip, address);
    }
}

void write_operand(Trace *trace, Register value) {
    Mode mode = mode_of(trace->opcode);
    if (is_fixed(mode)) {
        write_fixed(trace, trace->operand, value);
        return;
    }
    Region region = usual_region(trace, mode, true);
    const uint8_t *cold = region.count ? begin_cold(trace) : NULL;
    find_address(trace, mode);
    write_anywhere(trace, value);
    if (!cold)
        return;
    uint8_t *back = x64_jump(trace->code, ALWAYS, NULL);
    end_cold(trace);
    jump_if_outside(trace, region, cold);
    x64_move(trace->code, BYTE, region.first, reg(value));
    x64_aim(back, trace->code->next);
}

bool locate_in_ram(Trace *trace, Operand *place) {
    Mode mode = mode_of(trace->opcode);
    if (is_fixed(mode)) {
        *place = in_ram(trace->operand);
        return is_ram(trace->operand);
    }
    find_address(trace, mode);
    test_ram(trace->code);
    bail(trace, IF_NOT_ZERO);
    x64_arithmetic(trace->code, X_AND, LONG, reg(RCX), constant(RAM_SIZE - 1));
    *place = at_sum(BOARD, RCX, 0);
    return true;
}

/* Games push into the video chip on purpose, to switch missiles and the ball. */
void push_byte(Trace *trace, Register value) {
    x64_load(trace->code, BYTE, RCX, BOARD_FIELD(machine.cpu.sp));
    write_anywhere(trace, value);
    x64_arithmetic(trace->code, X_SUB, BYTE, BOARD_FIELD(machine.cpu.sp), constant(1));
}

/* The byte at the old stack pointer is read too, and stays on the bus. */
void pull_byte(Trace *trace, Register to) {
    Code *code = trace->code;
    x64_move(code, LONG, reg(RDX), constant(trace->opcode));
    x64_load(code, BYTE, RCX, BOARD_FIELD(machine.cpu.sp));
    call_routine(trace, trace->translator->read_any);
    x64_move(code, LONG, reg(RDX), reg(RAX));
    x64_arithmetic(code, X_ADD, BYTE, BOARD_FIELD(machine.cpu.sp), constant(1));
    x64_load(code, BYTE, RCX, BOARD_FIELD(machine.cpu.sp));
    call_routine(trace, trace->translator->read_any);
    x64_move(code, LONG, reg(to), reg(RAX));
}
