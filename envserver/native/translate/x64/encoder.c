#include "encoder.h"

#include <string.h>

enum { REX = 0x40, REX_WIDE = 8, WORD_PREFIX = 0x66, TWO_BYTES = 0x0f00 };

static void put(Code *code, uint64_t value, int size) {
    assert((size_t)size <= x64_room(code));
    memcpy(code->next, &value, size);
    code->next += size;
}

static bool fits_byte(int32_t number) {
    return number == (int8_t)number;
}

static void put_address(Code *code, int field, Operand operand) {
    enum { NO_OFFSET, BYTE_OFFSET, LONG_OFFSET, DIRECT };
    assert(operand.kind != CONSTANT && operand.index != RSP);
    int base = operand.base & 7;
    if (operand.kind == IN_REGISTER) {
        put(code, DIRECT << 6 | field << 3 | base, 1);
        return;
    }
    int form = !operand.number && base != RBP ? NO_OFFSET
               : fits_byte(operand.number)    ? BYTE_OFFSET
                                              : LONG_OFFSET;
    bool has_index = operand.index != NO_REGISTER;
    put(code, form << 6 | field << 3 | (has_index ? RSP : base), 1);
    if (has_index || base == RSP)
        put(code, operand.scale << 6 | (has_index ? operand.index & 7 : RSP) << 3 | base, 1);
    put(code, (uint32_t)operand.number, form == LONG_OFFSET ? 4 : form);
}

/* `field` is a register, or more of the opcode. The low bytes of RSP, RBP, RSI and RDI would need
 * an empty REX prefix, so they cannot be operands. */
static void put_instruction(Code *code, Width width, int opcode, int field, Operand operand) {
    assert(width != BYTE || operand.kind != IN_REGISTER || operand.base < RSP ||
           operand.base > RDI);
    int rex = (width == QUAD ? REX_WIDE : 0) | (field & 8) >> 1 | (operand.index & 8) >> 2 |
              (operand.base & 8) >> 3;
    if (width == WORD)
        put(code, WORD_PREFIX, 1);
    if (rex)
        put(code, REX | rex, 1);
    if (opcode >= TWO_BYTES)
        put(code, opcode >> 8, 1);
    put(code, opcode, 1);
    put_address(code, field & 7, operand);
}

/* For opcodes whose low bit says that the operands are more than a byte. */
static void put_sized(Code *code, Width width, int opcode, int field, Operand operand) {
    put_instruction(code, width, opcode | (width != BYTE), field, operand);
}

/* For opcodes whose next bit says which way the data goes. */
static void put_either_way(Code *code, Width width, int opcode, Operand to, Operand from) {
    assert(from.kind == IN_REGISTER || to.kind == IN_REGISTER);
    if (from.kind == IN_REGISTER)
        put_sized(code, width, opcode, from.base, to);
    else
        put_sized(code, width, opcode | 2, to.base, from);
}

static void put_constant(Code *code, Width width, int32_t number) {
    put(code, (uint32_t)number, width == QUAD ? LONG : width);
}

void x64_move(Code *code, Width width, Operand to, Operand from) {
    if (from.kind != CONSTANT) {
        put_either_way(code, width, 0x88, to, from);
        return;
    }
    put_sized(code, width, 0xc6, 0, to);
    put_constant(code, width, from.number);
}

void x64_arithmetic(Code *code, Arithmetic operation, Width width, Operand to, Operand from) {
    if (from.kind != CONSTANT) {
        put_either_way(code, width, operation << 3, to, from);
        return;
    }
    bool is_short = width != BYTE && fits_byte(from.number);
    put_sized(code, width, is_short ? 0x82 : 0x80, operation, to);
    put_constant(code, is_short ? BYTE : width, from.number);
}

void x64_test(Code *code, Width width, Operand one, Operand other) {
    if (other.kind != CONSTANT) {
        put_sized(code, width, 0x84, other.base, one);
        return;
    }
    put_sized(code, width, 0xf6, 0, one);
    put_constant(code, width, other.number);
}

void x64_shift(Code *code, Shift shift, Width width, Operand operand, int count) {
    put_sized(code, width, count == 1 ? 0xd0 : 0xc0, shift, operand);
    if (count != 1)
        put(code, count, 1);
}

void x64_load(Code *code, Width width, Register to, Operand from) {
    if (from.kind == CONSTANT)
        x64_move(code, LONG, reg(to), from);
    else
        put_instruction(code, LONG, width == BYTE ? 0x0fb6 : 0x0fb7, to, from);
}

/* For opcodes whose low bits name a register. */
static void put_with_register(Code *code, int rex, int opcode, Register operand) {
    if (rex || operand >= R8)
        put(code, REX | rex | operand >> 3, 1);
    put(code, opcode | (operand & 7), 1);
}

void x64_load_pointer(Code *code, Register to, uintptr_t pointer) {
    put_with_register(code, REX_WIDE, 0xb8, to);
    put(code, pointer, QUAD);
}

void x64_address(Code *code, Width width, Register to, Operand memory) {
    put_instruction(code, width, 0x8d, to, memory);
}

void x64_multiply(Code *code, Register product, int32_t factor) {
    put_instruction(code, QUAD, 0x69, product, reg(product));
    put_constant(code, LONG, factor);
}

void x64_set(Code *code, ConditionCode condition, Operand byte) {
    put_instruction(code, BYTE, 0x0f90 | condition, 0, byte);
}

void x64_push(Code *code, Register from) {
    put_with_register(code, 0, 0x50, from);
}

void x64_pop(Code *code, Register to) {
    put_with_register(code, 0, 0x58, to);
}

void x64_patch(uint8_t *jump, const uint8_t *target) {
    assert(target - jump == (int32_t)(target - jump));
    int32_t distance = (int32_t)(target - jump);
    memcpy(jump - sizeof distance, &distance, sizeof distance);
}

static uint8_t *put_target(Code *code, const uint8_t *target) {
    put(code, 0, LONG);
    if (target)
        x64_patch(code->next, target);
    return code->next;
}

uint8_t *x64_jump(Code *code, ConditionCode condition, const uint8_t *target) {
    if (condition != ALWAYS)
        put(code, TWO_BYTES >> 8, 1);
    put(code, condition == ALWAYS ? 0xe9 : 0x80 | condition, 1);
    return put_target(code, target);
}

void x64_jump_to(Code *code, Register target) {
    put_instruction(code, LONG, 0xff, 4, reg(target));
}

void x64_call(Code *code, const uint8_t *target) {
    put(code, 0xe8, 1);
    put_target(code, target);
}

void x64_call_to(Code *code, Register target) {
    put_instruction(code, LONG, 0xff, 2, reg(target));
}

void x64_return(Code *code) {
    put(code, 0xc3, 1);
}
