/* The portable back end's side of ../backend.h: it turns each instruction into a few operations. */
#include <stdlib.h>

#include "ops.h"

#define FIELD(name) ((uint16_t)offsetof(Board, machine.name))

/* The most operations for one instruction, with a guard before it and the end of a trace after it.
 */
enum { INSTRUCTION_OPS = 16, OPS_SHARE = 4 };

/* A byte that holds nothing between instructions. */
static const uint16_t SCRATCH = FIELD(bus);

static_assert(MOST_FRAME_LINES * LINE_CYCLES <= UINT16_MAX, "a guard's limit must fit in an Op");
static_assert(offsetof(Board, machine.cpu.y) <= UINT8_MAX, "an index must fit in an Op");

/* The operations fill the start of the memory, and the instructions that they link to the rest. */
struct Backend {
    uint8_t *memory;
    Op *next_op, *ops_end;
    Instruction *next_record, *records_end;
    CartridgeMap map;
    const Instruction *instruction; /* the one that is being emitted */
    uint32_t record;                /* the offset of its copy, or 0 until that is needed */
};

typedef struct {
    uint16_t from;
    uint8_t mask, constant;
} Source;

static Source byte_at(uint16_t offset) {
    return (Source){offset, UINT8_MAX, 0};
}

static Source fixed(uint8_t value) {
    return (Source){0, 0, value};
}

static uint16_t guest_at(GuestRegister guest) {
    return guest == GUEST_A ? FIELD(cpu.a) : guest == GUEST_X ? FIELD(cpu.x) : FIELD(cpu.y);
}

static Source pending_result(GuestRegister nz) {
    return nz == GUEST_NZ ? fixed(0) : byte_at(guest_at(nz));
}

static uint16_t region_at(Region region) {
    return (region.memory == IN_CARTRIDGE_RAM ? FIELD(cartridge.ram) : 0) + region.offset;
}

static uint32_t offset_of(const Backend *backend, const void *place) {
    return (uint32_t)((const uint8_t *)place - backend->memory);
}

static uint32_t keep_record(Backend *backend, const Instruction *instruction) {
    assert(backend->next_record < backend->records_end);
    *backend->next_record = *instruction;
    return offset_of(backend, backend->next_record++);
}

static Op *add_op(Backend *backend, OpKind kind, uint16_t to, Source source) {
    assert(backend->next_op < backend->ops_end);
    *backend->next_op = (Op){kind, source.mask, source.constant, .to = to, .from = source.from};
    return backend->next_op++;
}

/* For an operation that needs the cycle of the present instruction, or may need all of it. */
static Op *add_linked_op(Backend *backend, OpKind kind, uint16_t to, Source source) {
    Op *op = add_op(backend, kind, to, source);
    op->cycles = (int16_t)backend->instruction->pending.cycles;
    if (kind != OP_LOG && kind != OP_WSYNC && !backend->record)
        backend->record = keep_record(backend, backend->instruction);
    op->link = backend->record;
    return op;
}

static Op *add_exit(Backend *backend, OpKind kind, uint16_t pc) {
    Op *op = add_op(backend, kind, 0, fixed(0));
    op->link = keep_record(backend, &(Instruction){.pc = pc, .before.nz = GUEST_NZ});
    return op;
}

static Op *add_flush(Backend *backend, OpKind kind, uint16_t to, PendingState pending) {
    Op *op = add_op(backend, kind, to, pending_result(pending.nz));
    op->cycles = (int16_t)pending.cycles;
    op->number = (uint16_t)pending.instructions;
    return op;
}

static void set_index(Op *op, const Access *access) {
    op->index = (uint8_t)guest_at(access->address.index);
    op->number = (uint16_t)access->region.size;
}

/* Returns where the byte is. If it has to be fetched, that is `to`. */
static Source add_read(Backend *backend, const Access *access, uint16_t to) {
    Source start = byte_at(region_at(access->region));
    bool in_view = access->region.memory == IN_VIEW;
    switch (access->kind) {
    case ACCESS_NONE:
    case ACCESS_CONSTANT: return fixed((uint8_t)access->number);
    case ACCESS_REGISTER: return byte_at(guest_at(access->number));
    case ACCESS_STACK_POINTER: return byte_at(FIELD(cpu.sp));
    case ACCESS_DIRECT:
        if (!in_view)
            return start;
        add_op(backend, OP_LOAD_VIEW, to, start);
        break;
    case ACCESS_INDEXED:
    case ACCESS_LIKELY_INDEXED:
        set_index(add_linked_op(backend, in_view ? OP_LOAD_VIEW_INDEXED : OP_LOAD_BOARD_INDEXED, to,
                                start),
                  access);
        break;
    case ACCESS_LIKELY_ROM:
        add_linked_op(backend, OP_LOAD_POINTER, to, byte_at(access->address.base));
        break;
    default: add_linked_op(backend, OP_READ, to, start);
    }
    return byte_at(to);
}

