#include "game_context.h"

#include <stdio.h>

#include "../board/interpreter.h"

/* The games of a batch share ENGINE_CACHE bytes of line cache equally, and each gets more for each
 * of its consoles. */
enum { ENGINE_CACHE = 3 << 20, LEAST_SHARE = 256 << 10, CACHE_PER_CONSOLE = 96 << 10 };
enum { MOST_CACHE = 12 << 20 };

/* FNV-1a. It guards against a mix-up of ROMs, not against forgery. */
static uint64_t digest_of(const uint8_t *bytes, size_t size) {
    uint64_t digest = 0xcbf29ce484222325;
    for (size_t index = 0; index < size; index++)
        digest = (digest ^ bytes[index]) * 0x100000001b3;
    return digest;
}

static size_t cache_size(size_t consoles, size_t games) {
    size_t share = ENGINE_CACHE / games > LEAST_SHARE ? ENGINE_CACHE / games : LEAST_SHARE;
    size_t size = share + consoles * CACHE_PER_CONSOLE;
    return size < MOST_CACHE ? size : MOST_CACHE;
}

GameContext *context_new(const char *id, const GameSpec *game, const uint8_t *image, size_t size,
                         size_t consoles, size_t games) {
    GameContext *context = calloc(1, sizeof *context);
    if (!context)
        return NULL;
    assert(strlen(id) < sizeof context->id);
    snprintf(context->id, sizeof context->id, "%s", id);
    context->rom_digest = digest_of(image, size);
    context->game = *game;
    size_t pictures = consoles * CONSOLE_PICTURES + BOARD_PICTURES;
    context->most_pictures = pictures;
    context->pictures = calloc(pictures, sizeof *context->pictures);
    if (!context->pictures || !rom_open(&context->rom, game->cartridge.banking, image, size) ||
        !line_cache_open(&context->line_cache, cache_size(consoles, games), pictures,
                         game->cartridge.hmove_blanks)) {
        context_free(context);
        return NULL;
    }
    context_connect_board(context, &context->after_load.state.board);
    context->translator = translator_new(&context->rom, context->after_load.state.board.overtime);
    return context;
}

void context_free(GameContext *context) {
    if (!context)
        return;
    translator_free(context->translator);
    line_cache_close(&context->line_cache);
    reset_cache_free(&context->resets);
    rom_close(&context->rom);
    free(context->pictures);
    free(context);
}

void context_connect_board(GameContext *context, Board *board) {
    static_assert(sizeof board->video.pictures == BOARD_PICTURES * sizeof(Picture),
                  "all are tracked");
    const CartridgeProperties *facts = &context->game.cartridge;
    board->rom = &context->rom;
    board->video.cache = &context->line_cache;
    board_set_standard(board, facts->pal, facts->first_line, facts->height);
    for (int index = 0; index < BOARD_PICTURES; index++)
        context_track_picture(context, &board->video.pictures[index]);
}

void context_track_picture(GameContext *context, Picture *picture) {
    assert(context->picture_count < context->most_pictures);
    context->pictures[context->picture_count++] = picture;
}

void context_make_room(GameContext *context) {
    if (line_cache_full(&context->line_cache))
        line_cache_collect(&context->line_cache, context->pictures, context->picture_count);
}

void context_run_frame(GameContext *context, Board *board) {
    assert(board->video.cache == &context->line_cache);
    context_make_room(context);
    context->log = context->logs[context->runs++ % LOGS];
    board_begin_run(board, context->log);
    if (context->translator)
        translator_run(context->translator, board);
    else
        cpu_run(board);
    assert(board->video.log_end + WRITE_GROUP <= context->log + LOG_SIZE);
    board_end_run(board);
}
