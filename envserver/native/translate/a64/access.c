#include "access.h"

typedef struct {
    Register base;
    unsigned offset;
} Location;

static Location location_of(Region region) {
    assert(region.size > 0);
    unsigned start = region.memory == IN_CARTRIDGE_RAM ? offsetof(Board, machine.cartridge.ram) : 0;
    return (Location){region.memory == IN_VIEW ? VIEW : BOARD, start + region.offset};
}

static Location indexed_location(Code *code, const Access *access) {
    Location start = location_of(access->region);
    a64_index_pointer(code, TEMP, start.base, host_register(access->address.index), 0);
    return (Location){TEMP, start.offset};
}

static void load_byte(Code *code, Register to, Location from) {
    a64_load(code, BYTE, to, from.base, from.offset);
}

static void store_byte(Code *code, Register from, Location to) {
    a64_store(code, BYTE, from, to.base, to.offset);
}

/* Leaves the present cycle in TEMP. */
static void find_cycle(Emitter *emitter) {
    a64_operate_constant(emitter->code, A_ADD, TEMP, CLOCK, emitter->instruction->pending.cycles);
}

static void call_bus(Emitter *emitter, const uint32_t *routine) {
    find_cycle(emitter);
    a64_offset_pointer(emitter->code, OTHER_TEMP, LOG_END,
                       emitter->instruction->pending.writes * sizeof(Write));
    a64_call(emitter->code, routine);
}

/* Sets the flags to "below" if ADDRESS is in the range, and leaves its distance from the start in
 * TEMP. */
static void test_range(Code *code, AddressRange range) {
    a64_operate_constant(code, A_SUB, TEMP, ADDRESS, range.start);
    a64_operate_constant(code, A_AND, TEMP, TEMP, range.mask);
    a64_compare(code, TEMP, range.size);
}

/* Fills ADDRESS, and BUS with the byte on the data bus. VALUE does not change. */
static void find_address(Emitter *emitter, const Access *access) {
    Code *code = emitter->code;
    ComputedAddress address = access->address;
    Register index = host_register(address.index);
    if (address.form == INDIRECT_INDEXED) {
        a64_load(code, HALF, ADDRESS, BOARD, address.base);
        a64_extract(code, BUS, ADDRESS, 8, 8);
        a64_operate(code, A_ADD, ADDRESS, ADDRESS, index, 0);
        return;
    }
    a64_operate_constant(code, A_ADD, ADDRESS, index, address.base);
    if (address.form != ABSOLUTE_INDEXED)
        a64_extract(code, ADDRESS, ADDRESS, 0, 8);
    if (address.form != INDEXED_INDIRECT) {
        a64_constant(code, BUS, access->bus);
        return;
    }
    a64_operate_constant(code, A_SUB, ADDRESS, ADDRESS, RAM_START);
    a64_compare(code, ADDRESS, RAM_SIZE - 1);
    a64_side_exit(emitter, IF_NOT_BELOW);
    a64_index_pointer(code, ADDRESS, BOARD, ADDRESS, 0);
    a64_load(code, HALF, ADDRESS, ADDRESS, 0);
    a64_extract(code, BUS, ADDRESS, 8, 8);
}

/* Turns ADDRESS into an offset in RAM, or takes the side exit. */
static void keep_to_ram(Emitter *emitter) {
    a64_operate_constant(emitter->code, A_AND, TEMP, ADDRESS, RAM_SELECT_BITS);
    a64_compare(emitter->code, TEMP, RAM_START);
    a64_side_exit(emitter, IF_NOT_ZERO);
    a64_operate_constant(emitter->code, A_AND, ADDRESS, ADDRESS, RAM_SIZE - 1);
}

static void leave_unless_in_region(Code *code, const Access *access, const uint32_t *target) {
    a64_compare(code, host_register(access->address.index), access->region.size);
    a64_jump(code, IF_NOT_BELOW, target);
}

