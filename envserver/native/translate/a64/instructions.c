#include "instructions.h"

#include "access.h"

/* Arithmetic. None of it changes ADDRESS, and an operand is in VALUE. */

/* TEMP holds a result of nine bits, whose highest is the carry. */
static void split_result(Code *code, Register to) {
    a64_extract(code, CARRY, TEMP, 8, 1);
    a64_extract(code, to, TEMP, 0, 8);
}

/* A sum overflows if its sign differs from that of both its terms. */
static void add_with_carry(Code *code, Register to) {
    a64_operate(code, A_ADD, TEMP, to, VALUE, 0);
    a64_operate(code, A_ADD, TEMP, TEMP, CARRY, 0);
    a64_operate(code, A_XOR, OTHER_TEMP, to, TEMP, 0);
    a64_operate(code, A_XOR, VALUE, VALUE, TEMP, 0);
    a64_operate(code, A_AND, VALUE, VALUE, OTHER_TEMP, 0);
    a64_extract(code, VALUE, VALUE, 7, 1);
    STORE_FIELD(code, VALUE, machine.cpu.overflow);
    split_result(code, to);
}

static void compare_with(Code *code, Register compared) {
    a64_operate(code, A_SUB_FLAGS, NZ, compared, VALUE, 0);
    a64_set(code, CARRY, IF_NOT_BELOW);
    a64_extract(code, NZ, NZ, 0, 8);
}

static void test_bits_of(Code *code, Register tested) {
    a64_extract(code, TEMP, VALUE, __builtin_ctz(FLAG_OVERFLOW), 1);
    STORE_FIELD(code, TEMP, machine.cpu.overflow);
    a64_operate(code, A_AND, NZ, VALUE, tested, 0);
    a64_operate_constant(code, A_AND, TEMP, VALUE, FLAG_NEGATIVE);
    a64_operate(code, A_OR, NZ, NZ, TEMP, 1);
}

/* For both shifts, `incoming` is CARRY or ZERO. */
static void shift_left(Code *code, Register shifted, Register incoming) {
    a64_operate(code, A_OR, TEMP, incoming, shifted, 1);
    split_result(code, shifted);
}

static void shift_right(Code *code, Register shifted, Register incoming) {
    a64_operate(code, A_OR, TEMP, shifted, incoming, 8);
    a64_extract(code, CARRY, TEMP, 0, 1);
    a64_extract(code, shifted, TEMP, 1, 8);
}

static void count(Code *code, Register counted, int change) {
    a64_operate_constant(code, A_ADD, counted, counted, change);
    a64_extract(code, counted, counted, 0, 8);
}

static void apply_alu(Code *code, AluOperation alu, Register target) {
    switch (alu) {
    case ALU_NONE: break;
    case ALU_LOAD: a64_move(code, target, VALUE); break;
    case ALU_LOAD_A_AND_X:
        a64_move(code, REG_A, VALUE);
        a64_move(code, REG_X, VALUE);
        break;
    case ALU_OR: a64_operate(code, A_OR, target, target, VALUE, 0); break;
    case ALU_AND: a64_operate(code, A_AND, target, target, VALUE, 0); break;
    case ALU_XOR: a64_operate(code, A_XOR, target, target, VALUE, 0); break;
    case ALU_ADD: add_with_carry(code, target); break;
    case ALU_SUBTRACT:
        a64_operate_constant(code, A_XOR, VALUE, VALUE, UINT8_MAX);
        add_with_carry(code, target);
        break;
    case ALU_COMPARE: compare_with(code, target); break;
    case ALU_TEST_BITS: test_bits_of(code, target); break;
    case ALU_SHIFT_LEFT: shift_left(code, target, ZERO); break;
    case ALU_ROTATE_LEFT: shift_left(code, target, CARRY); break;
    case ALU_SHIFT_RIGHT: shift_right(code, target, ZERO); break;
    case ALU_ROTATE_RIGHT: shift_right(code, target, CARRY); break;
    case ALU_DECREMENT: count(code, target, -1); break;
    case ALU_INCREMENT: count(code, target, 1); break;
    }
}

