#include "access.h"

#include "routines.h"

static Operand region_start(Region region) {
    assert(region.size > 0);
    switch (region.memory) {
    case IN_RAM: return at(BOARD, region.offset);
    case IN_CARTRIDGE_RAM: return at(BOARD, offsetof(Board, machine.cartridge.ram) + region.offset);
    default: return at(VIEW, region.offset);
    }
}

static Operand region_at_index(const Access *access) {
    Operand byte = region_start(access->region);
    byte.index = host_register(access->address.index);
    return byte;
}

static void jump_if_outside_region(Code *code, const Access *access, const uint8_t *target) {
    assert(access->region.size <= UINT8_MAX);
    Register index = host_register(access->address.index);
    x64_arithmetic(code, X_CMP, BYTE, reg(index), constant(access->region.size));
    x64_jump(code, IF_NOT_BELOW, target);
}

/* Brings CLOCK and LOG_END up to date for the length of the call. */
static void call_routine(Emitter *emitter, const uint8_t *routine) {
    Code *code = emitter->code;
    PendingState pending = emitter->instruction->pending;
    int32_t cycles = pending.cycles * ONE_CYCLE, bytes = pending.writes * sizeof(Write);
    x64_address(code, QUAD, CLOCK, at(CLOCK, cycles));
    x64_address(code, QUAD, LOG_END, at(LOG_END, bytes));
    x64_call(code, routine);
    x64_address(code, QUAD, CLOCK, at(CLOCK, -cycles));
    x64_address(code, QUAD, LOG_END, at(LOG_END, -bytes));
}

/* Leaves the low byte of base + index in RCX. */
static void index_zero_page(Code *code, ComputedAddress address) {
    x64_address(code, LONG, RCX, at(host_register(address.index), (int8_t)address.base));
    x64_load(code, BYTE, RCX, reg(RCX));
}

/* Leaves the address in RCX, and the byte on the data bus in RDX. RAX does not change. */
static void compute_address(Emitter *emitter, const Access *access) {
    Code *code = emitter->code;
    ComputedAddress address = access->address;
    switch (address.form) {
    case ZERO_PAGE_INDEXED:
        x64_move(code, LONG, reg(RDX), constant(access->bus));
        index_zero_page(code, address);
        break;
    case ABSOLUTE_INDEXED:
        x64_move(code, LONG, reg(RDX), constant(access->bus));
        x64_address(code, LONG, RCX, at(host_register(address.index), address.base));
        break;
    case INDEXED_INDIRECT:
        index_zero_page(code, address);
        x64_arithmetic(code, X_SUB, LONG, reg(RCX), constant(RAM_START));
        x64_arithmetic(code, X_CMP, LONG, reg(RCX), constant(RAM_SIZE - 1));
        emit_side_exit(emitter, IF_NOT_BELOW);
        x64_load(code, BYTE, RDX, at_sum(BOARD, RCX, 1));
        x64_load(code, WORD, RCX, at_sum(BOARD, RCX, 0));
        break;
    case INDIRECT_INDEXED:
        assert(address.base + 1 < RAM_SIZE);
        x64_load(code, BYTE, RDX, at(BOARD, address.base + 1));
        x64_load(code, WORD, RCX, at(BOARD, address.base));
        x64_arithmetic(code, X_ADD, WORD, reg(RCX), reg(host_register(address.index)));
        break;
    }
}

/* Turns the address in RCX into an offset in RAM, or takes the side exit. */
static void require_ram(Emitter *emitter) {
    emit_ram_test(emitter->code);
    emit_side_exit(emitter, IF_NOT_ZERO);
    x64_arithmetic(emitter->code, X_AND, LONG, reg(RCX), constant(RAM_SIZE - 1));
}

/* Reads. Those that return nothing leave the byte in RAX. */

