/* Translates what an instruction does to the registers, the flags and the program counter. */
#include "../chips/alu.h"
#include "trace.h"

static void set_register(Trace *trace, Register to, Operand from) {
    if (from.kind == IN_REGISTER)
        x64_move(trace->code, LONG, reg(to), from);
    else
        x64_load(trace->code, BYTE, to, from);
    trace->debt.nz = to;
}

static void change_register(Trace *trace, Arithmetic operation, Register changed, Operand by) {
    x64_arithmetic(trace->code, operation, BYTE, reg(changed), by);
    trace->debt.nz = changed;
}

static void compare_register(Trace *trace, Register compared, Operand with) {
    set_register(trace, NZ, reg(compared));
    change_register(trace, X_SUB, NZ, with);
    x64_set(trace->code, IF_NOT_BELOW, reg(CARRY));
}

/* Moves CARRY into the host's own flag. */
static void take_carry(Trace *trace) {
    x64_shift(trace->code, X_SHR, LONG, reg(CARRY), 1);
}

/* In a subtraction the host's carry is the opposite of the 6507's. */
static void add_or_subtract(Trace *trace, bool subtracts, Operand operand) {
    if (subtracts)
        x64_arithmetic(trace->code, X_CMP, LONG, reg(CARRY), constant(1));
    else
        take_carry(trace);
    change_register(trace, subtracts ? X_SBB : X_ADC, REG_A, operand);
    x64_set(trace->code, subtracts ? IF_NOT_BELOW : IF_BELOW, reg(CARRY));
    x64_set(trace->code, IF_OVERFLOW, BOARD_FIELD(machine.cpu.overflow));
}

static void test_bits(Trace *trace, Operand operand) {
    Code *code = trace->code;
    set_register(trace, NZ, operand);
    x64_test(code, BYTE, reg(NZ), constant(FLAG_OVERFLOW));
    x64_set(code, IF_NOT_ZERO, BOARD_FIELD(machine.cpu.overflow));
    x64_address(code, LONG, RAX, at_sum(NZ, NZ, 0));
    x64_arithmetic(code, X_AND, LONG, reg(RAX), constant(FLAG_NEGATIVE << 1));
    x64_arithmetic(code, X_AND, LONG, reg(NZ), reg(REG_A));
    x64_arithmetic(code, X_OR, LONG, reg(NZ), reg(RAX));
}

static void translate_use(Trace *trace, Operation operation, Operand operand) {
    switch (operation) {
    case SLO:
    case ORA: change_register(trace, X_OR, REG_A, operand); break;
    case RLA:
    case AND: change_register(trace, X_AND, REG_A, operand); break;
    case SRE:
    case EOR: change_register(trace, X_XOR, REG_A, operand); break;
    case RRA:
    case ADC: add_or_subtract(trace, false, operand); break;
    case ISB:
    case SBC: add_or_subtract(trace, true, operand); break;
    case DCP:
    case CMP: compare_register(trace, REG_A, operand); break;
    case CPX: compare_register(trace, REG_X, operand); break;
    case CPY: compare_register(trace, REG_Y, operand); break;
    case BIT: test_bits(trace, operand); break;
    case LDA: set_register(trace, REG_A, operand); break;
    case LDX: set_register(trace, REG_X, operand); break;
    case LDY: set_register(trace, REG_Y, operand); break;
    case LAX:
        set_register(trace, REG_A, operand);
        set_register(trace, REG_X, reg(REG_A));
        break;
    default: break;
    }
}

static void modify_register(Trace *trace, Operation change, Register changed) {
    static const Shift shifts[] = {X_SHL, X_RCL, X_SHR, X_RCR};
    if (change == DEC || change == INC) {
        change_register(trace, change == INC ? X_ADD : X_SUB, changed, constant(1));
        return;
    }
    if (change == ROL || change == ROR)
        take_carry(trace);
    x64_shift(trace->code, shifts[change - ASL], BYTE, reg(changed), 1);
    x64_set(trace->code, IF_BELOW, reg(CARRY));
    trace->debt.nz = changed;
}

static void modify_memory(Trace *trace, Operation operation) {
    Operand place;
    bool in_ram = locate_in_ram(trace, &place);
    set_register(trace, NZ, in_ram ? place : read_operand(trace));
    modify_register(trace, change_of(operation), NZ);
    if (in_ram)
        x64_move(trace->code, BYTE, place, reg(NZ));
    else
        write_operand(trace, NZ);
    if (operation != change_of(operation)) {
        x64_move(trace->code, LONG, reg(RAX), reg(NZ));
        translate_use(trace, operation, reg(RAX));
    }
}

static void translate_store(Trace *trace, Operation operation) {
    const Register sources[] = {REG_A, REG_X, REG_Y, RAX};
    if (operation == SAX) {
        x64_move(trace->code, LONG, reg(RAX), reg(REG_A));
        x64_arithmetic(trace->code, X_AND, LONG, reg(RAX), reg(REG_X));
    }
    write_operand(trace, sources[operation - STA]);
}

