/* What the consoles of one game share: its ROM, its rules, and everything that is cached. Only one
 * thread at a time may use a context or its consoles. */
#ifndef ENVSERVER_CONSOLE_GAME_CONTEXT_H
#define ENVSERVER_CONSOLE_GAME_CONTEXT_H

#include "../games/games.h"
#include "../translate/translator.h"
#include "console_state.h"
#include "reset_cache.h"

enum { GAME_ID_SIZE = 24, BOARD_PICTURES = 2, CONSOLE_PICTURES = 5 };

/* The state after loading the ROM, if no random number made a difference to it. */
typedef struct {
    bool valid;
    uint64_t sticky_draws; /* how many numbers it took from the sticky stream */
    ConsoleState state;
} LoadCache;

typedef struct {
    char id[GAME_ID_SIZE];
    uint64_t rom_digest;
    GameSpec game;
    Rom rom;
    Translator *translator; /* may be NULL */
    LineCache line_cache;
    Picture **pictures; /* all that are in use, which a collection of the line cache must keep */
    size_t picture_count, most_pictures;
    LoadCache after_load;
    ResetCache resets;
    Write logs[LOGS][LOG_SIZE]; /* the TIA writes of the latest frames, in turn */
    Write *log;                 /* that of the last */
    uint64_t runs;
} GameContext;

/* `id` must be that of `game`, and the image must fit it. `consoles` is how many will use the
 * context, and `games` is how many contexts the batch has. Returns NULL when out of memory. */
GameContext *context_new(const char *id, const GameSpec *game, const uint8_t *image, size_t size,
                         size_t consoles, size_t games);
void context_free(GameContext *context);

/* Connects a board to the ROM and the line cache, and tracks its pictures. It must not move. */
void context_connect_board(GameContext *context, Board *board);

/* Keeps a picture valid whenever the line cache is collected. It must not move. */
void context_track_picture(GameContext *context, Picture *picture);

/* Collects the line cache if it is full, which invalidates every ref outside the tracked pictures.
 * Call it before anything that adds lines to the cache. */
void context_make_room(GameContext *context);

/* Runs a board until its frame ends, or for as long as ALE would. */
void context_run_frame(GameContext *context, Board *board);

#endif
