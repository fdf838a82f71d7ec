/* Decodes the 6502's opcodes, undocumented ones included.
 *
 * An opcode is three fields, `rrrcccgg`. Within a group, the row mostly picks the operation and the
 * column the addressing mode. For a constant opcode, the compiler folds all of this to constants.
 */
#ifndef ENVSERVER_OPCODES_H
#define ENVSERVER_OPCODES_H

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>

#include "cpu.h"

#define DECODER __attribute__((always_inline)) static inline

/* clang-format off */
typedef enum {
    /* These read their operand, if they have one. */
    ORA, AND, EOR, ADC, LDA, CMP, SBC, LDX, LDY, CPX, CPY, BIT, NOP,
    LAX, LAS, ANC, ASR, ARR, ANE, LXA, SBX,
    /* These write it. */
    STA, STX, STY, SAX, SHA, SHS, SHX, SHY,
    /* These do both. */
    ASL, ROL, LSR, ROR, DEC, INC, SLO, RLA, SRE, RRA, DCP, ISB,
    /* These use only registers. */
    DEY, TAY, INY, INX, TXA, TAX, DEX, TYA, TXS, TSX, CLC, SEC, CLI, SEI, CLV, CLD, SED,
    /* These use the stack or move the program counter. */
    PHP, PLP, PHA, PLA, BRK, JSR, RTI, RTS, JMP, BRANCH, JAM,
} Operation;

typedef enum {
    IMPLIED, IMMEDIATE, ZERO_PAGE, ZERO_PAGE_X, ZERO_PAGE_Y, INDIRECT_X, INDIRECT_Y,
    ABSOLUTE, ABSOLUTE_X, ABSOLUTE_Y, INDIRECT,
} Mode;
/* clang-format on */

/* A branch's row: the flag that it tests, doubled, plus the value on which it is taken. */
typedef enum { BPL, BMI, BVC, BVS, BCC, BCS, BNE, BEQ } Condition;

enum { OPERATIONS = JAM + 1, STORE_ROW = 4, LOAD_ROW = 5, FEWEST_CYCLES = 2 };
enum { SLOW_LAX = 0xa7 }; /* ALE gives this opcode one cycle more than the hardware does */

/* The functions below rely on the order of these enums. */
static_assert(ORA == 0 && STA == SBX + 1 && ASL == SHY + 1 && DEY == ISB + 1 && PHP == SED + 1,
              "each group of operations must start and end as it does here");
static_assert(RLA - SLO == ROL - ASL && SRE - SLO == LSR - ASL && RRA - SLO == ROR - ASL &&
                  DCP - SLO == DEC - ASL && ISB - SLO == INC - ASL && SLO == INC + 1,
              "the combined operations must be in the order of their first halves");
static_assert(ZERO_PAGE_Y == ZERO_PAGE_X + 1 && ABSOLUTE_Y == ABSOLUTE_X + 1,
              "a mode indexed by Y must follow the one indexed by X");
static_assert(ABSOLUTE == INDIRECT_Y + 1 && ABSOLUTE_X > ABSOLUTE && INDIRECT == ABSOLUTE + 3,
              "the modes with two-byte operands must come last");
static_assert(BPL == 0 && BMI == 1 && BVC == 2 && BVS == 3 && BCC == 4 && BCS == 5 && BNE == 6,
              "a condition is the top three bits of its opcode");

DECODER bool only_reads(Operation operation) {
    return operation < STA;
}

DECODER bool only_writes(Operation operation) {
    return operation >= STA && operation < ASL;
}

DECODER bool modifies(Operation operation) {
    return operation >= ASL && operation < DEY;
}

DECODER bool uses_stack_or_jumps(Operation operation) {
    return operation >= PHP;
}

/* The first half of an undocumented read-modify-write. Any other operation is returned as it is. */
DECODER Operation modify_step_of(Operation operation) {
    return operation >= SLO && operation <= ISB ? operation - SLO + ASL : operation;
}

DECODER Condition condition_of(uint8_t opcode) {
    return opcode >> 5;
}

DECODER uint8_t flag_tested_by(Condition condition) {
    static const uint8_t flags[] = {FLAG_NEGATIVE, FLAG_OVERFLOW, FLAG_CARRY, FLAG_ZERO};
    return flags[condition / 2];
}

DECODER bool branches_if_set(Condition condition) {
    return condition % 2;
}

/* What a branch takes beyond `cycles_of` if it is taken: one cycle, or two to another page. */
DECODER int taken_branch_cycles(uint16_t next_pc, uint16_t target) {
    return 1 + (target >> 8 != next_pc >> 8);
}

