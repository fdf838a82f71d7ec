/* The 6507's arithmetic and flags. */
#ifndef ENVSERVER_ALU_H
#define ENVSERVER_ALU_H

#include "cpu.h"
#include "opcodes.h"

#define ALU __attribute__((always_inline)) static inline

/* ANE and LXA first OR the accumulator with a constant that varies by chip. This is ALE's. */
enum { MAGIC_CONSTANT = 0xee };

ALU bool branch_taken(const Cpu *cpu, Condition condition) {
    bool is_set;
    switch (flag_tested_by(condition)) {
    case FLAG_NEGATIVE: is_set = cpu->nz & NZ_NEGATIVE; break;
    case FLAG_OVERFLOW: is_set = cpu->overflow; break;
    case FLAG_CARRY: is_set = cpu->carry; break;
    default: is_set = !(uint8_t)cpu->nz;
    }
    return is_set == branches_if_set(condition);
}

/* Sets N and Z from a result, and returns it. */
ALU uint8_t set_nz(Cpu *cpu, unsigned result) {
    cpu->nz = (uint8_t)result;
    return (uint8_t)result;
}

ALU int from_decimal(uint8_t digits) {
    return digits / 16 * 10 + digits % 16;
}

/* Digits above 9 can make a difference negative. ALE then converts it the wrong way, from decimal,
 * and so does this. */
ALU uint8_t to_decimal(int number) {
    if (number < 0)
        return (uint8_t)from_decimal((uint8_t)number);
    number = (uint8_t)number % 100;
    return (uint8_t)(number / 10 * 16 + number % 10);
}

ALU void set_sum(Cpu *cpu, uint8_t operand, uint8_t sum) {
    cpu->overflow = ((cpu->a ^ sum) & (operand ^ sum)) >> 7;
    cpu->a = set_nz(cpu, sum);
}

ALU void add(Cpu *cpu, uint8_t operand) {
    if (cpu->modes & FLAG_DECIMAL) {
        int sum = from_decimal(cpu->a) + from_decimal(operand) + cpu->carry;
        cpu->carry = sum > 99;
        set_sum(cpu, operand, to_decimal(sum));
    } else {
        unsigned sum = cpu->a + operand + cpu->carry;
        cpu->carry = sum > UINT8_MAX;
        set_sum(cpu, operand, (uint8_t)sum);
    }
}

ALU void subtract(Cpu *cpu, uint8_t operand) {
    if (!(cpu->modes & FLAG_DECIMAL)) {
        add(cpu, (uint8_t)~operand);
        return;
    }
    int difference = from_decimal(cpu->a) - from_decimal(operand) - !cpu->carry;
    cpu->carry = cpu->a >= operand + !cpu->carry;
    set_sum(cpu, operand, to_decimal(difference < 0 ? difference + 100 : difference));
}

ALU uint8_t compare(Cpu *cpu, uint8_t value, uint8_t operand) {
    cpu->carry = value >= operand;
    return set_nz(cpu, value - operand);
}

ALU void and_rotate(Cpu *cpu, uint8_t operand) {
    uint8_t masked = cpu->a & operand;
    cpu->a = set_nz(cpu, masked >> 1 | cpu->carry << 7);
    cpu->overflow = (masked ^ cpu->a) >> 6 & 1;
    cpu->carry = masked >> 7;
    if (!(cpu->modes & FLAG_DECIMAL))
        return;
    if ((masked & 0x0f) + (masked & 0x01) > 0x05)
        cpu->a = (cpu->a & 0xf0) | ((cpu->a + 0x06) & 0x0f);
    cpu->carry = (masked & 0xf0) + (masked & 0x10) > 0x50;
    cpu->a += cpu->carry ? 0x60 : 0;
}

/* Performs an operation that only reads, or the second half of an undocumented read-modify-write.
 */
