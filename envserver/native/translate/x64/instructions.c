#include "instructions.h"

#include "access.h"

/* The registers for A, X and Y always have zeros above their low byte. */
static void load_register(Code *code, Register to, Operand from) {
    if (from.kind == IN_REGISTER)
        x64_move(code, LONG, reg(to), from);
    else
        x64_load(code, BYTE, to, from);
}

/* Moves CARRY into the host's carry flag, and leaves it zero. */
static void carry_to_host(Code *code) {
    x64_shift(code, X_SHR, LONG, reg(CARRY), 1);
}

static void add(Code *code, Register to, Operand operand) {
    carry_to_host(code);
    x64_arithmetic(code, X_ADC, BYTE, reg(to), operand);
    x64_set(code, IF_BELOW, reg(CARRY));
    x64_set(code, IF_OVERFLOW, BOARD_FIELD(machine.cpu.overflow));
}

/* In a subtraction the host's carry is the opposite of the 6507's. */
static void subtract(Code *code, Register from, Operand operand) {
    x64_arithmetic(code, X_CMP, LONG, reg(CARRY), constant(1));
    x64_arithmetic(code, X_SBB, BYTE, reg(from), operand);
    x64_set(code, IF_NOT_BELOW, reg(CARRY));
    x64_set(code, IF_OVERFLOW, BOARD_FIELD(machine.cpu.overflow));
}

static void compare(Code *code, Register compared, Operand operand) {
    load_register(code, NZ, reg(compared));
    x64_arithmetic(code, X_SUB, BYTE, reg(NZ), operand);
    x64_set(code, IF_NOT_BELOW, reg(CARRY));
}

static void test_bits(Code *code, Register tested, Operand operand) {
    load_register(code, NZ, operand);
    x64_test(code, BYTE, reg(NZ), constant(FLAG_OVERFLOW));
    x64_set(code, IF_NOT_ZERO, BOARD_FIELD(machine.cpu.overflow));
    x64_address(code, LONG, RAX, at_sum(NZ, NZ, 0));
    x64_arithmetic(code, X_AND, LONG, reg(RAX), constant(FLAG_NEGATIVE << 1));
    x64_arithmetic(code, X_AND, LONG, reg(NZ), reg(tested));
    x64_arithmetic(code, X_OR, LONG, reg(NZ), reg(RAX));
}

static void shift(Code *code, Shift direction, Register shifted) {
    if (direction == X_RCL || direction == X_RCR)
        carry_to_host(code);
    x64_shift(code, direction, BYTE, reg(shifted), 1);
    x64_set(code, IF_BELOW, reg(CARRY));
}

static void emit_alu(Code *code, AluOperation alu, Register target, Operand operand) {
    switch (alu) {
    case ALU_NONE: break;
    case ALU_LOAD: load_register(code, target, operand); break;
    case ALU_LOAD_A_AND_X:
        load_register(code, REG_A, operand);
        load_register(code, REG_X, reg(REG_A));
        break;
    case ALU_OR: x64_arithmetic(code, X_OR, BYTE, reg(target), operand); break;
    case ALU_AND: x64_arithmetic(code, X_AND, BYTE, reg(target), operand); break;
    case ALU_XOR: x64_arithmetic(code, X_XOR, BYTE, reg(target), operand); break;
    case ALU_ADD: add(code, target, operand); break;
    case ALU_SUBTRACT: subtract(code, target, operand); break;
    case ALU_COMPARE: compare(code, target, operand); break;
    case ALU_TEST_BITS: test_bits(code, target, operand); break;
    case ALU_SHIFT_LEFT: shift(code, X_SHL, target); break;
    case ALU_ROTATE_LEFT: shift(code, X_RCL, target); break;
    case ALU_SHIFT_RIGHT: shift(code, X_SHR, target); break;
    case ALU_ROTATE_RIGHT: shift(code, X_RCR, target); break;
    case ALU_DECREMENT: x64_arithmetic(code, X_SUB, BYTE, reg(target), constant(1)); break;
    case ALU_INCREMENT: x64_arithmetic(code, X_ADD, BYTE, reg(target), constant(1)); break;
    }
}

