/* The 6507's arithmetic and flags. */
#ifndef ENVSERVER_ALU_H
#define ENVSERVER_ALU_H

#include "cpu.h"
#include "opcodes.h"

#define ALU __attribute__((always_inline)) static inline

/* What ANE and LXA find on the processor's inner bus. */
enum { STRAY_BITS = 0xee };

ALU uint8_t flags_of(const Cpu *cpu) {
    return FLAGS_ALWAYS_SET | cpu->modes | cpu->carry | (cpu->overflow ? FLAG_OVERFLOW : 0) |
           ((uint8_t)cpu->nz ? 0 : FLAG_ZERO) | (cpu->nz & NZ_NEGATIVE ? FLAG_NEGATIVE : 0);
}

ALU void set_flags(Cpu *cpu, uint8_t flags) {
    cpu->nz = (uint16_t)((flags & FLAG_NEGATIVE) << 1 | !(flags & FLAG_ZERO));
    cpu->carry = flags & FLAG_CARRY;
    cpu->overflow = (flags & FLAG_OVERFLOW) != 0;
    cpu->modes = flags & (FLAG_MASKED | FLAG_DECIMAL);
}

ALU bool holds(const Cpu *cpu, Condition condition) {
    bool flag = condition <= BMI   ? (cpu->nz & NZ_NEGATIVE) != 0
                : condition <= BVS ? cpu->overflow
                : condition <= BCS ? cpu->carry
                                   : !(uint8_t)cpu->nz;
    return flag == (condition & 1);
}

/* Sets N and Z from a result, and returns it. */
ALU uint8_t noted(Cpu *cpu, unsigned result) {
    cpu->nz = (uint8_t)result;
    return (uint8_t)result;
}

ALU int from_decimal(uint8_t digits) {
    return digits / 16 * 10 + digits % 16;
}

/* Digits above 9 can make a number negative, and ALE then reads its table for the other direction.
 */
ALU uint8_t to_decimal(int number) {
    if (number < 0)
        return (uint8_t)from_decimal((uint8_t)number);
    number = (uint8_t)number % 100;
    return (uint8_t)(number / 10 * 16 + number % 10);
}

ALU void set_sum(Cpu *cpu, uint8_t operand, uint8_t sum) {
    cpu->overflow = ((cpu->a ^ sum) & (operand ^ sum)) >> 7;
    cpu->a = noted(cpu, sum);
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
    return noted(cpu, value - operand);
}

ALU void and_rotate(Cpu *cpu, uint8_t operand) {
    uint8_t masked = cpu->a & operand;
    cpu->a = noted(cpu, masked >> 1 | cpu->carry << 7);
    cpu->overflow = (masked ^ cpu->a) >> 6 & 1;
    cpu->carry = masked >> 7;
    if (!(cpu->modes & FLAG_DECIMAL))
        return;
    if ((masked & 0x0f) + (masked & 0x01) > 0x05)
        cpu->a = (cpu->a & 0xf0) | ((cpu->a + 0x06) & 0x0f);
    cpu->carry = (masked & 0xf0) + (masked & 0x10) > 0x50;
    cpu->a += cpu->carry ? 0x60 : 0;
}

/* An operation that only reads, or the second half of one that combines two. */
ALU void use_operand(Cpu *cpu, Operation operation, uint8_t operand) {
    switch (operation) {
    case SLO:
    case ORA: cpu->a = noted(cpu, cpu->a | operand); break;
    case RLA:
    case AND: cpu->a = noted(cpu, cpu->a & operand); break;
    case SRE:
    case EOR: cpu->a = noted(cpu, cpu->a ^ operand); break;
    case RRA:
    case ADC: add(cpu, operand); break;
    case ISB:
    case SBC: subtract(cpu, operand); break;
    case DCP:
    case CMP: compare(cpu, cpu->a, operand); break;
    case CPX: compare(cpu, cpu->x, operand); break;
    case CPY: compare(cpu, cpu->y, operand); break;
    case LDA: cpu->a = noted(cpu, operand); break;
    case LDX: cpu->x = noted(cpu, operand); break;
    case LDY: cpu->y = noted(cpu, operand); break;
    case LAX: cpu->a = cpu->x = noted(cpu, operand); break;
    case LAS: cpu->a = cpu->x = cpu->sp = noted(cpu, cpu->sp & operand); break;
    case LXA: cpu->a = cpu->x = noted(cpu, (cpu->a | STRAY_BITS) & operand); break;
    case ANE: cpu->a = noted(cpu, (cpu->a | STRAY_BITS) & cpu->x & operand); break;
    case SBX: cpu->x = compare(cpu, cpu->a & cpu->x, operand); break;
    case ARR: and_rotate(cpu, operand); break;
    case ANC:
        cpu->a = noted(cpu, cpu->a & operand);
        cpu->carry = cpu->a >> 7;
        break;
    case ASR:
        cpu->carry = cpu->a & operand & 1;
        cpu->a = noted(cpu, (cpu->a & operand) >> 1);
        break;
    case BIT:
        cpu->nz = (uint16_t)((cpu->a & operand) | (operand & FLAG_NEGATIVE) << 1);
        cpu->overflow = operand >> 6 & 1;
        break;
    default: break;
    }
}

/* The first half of an operation that combines two; any other operation itself. */
ALU Operation change_of(Operation operation) {
    return operation >= SLO && operation <= ISB ? operation - SLO + ASL : operation;
}

ALU uint8_t modified(Cpu *cpu, Operation operation, uint8_t value) {
    Operation change = change_of(operation);
    unsigned carried = change == ROL || change == ROR ? cpu->carry : 0;
    switch (change) {
    case ASL:
    case ROL: cpu->carry = value >> 7; return noted(cpu, value << 1 | carried);
    case LSR:
    case ROR: cpu->carry = value & 1; return noted(cpu, value >> 1 | carried << 7);
    case DEC: return noted(cpu, value - 1);
    default: return noted(cpu, value + 1);
    }
}

ALU uint8_t stored(Cpu *cpu, Operation operation, uint16_t address) {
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

ALU void work_registers(Cpu *cpu, Operation operation) {
    switch (operation) {
    case DEX: cpu->x = noted(cpu, cpu->x - 1); break;
    case DEY: cpu->y = noted(cpu, cpu->y - 1); break;
    case INX: cpu->x = noted(cpu, cpu->x + 1); break;
    case INY: cpu->y = noted(cpu, cpu->y + 1); break;
    case TAX: cpu->x = noted(cpu, cpu->a); break;
    case TAY: cpu->y = noted(cpu, cpu->a); break;
    case TXA: cpu->a = noted(cpu, cpu->x); break;
    case TYA: cpu->a = noted(cpu, cpu->y); break;
    case TSX: cpu->x = noted(cpu, cpu->sp); break;
    case TXS: cpu->sp = cpu->x; break;
    case CLC: cpu->carry = false; break;
    case SEC: cpu->carry = true; break;
    case CLV: cpu->overflow = false; break;
    case CLI: cpu->modes &= ~FLAG_MASKED; break;
    case SEI: cpu->modes |= FLAG_MASKED; break;
    case CLD: cpu->modes &= ~FLAG_DECIMAL; break;
    case SED: cpu->modes |= FLAG_DECIMAL; break;
    default: break;
    }
}

#endif
