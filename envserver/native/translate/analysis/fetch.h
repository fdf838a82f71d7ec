/* Fetches an instruction from ROM at translation time. */
#ifndef ENVSERVER_FETCH_H
#define ENVSERVER_FETCH_H

#include "../../chips/address.h"
#include "../../chips/cartridge.h"
#include "../../chips/opcodes.h"
#include "ir.h"

enum { LONGEST_INSTRUCTION = 3 };

typedef struct {
    Rom *rom;
    BlockKey key;
    uint8_t opcode;
    Operation operation;
    Mode mode;
    uint16_t operand;
    uint8_t last_byte; /* of the operand: it is still on the data bus when a read begins */
    uint16_t next_pc;
} Fetched;

/* Only plain ROM is translated, and the byte after the instruction must be plain ROM too. */
static inline bool can_translate(const Rom *rom, BlockKey key) {
    unsigned offset = key.pc % VIEW_SIZE;
    return key.pc & CARTRIDGE_BIT && offset >= rom->plain_start &&
           offset + LONGEST_INSTRUCTION < rom->plain_end &&
           (rom->banking != BANKING_FE || key.mapping == !(key.pc & FE_VIEW_BIT));
}

static inline Fetched fetch_instruction(Rom *rom, BlockKey key) {
    assert(can_translate(rom, key));
    const uint8_t *bytes = rom_view(rom, key.mapping) + key.pc % VIEW_SIZE;
    Mode mode = mode_of(bytes[0]);
    bool is_long = length_of(mode) == LONGEST_INSTRUCTION;
    return (Fetched){
        .rom = rom,
        .key = key,
        .opcode = bytes[0],
        .operation = operation_of(bytes[0]),
        .mode = mode,
        .operand = is_long ? bytes[1] | bytes[2] << 8 : bytes[1],
        .last_byte = is_long ? bytes[2] : bytes[1],
        .next_pc = key.pc + length_of(mode),
    };
}

#endif