static void read_and_compute(Emitter *emitter, Register guest) {
    const Instruction *instruction = emitter->instruction;
    bool loads = instruction->alu == ALU_LOAD;
    a64_emit_read(emitter, &instruction->read, loads ? guest : VALUE);
    if (!loads)
        apply_alu(emitter->code, instruction->alu, guest);
}

static void read_modify_write(Emitter *emitter, Register guest) {
    const Instruction *instruction = emitter->instruction;
    a64_emit_read(emitter, &instruction->read, NZ);
    apply_alu(emitter->code, instruction->modify, NZ);
    a64_emit_write(emitter, &instruction->write, NZ);
    if (instruction->alu != ALU_NONE) {
        a64_move(emitter->code, VALUE, NZ);
        apply_alu(emitter->code, instruction->alu, guest);
    }
}

/* Flags */

/* Returns the host's condition that holds if the flag is set. `result` stands for GUEST_NZ. */
static ConditionCode examine_flag(Code *code, uint8_t flag, Register result) {
    switch (flag) {
    case FLAG_NEGATIVE: a64_test(code, result, NZ_NEGATIVE); return IF_NOT_ZERO;
    case FLAG_CARRY: a64_test(code, CARRY, 1); return IF_NOT_ZERO;
    case FLAG_OVERFLOW:
        LOAD_FIELD(code, TEMP, machine.cpu.overflow);
        a64_test(code, TEMP, 1);
        return IF_NOT_ZERO;
    default:
        assert(flag == FLAG_ZERO);
        a64_test(code, result, UINT8_MAX);
        return IF_ZERO;
    }
}

/* Leaves the status register in VALUE. */
static void gather_flags(Code *code, Register result) {
    static const uint8_t examined[] = {FLAG_ZERO, FLAG_OVERFLOW, FLAG_NEGATIVE};
    static_assert(FLAG_CARRY == 1, "CARRY is already in its place");
    LOAD_FIELD(code, VALUE, machine.cpu.modes);
    a64_operate_constant(code, A_OR, VALUE, VALUE, FLAGS_ALWAYS_SET);
    a64_operate(code, A_OR, VALUE, VALUE, CARRY, 0);
    for (size_t index = 0; index < sizeof examined; index++) {
        a64_set(code, TEMP, examine_flag(code, examined[index], result));
        a64_operate(code, A_OR, VALUE, VALUE, TEMP, __builtin_ctz(examined[index]));
    }
}

static void change_flag(Code *code, uint8_t flag, bool value) {
    if (flag == FLAG_CARRY) {
        a64_constant(code, CARRY, value);
    } else if (flag == FLAG_OVERFLOW) {
        a64_constant(code, TEMP, value);
        STORE_FIELD(code, TEMP, machine.cpu.overflow);
    } else {
        LOAD_FIELD(code, TEMP, machine.cpu.modes);
        a64_operate_constant(code, value ? A_OR : A_AND, TEMP, TEMP, value ? flag : (uint8_t)~flag);
        STORE_FIELD(code, TEMP, machine.cpu.modes);
    }
}

/* Control */

static uint32_t *branch_on_flag(Code *code, const Instruction *instruction) {
    a64_emit_flush(code, instruction->pending);
    ConditionCode if_set = examine_flag(code, instruction->flag, NZ);
    return a64_jump(code, instruction->flag_value ? if_set : a64_opposite(if_set), NULL);
}

/* Leaves in ADDRESS a pointer to the first stack byte that the instruction uses, and in BUS the
 * stack pointer. */
static void find_stack(Emitter *emitter) {
    Code *code = emitter->code;
    StackUse stack = emitter->instruction->stack;
    LOAD_FIELD(code, BUS, machine.cpu.sp);
    a64_operate_constant(code, A_SUB, ADDRESS, BUS, RAM_START - stack.first);
    a64_compare(code, ADDRESS, RAM_SIZE - stack.count + 1);
    a64_side_exit(emitter, IF_NOT_BELOW);
    a64_index_pointer(code, ADDRESS, BOARD, ADDRESS, 0);
}

