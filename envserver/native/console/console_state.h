/* The state that decides what a console does next. A reset sets it, and a snapshot saves it. */
#ifndef ENVSERVER_CONSOLE_CONSOLE_STATE_H
#define ENVSERVER_CONSOLE_CONSOLE_STATE_H

#include "../board/board.h"
#include "../games/games.h"

/* A console's row of the status array. engines/base.py explains the columns. */
typedef struct {
    int64_t reward, lives, game_over, frame_number, episode_frame, score, played, stopped;
} Status;

/* Its board points to a game's ROM, and its pictures lie in a workspace's line cache. */
typedef struct {
    Board board;
    GameState game_state;
    Status status;
    int64_t action;   /* the action in force, which a sticky frame repeats */
    float strength;   /* likewise */
    Twister sticky;   /* decides which actions stick */
    Twister power_on; /* gives the random contents of the chips at a reset */
} ConsoleState;

/* Returns whether every field is within the range that the engine relies on. A state that passes
 * cannot make the engine read out of bounds or loop for ever. */
bool console_state_valid(const ConsoleState *state);

#endif