static void read_input(Emitter *emitter, const Access *access) {
    assert(access->number < INPUT_PORTS);
    int32_t high_after = offsetof(Board, input_high_after) + access->number * sizeof(uint32_t);
    emit_tia_access(emitter->code, emitter->instruction->pending.cycles);
    emit_input_read(emitter->code, at(BOARD, high_after), constant(access->bus & UNDRIVEN_BITS));
}

static void read_bus(Emitter *emitter, const Access *access) {
    x64_move(emitter->code, LONG, reg(RDX), constant(access->bus));
    x64_move(emitter->code, LONG, reg(RCX), constant(access->number));
    call_routine(emitter, emitter->backend->routines.read_bus);
}

static void read_computed(Emitter *emitter, const Access *access) {
    Code *code = emitter->code;
    AddressRange hotspots = emitter->backend->map.hotspots;
    compute_address(emitter, access);
    if (hotspots.size) {
        emit_range_test(code, hotspots);
        emit_side_exit(emitter, IF_BELOW);
    }
    if (access->address.page_cross_costs) {
        /* Adding the index carried if the address's low byte has come out below the index. */
        x64_arithmetic(code, X_CMP, BYTE, reg(RCX), reg(host_register(access->address.index)));
        x64_arithmetic(code, X_SBB, LONG, reg(RAX), reg(RAX));
        x64_arithmetic(code, X_AND, LONG, reg(RAX), constant(ONE_CYCLE));
        x64_arithmetic(code, X_ADD, QUAD, reg(CLOCK), reg(RAX));
    }
    call_routine(emitter, emitter->backend->routines.read_any);
}

/* Cold code for the general case of an access whose likely case is in the hot code. */
typedef struct {
    const uint8_t *start;
    uint8_t *jump_back; /* to be patched once the likely case has been emitted */
} SlowPath;

static SlowPath slow_read(Emitter *emitter, const Access *access) {
    SlowPath slow = {.start = begin_cold(emitter)};
    read_computed(emitter, access);
    slow.jump_back = x64_jump(emitter->code, ALWAYS, NULL);
    end_cold(emitter);
    return slow;
}

static void read_likely_indexed(Emitter *emitter, const Access *access) {
    Code *code = emitter->code;
    SlowPath slow = slow_read(emitter, access);
    jump_if_outside_region(code, access, slow.start);
    x64_load(code, BYTE, RAX, region_at_index(access));
    x64_patch(slow.jump_back, code->next);
}

static void read_likely_rom(Emitter *emitter, const Access *access) {
    assert(access->address.form == INDIRECT_INDEXED);
    Code *code = emitter->code;
    SlowPath slow = slow_read(emitter, access);
    x64_load(code, WORD, RCX, at(BOARD, access->address.base));
    x64_arithmetic(code, X_ADD, BYTE, reg(RCX), reg(host_register(access->address.index)));
    x64_jump(code, IF_BELOW, slow.start);
    emit_range_test(code, access->rom);
    x64_jump(code, IF_NOT_BELOW, slow.start);
    emit_rom_load(code, access->rom);
    x64_patch(slow.jump_back, code->next);
}

/* The byte of the first read is on the data bus for the second. */
static void pull(Emitter *emitter, const Access *access) {
    Code *code = emitter->code;
    x64_move(code, LONG, reg(RDX), constant(access->bus));
    x64_load(code, BYTE, RCX, BOARD_FIELD(machine.cpu.sp));
    call_routine(emitter, emitter->backend->routines.read_any);
    x64_move(code, LONG, reg(RDX), reg(RAX));
    x64_arithmetic(code, X_ADD, BYTE, BOARD_FIELD(machine.cpu.sp), constant(1));
    x64_load(code, BYTE, RCX, BOARD_FIELD(machine.cpu.sp));
    call_routine(emitter, emitter->backend->routines.read_any);
}

