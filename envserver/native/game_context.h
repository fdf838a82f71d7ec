/* What the consoles of one game share: its ROM, its rules, and everything that is cached. Only one
 * thread at a time may use a context or its consoles. */
#ifndef ENVSERVER_GAME_CONTEXT_H
#define ENVSERVER_GAME_CONTEXT_H

#include "console_state.h"
#include "translate/translator.h"

enum { GAME_ID_SIZE = 24, BOARD_PICTURES = 2, CONSOLE_PICTURES = 5 };

/* The state after a reset in which no random number made a difference, so that any console would
 * reach the same one. */
typedef struct {
    bool valid;
    int mode, difficulty;  /* those that the reset selected, if it depends on them */
    uint64_t sticky_draws; /* how many numbers the reset took from the sticky stream */
    ConsoleState state;
} ResetCache;

typedef struct {
    char id[GAME_ID_SIZE];
    uint64_t rom_digest;
    GameSpec game;
    Rom rom;
    Translator *translator; /* may be NULL */
    LineCache line_cache;
    Picture **pictures; /* all that are in use, which a collection of the line cache must keep */
    size_t picture_count, most_pictures;
    ResetCache after_load;        /* after loading the ROM */
    ResetCache after_first_reset; /* after one more reset */
    TwisterCache sticky_streams;
    Write log[LOG_SIZE]; /* the TIA writes of the frame that is being played */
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