static void add_load(Backend *backend, uint16_t to, Source source) {
    if (source.from != to || !source.mask)
        add_op(backend, OP_LOAD, to, source);
}

static void add_write(Backend *backend, const Access *access, uint16_t from) {
    Source source = byte_at(from);
    switch (access->kind) {
    case ACCESS_STACK_POINTER: add_load(backend, FIELD(cpu.sp), source); break;
    case ACCESS_DIRECT: add_load(backend, region_at(access->region), source); break;
    case ACCESS_WSYNC: add_linked_op(backend, OP_WSYNC, 0, source); break;
    case ACCESS_LOG:
        source.mask = access->visible_bits;
        add_linked_op(backend, OP_LOG, 0, source)->number = (uint16_t)access->number;
        break;
    case ACCESS_LIKELY_INDEXED:
        set_index(add_linked_op(backend, OP_STORE_INDEXED, region_at(access->region), source),
                  access);
        break;
    default: add_linked_op(backend, OP_WRITE, 0, source);
    }
}

static void add_alu(Backend *backend, AluOperation alu, uint16_t to, Source operand) {
    const Source carry = byte_at(FIELD(cpu.carry));
    switch (alu) {
    case ALU_NONE: break;
    case ALU_LOAD: add_load(backend, to, operand); break;
    case ALU_LOAD_A_AND_X:
        add_load(backend, FIELD(cpu.a), operand);
        add_load(backend, FIELD(cpu.x), operand);
        break;
    case ALU_OR: add_op(backend, OP_OR, to, operand); break;
    case ALU_AND: add_op(backend, OP_AND, to, operand); break;
    case ALU_XOR: add_op(backend, OP_XOR, to, operand); break;
    case ALU_ADD: add_op(backend, OP_ADD, to, operand); break;
    case ALU_SUBTRACT: add_op(backend, OP_SUBTRACT, to, operand); break;
    case ALU_COMPARE: add_op(backend, OP_COMPARE, to, operand); break;
    case ALU_TEST_BITS: add_op(backend, OP_TEST_BITS, to, operand); break;
    case ALU_SHIFT_LEFT: add_op(backend, OP_SHIFT_LEFT, to, fixed(0)); break;
    case ALU_ROTATE_LEFT: add_op(backend, OP_SHIFT_LEFT, to, carry); break;
    case ALU_SHIFT_RIGHT: add_op(backend, OP_SHIFT_RIGHT, to, fixed(0)); break;
    case ALU_ROTATE_RIGHT: add_op(backend, OP_SHIFT_RIGHT, to, carry); break;
    case ALU_DECREMENT: add_op(backend, OP_COUNT, to, fixed(UINT8_MAX)); break;
    case ALU_INCREMENT: add_op(backend, OP_COUNT, to, fixed(1)); break;
    }
}

static void add_modify(Backend *backend, const Instruction *instruction) {
    bool in_place = instruction->write.kind == ACCESS_DIRECT;
    uint16_t place = in_place ? region_at(instruction->write.region) : SCRATCH;
    add_load(backend, place, add_read(backend, &instruction->read, place));
    add_alu(backend, instruction->modify, place, fixed(0));
    add_write(backend, &instruction->write, place);
    add_op(backend, OP_SET_NZ, place, fixed(0));
    add_alu(backend, instruction->alu, guest_at(instruction->guest), byte_at(place));
}

static uint16_t flag_at(uint8_t flag) {
    return flag == FLAG_CARRY ? FIELD(cpu.carry) : FIELD(cpu.overflow);
}

static void add_flag_change(Backend *backend, uint8_t flag, bool value) {
    if (flag & (FLAG_CARRY | FLAG_OVERFLOW))
        add_op(backend, OP_LOAD, flag_at(flag), fixed(value));
    else
        add_op(backend, value ? OP_OR : OP_AND, FIELD(cpu.modes), fixed(value ? flag : ~flag));
}

static Op *add_branch(Backend *backend, const Instruction *instruction) {
    uint8_t flag = instruction->flag;
    bool on_nz = flag & (FLAG_ZERO | FLAG_NEGATIVE);
    uint16_t tested = !on_nz ? flag_at(flag) : flag == FLAG_ZERO ? UINT8_MAX : NZ_NEGATIVE;
    Op *op = add_flush(backend, on_nz ? OP_BRANCH_ON_NZ : OP_BRANCH_ON_BYTE, tested,
                       instruction->pending);
    op->constant = instruction->flag_value != (flag == FLAG_ZERO);
    return op;
}

