#include "waits.h"

Wait wait_at(const Rom *rom, const uint8_t *view, uint16_t pc) {
    const Wait none = {0};
    unsigned offset = pc % VIEW_SIZE;
    if (!(pc & CARTRIDGE_BIT) || offset < rom->plain_start || offset + WAIT_BYTES > rom->plain_end)
        return none;
    const uint8_t *code = view + offset;
    Operation read = operation_of(code[0]);
    bool loads = read == LDA || read == LDX || read == LDY;
    unsigned address = code[1] | code[2] << 8;
    if (!(loads || read == BIT) || mode_of(code[0]) != ABSOLUTE || !is_timer(address) ||
        operation_of(code[3]) != BRANCH || (int8_t)code[4] != -WAIT_BYTES)
        return none;
    int cycles = WAIT_READ_CYCLES + 3 + (pc >> 8 != (pc + WAIT_BYTES) >> 8);
    Condition condition = condition_of(code[3]);
    if (address & RIOT_FLAG_BIT)
        return condition == BPL || condition == BEQ ? (Wait){cycles, 0, UINT8_MAX} : none;
    switch (condition) {
    case BPL: return (Wait){cycles, 0, INT8_MAX};
    case BMI: return (Wait){cycles, INT8_MAX + 1, UINT8_MAX};
    case BNE: return loads ? (Wait){cycles, 1, UINT8_MAX} : none;
    default: return none;
    }
}