/* Reads */

static void read_port(Emitter *emitter, const Access *access, Register to) {
    static_assert(READ_CYCLES == 1 << 8 && INPUT_HIGH == 1 << 7, "these are the shifts below");
    assert(access->number < INPUT_PORTS);
    Code *code = emitter->code;
    find_cycle(emitter);
    STORE_FIELD(code, TEMP, video.last_access);
    a64_extract(code, ADDRESS, TEMP, 0, 8);
    a64_index_pointer(code, ADDRESS, BOARD, ADDRESS, HALF);
    a64_store(code, FIELD_WIDTH(video.read_cycles[0]), TEMP, ADDRESS,
              offsetof(Board, video.read_cycles));
    a64_load(code, FIELD_WIDTH(input_high_after[0]), OTHER_TEMP, BOARD,
             offsetof(Board, input_high_after) + access->number * sizeof(uint32_t));
    a64_operate(code, A_SUB_FLAGS, ZERO, OTHER_TEMP, TEMP, 0);
    a64_set(code, TEMP, IF_BELOW);
    a64_constant(code, to, access->bus & UNDRIVEN_BITS);
    a64_operate(code, A_OR, to, to, TEMP, 7);
}

static void read_by_board(Emitter *emitter, Register to) {
    call_bus(emitter, emitter->backend->routines.read_bus);
    a64_move(emitter->code, to, VALUE);
}

static void read_anywhere(Emitter *emitter, const Access *access, Register to) {
    Code *code = emitter->code;
    AddressRange hotspots = emitter->backend->map.hotspots;
    find_address(emitter, access);
    if (hotspots.size) {
        test_range(code, hotspots);
        a64_side_exit(emitter, IF_BELOW);
    }
    if (access->address.page_cross_costs) {
        /* Adding the index carried if the address's low byte has come out below the index. */
        a64_extract(code, TEMP, ADDRESS, 0, 8);
        a64_operate(code, A_SUB_FLAGS, ZERO, TEMP, host_register(access->address.index), 0);
        a64_set(code, TEMP, IF_BELOW);
        a64_operate(code, A_ADD, CLOCK, CLOCK, TEMP, 0);
    }
    read_by_board(emitter, to);
}

static void read_rom_through_pointer(Code *code, const Access *access, Register to,
                                     const uint32_t *otherwise) {
    assert(access->address.form == INDIRECT_INDEXED);
    a64_load(code, HALF, OTHER_TEMP, BOARD, access->address.base);
    a64_operate(code, A_ADD, ADDRESS, OTHER_TEMP, host_register(access->address.index), 0);
    a64_operate(code, A_XOR, OTHER_TEMP, OTHER_TEMP, ADDRESS, 0);
    a64_test(code, OTHER_TEMP, PAGE_BYTES);
    a64_jump(code, IF_NOT_ZERO, otherwise);
    test_range(code, access->rom);
    a64_jump(code, IF_NOT_BELOW, otherwise);
    a64_index_pointer(code, TEMP, VIEW, TEMP, 0);
    a64_load(code, BYTE, to, TEMP, access->rom.start % VIEW_SIZE);
}

/* The likely case is in the hot code, and the general one in the cold. */
static void read_likely(Emitter *emitter, const Access *access, Register to) {
    const uint32_t *general = a64_begin_cold(emitter);
    read_anywhere(emitter, access, to);
    uint32_t *back = a64_end_cold(emitter);
    Code *code = emitter->code;
    if (access->kind == ACCESS_LIKELY_ROM) {
        read_rom_through_pointer(code, access, to, general);
    } else {
        leave_unless_in_region(code, access, general);
        load_byte(code, to, indexed_location(code, access));
    }
    a64_patch(back, code->next);
}