static void set_mode(Trace *trace, uint8_t flag, bool on) {
    x64_arithmetic(trace->code, on ? X_OR : X_AND, BYTE, BOARD_FIELD(machine.cpu.modes),
                   constant(on ? flag : ~flag));
}

static void push_flags(Trace *trace) {
    Code *code = trace->code;
    Operand result = reg(trace->debt.nz);
    x64_test(code, LONG, result, constant(NZ_NEGATIVE));
    x64_set(code, IF_NOT_ZERO, reg(RAX));
    x64_arithmetic(code, X_ADD, BYTE, reg(RAX), reg(RAX));
    x64_arithmetic(code, X_OR, BYTE, reg(RAX), BOARD_FIELD(machine.cpu.overflow));
    x64_shift(code, X_SHL, BYTE, reg(RAX), __builtin_ctz(FLAG_OVERFLOW / FLAG_ZERO));
    x64_arithmetic(code, X_CMP, BYTE, result, constant(1));
    x64_arithmetic(code, X_ADC, BYTE, reg(RAX), constant(FLAGS_ALWAYS_SET / FLAG_ZERO));
    x64_address(code, LONG, RAX, (Operand){IN_MEMORY, CARRY, RAX, 1, 0});
    x64_arithmetic(code, X_OR, BYTE, reg(RAX), BOARD_FIELD(machine.cpu.modes));
    push_byte(trace, RAX);
}

static void translate_implied(Trace *trace, Operation operation) {
    Code *code = trace->code;
    switch (operation) {
    case ASL ... ROR: modify_register(trace, operation, REG_A); break;
    case DEX: modify_register(trace, DEC, REG_X); break;
    case DEY: modify_register(trace, DEC, REG_Y); break;
    case INX: modify_register(trace, INC, REG_X); break;
    case INY: modify_register(trace, INC, REG_Y); break;
    case TAX: set_register(trace, REG_X, reg(REG_A)); break;
    case TAY: set_register(trace, REG_Y, reg(REG_A)); break;
    case TXA: set_register(trace, REG_A, reg(REG_X)); break;
    case TYA: set_register(trace, REG_A, reg(REG_Y)); break;
    case TSX: set_register(trace, REG_X, BOARD_FIELD(machine.cpu.sp)); break;
    case TXS: x64_move(code, BYTE, BOARD_FIELD(machine.cpu.sp), reg(REG_X)); break;
    case CLC:
    case SEC: x64_move(code, LONG, reg(CARRY), constant(operation == SEC)); break;
    case CLV: x64_move(code, BYTE, BOARD_FIELD(machine.cpu.overflow), constant(0)); break;
    case CLI:
    case SEI: set_mode(trace, FLAG_MASKED, operation == SEI); break;
    case CLD:
    case SED: set_mode(trace, FLAG_DECIMAL, operation == SED); break;
    case PHA: push_byte(trace, REG_A); break;
    case PHP: push_flags(trace); break;
    case PLA:
        pull_byte(trace, REG_A);
        trace->debt.nz = REG_A;
        break;
    default: break;
    }
}

static Spot spot_at(const Trace *trace, uint16_t pc) {
    return (Spot){pc, trace->spot.mapping, trace->spot.overtime};
}

static uint16_t next_pc(const Trace *trace) {
    return trace->spot.pc + length_of(mode_of(trace->opcode));
}

static uint16_t branch_target(const Trace *trace) {
    return (uint16_t)(next_pc(trace) + (int8_t)trace->operand);
}

/* Pays for the branch as if it were taken, so that taking it is one jump. */
static void translate_branch(Trace *trace) {
    Code *code = trace->code;
    Condition condition = condition_of(trace->opcode);
    uint16_t target = branch_target(trace);
    int extra = 1 + (target >> 8 != next_pc(trace) >> 8);
    trace->debt.cycles += extra;
    pay(trace);
    trace->debt.cycles = -extra;
    switch (condition | 1) {
    case BMI: x64_test(code, LONG, reg(NZ), constant(NZ_NEGATIVE)); break;
    case BVS: x64_test(code, BYTE, BOARD_FIELD(machine.cpu.overflow), constant(1)); break;
    case BCS: x64_test(code, BYTE, reg(CARRY), reg(CARRY)); break;
    default: x64_test(code, BYTE, reg(NZ), reg(NZ));
    }
    bool on_zero = (condition & 1) == (condition >= BNE);
    jump_to_block(trace, on_zero ? IF_ZERO : IF_NOT_ZERO, spot_at(trace, target));
    if (target <= trace->spot.pc)
        want_block(trace->translator, spot_at(trace, next_pc(trace)));
}

/* Leaves the stack pointer's offset in RAM in RCX, less `below`. That many `bytes` from there on
 * must be in RAM. */
static void find_stack(Trace *trace, int below, int bytes) {
    x64_load(trace->code, BYTE, RCX, BOARD_FIELD(machine.cpu.sp));
    x64_arithmetic(trace->code, X_SUB, LONG, reg(RCX), constant(RIOT_BIT + below));
    x64_arithmetic(trace->code, X_CMP, LONG, reg(RCX), constant(RAM_SIZE - bytes + 1));
    bail(trace, IF_NOT_BELOW);
}