static Jump emit(Backend *backend, const Instruction *instruction) {
    backend->instruction = instruction;
    backend->record = 0;
    uint16_t guest = guest_at(instruction->guest);
    if (instruction->exits_if_decimal)
        add_linked_op(backend, OP_EXIT_IF_DECIMAL, 0, fixed(0));
    switch (instruction->action) {
    case DO_NOTHING: break;
    case DO_COMPUTE:
        add_alu(
            backend, instruction->alu, guest,
            add_read(backend, &instruction->read, instruction->alu == ALU_LOAD ? guest : SCRATCH));
        break;
    case DO_STORE: add_write(backend, &instruction->write, guest); break;
    case DO_STORE_A_AND_X:
        add_op(backend, OP_LOAD, SCRATCH, byte_at(FIELD(cpu.a)));
        add_op(backend, OP_AND, SCRATCH, byte_at(FIELD(cpu.x)));
        add_write(backend, &instruction->write, SCRATCH);
        break;
    case DO_STORE_STATUS:
        add_op(backend, OP_PACK_STATUS, SCRATCH, pending_result(instruction->pending.nz));
        add_write(backend, &instruction->write, SCRATCH);
        break;
    case DO_MODIFY: add_modify(backend, instruction); break;
    case DO_SET_FLAG: add_flag_change(backend, instruction->flag, instruction->flag_value); break;
    case DO_BRANCH: return (Jump){(uint8_t *)add_branch(backend, instruction)};
    case DO_CALL: add_linked_op(backend, OP_CALL, 0, fixed(0)); break;
    case DO_RETURN:
    case DO_JUMP_INDIRECT: add_linked_op(backend, OP_COMPUTED_JUMP, 0, fixed(0)); break;
    case DO_INTERPRET: add_linked_op(backend, OP_EXIT, 0, fixed(0)); break;
    }
    if (instruction->next_view)
        add_linked_op(backend, OP_SWITCH_VIEW, 0, fixed(0));
    return (Jump){NULL};
}

/* The first operation is left unused, since no block may be at an offset that small. */
static Backend *create(uint8_t *memory, size_t size, CartridgeMap map) {
    Backend *backend = malloc(sizeof *backend);
    if (!backend)
        return NULL;
    Op *ops = (Op *)memory, *ops_end = ops + size / OPS_SHARE / sizeof *ops;
    Instruction *records = (Instruction *)(memory + size / OPS_SHARE);
    size_t room = (size - size / OPS_SHARE) / sizeof *records;
    *backend = (Backend){memory, ops + 1, ops_end, records, records + room, .map = map};
    return backend;
}

static bool has_room(const Backend *backend, size_t exits) {
    return (size_t)(backend->ops_end - backend->next_op) > INSTRUCTION_OPS + exits &&
           (size_t)(backend->records_end - backend->next_record) > INSTRUCTION_OPS + exits;
}

static void flush(Backend *backend, PendingState pending) {
    if (pending.cycles || pending.instructions || pending.nz != GUEST_NZ)
        add_flush(backend, OP_FLUSH, 0, pending);
}

static uint32_t begin_block(Backend *backend, BlockGuard guard) {
    bool counts = guard.condition == NEEDS_INSTRUCTIONS_LEFT;
    Op *op = add_exit(backend, counts ? OP_GUARD_INSTRUCTIONS : OP_GUARD_CYCLE, guard.pc);
    op->number = (uint16_t)guard.limit;
    return offset_of(backend, op);
}

static Jump jump_always(Backend *backend) {
    return (Jump){(uint8_t *)add_op(backend, OP_JUMP, 0, fixed(0))};
}

static void link_to_block(Backend *backend, Jump jump, uint32_t block) {
    (void)backend;
    ((Op *)jump.site)->link = block;
}

static void link_to_exit(Backend *backend, Jump jump, uint16_t pc) {
    link_to_block(backend, jump, offset_of(backend, add_exit(backend, OP_EXIT, pc)));
}

static void run(const Backend *backend, Board *board, const uint8_t *view, uint32_t block) {
    run_ops(backend->memory, block, backend->map, board, view);
}

const BackendKind PORTABLE_BACKEND = {
    .create = create,
    .has_room = has_room,
    .flush = flush,
    .begin_block = begin_block,
    .emit = emit,
    .jump = jump_always,
    .link_to_block = link_to_block,
    .link_to_exit = link_to_exit,
    .run = run,
};
