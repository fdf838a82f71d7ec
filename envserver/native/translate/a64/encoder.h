/* Encodes the few AArch64 instructions that the translator needs. Operations are on the low 32 bits
 * of their registers, and clear the rest, unless their names say that they are on pointers. */
#ifndef ENVSERVER_A64_ENCODER_H
#define ENVSERVER_A64_ENCODER_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Number 31 is the stack pointer in an address, and otherwise zero. The encoder itself changes
 * SPARE, to hold a constant that does not fit in an instruction. */
typedef uint32_t Register;
enum { SPARE = 16, LINK = 30, ZERO = 31, STACK = 31 };

/* The values of these three enums are the processor's own encodings. */
typedef enum {
    A_ADD = 0x0b000000,
    A_SUB = 0x4b000000,
    A_SUB_FLAGS = 0x6b000000,
    A_AND = 0x0a000000,
    A_OR = 0x2a000000,
    A_XOR = 0x4a000000,
    A_AND_FLAGS = 0x6a000000,
    A_DIVIDE = 0x1ac00800,
    A_MULTIPLY = 0x1b007c00,
} Operator;
typedef enum { IF_ZERO, IF_NOT_ZERO, IF_NOT_BELOW, IF_BELOW, ALWAYS = 14 } ConditionCode;
typedef enum { BYTE, HALF, WORD, POINTER } Width;

static inline ConditionCode a64_opposite(ConditionCode condition) {
    assert(condition != ALWAYS);
    return condition ^ 1;
}

enum { A64_JUMP_REACH = 1 << 20, A64_OFFSET_LIMIT = 1 << 12 };

/* A buffer of code. The caller makes sure that there is room before it emits an instruction. */
typedef struct {
    uint32_t *next, *end;
} Code;

/* to = left OPERATOR (right << shift) */
void a64_operate(Code *code, Operator operator_, Register to, Register left, Register right,
                 int shift);
/* Not for a division or a multiplication. */
void a64_operate_constant(Code *code, Operator operator_, Register to, Register left,
                          int32_t right);
void a64_move(Code *code, Register to, Register from);
void a64_constant(Code *code, Register to, uint64_t value);
void a64_extract(Code *code, Register to, Register from, int first_bit, int bits);
/* Sets `to` to 1 or 0. */
void a64_set(Code *code, Register to, ConditionCode condition);

void a64_offset_pointer(Code *code, Register to, Register from, int32_t offset);
void a64_index_pointer(Code *code, Register to, Register from, Register index, int shift);

/* An offset is below A64_OFFSET_LIMIT, or below 256 if it is not aligned. */
void a64_load(Code *code, Width width, Register to, Register base, unsigned offset);
void a64_store(Code *code, Width width, Register from, Register base, unsigned offset);
/* The address is base + index * width. */
void a64_load_indexed(Code *code, Width width, Register to, Register base, Register index);
void a64_store_indexed(Code *code, Width width, Register from, Register base, Register index);

/* Returns the jump. If `target` is NULL, pass that to `a64_patch` later. */
uint32_t *a64_jump(Code *code, ConditionCode condition, const uint32_t *target);
void a64_patch(uint32_t *jump, const uint32_t *target);
void a64_jump_to(Code *code, Register target);
void a64_call(Code *code, const uint32_t *target);
void a64_return(Code *code);

static inline void a64_compare(Code *code, Register left, int32_t right) {
    a64_operate_constant(code, A_SUB_FLAGS, ZERO, left, right);
}

static inline void a64_test(Code *code, Register left, int32_t mask) {
    a64_operate_constant(code, A_AND_FLAGS, ZERO, left, mask);
}

#endif
