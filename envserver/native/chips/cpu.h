/* The 6507's registers and flags. interpreter.c and translate/ run its instructions. */
#ifndef ENVSERVER_CPU_H
#define ENVSERVER_CPU_H

#include <stdint.h>

enum { STACK_PAGE = 0x100, RESET_VECTOR = 0xfffc, BREAK_VECTOR = 0xfffe };

/* The bits of the status register. */
enum {
    FLAG_CARRY = 0x01,
    FLAG_ZERO = 0x02,
    FLAG_INTERRUPT_DISABLE = 0x04,
    FLAG_DECIMAL = 0x08,
    FLAGS_ALWAYS_SET = 0x30,
    FLAG_OVERFLOW = 0x40,
    FLAG_NEGATIVE = 0x80,
};

/* The N and Z flags are worked out from the last result when they are needed. Z is set if its low
 * byte is zero, and N if it has either of these bits. The higher bit lets both flags be set. */
enum { NZ_NEGATIVE = FLAG_NEGATIVE | FLAG_NEGATIVE << 1 };

typedef struct {
    uint16_t pc;
    uint16_t nz; /* the last result */
    uint8_t a, x, y, sp;
    uint8_t carry, overflow; /* 0 or 1 */
    uint8_t modes;           /* FLAG_INTERRUPT_DISABLE and FLAG_DECIMAL */
    uint8_t jammed;          /* a JAM opcode has stopped the processor until the next reset */
} Cpu;

__attribute__((always_inline)) static inline uint8_t pack_status(const Cpu *cpu) {
    return FLAGS_ALWAYS_SET | cpu->modes | cpu->carry | (cpu->overflow ? FLAG_OVERFLOW : 0) |
           ((uint8_t)cpu->nz ? 0 : FLAG_ZERO) | (cpu->nz & NZ_NEGATIVE ? FLAG_NEGATIVE : 0);
}

__attribute__((always_inline)) static inline void unpack_status(Cpu *cpu, uint8_t status) {
    cpu->nz = (uint16_t)((status & FLAG_NEGATIVE) << 1 | !(status & FLAG_ZERO));
    cpu->carry = status & FLAG_CARRY;
    cpu->overflow = (status & FLAG_OVERFLOW) != 0;
    cpu->modes = status & (FLAG_INTERRUPT_DISABLE | FLAG_DECIMAL);
}

static inline void cpu_reset(Cpu *cpu, uint16_t pc) {
    *cpu = (Cpu){.pc = pc, .sp = UINT8_MAX};
    unpack_status(cpu, 0);
}

/* Puts the flags in a canonical form, so that equal processors have equal bytes. */
static inline void cpu_normalize_flags(Cpu *cpu) {
    unpack_status(cpu, pack_status(cpu));
}

#endif