static void move_stack(Trace *trace, int by) {
    x64_arithmetic(trace->code, X_ADD, BYTE, BOARD_FIELD(machine.cpu.sp), constant(by));
}

static void translate_call(Trace *trace) {
    find_stack(trace, 1, 2);
    x64_move(trace->code, WORD, at_sum(BOARD, RCX, 0), constant(next_pc(trace) - 1));
    move_stack(trace, -2);
}

/* Jumps to the block for the program counter in RAX, if there is one yet. */
static void jump_by_table(Trace *trace, int pulled) {
    Code *code = trace->code;
    Translator *translator = trace->translator;
    x64_load_pointer(code, RDX, (uintptr_t)blocks_of(translator, trace->spot));
    x64_move(code, LONG, reg(RAX), (Operand){IN_MEMORY, RDX, RAX, 2, 0});
    x64_arithmetic(code, X_CMP, LONG, reg(RAX), constant(BLOCK_WANTED + 1));
    bail(trace, IF_BELOW);
    if (pulled)
        move_stack(trace, pulled);
    pay(trace);
    x64_load_pointer(code, RDX, (uintptr_t)translator->memory);
    x64_arithmetic(code, X_ADD, QUAD, reg(RAX), reg(RDX));
    x64_jump_to(code, RAX);
}

/* A return reads the byte before its target, so that must be plain ROM too. */
static void translate_return(Trace *trace) {
    Code *code = trace->code;
    find_stack(trace, 0, 3);
    x64_load(code, WORD, RAX, at_sum(BOARD, RCX, 1));
    x64_arithmetic(code, X_ADD, WORD, reg(RAX), constant(1));
    x64_address(code, LONG, RCX, at(RAX, -(int32_t)trace->translator->rom->plain_start));
    x64_test(code, LONG, reg(RCX), constant(VIEW_SIZE - 1));
    bail(trace, IF_ZERO);
    jump_by_table(trace, 2);
}

static bool is_supported(const Trace *trace) {
    const Translator *translator = trace->translator;
    switch (operation_of(trace->opcode)) {
    case LAS ... SBX:
    case SHA ... SHY:
    case PLP:
    case BRK:
    case RTI:
    case JAM: return false;
    case BRANCH: return can_translate(translator, spot_at(trace, branch_target(trace)));
    case JSR:
    case JMP:
        if (mode_of(trace->opcode) == INDIRECT)
            return is_ram(trace->operand) && is_ram(trace->operand + 1);
        return can_translate(translator, spot_at(trace, trace->operand));
    default: return can_access(trace);
    }
}

static void fetch_instruction(Trace *trace) {
    const uint8_t *view = rom_view(trace->translator->rom, trace->spot.mapping);
    const uint8_t *bytes = view + trace->spot.pc % VIEW_SIZE;
    trace->opcode = bytes[0];
    trace->operand = length_of(mode_of(bytes[0])) == 3 ? bytes[1] | bytes[2] << 8 : bytes[1];
    trace->next_mapping = trace->spot.mapping;
    trace->debt.cycles += cycles_of(trace->opcode);
    trace->debt.instructions++;
    trace->block_cycles += cycles_of(trace->opcode) + 1;
    trace->block_instructions++;
}

static void translate_in_line(Trace *trace, Operation operation) {
    if (operation == ADC || operation == SBC || operation == RRA || operation == ISB) {
        x64_test(trace->code, BYTE, BOARD_FIELD(machine.cpu.modes), constant(FLAG_DECIMAL));
        bail(trace, IF_NOT_ZERO);
    }
    if (operation == BRANCH)
        translate_branch(trace);
    else if (mode_of(trace->opcode) == IMPLIED)
        translate_implied(trace, operation);
    else if (only_reads(operation))
        translate_use(trace, operation, read_operand(trace));
    else if (only_writes(operation))
        translate_store(trace, operation);
    else
        modify_memory(trace, operation);
    trace->spot.pc = next_pc(trace);
    if (trace->next_mapping != trace->spot.mapping) {
        trace->spot.mapping = trace->next_mapping;
        x64_load_pointer(trace->code, VIEW,
                         (uintptr_t)rom_view(trace->translator->rom, trace->spot.mapping));
        want_block(trace->translator, trace->spot);
    }
}

bool translate_instruction(Trace *trace) {
    fetch_instruction(trace);
    Operation operation = operation_of(trace->opcode);
    if (!is_supported(trace)) {
        bail(trace, ALWAYS);
    } else if (operation == RTS) {
        translate_return(trace);
    } else if (mode_of(trace->opcode) == INDIRECT) {
        x64_load(trace->code, WORD, RAX, at(BOARD, trace->operand % RAM_SIZE));
        jump_by_table(trace, 0);
    } else if (operation == JSR || operation == JMP) {
        if (operation == JSR)
            translate_call(trace);
        trace->spot.pc = trace->operand;
        want_block(trace->translator, trace->spot);
        return true;
    } else {
        translate_in_line(trace, operation);
        return true;
    }
    return false;
}
