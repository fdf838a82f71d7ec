/* What the consoles of one game share, on any number of threads: its ROM, its rules, its translated
 * code and its remembered resets. */
#ifndef ENVSERVER_CONSOLE_GAME_CONTEXT_H
#define ENVSERVER_CONSOLE_GAME_CONTEXT_H

#include "../games/games.h"
#include "../translate/translator.h"
#include "reset_cache.h"

enum { GAME_ID_SIZE = 24 };

typedef struct {
    char id[GAME_ID_SIZE];
    uint64_t rom_digest;
    GameSpec game;
    Rom rom;
    Translator *translator; /* may be NULL */
    ResetCache resets;
} GameContext;

/* `id` must be that of `game`, and the image must fit it. Returns NULL when out of memory. */
GameContext *context_new(const char *id, const GameSpec *game, const uint8_t *image, size_t size,
                         size_t threads);
void context_free(GameContext *context);

/* Connects a board to the ROM, and sets its television standard. */
void context_connect_board(GameContext *context, Board *board);

#endif
