/* One console that is played as ALE's own interface is: an `act` at a time, with no episode rules.
 *
 * ALE's saved states leave out some of the console, and `restoreState` leaves those parts as they
 * were: the pictures and the pixel that is drawn next, the objects' masks, the action that sticks,
 * whether a frame is unfinished, an E0 cartridge's banks, and a few of the games' own variables.
 * The same is done here.
 */
#ifndef ENVSERVER_CONSOLE_ALE_CONSOLE_H
#define ENVSERVER_CONSOLE_ALE_CONSOLE_H

#include "console.h"

typedef struct {
    Console *console;
    int frame_skip;
    int64_t frame_limit;
    int32_t reward_min, reward_max;
    bool screen_was_read; /* since the last `act` */
} AleConsole;

/* A copy of a console, for state/ale_format.c to write or to change. */
typedef struct {
    ConsoleState console;
    Paddles paddles;
    int32_t mode, difficulty;
    bool with_generator;
} AleState;

/* Loads the ROM. Every console of the batch must be played in this way. */
bool ale_load_rom(AleConsole *ale, uint32_t seed);

bool ale_truncated(const AleConsole *ale);

/* Returns the reward. */
int32_t ale_act(AleConsole *ale, int action, float strength);

/* `table` has `channels` bytes, 1 or 3, for each palette index, and one byte to spare. */
void ale_draw(AleConsole *ale, const uint8_t *table, size_t channels, uint8_t *out);

void ale_copy(const AleConsole *ale, AleState *copy);

/* `saved` is a copy that has been changed, and is valid. With `exactly`, the frame is unfinished if
 * the saved one was, and nothing is stale. */
void ale_restore(AleConsole *ale, const AleState *saved, bool exactly);

#endif