static void emit_modify(Emitter *emitter) {
    const Instruction *instruction = emitter->instruction;
    Code *code = emitter->code;
    load_register(code, NZ, emit_read(emitter, &instruction->read));
    emit_alu(code, instruction->modify, NZ, constant(0));
    emit_write(emitter, &instruction->write, NZ);
    if (instruction->alu != ALU_NONE) {
        x64_move(code, LONG, reg(RAX), reg(NZ));
        emit_alu(code, instruction->alu, host_register(instruction->guest), reg(RAX));
    }
}

/* Leaves the status register, NV11DIZC, in the low byte of RAX. Display kernels push it on every
 * line, so it is built in few steps: one place too far to the right, and then doubled. The comments
 * show the byte after each step. */
static void pack_flags(Code *code, Register result) {
    static_assert(FLAG_NEGATIVE == 0x80 && FLAG_OVERFLOW == 0x40 && FLAG_ZERO == 0x02 &&
                      FLAG_CARRY == 0x01,
                  "the steps below put each flag in this place");
    /* 0000000N */
    x64_test(code, LONG, reg(result), constant(NZ_NEGATIVE));
    x64_set(code, IF_NOT_ZERO, reg(RAX));
    /* 000000NV */
    x64_arithmetic(code, X_ADD, BYTE, reg(RAX), reg(RAX));
    x64_arithmetic(code, X_OR, BYTE, reg(RAX), BOARD_FIELD(machine.cpu.overflow));
    /* 0NV00000 */
    x64_shift(code, X_SHL, BYTE, reg(RAX), 5);
    /* 0NV1100Z: the comparison sets the host's carry only if the result is zero. */
    x64_arithmetic(code, X_CMP, BYTE, reg(result), constant(1));
    x64_arithmetic(code, X_ADC, BYTE, reg(RAX), constant(FLAGS_ALWAYS_SET >> 1));
    /* NV1100ZC */
    x64_address(code, LONG, RAX, at_scaled(CARRY, RAX, 2, 0));
    /* NV11DIZC */
    x64_arithmetic(code, X_OR, BYTE, reg(RAX), BOARD_FIELD(machine.cpu.modes));
}

static void set_flag(Code *code, uint8_t flag, bool value) {
    if (flag == FLAG_CARRY) {
        x64_move(code, LONG, reg(CARRY), constant(value));
    } else if (flag == FLAG_OVERFLOW) {
        x64_move(code, BYTE, BOARD_FIELD(machine.cpu.overflow), constant(value));
    } else {
        assert(flag == FLAG_DECIMAL || flag == FLAG_INTERRUPT_DISABLE);
        x64_arithmetic(code, value ? X_OR : X_AND, BYTE, BOARD_FIELD(machine.cpu.modes),
                       constant(value ? flag : ~flag));
    }
}

/* Tests one of the 6507's flags. Returns the host's condition that holds if the flag is set. */
static ConditionCode test_flag(Code *code, uint8_t flag) {
    switch (flag) {
    case FLAG_NEGATIVE: x64_test(code, LONG, reg(NZ), constant(NZ_NEGATIVE)); return IF_NOT_ZERO;
    case FLAG_OVERFLOW:
        x64_test(code, BYTE, BOARD_FIELD(machine.cpu.overflow), constant(1));
        return IF_NOT_ZERO;
    case FLAG_CARRY: x64_test(code, BYTE, reg(CARRY), reg(CARRY)); return IF_NOT_ZERO;
    default:
        assert(flag == FLAG_ZERO);
        x64_test(code, BYTE, reg(NZ), reg(NZ));
        return IF_ZERO;
    }
}

static Jump emit_branch(Code *code, const Instruction *instruction) {
    emit_flush(code, instruction->pending);
    ConditionCode if_set = test_flag(code, instruction->flag);
    return (Jump){x64_jump(code, instruction->flag_value ? if_set : x64_opposite(if_set), NULL)};
}

/* Leaves in RCX the offset in RAM of the first stack byte that the instruction uses. */
static void locate_stack(Emitter *emitter) {
    Code *code = emitter->code;
    StackUse stack = emitter->instruction->stack;
    x64_load(code, BYTE, RCX, BOARD_FIELD(machine.cpu.sp));
    x64_arithmetic(code, X_SUB, LONG, reg(RCX), constant(RAM_START - stack.first));
    x64_arithmetic(code, X_CMP, LONG, reg(RCX), constant(RAM_SIZE - stack.count + 1));
    emit_side_exit(emitter, IF_NOT_BELOW);
}

