#include "lower.h"

#include "../../chips/cpu.h"
#include "classify.h"

/* What each operation does to a register. For an undocumented read-modify-write, this is its second
 * half. Operations that are not listed do nothing. */
static const struct {
    AluOperation alu;
    GuestRegister guest;
} EFFECTS[OPERATIONS] = {
    [LDA] = {ALU_LOAD, GUEST_A},      [LDX] = {ALU_LOAD, GUEST_X},
    [LDY] = {ALU_LOAD, GUEST_Y},      [LAX] = {ALU_LOAD_A_AND_X, GUEST_X},
    [ORA] = {ALU_OR, GUEST_A},        [SLO] = {ALU_OR, GUEST_A},
    [AND] = {ALU_AND, GUEST_A},       [RLA] = {ALU_AND, GUEST_A},
    [EOR] = {ALU_XOR, GUEST_A},       [SRE] = {ALU_XOR, GUEST_A},
    [ADC] = {ALU_ADD, GUEST_A},       [RRA] = {ALU_ADD, GUEST_A},
    [SBC] = {ALU_SUBTRACT, GUEST_A},  [ISB] = {ALU_SUBTRACT, GUEST_A},
    [CMP] = {ALU_COMPARE, GUEST_A},   [DCP] = {ALU_COMPARE, GUEST_A},
    [CPX] = {ALU_COMPARE, GUEST_X},   [CPY] = {ALU_COMPARE, GUEST_Y},
    [DEX] = {ALU_DECREMENT, GUEST_X}, [DEY] = {ALU_DECREMENT, GUEST_Y},
    [INX] = {ALU_INCREMENT, GUEST_X}, [INY] = {ALU_INCREMENT, GUEST_Y},
    [BIT] = {ALU_TEST_BITS, GUEST_A},
};

static AluOperation modification_of(Operation operation) {
    switch (modify_step_of(operation)) {
    case ASL: return ALU_SHIFT_LEFT;
    case ROL: return ALU_ROTATE_LEFT;
    case LSR: return ALU_SHIFT_RIGHT;
    case ROR: return ALU_ROTATE_RIGHT;
    case DEC: return ALU_DECREMENT;
    default: assert(modify_step_of(operation) == INC); return ALU_INCREMENT;
    }
}

static Instruction interpreted(void) {
    return (Instruction){.action = DO_INTERPRET};
}

static Instruction compute(AluOperation alu, GuestRegister guest, Access operand) {
    return (Instruction){.action = DO_COMPUTE, .alu = alu, .guest = guest, .read = operand};
}

static Instruction transfer(GuestRegister from, GuestRegister to) {
    return compute(ALU_LOAD, to, (Access){.kind = ACCESS_REGISTER, .number = from});
}

static Instruction store(GuestRegister guest, Access destination) {
    return (Instruction){.action = DO_STORE, .guest = guest, .write = destination};
}

static Instruction set_flag(uint8_t flag, bool value) {
    return (Instruction){.action = DO_SET_FLAG, .flag = flag, .flag_value = value};
}

static Instruction lower_implied(const Fetched *fetched) {
    Operation operation = fetched->operation;
    const Access none = {.kind = ACCESS_NONE}, stack_pointer = {.kind = ACCESS_STACK_POINTER};
    const Access push = {.kind = ACCESS_PUSH,
                         .may_log = !fetched->key.overtime,
                         .logged_bits = fetched->rom->logged_bits};
    const Access pull = {.kind = ACCESS_PULL, .bus = fetched->opcode};
    switch (operation) {
    case ASL:
    case ROL:
    case LSR:
    case ROR: return compute(modification_of(operation), GUEST_A, none);
    case DEX:
    case DEY:
    case INX:
    case INY: return compute(EFFECTS[operation].alu, EFFECTS[operation].guest, none);
    case TAX: return transfer(GUEST_A, GUEST_X);
    case TAY: return transfer(GUEST_A, GUEST_Y);
    case TXA: return transfer(GUEST_X, GUEST_A);
    case TYA: return transfer(GUEST_Y, GUEST_A);
    case TSX: return compute(ALU_LOAD, GUEST_X, stack_pointer);
    case TXS: return store(GUEST_X, stack_pointer);
    case CLC: return set_flag(FLAG_CARRY, false);
    case SEC: return set_flag(FLAG_CARRY, true);
    case CLV: return set_flag(FLAG_OVERFLOW, false);
    case CLI: return set_flag(FLAG_INTERRUPT_DISABLE, false);
    case SEI: return set_flag(FLAG_INTERRUPT_DISABLE, true);
    case CLD: return set_flag(FLAG_DECIMAL, false);
    case SED: return set_flag(FLAG_DECIMAL, true);
    case PHA: return store(GUEST_A, push);
    case PHP: return (Instruction){.action = DO_STORE_STATUS, .write = push};
    case PLA: return compute(ALU_LOAD, GUEST_A, pull);
    default: assert(operation == NOP); return (Instruction){.action = DO_NOTHING};
    }
}