DECODER Operation operation_of(uint8_t opcode) {
    /* Group 0 is irregular, so it has a table by column and then by row. */
    static const uint8_t control[8][8] = {
        {BRK, JSR, RTI, RTS, NOP, LDY, CPY, CPX},
        {NOP, BIT, NOP, NOP, STY, LDY, CPY, CPX},
        {PHP, PLP, PHA, PLA, DEY, TAY, INY, INX},
        {NOP, BIT, JMP, JMP, STY, LDY, CPY, CPX},
        {BRANCH, BRANCH, BRANCH, BRANCH, BRANCH, BRANCH, BRANCH, BRANCH},
        {NOP, NOP, NOP, NOP, STY, LDY, NOP, NOP},
        {CLC, SEC, CLI, SEI, TYA, CLV, CLD, SED},
        {NOP, NOP, NOP, NOP, SHY, LDY, NOP, NOP},
    };
    static const uint8_t arithmetic[] = {ORA, AND, EOR, ADC, STA, LDA, CMP, SBC};
    static const uint8_t shifts[] = {ASL, ROL, LSR, ROR, STX, LDX, DEC, INC};
    static const uint8_t register_shifts[] = {ASL, ROL, LSR, ROR, TXA, TAX, DEX, NOP};
    static const uint8_t combined[] = {SLO, RLA, SRE, RRA, SAX, LAX, DCP, ISB};
    static const uint8_t combined_immediate[] = {ANC, ANC, ASR, ARR, ANE, LXA, SBX, SBC};
    int row = opcode >> 5, column = opcode >> 2 & 7;
    bool stores = row == STORE_ROW, loads = row == LOAD_ROW;
    switch (opcode & 3) {
    case 0: return control[column][row];
    case 1: return stores && column == 2 ? NOP : arithmetic[row];
    case 2:
        switch (column) {
        case 0: return row < STORE_ROW ? JAM : loads ? LDX : NOP;
        case 2: return register_shifts[row];
        case 4: return JAM;
        case 6: return stores ? TXS : loads ? TSX : NOP;
        default: return stores && column == 7 ? SHX : shifts[row];
        }
    default:
        if (column == 6 && (stores || loads))
            return stores ? SHS : LAS;
        if (stores && (column == 4 || column == 7))
            return SHA;
        return column == 2 ? combined_immediate[row] : combined[row];
    }
}

DECODER Mode mode_of(uint8_t opcode) {
    static const uint8_t modes[2][8] = {
        {IMMEDIATE, ZERO_PAGE, IMPLIED, ABSOLUTE, IMMEDIATE, ZERO_PAGE_X, IMPLIED, ABSOLUTE_X},
        {INDIRECT_X, ZERO_PAGE, IMMEDIATE, ABSOLUTE, INDIRECT_Y, ZERO_PAGE_X, ABSOLUTE_Y,
         ABSOLUTE_X},
    };
    int row = opcode >> 5;
    switch (operation_of(opcode)) {
    case BRK:
    case RTI:
    case RTS:
    case JAM: return IMPLIED;
    case JSR: return ABSOLUTE;
    case JMP: return row & 1 ? INDIRECT : ABSOLUTE;
    default: break;
    }
    Mode mode = modes[opcode & 1][opcode >> 2 & 7];
    bool moves_x = opcode & 2 && (row == STORE_ROW || row == LOAD_ROW);
    return moves_x && (mode == ZERO_PAGE_X || mode == ABSOLUTE_X) ? mode + 1 : mode;
}

DECODER int length_of(Mode mode) {
    return mode == IMPLIED ? 1 : mode < ABSOLUTE ? 2 : 3;
}

/* Without the extra cycles of a taken branch, or of a read that crosses a page. */
DECODER int cycles_of(uint8_t opcode) {
    static const uint8_t to_read[] = {
        [IMPLIED] = 2,    [IMMEDIATE] = 2,  [ZERO_PAGE] = 3, [ZERO_PAGE_X] = 4, [ZERO_PAGE_Y] = 4,
        [INDIRECT_X] = 6, [INDIRECT_Y] = 5, [ABSOLUTE] = 4,  [ABSOLUTE_X] = 4,  [ABSOLUTE_Y] = 4,
    };
    Operation operation = operation_of(opcode);
    Mode mode = mode_of(opcode);
    switch (operation) {
    case PHP:
    case PHA: return 3;
    case PLP:
    case PLA: return 4;
    case JMP: return mode == INDIRECT ? 5 : 3;
    case JSR:
    case RTI:
    case RTS: return 6;
    case BRK: return 7;
    default: break;
    }
    bool may_cross = mode == INDIRECT_Y || mode == ABSOLUTE_X || mode == ABSOLUTE_Y;
    return to_read[mode] + (may_cross && !only_reads(operation)) +
           2 * (modifies(operation) && mode != IMPLIED) + (opcode == SLOW_LAX);
}

#endif