/* Leaves the new stack pointer in ADDRESS. */
static void step_stack_pointer(Code *code, int change) {
    LOAD_FIELD(code, ADDRESS, machine.cpu.sp);
    a64_operate_constant(code, A_ADD, ADDRESS, ADDRESS, change);
    a64_extract(code, ADDRESS, ADDRESS, 0, 8);
    STORE_FIELD(code, ADDRESS, machine.cpu.sp);
}

/* The byte of the first read is on the data bus for the second. */
static void read_stack(Emitter *emitter, const Access *access, Register to) {
    a64_constant(emitter->code, BUS, access->bus);
    LOAD_FIELD(emitter->code, ADDRESS, machine.cpu.sp);
    read_by_board(emitter, BUS);
    step_stack_pointer(emitter->code, 1);
    read_by_board(emitter, to);
}

void a64_emit_read(Emitter *emitter, const Access *access, Register to) {
    Code *code = emitter->code;
    switch (access->kind) {
    case ACCESS_NONE: break;
    case ACCESS_CONSTANT: a64_constant(code, to, access->number); break;
    case ACCESS_REGISTER: a64_move(code, to, host_register(access->number)); break;
    case ACCESS_STACK_POINTER: LOAD_FIELD(code, to, machine.cpu.sp); break;
    case ACCESS_DIRECT: load_byte(code, to, location_of(access->region)); break;
    case ACCESS_INDEXED: load_byte(code, to, indexed_location(code, access)); break;
    case ACCESS_INPUT: read_port(emitter, access, to); break;
    case ACCESS_COMPUTED: read_anywhere(emitter, access, to); break;
    case ACCESS_LIKELY_INDEXED:
    case ACCESS_LIKELY_ROM: read_likely(emitter, access, to); break;
    case ACCESS_PULL: read_stack(emitter, access, to); break;
    case ACCESS_BUS:
        a64_constant(code, ADDRESS, access->number);
        a64_constant(code, BUS, access->bus);
        read_by_board(emitter, to);
        break;
    case ACCESS_COMPUTED_RAM:
        find_address(emitter, access);
        keep_to_ram(emitter);
        a64_load_indexed(code, BYTE, to, BOARD, ADDRESS);
        break;
    default: assert(!"this kind of access is not a read");
    }
}

/* Writes */

/* OTHER_TEMP holds the register and the value, as they are in a Write. */
static void append_to_log(Emitter *emitter) {
    static_assert(sizeof(Write) == 1 << WORD, "a log entry is stored as a WORD");
    find_cycle(emitter);
    a64_operate(emitter->code, A_OR, TEMP, OTHER_TEMP, TEMP, WRITE_CYCLE_SHIFT);
    a64_store(emitter->code, WORD, TEMP, LOG_END,
              emitter->instruction->pending.writes * sizeof(Write));
}

static void write_to_log(Emitter *emitter, const Access *access, Register value) {
    Code *code = emitter->code;
    a64_constant(code, OTHER_TEMP, access->number << WRITE_REGISTER_SHIFT);
    if (access->visible_bits == UINT8_MAX) {
        a64_operate(code, A_OR, OTHER_TEMP, OTHER_TEMP, value, 0);
    } else if (access->visible_bits) {
        a64_operate_constant(code, A_AND, TEMP, value, access->visible_bits);
        a64_operate(code, A_OR, OTHER_TEMP, OTHER_TEMP, TEMP, 0);
    }
    append_to_log(emitter);
}

static void write_to_vblank(Emitter *emitter, const Access *access, Register value) {
    LOAD_FIELD(emitter->code, TEMP, machine.timing.grounded);
    a64_operate(emitter->code, A_XOR, TEMP, TEMP, value, 0);
    a64_test(emitter->code, TEMP, VBLANK_GROUNDS_PADDLES);
    a64_side_exit(emitter, IF_NOT_ZERO);
    write_to_log(emitter, access, value);
}

