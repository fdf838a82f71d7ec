#include "ops.h"

#define INLINE __attribute__((always_inline)) static inline
#define RARELY(condition) __builtin_expect(condition, 0)

static_assert(offsetof(Board, machine.ram) == 0, "an offset in RAM is also one in the board");

/* What the compiler should keep in registers. */
typedef struct {
    Board *board;
    const uint8_t *view;
    Write *log;
    uint32_t cycle;
    int32_t left; /* instructions */
    unsigned nz;
} Run;

INLINE bool in_range(AddressRange range, unsigned address) {
    return ((address - range.start) & range.mask) < range.size;
}

INLINE uint8_t guest_register(const Run *run, GuestRegister guest) {
    const Cpu *cpu = &run->board->machine.cpu;
    return guest == GUEST_A ? cpu->a : guest == GUEST_X ? cpu->x : cpu->y;
}

INLINE unsigned pointer_at(const Board *board, unsigned offset) {
    return board->machine.ram[offset] | board->machine.ram[offset + 1] << 8;
}

/* Writes are never left pending here. */
INLINE void flush_pending(Run *run, PendingState pending) {
    run->cycle += pending.cycles;
    run->left -= pending.instructions;
    if (pending.nz != GUEST_NZ)
        run->nz = guest_register(run, pending.nz);
}

INLINE void flush_op(Run *run, const Op *op) {
    run->cycle += op->cycles;
    run->left -= op->number;
    unsigned result = ((const uint8_t *)run->board)[op->from];
    run->nz = op->mask ? result : run->nz;
}

/* Accesses. Those that return false have had no effect, and need the side exit. */

INLINE Board *board_at_access(const Run *run, const Op *op) {
    run->board->machine.cycle = run->cycle + op->cycles;
    run->board->video.log_end = run->log;
    return run->board;
}

INLINE bool find_operand(const Run *run, const Access *access, unsigned *address, uint8_t *bus) {
    ComputedAddress computed = access->address;
    unsigned index = guest_register(run, computed.index), pointer = computed.base;
    *address = computed.form == ABSOLUTE_INDEXED ? pointer + index : (uint8_t)(pointer + index);
    *bus = access->bus;
    if (computed.form == INDEXED_INDIRECT) {
        pointer = *address - RAM_START;
        if (pointer >= RAM_SIZE - 1)
            return false;
        index = 0;
    } else if (computed.form != INDIRECT_INDEXED) {
        return true;
    }
    *address = pointer_at(run->board, pointer) + index;
    *bus = run->board->machine.ram[pointer + 1];
    return true;
}

INLINE bool read_operand(Run *run, const Op *op, const Access *access, AddressRange hotspots) {
    Board *board = run->board;
    unsigned address = access->number;
    uint8_t bus = access->bus;
    if (access->kind == ACCESS_INPUT) {
        address += INPUT_START;
    } else if (access->kind == ACCESS_PULL) {
        bus = board_read(board_at_access(run, op), board->machine.cpu.sp, bus);
        address = ++board->machine.cpu.sp;
    } else if (access->kind != ACCESS_BUS) {
        if (!find_operand(run, access, &address, &bus) || in_range(hotspots, address) ||
            (access->kind == ACCESS_COMPUTED_RAM && !is_ram(address)))
            return false;
        run->cycle += access->address.page_cross_costs &&
                      (uint8_t)address < guest_register(run, access->address.index);
    }
    ((uint8_t *)board)[op->to] = board_read(board_at_access(run, op), address, bus);
    return true;
}

INLINE bool write_operand(Run *run, const Op *op, const Access *access, uint8_t value) {
    Machine *machine = &run->board->machine;
    unsigned address = access->kind == ACCESS_PUSH ? machine->cpu.sp : access->number;
    uint8_t bus;
    if (access->kind == ACCESS_BUS) {
        board_write(board_at_access(run, op), address, value, true);
        return true;
    }
    if (access->kind == ACCESS_VBLANK) {
        if ((value & VBLANK_GROUNDS_PADDLES) != machine->timing.grounded)
            return false;
        *run->log++ = board_logged_write(run->board, run->cycle + op->cycles, VBLANK, value);
        return true;
    }
    if (access->kind != ACCESS_PUSH && !find_operand(run, access, &address, &bus))
        return false;
    if (is_ram(address))
        machine->ram[address % RAM_SIZE] = value;
    else if (is_tia(address) && access->may_log &&
             address % TIA_REGISTERS >= FIRST_PASSIVE_REGISTER)
        *run->log++ =
            board_logged_write(run->board, run->cycle + op->cycles, address % TIA_REGISTERS, value);
    else
        return false;
    machine->cpu.sp -= access->kind == ACCESS_PUSH;
    return true;
}

