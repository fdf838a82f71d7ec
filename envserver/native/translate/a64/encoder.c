#include "encoder.h"

#include <stdlib.h>

static const uint32_t WIDE = 1u << 31; /* makes an operation act on all 64 bits */
enum {
    ARITHMETIC_BIT = 0x01000000, /* set in an addition or subtraction, clear in a logical one */
    SUBTRACT_BIT = 0x40000000,
    VARIANT_BITS = 0x60000000,
    ARITHMETIC_IMMEDIATE = 0x11000000,
    LOGICAL_IMMEDIATE = 0x12000000,
    MOVE_AND_CLEAR = 0x52800000,
    MOVE_AND_KEEP = 0x72800000,
    EXTRACT = 0x53000000,
    INCREMENT_ZERO_UNLESS = 0x1a9f07e0,
    STORE_SCALED = 0x39000000,
    STORE_UNSCALED = 0x38000000,
    STORE_INDEXED = 0x38207800,
    LOAD_BIT = 0x00400000,
    JUMP_IF = 0x54000000,
    JUMP_DISTANCE_BITS = 0x7ffff,
    CALL_DISTANCE_BITS = 0x3ffffff,
};
static const uint32_t CALL = 0x94000000, JUMP_TO = 0xd61f0000, RETURN = 0xd65f03c0;

static void put(Code *code, uint32_t instruction) {
    assert(code->next < code->end);
    *code->next++ = instruction;
}

void a64_operate(Code *code, Operator operator_, Register to, Register left, Register right,
                 int shift) {
    put(code, operator_ | right << 16 | shift << 10 | left << 5 | to);
}

void a64_move(Code *code, Register to, Register from) {
    if (to != from)
        a64_operate(code, A_OR, to, ZERO, from, 0);
}

void a64_constant(Code *code, Register to, uint64_t value) {
    put(code, WIDE | MOVE_AND_CLEAR | (uint16_t)value << 5 | to);
    for (uint32_t half = 1; value >>= 16; half++)
        put(code, WIDE | MOVE_AND_KEEP | half << 21 | (uint16_t)value << 5 | to);
}

/* A negative constant turns an addition into a subtraction, and the reverse. */
static uint32_t arithmetic_immediate(Operator operator_, Register to, Register left,
                                     int32_t right) {
    assert(abs(right) < A64_OFFSET_LIMIT);
    uint32_t variant = (operator_ & VARIANT_BITS) ^ (right < 0 ? SUBTRACT_BIT : 0);
    return ARITHMETIC_IMMEDIATE | variant | abs(right) << 10 | left << 5 | to;
}

/* Of the masks that an instruction can hold, only a single run of ones is looked for. */
void a64_operate_constant(Code *code, Operator operator_, Register to, Register left,
                          int32_t right) {
    assert(left != ZERO && left != SPARE);
    uint32_t mask = right, first = mask ? __builtin_ctz(mask) : 0, run = mask >> first;
    if (operator_ & ARITHMETIC_BIT && abs(right) < A64_OFFSET_LIMIT) {
        put(code, arithmetic_immediate(operator_, to, left, right));
    } else if (!(operator_ & ARITHMETIC_BIT) && right > 0 && !(run & (run + 1))) {
        uint32_t rotation = -first % 32, last = __builtin_popcount(run) - 1;
        put(code, LOGICAL_IMMEDIATE | (operator_ & VARIANT_BITS) | rotation << 16 | last << 10 |
                      left << 5 | to);
    } else {
        a64_constant(code, SPARE, mask);
        a64_operate(code, operator_, to, left, SPARE, 0);
    }
}

void a64_extract(Code *code, Register to, Register from, int first_bit, int bits) {
    put(code, EXTRACT | first_bit << 16 | (first_bit + bits - 1) << 10 | from << 5 | to);
}

void a64_set(Code *code, Register to, ConditionCode condition) {
    put(code, INCREMENT_ZERO_UNLESS | a64_opposite(condition) << 12 | to);
}

void a64_offset_pointer(Code *code, Register to, Register from, int32_t offset) {
    put(code, WIDE | arithmetic_immediate(A_ADD, to, from, offset));
}

void a64_index_pointer(Code *code, Register to, Register from, Register index, int shift) {
    put(code, WIDE | A_ADD | index << 16 | shift << 10 | from << 5 | to);
}

static void transfer(Code *code, uint32_t load, Width width, Register value, Register base,
                     unsigned offset) {
    bool aligned = offset % (1u << width) == 0;
    assert(offset < (aligned ? A64_OFFSET_LIMIT : 256));
    uint32_t form = aligned ? STORE_SCALED | offset >> width << 10 : STORE_UNSCALED | offset << 12;
    put(code, (uint32_t)width << 30 | form | load | base << 5 | value);
}

void a64_load(Code *code, Width width, Register to, Register base, unsigned offset) {
    transfer(code, LOAD_BIT, width, to, base, offset);
}

void a64_store(Code *code, Width width, Register from, Register base, unsigned offset) {
    transfer(code, 0, width, from, base, offset);
}

void a64_load_indexed(Code *code, Width width, Register to, Register base, Register index) {
    put(code, (uint32_t)width << 30 | STORE_INDEXED | LOAD_BIT | index << 16 | base << 5 | to);
}

void a64_store_indexed(Code *code, Width width, Register from, Register base, Register index) {
    put(code, (uint32_t)width << 30 | STORE_INDEXED | index << 16 | base << 5 | from);
}

uint32_t *a64_jump(Code *code, ConditionCode condition, const uint32_t *target) {
    uint32_t *jump = code->next;
    put(code, JUMP_IF | condition);
    if (target)
        a64_patch(jump, target);
    return jump;
}

void a64_patch(uint32_t *jump, const uint32_t *target) {
    assert(labs(target - jump) * sizeof *jump < A64_JUMP_REACH);
    *jump |= ((uint32_t)(target - jump) & JUMP_DISTANCE_BITS) << 5;
}

void a64_jump_to(Code *code, Register target) {
    put(code, JUMP_TO | target << 5);
}

void a64_call(Code *code, const uint32_t *target) {
    put(code, CALL | ((uint32_t)(target - code->next) & CALL_DISTANCE_BITS));
}

void a64_return(Code *code) {
    put(code, RETURN);
}