ALU void apply_operand(Cpu *cpu, Operation operation, uint8_t operand) {
    switch (operation) {
    case SLO:
    case ORA: cpu->a = set_nz(cpu, cpu->a | operand); break;
    case RLA:
    case AND: cpu->a = set_nz(cpu, cpu->a & operand); break;
    case SRE:
    case EOR: cpu->a = set_nz(cpu, cpu->a ^ operand); break;
    case RRA:
    case ADC: add(cpu, operand); break;
    case ISB:
    case SBC: subtract(cpu, operand); break;
    case DCP:
    case CMP: compare(cpu, cpu->a, operand); break;
    case CPX: compare(cpu, cpu->x, operand); break;
    case CPY: compare(cpu, cpu->y, operand); break;
    case LDA: cpu->a = set_nz(cpu, operand); break;
    case LDX: cpu->x = set_nz(cpu, operand); break;
    case LDY: cpu->y = set_nz(cpu, operand); break;
    case LAX: cpu->a = cpu->x = set_nz(cpu, operand); break;
    case LAS: cpu->a = cpu->x = cpu->sp = set_nz(cpu, cpu->sp & operand); break;
    case LXA: cpu->a = cpu->x = set_nz(cpu, (cpu->a | MAGIC_CONSTANT) & operand); break;
    case ANE: cpu->a = set_nz(cpu, (cpu->a | MAGIC_CONSTANT) & cpu->x & operand); break;
    case SBX: cpu->x = compare(cpu, cpu->a & cpu->x, operand); break;
    case ARR: and_rotate(cpu, operand); break;
    case ANC:
        cpu->a = set_nz(cpu, cpu->a & operand);
        cpu->carry = cpu->a >> 7;
        break;
    case ASR:
        cpu->carry = cpu->a & operand & 1;
        cpu->a = set_nz(cpu, (cpu->a & operand) >> 1);
        break;
    case BIT:
        cpu->nz = (uint16_t)((cpu->a & operand) | (operand & FLAG_NEGATIVE) << 1);
        cpu->overflow = operand >> 6 & 1;
        break;
    default: break;
    }
}

ALU uint8_t modify(Cpu *cpu, Operation operation, uint8_t value) {
    Operation change = modify_step_of(operation);
    unsigned carried = change == ROL || change == ROR ? cpu->carry : 0;
    switch (change) {
    case ASL:
    case ROL: cpu->carry = value >> 7; return set_nz(cpu, value << 1 | carried);
    case LSR:
    case ROR: cpu->carry = value & 1; return set_nz(cpu, value >> 1 | carried << 7);
    case DEC: return set_nz(cpu, value - 1);
    default: return set_nz(cpu, value + 1);
    }
}

ALU uint8_t value_to_store(Cpu *cpu, Operation operation, uint16_t address) {
    uint8_t next_page = (uint8_t)((address >> 8) + 1);
    switch (operation) {
    case STA: return cpu->a;
    case STX: return cpu->x;
    case STY: return cpu->y;
    case SAX: return cpu->a & cpu->x;
    case SHX: return cpu->x & next_page;
    case SHY: return cpu->y & next_page;
    case SHS: cpu->sp = cpu->a & cpu->x; return cpu->sp & next_page;
    default: return cpu->a & cpu->x & next_page;
    }
}

ALU void execute_implied(Cpu *cpu, Operation operation) {
    switch (operation) {
    case DEX: cpu->x = set_nz(cpu, cpu->x - 1); break;
    case DEY: cpu->y = set_nz(cpu, cpu->y - 1); break;
    case INX: cpu->x = set_nz(cpu, cpu->x + 1); break;
    case INY: cpu->y = set_nz(cpu, cpu->y + 1); break;
    case TAX: cpu->x = set_nz(cpu, cpu->a); break;
    case TAY: cpu->y = set_nz(cpu, cpu->a); break;
    case TXA: cpu->a = set_nz(cpu, cpu->x); break;
    case TYA: cpu->a = set_nz(cpu, cpu->y); break;
    case TSX: cpu->x = set_nz(cpu, cpu->sp); break;
    case TXS: cpu->sp = cpu->x; break;
    case CLC: cpu->carry = false; break;
    case SEC: cpu->carry = true; break;
    case CLV: cpu->overflow = false; break;
    case CLI: cpu->modes &= ~FLAG_INTERRUPT_DISABLE; break;
    case SEI: cpu->modes |= FLAG_INTERRUPT_DISABLE; break;
    case CLD: cpu->modes &= ~FLAG_DECIMAL; break;
    case SED: cpu->modes |= FLAG_DECIMAL; break;
    default: break;
    }
}

#endif
