#include "game_context.h"

#include <stdio.h>

/* FNV-1a. It guards against a mix-up of ROMs, not against forgery. */
static uint64_t digest_of(const uint8_t *bytes, size_t size) {
    uint64_t digest = 0xcbf29ce484222325;
    for (size_t index = 0; index < size; index++)
        digest = (digest ^ bytes[index]) * 0x100000001b3;
    return digest;
}

GameContext *context_new(const char *id, const GameSpec *game, const uint8_t *image, size_t size,
                         size_t threads) {
    GameContext *context = calloc(1, sizeof *context);
    if (!context)
        return NULL;
    assert(strlen(id) < sizeof context->id);
    snprintf(context->id, sizeof context->id, "%s", id);
    context->rom_digest = digest_of(image, size);
    context->game = *game;
    reset_cache_open(&context->resets);
    if (!rom_open(&context->rom, game->cartridge.banking, image, size)) {
        context_free(context);
        return NULL;
    }
    Board board = {0};
    context_connect_board(context, &board);
    context->translator = translator_new(&context->rom, board.overtime, threads);
    return context;
}

void context_free(GameContext *context) {
    if (!context)
        return;
    translator_free(context->translator);
    reset_cache_free(&context->resets);
    rom_close(&context->rom);
    free(context);
}

void context_connect_board(GameContext *context, Board *board) {
    const CartridgeProperties *facts = &context->game.cartridge;
    board->rom = &context->rom;
    board_set_standard(board, facts->pal, facts->first_line, facts->height);
}