static Instruction lower_memory_access(const Fetched *fetched) {
    Operation operation = fetched->operation;
    if (!can_translate_access(fetched))
        return interpreted();
    switch (operation) {
    case STA: return store(GUEST_A, classify_write(fetched));
    case STX: return store(GUEST_X, classify_write(fetched));
    case STY: return store(GUEST_Y, classify_write(fetched));
    case SAX: return (Instruction){.action = DO_STORE_A_AND_X, .write = classify_write(fetched)};
    default: break;
    }
    AluOperation alu = EFFECTS[operation].alu;
    Instruction instruction = compute(alu, EFFECTS[operation].guest, classify_read(fetched));
    instruction.exits_if_decimal = alu == ALU_ADD || alu == ALU_SUBTRACT;
    if (modifies(operation)) {
        instruction.action = DO_MODIFY;
        instruction.modify = modification_of(operation);
        instruction.write = classify_write(fetched);
    }
    return instruction;
}

/* Gives an instruction its target, unless the code there cannot be translated. */
static Instruction with_target(const Fetched *fetched, uint16_t pc, Instruction instruction) {
    instruction.target = (BlockKey){pc, fetched->key.mapping, fetched->key.overtime};
    return can_translate(fetched->rom, instruction.target) ? instruction : interpreted();
}

static Instruction lower_branch(const Fetched *fetched) {
    Condition condition = condition_of(fetched->opcode);
    Instruction branch = {
        .action = DO_BRANCH,
        .flag = flag_tested_by(condition),
        .flag_value = branches_if_set(condition),
    };
    return with_target(fetched, fetched->next_pc + (int8_t)fetched->operand, branch);
}

static Instruction lower_call(const Fetched *fetched) {
    Instruction call = {
        .action = DO_CALL,
        .stack = {.first = -1, .count = 2, .change = -2},
        .return_address = fetched->next_pc - 1,
    };
    return with_target(fetched, fetched->operand, call);
}

/* A return also reads the byte at the stack pointer, and the byte before its target. Neither read
 * may have a side effect, so the target cannot be the first byte of plain ROM. */
static Instruction lower_return(const Fetched *fetched) {
    return (Instruction){
        .action = DO_RETURN,
        .stack = {.first = 0, .count = 3, .change = 2},
        .unsafe_return_offset = fetched->rom->plain_start,
    };
}

static Instruction lower_jump(const Fetched *fetched) {
    if (fetched->mode != INDIRECT)
        return with_target(fetched, fetched->operand, (Instruction){.action = DO_NOTHING});
    if (!can_translate_access(fetched))
        return interpreted();
    return (Instruction){.action = DO_JUMP_INDIRECT, .read = classify_read(fetched)};
}

static Instruction lower_operation(const Fetched *fetched) {
    switch (fetched->operation) {
        /* clang-format off */
    /* These are too rare to be worth translating. */
    case LAS: case ANC: case ASR: case ARR: case ANE: case LXA: case SBX:
    case SHA: case SHS: case SHX: case SHY: case PLP: case BRK: case RTI: case JAM:
        return interpreted();
    /* clang-format on */
    case BRANCH: return lower_branch(fetched);
    case JSR: return lower_call(fetched);
    case RTS: return lower_return(fetched);
    case JMP: return lower_jump(fetched);
    default:
        return fetched->mode == IMPLIED ? lower_implied(fetched) : lower_memory_access(fetched);
    }
}

Instruction lower_instruction(const Fetched *fetched) {
    Instruction instruction = lower_operation(fetched);
    instruction.pc = fetched->key.pc;
    return instruction;
}