static void move_stack_pointer(Code *code, StackUse stack) {
    if (stack.change)
        x64_arithmetic(code, X_ADD, BYTE, BOARD_FIELD(machine.cpu.sp), constant(stack.change));
}

static void emit_call(Emitter *emitter) {
    const Instruction *instruction = emitter->instruction;
    locate_stack(emitter);
    x64_move(emitter->code, WORD, at_sum(BOARD, RCX, 0), constant(instruction->return_address));
    move_stack_pointer(emitter->code, instruction->stack);
}

/* Jumps to the block for the program counter in RAX. */
static void jump_through_table(Emitter *emitter) {
    const Instruction *instruction = emitter->instruction;
    Code *code = emitter->code;
    assert(instruction->blocks);
    x64_load_pointer(code, RDX, (uintptr_t)instruction->blocks);
    x64_move(code, LONG, reg(RAX), at_scaled(RDX, RAX, sizeof *instruction->blocks, 0));
    x64_arithmetic(code, X_CMP, LONG, reg(RAX), constant(FIRST_BLOCK_OFFSET));
    emit_side_exit(emitter, IF_BELOW);
    move_stack_pointer(code, instruction->stack);
    emit_flush(code, instruction->pending);
    x64_load_pointer(code, RDX, (uintptr_t)emitter->backend->memory);
    x64_arithmetic(code, X_ADD, QUAD, reg(RAX), reg(RDX));
    x64_jump_to(code, RAX);
}

static void emit_return(Emitter *emitter) {
    const Instruction *instruction = emitter->instruction;
    Code *code = emitter->code;
    locate_stack(emitter);
    x64_load(code, WORD, RAX, at_sum(BOARD, RCX, instruction->stack.count - WORD));
    x64_arithmetic(code, X_ADD, WORD, reg(RAX), constant(1));
    x64_address(code, LONG, RCX, at(RAX, -(int32_t)instruction->unsafe_return_offset));
    x64_test(code, LONG, reg(RCX), constant(VIEW_SIZE - 1));
    emit_side_exit(emitter, IF_ZERO);
    jump_through_table(emitter);
}

Jump emit_instruction(Emitter *emitter) {
    const Instruction *instruction = emitter->instruction;
    Code *code = emitter->code;
    Register guest = host_register(instruction->guest);
    if (instruction->exits_if_decimal) {
        x64_test(code, BYTE, BOARD_FIELD(machine.cpu.modes), constant(FLAG_DECIMAL));
        emit_side_exit(emitter, IF_NOT_ZERO);
    }
    switch (instruction->action) {
    case DO_NOTHING: break;
    case DO_COMPUTE:
        emit_alu(code, instruction->alu, guest, emit_read(emitter, &instruction->read));
        break;
    case DO_STORE: emit_write(emitter, &instruction->write, guest); break;
    case DO_STORE_A_AND_X:
        x64_move(code, LONG, reg(RAX), reg(REG_A));
        x64_arithmetic(code, X_AND, LONG, reg(RAX), reg(REG_X));
        emit_write(emitter, &instruction->write, RAX);
        break;
    case DO_STORE_STATUS:
        pack_flags(code, host_register(instruction->pending.nz));
        emit_write(emitter, &instruction->write, RAX);
        break;
    case DO_MODIFY: emit_modify(emitter); break;
    case DO_SET_FLAG: set_flag(code, instruction->flag, instruction->flag_value); break;
    case DO_BRANCH: return emit_branch(code, instruction);
    case DO_CALL: emit_call(emitter); break;
    case DO_RETURN: emit_return(emitter); break;
    case DO_JUMP_INDIRECT:
        assert(instruction->read.kind == ACCESS_DIRECT && instruction->read.region.size >= WORD);
        x64_load(code, WORD, RAX, emit_read(emitter, &instruction->read));
        jump_through_table(emitter);
        break;
    case DO_INTERPRET: emit_side_exit(emitter, ALWAYS); break;
    }
    if (instruction->next_view)
        x64_load_pointer(code, VIEW, (uintptr_t)instruction->next_view);
    return (Jump){NULL};
}
