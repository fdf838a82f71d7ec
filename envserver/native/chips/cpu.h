/* The 6507 as ALE runs it: an instruction's cycles pass before its accesses, and it makes almost no
 * idle ones. This is the interpreter, which can run anything; translate/ runs most things faster.
 */
#ifndef ENVSERVER_CPU_H
#define ENVSERVER_CPU_H

#include <stdint.h>

enum { NZ_NEGATIVE = 0x180, STACK_PAGE = 0x100 };
enum {
    FLAG_CARRY = 0x01,
    FLAG_ZERO = 0x02,
    FLAG_MASKED = 0x04,
    FLAG_DECIMAL = 0x08,
    FLAGS_ALWAYS_SET = 0x30,
    FLAG_OVERFLOW = 0x40,
    FLAG_NEGATIVE = 0x80,
};

typedef struct {
    uint16_t pc;
    uint16_t nz; /* the last result: zero if its low byte is, negative if it has NZ_NEGATIVE bits */
    uint8_t a, x, y, sp;
    uint8_t carry, overflow; /* 0 or 1 */
    uint8_t modes;           /* FLAG_MASKED and FLAG_DECIMAL */
    uint8_t jammed;          /* an opcode that is no instruction has stopped it until a reset */
} Cpu;

struct Board;

void cpu_reset(struct Board *board);

/* Runs while the board does. */
void cpu_run(struct Board *board);

/* Runs one instruction, after any idle laps of a loop that it begins, and then any that are not in
 * plain ROM. */
void cpu_run_to_rom(struct Board *board);

/* Gives equal flags equal bytes. */
void cpu_tidy(Cpu *cpu);

#endif
