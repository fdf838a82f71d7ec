/* One console that is played as ALE's own interface is: an `act` at a time, with no episode rules.
 *
 * ALE's saved states leave out some of the console, and `restoreState` leaves those parts as they
 * were: the pictures, the action that sticks, the controllers' pins, whether a frame is unfinished,
 * and a few of the games' own variables. The same is done here. Where that is not possible, a
 * function says so and changes nothing, and the caller goes on with ALE itself.
 */
#ifndef ENVSERVER_CONSOLE_ALE_CONSOLE_H
#define ENVSERVER_CONSOLE_ALE_CONSOLE_H

#include "console.h"

enum { FRAME_NOT_PLAYED = 0x20 }; /* added to an action in the log, when the episode was over */

typedef struct {
    Console *console;
    int frame_skip;
    int64_t frame_limit;
    int32_t reward_min, reward_max;
    unsigned stale_masks; /* see stale_masks.h */
    bool screen_was_read; /* since the last `act` */
    uint8_t *log;         /* the action in force on each frame */
    size_t logged, log_capacity;
} AleConsole;

bool ale_truncated(const AleConsole *ale);

/* Makes room in the log for one `act`. Returns false when out of memory. */
bool ale_reserve_log(AleConsole *ale);

/* Returns false if ALE would have drawn an object from a stale mask. The console is then as it was,
 * except for its pictures. */
bool ale_act(AleConsole *ale, int action, int32_t *reward);

/* `table` has `channels` bytes, 1 or 3, for each palette index, and one byte to spare. */
void ale_draw(AleConsole *ale, const uint8_t *table, size_t channels, uint8_t *out);

/* Copies what ALE saves, and sets the rest to zero. */
void ale_clone(const AleConsole *ale, bool with_generator, ConsoleState *saved);

/* `saved` must be valid. */
bool ale_restore(AleConsole *ale, const ConsoleState *saved, bool with_generator);

#endif