/* After `find_stack`. */
static void store_stack_pointer(Code *code, StackUse stack) {
    if (stack.change) {
        a64_operate_constant(code, A_ADD, BUS, BUS, stack.change);
        STORE_FIELD(code, BUS, machine.cpu.sp);
    }
}

static void push_return_address(Emitter *emitter) {
    find_stack(emitter);
    a64_constant(emitter->code, TEMP, emitter->instruction->return_address);
    a64_store(emitter->code, HALF, TEMP, ADDRESS, 0);
    store_stack_pointer(emitter->code, emitter->instruction->stack);
}

/* Jumps to the block for the program counter in VALUE. */
static void jump_to_block(Emitter *emitter) {
    const Instruction *instruction = emitter->instruction;
    Code *code = emitter->code;
    static_assert(sizeof *instruction->blocks == 1 << WORD, "an entry is loaded as a WORD");
    a64_constant(code, TEMP, (uintptr_t)instruction->blocks);
    a64_load_indexed(code, WORD, VALUE, TEMP, VALUE);
    a64_compare(code, VALUE, FIRST_BLOCK_OFFSET);
    a64_side_exit(emitter, IF_BELOW);
    store_stack_pointer(code, instruction->stack);
    a64_emit_flush(code, instruction->pending);
    a64_constant(code, TEMP, (uintptr_t)emitter->backend->memory);
    a64_index_pointer(code, TEMP, TEMP, VALUE, 0);
    a64_jump_to(code, TEMP);
}

static void return_from_call(Emitter *emitter) {
    const Instruction *instruction = emitter->instruction;
    Code *code = emitter->code;
    find_stack(emitter);
    a64_load(code, HALF, VALUE, ADDRESS, instruction->stack.count - sizeof(uint16_t));
    a64_operate_constant(code, A_ADD, VALUE, VALUE, 1);
    a64_extract(code, VALUE, VALUE, 0, 16);
    a64_operate_constant(code, A_AND, TEMP, VALUE, VIEW_SIZE - 1);
    a64_compare(code, TEMP, instruction->unsafe_return_offset);
    a64_side_exit(emitter, IF_ZERO);
    jump_to_block(emitter);
}

uint32_t *a64_emit_instruction(Emitter *emitter) {
    const Instruction *instruction = emitter->instruction;
    Code *code = emitter->code;
    Register guest = host_register(instruction->guest);
    if (instruction->exits_if_decimal) {
        LOAD_FIELD(code, TEMP, machine.cpu.modes);
        a64_test(code, TEMP, FLAG_DECIMAL);
        a64_side_exit(emitter, IF_NOT_ZERO);
    }
    switch (instruction->action) {
    case DO_NOTHING: break;
    case DO_COMPUTE: read_and_compute(emitter, guest); break;
    case DO_MODIFY: read_modify_write(emitter, guest); break;
    case DO_STORE: a64_emit_write(emitter, &instruction->write, guest); break;
    case DO_STORE_A_AND_X:
        a64_operate(code, A_AND, VALUE, REG_A, REG_X, 0);
        a64_emit_write(emitter, &instruction->write, VALUE);
        break;
    case DO_STORE_STATUS:
        gather_flags(code, host_register(instruction->pending.nz));
        a64_emit_write(emitter, &instruction->write, VALUE);
        break;
    case DO_SET_FLAG: change_flag(code, instruction->flag, instruction->flag_value); break;
    case DO_BRANCH: return branch_on_flag(code, instruction);
    case DO_CALL: push_return_address(emitter); break;
    case DO_RETURN: return_from_call(emitter); break;
    case DO_JUMP_INDIRECT:
        assert(instruction->read.kind == ACCESS_DIRECT &&
               instruction->read.region.memory == IN_RAM);
        a64_load(code, HALF, VALUE, BOARD, instruction->read.region.offset);
        jump_to_block(emitter);
        break;
    case DO_INTERPRET: a64_side_exit(emitter, ALWAYS); break;
    }
    if (instruction->next_view)
        a64_constant(code, VIEW, (uintptr_t)instruction->next_view);
    return NULL;
}
