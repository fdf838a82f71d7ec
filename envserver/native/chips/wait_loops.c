#include "wait_loops.h"

#include "address.h"
#include "opcodes.h"

enum { LOOP_BYTES = 5, READ_CYCLES = 4, TAKEN_BRANCH_CYCLES = 3 };

WaitLoop wait_loop_at(const Rom *rom, const uint8_t *view, uint16_t pc) {
    const WaitLoop none = {0};
    unsigned offset = pc % VIEW_SIZE;
    if (!(pc & CARTRIDGE_BIT) || offset < rom->plain_start || offset + LOOP_BYTES > rom->plain_end)
        return none;
    const uint8_t *code = view + offset;
    Operation read = operation_of(code[0]);
    bool loads = read == LDA || read == LDX || read == LDY;
    unsigned address = code[1] | code[2] << 8;
    if (!(loads || read == BIT) || mode_of(code[0]) != ABSOLUTE || !is_timer(address) ||
        operation_of(code[3]) != BRANCH || (int8_t)code[4] != -LOOP_BYTES)
        return none;
    bool crosses_page = pc >> 8 != (pc + LOOP_BYTES) >> 8;
    int cycles = READ_CYCLES + TAKEN_BRANCH_CYCLES + crosses_page;
    Condition condition = condition_of(code[3]);
    if (address & RIOT_FLAG_BIT) /* TIMINT reads as zero for as long as the timer counts down */
        return condition == BPL || condition == BEQ ? (WaitLoop){cycles, 0, UINT8_MAX} : none;
    switch (condition) {
    case BPL: return (WaitLoop){cycles, 0, INT8_MAX};
    case BMI: return (WaitLoop){cycles, INT8_MAX + 1, UINT8_MAX};
    case BNE: return loads ? (WaitLoop){cycles, 1, UINT8_MAX} : none;
    default: return none;
    }
}