/* Arithmetic */

INLINE uint8_t sum_with_carry(Cpu *cpu, unsigned augend, unsigned addend) {
    unsigned sum = augend + addend + cpu->carry;
    cpu->overflow = ((augend ^ sum) & (addend ^ sum)) >> 7 & 1;
    cpu->carry = sum >> 8;
    return (uint8_t)sum;
}

INLINE uint8_t status_of(Cpu cpu, unsigned nz) {
    cpu.nz = (uint16_t)nz;
    return pack_status(&cpu);
}

/* Control */

/* The offset in RAM of the first stack byte that the instruction uses, or -1 if not all are there.
 */
INLINE int stack_in_ram(const Cpu *cpu, StackUse stack) {
    int first = cpu->sp + stack.first - RAM_START;
    return first >= 0 && first + stack.count <= RAM_SIZE ? first : -1;
}

INLINE bool push_return(Board *board, const Instruction *call) {
    int first = stack_in_ram(&board->machine.cpu, call->stack);
    if (first < 0)
        return false;
    board->machine.ram[first] = (uint8_t)call->return_address;
    board->machine.ram[first + 1] = call->return_address >> 8;
    board->machine.cpu.sp += call->stack.change;
    return true;
}

/* For a return or an indirect jump. Returns NO_BLOCK, with no effect, if the side exit is needed.
 */
INLINE uint32_t computed_jump(Run *run, const Instruction *jump) {
    Cpu *cpu = &run->board->machine.cpu;
    bool returns = jump->action == DO_RETURN;
    int first = returns ? stack_in_ram(cpu, jump->stack) : (int)jump->read.region.offset;
    if (first < 0)
        return NO_BLOCK;
    uint16_t pc = pointer_at(run->board, returns ? first + jump->stack.count - 2 : first) + returns;
    if ((returns && pc % VIEW_SIZE == jump->unsafe_return_offset) ||
        jump->blocks[pc] < FIRST_BLOCK_OFFSET)
        return NO_BLOCK;
    cpu->sp += jump->stack.change;
    flush_pending(run, jump->pending);
    return jump->blocks[pc];
}

INLINE void take_side_exit(Run *run, const Instruction *instruction) {
    Board *board = run->board;
    flush_pending(run, instruction->before);
    board->machine.cpu.pc = instruction->pc;
    board->machine.cpu.nz = (uint16_t)run->nz;
    board->machine.cycle = run->cycle;
    board->instructions_left = run->left;
    board->video.log_end = run->log;
}

#define OPERAND ((bytes[op->from] & op->mask) | op->constant)
#define TO bytes[op->to]
#define INSTRUCTION ((const Instruction *)(memory + op->link))
#define NEXT goto *handlers[(++op)->kind]
#define GO_TO(offset) goto *handlers[(op = (const Op *)(memory + (offset)))->kind]