static void wait_for_line(Emitter *emitter) {
    Code *code = emitter->code;
    find_cycle(emitter);
    STORE_FIELD(code, TEMP, video.last_access);
    a64_operate_constant(code, A_ADD, TEMP, TEMP, LINE_CYCLES - 1);
    a64_constant(code, OTHER_TEMP, LINE_CYCLES);
    a64_operate(code, A_DIVIDE, TEMP, TEMP, OTHER_TEMP, 0);
    a64_operate(code, A_MULTIPLY, CLOCK, TEMP, OTHER_TEMP, 0);
}

/* This entry cannot be left pending, since whether there is one is known only at run time. */
static void write_to_any_register(Emitter *emitter, const Access *access, Register value) {
    Code *code = emitter->code;
    a64_operate_constant(code, A_AND, ADDRESS, ADDRESS, TIA_REGISTERS - 1);
    a64_compare(code, ADDRESS, FIRST_PASSIVE_REGISTER);
    a64_side_exit(emitter, access->may_log ? IF_BELOW : ALWAYS);
    a64_constant(code, TEMP, (uintptr_t)access->logged_bits);
    a64_load_indexed(code, BYTE, TEMP, TEMP, ADDRESS);
    a64_operate(code, A_AND, TEMP, TEMP, value, 0);
    a64_operate(code, A_OR, OTHER_TEMP, TEMP, ADDRESS, WRITE_REGISTER_SHIFT);
    append_to_log(emitter);
    a64_offset_pointer(code, LOG_END, LOG_END, sizeof(Write));
}

static void write_to_address(Emitter *emitter, const Access *access, Register value) {
    Code *code = emitter->code;
    a64_test(code, ADDRESS, TIA_SELECT_BITS);
    uint32_t *not_tia = a64_jump(code, IF_NOT_ZERO, NULL);
    write_to_any_register(emitter, access, value);
    uint32_t *done = a64_jump(code, ALWAYS, NULL);
    a64_patch(not_tia, code->next);
    keep_to_ram(emitter);
    a64_store_indexed(code, BYTE, value, BOARD, ADDRESS);
    a64_patch(done, code->next);
}

static void write_likely(Emitter *emitter, const Access *access, Register value) {
    const uint32_t *general = a64_begin_cold(emitter);
    find_address(emitter, access);
    write_to_address(emitter, access, value);
    uint32_t *back = a64_end_cold(emitter);
    leave_unless_in_region(emitter->code, access, general);
    store_byte(emitter->code, value, indexed_location(emitter->code, access));
    a64_patch(back, emitter->code->next);
}

void a64_emit_write(Emitter *emitter, const Access *access, Register value) {
    assert(value == VALUE || value >= NZ);
    Code *code = emitter->code;
    switch (access->kind) {
    case ACCESS_STACK_POINTER: STORE_FIELD(code, value, machine.cpu.sp); break;
    case ACCESS_DIRECT: store_byte(code, value, location_of(access->region)); break;
    case ACCESS_COMPUTED_RAM: a64_store_indexed(code, BYTE, value, BOARD, ADDRESS); break;
    case ACCESS_LOG: write_to_log(emitter, access, value); break;
    case ACCESS_VBLANK: write_to_vblank(emitter, access, value); break;
    case ACCESS_WSYNC: wait_for_line(emitter); break;
    case ACCESS_LIKELY_INDEXED: write_likely(emitter, access, value); break;
    case ACCESS_BUS:
        a64_constant(code, ADDRESS, access->number);
        a64_move(code, BUS, value);
        call_bus(emitter, emitter->backend->routines.write_bus);
        break;
    case ACCESS_COMPUTED:
        find_address(emitter, access);
        write_to_address(emitter, access, value);
        break;
    case ACCESS_PUSH:
        LOAD_FIELD(code, ADDRESS, machine.cpu.sp);
        write_to_address(emitter, access, value);
        step_stack_pointer(code, -1);
        break;
    default: assert(!"this kind of access is not a write");
    }
}
