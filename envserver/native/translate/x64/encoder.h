/* Encodes the few x86-64 instructions that the translator needs. */
#ifndef ENVSERVER_X64_ENCODER_H
#define ENVSERVER_X64_ENCODER_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The values of these four enums are the processor's own encodings. */
/* clang-format off */
typedef enum {
    RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, NO_REGISTER,
} Register;
typedef enum { X_ADD, X_OR, X_ADC, X_SBB, X_AND, X_SUB, X_XOR, X_CMP } Arithmetic;
typedef enum { X_RCL = 2, X_RCR, X_SHL, X_SHR } Shift;
typedef enum {
    IF_OVERFLOW, IF_BELOW = 2, IF_NOT_BELOW, IF_ZERO, IF_NOT_ZERO, IF_SIGN = 8, IF_NOT_SIGN,
    IF_LESS = 12, ALWAYS = 16,
} ConditionCode;
/* clang-format on */

static_assert(R15 == 15 && NO_REGISTER == 16, "NO_REGISTER must set no bit of a REX prefix");
static_assert(X_CMP == 7 && X_SHR == 5 && IF_NOT_ZERO == 5, "the enums must keep their order");

static inline ConditionCode x64_opposite(ConditionCode condition) {
    assert(condition != ALWAYS);
    return condition ^ 1;
}

typedef enum { BYTE = 1, WORD = 2, LONG = 4, QUAD = 8 } Width;

typedef struct {
    enum { IN_REGISTER, IN_MEMORY, CONSTANT } kind;
    Register base, index;
    int scale; /* of the index, as a power of two */
    int32_t number;
} Operand;

static inline Operand reg(Register base) {
    return (Operand){IN_REGISTER, base, NO_REGISTER, 0, 0};
}

static inline Operand at_sum(Register base, Register index, int32_t offset) {
    return (Operand){IN_MEMORY, base, index, 0, offset};
}

/* The memory at base + index * factor + offset. */
static inline Operand at_scaled(Register base, Register index, int factor, int32_t offset) {
    assert(factor == 1 || factor == 2 || factor == 4 || factor == 8);
    return (Operand){IN_MEMORY, base, index, __builtin_ctz(factor), offset};
}

static inline Operand at(Register base, int32_t offset) {
    return at_sum(base, NO_REGISTER, offset);
}

static inline Operand constant(int32_t number) {
    return (Operand){CONSTANT, NO_REGISTER, NO_REGISTER, 0, number};
}

/* A buffer of code. The caller makes sure that there is room before it emits an instruction. */
typedef struct {
    uint8_t *next, *end;
} Code;

static inline size_t x64_room(const Code *code) {
    return (size_t)(code->end - code->next);
}

/* Two operands are never both in memory. */
void x64_move(Code *code, Width width, Operand to, Operand from);
void x64_arithmetic(Code *code, Arithmetic operation, Width width, Operand to, Operand from);
void x64_test(Code *code, Width width, Operand one, Operand register_or_constant);
void x64_shift(Code *code, Shift shift, Width width, Operand operand, int count);

/* Fills a whole register from a BYTE or a WORD, with zeros above. */
void x64_load(Code *code, Width width, Register to, Operand from);
void x64_load_pointer(Code *code, Register to, uintptr_t pointer);
void x64_address(Code *code, Width width, Register to, Operand memory);
void x64_multiply(Code *code, Register product, int32_t factor);
void x64_set(Code *code, ConditionCode condition, Operand byte);
void x64_push(Code *code, Register from);
void x64_pop(Code *code, Register to);

/* Returns the end of the jump. If `target` is NULL, pass that to `x64_patch` later. */
uint8_t *x64_jump(Code *code, ConditionCode condition, const uint8_t *target);
void x64_patch(uint8_t *jump, const uint8_t *target);
void x64_jump_to(Code *code, Register target);
void x64_call(Code *code, const uint8_t *target);
void x64_call_to(Code *code, Register target);
void x64_return(Code *code);

#endif