/* Each handler ends by jumping to that of the next operation. */
void run_ops(const uint8_t *memory, uint32_t block, CartridgeMap map, Board *board,
             const uint8_t *view) {
    static const void *const handlers[] = {
        [OP_LOAD] = &&load,
        [OP_OR] = &&bitwise_or,
        [OP_AND] = &&bitwise_and,
        [OP_XOR] = &&bitwise_xor,
        [OP_ADD] = &&add,
        [OP_SUBTRACT] = &&subtract,
        [OP_COUNT] = &&count,
        [OP_SHIFT_LEFT] = &&shift_left,
        [OP_SHIFT_RIGHT] = &&shift_right,
        [OP_COMPARE] = &&compare,
        [OP_TEST_BITS] = &&test_bits,
        [OP_SET_NZ] = &&set_nz,
        [OP_PACK_STATUS] = &&pack_status,
        [OP_LOAD_VIEW] = &&load_view,
        [OP_LOAD_VIEW_INDEXED] = &&load_view_indexed,
        [OP_LOAD_BOARD_INDEXED] = &&load_board_indexed,
        [OP_LOAD_POINTER] = &&load_pointer,
        [OP_READ] = &&read,
        [OP_STORE_INDEXED] = &&store_indexed,
        [OP_WRITE] = &&write,
        [OP_LOG] = &&log,
        [OP_WSYNC] = &&wsync,
        [OP_FLUSH] = &&flush,
        [OP_BRANCH_ON_NZ] = &&branch_on_nz,
        [OP_BRANCH_ON_BYTE] = &&branch_on_byte,
        [OP_JUMP] = &&jump,
        [OP_GUARD_CYCLE] = &&guard_cycle,
        [OP_GUARD_INSTRUCTIONS] = &&guard_instructions,
        [OP_EXIT_IF_DECIMAL] = &&exit_if_decimal,
        [OP_EXIT] = &&side_exit,
        [OP_CALL] = &&call,
        [OP_COMPUTED_JUMP] = &&jump_computed,
        [OP_SWITCH_VIEW] = &&switch_view,
    };
    Cpu *cpu = &board->machine.cpu;
    uint8_t *bytes = (uint8_t *)board;
    Run run = {board,  view, board->video.log_end, board->machine.cycle, board->instructions_left,
               cpu->nz};
    const Op *op;
    unsigned value;
    GO_TO(block);

load:
    TO = OPERAND;
    NEXT;
bitwise_or:
    TO |= OPERAND;
    NEXT;
bitwise_and:
    TO &= OPERAND;
    NEXT;
bitwise_xor:
    TO ^= OPERAND;
    NEXT;
add:
    TO = sum_with_carry(cpu, TO, OPERAND);
    NEXT;
subtract:
    TO = sum_with_carry(cpu, TO, OPERAND ^ UINT8_MAX);
    NEXT;
count:
    TO += op->constant;
    NEXT;
shift_left:
    value = TO << 1 | OPERAND;
    cpu->carry = value >> 8, TO = (uint8_t)value;
    NEXT;
shift_right:
    value = OPERAND << 8 | TO;
    cpu->carry = value & 1, TO = (uint8_t)(value >> 1);
    NEXT;
compare:
    value = TO + (OPERAND ^ UINT8_MAX) + 1;
    cpu->carry = value >> 8, run.nz = (uint8_t)value;
    NEXT;
test_bits:
    value = OPERAND;
    run.nz = (TO & value) | (value & FLAG_NEGATIVE) << 1;
    cpu->overflow = (value & FLAG_OVERFLOW) != 0;
    NEXT;
set_nz:
    run.nz = TO;
    NEXT;
pack_status:
    TO = status_of(*cpu, op->mask ? bytes[op->from] : run.nz);
    NEXT;

load_view:
    TO = run.view[op->from];
    NEXT;
load_view_indexed:
    if (RARELY(bytes[op->index] >= op->number))
        goto read;
    TO = run.view[op->from + bytes[op->index]];
    NEXT;
load_board_indexed:
    if (RARELY(bytes[op->index] >= op->number))
        goto read;
    TO = bytes[op->from + bytes[op->index]];
    NEXT;
load_pointer:
    value = pointer_at(board, op->from) + cpu->y;
    if (RARELY((uint8_t)value < cpu->y || !in_range(INSTRUCTION->read.rom, value)))
        goto read;
    TO = run.view[value % VIEW_SIZE];
    NEXT;
read:
    if (read_operand(&run, op, &INSTRUCTION->read, map.hotspots))
        NEXT;
    goto side_exit;

store_indexed:
    if (RARELY(bytes[op->index] >= op->number))
        goto write;
    bytes[op->to + bytes[op->index]] = OPERAND;
    NEXT;
write:
    if (write_operand(&run, op, &INSTRUCTION->write, OPERAND))
        NEXT;
    goto side_exit;
log:
    value = op->number << WRITE_REGISTER_SHIFT | (bytes[op->from] & op->mask);
    *run.log++ = (run.cycle + op->cycles) << WRITE_CYCLE_SHIFT | value;
    NEXT;
wsync:
    board->video.last_access = run.cycle += op->cycles;
    run.cycle = (run.cycle + LINE_CYCLES - 1) / LINE_CYCLES * LINE_CYCLES;
    NEXT;

flush:
    flush_op(&run, op);
    NEXT;
branch_on_nz:
    flush_op(&run, op);
    if (((run.nz & op->to) != 0) == op->constant)
        GO_TO(op->link);
    NEXT;
branch_on_byte:
    flush_op(&run, op);
    if (TO == op->constant)
        GO_TO(op->link);
    NEXT;
jump:
    GO_TO(op->link);
guard_cycle:
    if (RARELY(run.cycle >= op->number))
        goto side_exit;
    NEXT;
guard_instructions:
    if (RARELY(run.left < op->number))
        goto side_exit;
    NEXT;
exit_if_decimal:
    if (RARELY(cpu->modes & FLAG_DECIMAL))
        goto side_exit;
    NEXT;
call:
    if (push_return(board, INSTRUCTION))
        NEXT;
    goto side_exit;
jump_computed:
    if ((value = computed_jump(&run, INSTRUCTION)) == NO_BLOCK)
        goto side_exit;
    GO_TO(value);
switch_view:
    run.view = INSTRUCTION->next_view;
    NEXT;

side_exit:
    take_side_exit(&run, INSTRUCTION);
}
