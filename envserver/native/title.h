/* What the consoles of one game share: its ROM, its rules, and everything that is cached. */
#ifndef ENVSERVER_TITLE_H
#define ENVSERVER_TITLE_H

#include "console.h"
#include "translate/translator.h"

enum { GAME_ID_SIZE = 24 };

/* A console as it was after a reset that owed nothing to chance, and how many draws that took. */
typedef struct {
    bool known;
    uint64_t draws;
    Console console;
} Opening;

struct Title {
    char id[GAME_ID_SIZE];
    uint64_t rom_digest;
    GameFacts game;
    Rom rom;
    Translator *translator; /* may be NULL */
    LineCache lines;
    uint64_t era;       /* counts from 1, and goes up whenever the line cache is emptied */
    Picture **pictures; /* all that are in use */
    size_t picture_count;
    Opening loaded;     /* after loading the ROM */
    Opening first_game; /* after one more reset, in the mode and difficulty of its console */
    Write log[LOG_SIZE];
};

/* `id` must be that of `game`, and the image must fit it. `titles` is how many the engine has.
 * Returns NULL when out of memory. */
Title *title_new(const char *id, const GameFacts *game, const uint8_t *image, size_t size,
                 size_t consoles, size_t titles);
void title_free(Title *title);

/* Wires up one of its consoles, which must be all zeros and must stay where it is. */
void title_adopt(Title *title, Console *console);

/* Call before anything that adds to the line cache, and with no refs in hand outside pictures. */
void title_make_room(Title *title);

/* Runs a board until its frame ends, or for as long as ALE would. */
void title_run(Title *title, Board *board);

#endif