Operand emit_read(Emitter *emitter, const Access *access) {
    switch (access->kind) {
    case ACCESS_NONE:
    case ACCESS_CONSTANT: return constant(access->number);
    case ACCESS_REGISTER: return reg(host_register(access->number));
    case ACCESS_STACK_POINTER: return BOARD_FIELD(machine.cpu.sp);
    case ACCESS_DIRECT: return region_start(access->region);
    case ACCESS_INDEXED: return region_at_index(access);
    case ACCESS_COMPUTED_RAM:
        compute_address(emitter, access);
        require_ram(emitter);
        return at_sum(BOARD, RCX, 0);
    case ACCESS_INPUT: read_input(emitter, access); break;
    case ACCESS_BUS: read_bus(emitter, access); break;
    case ACCESS_COMPUTED: read_computed(emitter, access); break;
    case ACCESS_LIKELY_INDEXED: read_likely_indexed(emitter, access); break;
    case ACCESS_LIKELY_ROM: read_likely_rom(emitter, access); break;
    case ACCESS_PULL: pull(emitter, access); break;
    default: assert(!"this kind of access is not a read");
    }
    return reg(RAX);
}

/* Writes. */

/* Stores the next entry of the log: the present cycle, plus a register, plus a number. */
static void store_log_entry(Emitter *emitter, Register addend, int32_t number) {
    PendingState pending = emitter->instruction->pending;
    x64_address(emitter->code, LONG, RCX,
                at_sum(CLOCK, addend, pending.cycles * ONE_CYCLE + number));
    x64_move(emitter->code, LONG, at(LOG_END, pending.writes * sizeof(Write)), reg(RCX));
}

static void log_write(Emitter *emitter, const Access *access, Register value) {
    uint8_t visible = access->visible_bits;
    if (!visible) {
        value = NO_REGISTER;
    } else if (visible != UINT8_MAX) {
        x64_move(emitter->code, LONG, reg(RCX), reg(value));
        x64_arithmetic(emitter->code, X_AND, LONG, reg(RCX), constant((int8_t)visible));
        value = RCX;
    }
    store_log_entry(emitter, value, access->number << WRITE_REGISTER_SHIFT);
}

static void write_vblank(Emitter *emitter, const Access *access, Register value) {
    static_assert(VBLANK_GROUNDS_PADDLES == 0x80, "the bit is tested as a sign");
    x64_load(emitter->code, BYTE, RCX, BOARD_FIELD(machine.timing.grounded));
    x64_arithmetic(emitter->code, X_XOR, BYTE, reg(RCX), reg(value));
    emit_side_exit(emitter, IF_SIGN);
    log_write(emitter, access, value);
}

/* Divides by the length of a line by multiplying with its reciprocal. */
static void write_wsync(Emitter *emitter) {
    enum { RECIPROCAL_BITS = 32, RECIPROCAL = (1ll << RECIPROCAL_BITS) / LINE_CYCLES + 1 };
    static_assert((MOST_FRAME_LINES + 1ll) * LINE_CYCLES * LINE_CYCLES < 1ll << RECIPROCAL_BITS,
                  "the quotient must be exact for every cycle before overtime");
    Code *code = emitter->code;
    emit_tia_access(code, emitter->instruction->pending.cycles);
    x64_address(code, LONG, CLOCK, at(RAX, LINE_CYCLES - 1));
    x64_multiply(code, CLOCK, RECIPROCAL);
    x64_shift(code, X_SHR, QUAD, reg(CLOCK), RECIPROCAL_BITS);
    x64_multiply(code, CLOCK, LINE_CYCLES * ONE_CYCLE);
}

static void write_bus(Emitter *emitter, const Access *access, Register value) {
    x64_move(emitter->code, LONG, reg(RAX), reg(value));
    x64_move(emitter->code, LONG, reg(RCX), constant(access->number));
    call_routine(emitter, emitter->backend->routines.write_bus);
}

/* Logs a write to the TIA register that RCX addresses. This entry cannot be left pending, since
 * whether there is one is known only at run time. */
