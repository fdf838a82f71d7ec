#include <sys/mman.h>

#include "trace.h"

enum { MEMORY = 2 * HALF_MEMORY };

typedef void Enter(Board *board, const uint8_t *view, const uint8_t *block);

/* The memory is never writable and executable at once. */
static bool protect(Translator *translator, int access) {
    translator->broken |= mprotect(translator->memory, MEMORY, PROT_READ | access) != 0;
    return !translator->broken;
}

Translator *translator_new(Rom *rom, uint32_t overtime) {
    /* The code needs no AVX2, but one switch for all that is not portable is enough. */
    Translator *translator = avx2_usable() ? calloc(1, sizeof *translator) : NULL;
    if (!translator)
        return NULL;
    uint8_t *memory =
        mmap(NULL, MEMORY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        free(translator);
        return NULL;
    }
    translator->rom = rom;
    translator->overtime = overtime;
    translator->memory = translator->hot.next = memory;
    translator->cold.next = memory + HALF_MEMORY;
    make_routines(translator);
    if (protect(translator, PROT_EXEC))
        return translator;
    translator_free(translator);
    return NULL;
}

void translator_free(Translator *translator) {
    if (!translator)
        return;
    for (int overtime = 0; overtime < 2; overtime++)
        for (int mapping = 0; mapping < MOST_MAPPINGS; mapping++)
            free(translator->blocks[overtime][mapping]);
    munmap(translator->memory, MEMORY);
    free(translator);
}

static uint32_t find_block(Translator *translator, Spot spot) {
    Blocks *blocks = translator->blocks[spot.overtime][spot.mapping];
    if (blocks && (*blocks)[spot.pc] > BLOCK_WANTED)
        return (*blocks)[spot.pc];
    if (!can_translate(translator, spot) || !has_room(translator) ||
        !(blocks = blocks_of(translator, spot)) || !protect(translator, PROT_WRITE))
        return NO_BLOCK;
    translate_from(translator, spot);
    return protect(translator, PROT_EXEC) ? (*blocks)[spot.pc] : NO_BLOCK;
}

/* Before overtime there are too few cycles for the instructions to run out. */
static bool block_would_run(const Board *board) {
    uint32_t cycle = board->machine.cycle;
    return cycle < board->overtime ? cycle < board->overtime - BLOCK_CYCLES
                                   : board->instructions_left >= BLOCK_INSTRUCTIONS;
}

static void run_blocks(Translator *translator, Board *board) {
    const Machine *machine = &board->machine;
    Spot spot = {
        .pc = machine->cpu.pc,
        .mapping = cartridge_mapping(&machine->cartridge, board->rom, machine->cpu.pc),
        .overtime = machine->cycle >= board->overtime,
    };
    uint32_t block = find_block(translator, spot);
    if (block > BLOCK_WANTED)
        ((Enter *)(uintptr_t)translator->enter)(board, rom_view(board->rom, spot.mapping),
                                                translator->memory + block);
}

void translator_run(Translator *translator, Board *board) {
    while (board_running(board)) {
        if (!translator->broken && board->overtime == translator->overtime &&
            block_would_run(board))
            run_blocks(translator, board);
        if (board->instructions_left > 0)
            cpu_run_to_rom(board);
    }
}
