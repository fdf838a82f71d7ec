#include "title.h"

#include <stdio.h>

enum { OPENINGS = 2 };

/* The line cache's size: a share of what an engine starts with, and more for each console. */
enum { ENGINE_CACHE = 3 << 20, LEAST_SHARE = 256 << 10, CACHE_PER_CONSOLE = 96 << 10 };
enum { MOST_CACHE = 12 << 20 };

/* FNV-1a. It guards against a mix-up of ROMs, not against forgery. */
static uint64_t digest_of(const uint8_t *bytes, size_t size) {
    uint64_t digest = 0xcbf29ce484222325;
    for (size_t index = 0; index < size; index++)
        digest = (digest ^ bytes[index]) * 0x100000001b3;
    return digest;
}

static size_t cache_size(size_t consoles, size_t titles) {
    size_t share = ENGINE_CACHE / titles > LEAST_SHARE ? ENGINE_CACHE / titles : LEAST_SHARE;
    size_t size = share + consoles * CACHE_PER_CONSOLE;
    return size < MOST_CACHE ? size : MOST_CACHE;
}

Title *title_new(const char *id, const GameFacts *game, const uint8_t *image, size_t size,
                 size_t consoles, size_t titles) {
    Title *title = calloc(1, sizeof *title);
    if (!title)
        return NULL;
    snprintf(title->id, sizeof title->id, "%s", id);
    title->rom_digest = digest_of(image, size);
    title->game = *game;
    title->era = 1;
    size_t pictures = (consoles + OPENINGS) * CONSOLE_PICTURES;
    title->pictures = calloc(pictures, sizeof *title->pictures);
    if (!title->pictures || !rom_open(&title->rom, game->cartridge.banking, image, size) ||
        !lines_open(&title->lines, cache_size(consoles, titles), pictures,
                    game->cartridge.hmove_blanks)) {
        title_free(title);
        return NULL;
    }
    title_adopt(title, &title->loaded.console);
    title_adopt(title, &title->first_game.console);
    title->translator = translator_new(&title->rom, title->loaded.console.board.overtime);
    return title;
}

void title_free(Title *title) {
    if (!title)
        return;
    translator_free(title->translator);
    lines_close(&title->lines);
    rom_close(&title->rom);
    free(title->pictures);
    free(title);
}

void title_adopt(Title *title, Console *console) {
    const CartridgeFacts *facts = &title->game.cartridge;
    Board *board = &console->board;
    console->title = title;
    board->rom = &title->rom;
    board->video.cache = &title->lines;
    board_set_standard(board, facts->pal, facts->first_line, facts->height);
    for (int index = 0; index < CONSOLE_PICTURES; index++)
        title->pictures[title->picture_count++] =
            index < 2 ? &board->video.pictures[index] : &console->held[index - 2];
}

void title_make_room(Title *title) {
    if (lines_full(&title->lines)) {
        lines_empty(&title->lines, title->pictures, title->picture_count);
        title->era++;
    }
}

void title_run(Title *title, Board *board) {
    title_make_room(title);
    board_begin_run(board, title->log);
    if (title->translator)
        translator_run(title->translator, board);
    else
        cpu_run(board);
    board_end_run(board);
}