static void log_computed_write(Emitter *emitter, const Access *access, Register value) {
    Code *code = emitter->code;
    x64_arithmetic(code, X_AND, LONG, reg(RCX), constant(TIA_REGISTERS - 1));
    x64_arithmetic(code, X_CMP, LONG, reg(RCX), constant(FIRST_PASSIVE_REGISTER));
    emit_side_exit(emitter, access->may_log ? IF_BELOW : ALWAYS);
    x64_load_pointer(code, RDX, (uintptr_t)access->logged_bits);
    x64_load(code, BYTE, RDX, at_sum(RDX, RCX, 0));
    x64_arithmetic(code, X_AND, LONG, reg(RDX), reg(value));
    x64_shift(code, X_SHL, LONG, reg(RCX), WRITE_REGISTER_SHIFT);
    x64_arithmetic(code, X_OR, LONG, reg(RCX), reg(RDX));
    store_log_entry(emitter, RCX, 0);
    x64_arithmetic(code, X_ADD, QUAD, reg(LOG_END), constant(sizeof(Write)));
}

static void write_to_rcx(Emitter *emitter, const Access *access, Register value) {
    Code *code = emitter->code;
    x64_test(code, LONG, reg(RCX), constant(TIA_SELECT_BITS));
    uint8_t *not_tia = x64_jump(code, IF_NOT_ZERO, NULL);
    log_computed_write(emitter, access, value);
    uint8_t *done = x64_jump(code, ALWAYS, NULL);
    x64_patch(not_tia, code->next);
    require_ram(emitter);
    x64_move(code, BYTE, at_sum(BOARD, RCX, 0), reg(value));
    x64_patch(done, code->next);
}

static void write_computed(Emitter *emitter, const Access *access, Register value) {
    compute_address(emitter, access);
    write_to_rcx(emitter, access, value);
}

static void write_likely_indexed(Emitter *emitter, const Access *access, Register value) {
    SlowPath slow = {.start = begin_cold(emitter)};
    write_computed(emitter, access, value);
    slow.jump_back = x64_jump(emitter->code, ALWAYS, NULL);
    end_cold(emitter);
    jump_if_outside_region(emitter->code, access, slow.start);
    x64_move(emitter->code, BYTE, region_at_index(access), reg(value));
    x64_patch(slow.jump_back, emitter->code->next);
}

/* Games push into the TIA on purpose, to switch the missiles and the ball on and off. */
static void push(Emitter *emitter, const Access *access, Register value) {
    x64_load(emitter->code, BYTE, RCX, BOARD_FIELD(machine.cpu.sp));
    write_to_rcx(emitter, access, value);
    x64_arithmetic(emitter->code, X_SUB, BYTE, BOARD_FIELD(machine.cpu.sp), constant(1));
}

void emit_write(Emitter *emitter, const Access *access, Register value) {
    assert(value != RCX && value != RDX && value != RSI && value != RDI);
    Code *code = emitter->code;
    switch (access->kind) {
    case ACCESS_STACK_POINTER: x64_move(code, BYTE, BOARD_FIELD(machine.cpu.sp), reg(value)); break;
    case ACCESS_DIRECT: x64_move(code, BYTE, region_start(access->region), reg(value)); break;
    case ACCESS_COMPUTED_RAM: x64_move(code, BYTE, at_sum(BOARD, RCX, 0), reg(value)); break;
    case ACCESS_BUS: write_bus(emitter, access, value); break;
    case ACCESS_LOG: log_write(emitter, access, value); break;
    case ACCESS_VBLANK: write_vblank(emitter, access, value); break;
    case ACCESS_WSYNC: write_wsync(emitter); break;
    case ACCESS_COMPUTED: write_computed(emitter, access, value); break;
    case ACCESS_LIKELY_INDEXED: write_likely_indexed(emitter, access, value); break;
    case ACCESS_PUSH: push(emitter, access, value); break;
    default: assert(!"this kind of access is not a write");
    }
}
