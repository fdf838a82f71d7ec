/* One console as ALE presents it: the board, the game's tally, sticky actions, resets and pictures.
 */
#ifndef ENVSERVER_CONSOLE_H
#define ENVSERVER_CONSOLE_H

#include "chips/board.h"
#include "pixels.h"

/* As in engines/base.py. */
typedef enum { SLOT_SCREEN, SLOT_FIRST, SLOT_SECOND, SLOT_PENDING, SLOTS } Slot;
typedef enum { STOP_NEVER, STOP_ON_ANY_DROP, STOP_ON_DROP_ABOVE_ZERO, LIFE_STOPS } LifeStop;

typedef struct {
    int64_t reward, lives, game_over, frame_number, episode_frame, score, played, stopped;
} Status;

/* All of a console but its pictures. Any change to this or to its parts needs a new version. */
enum { STATE_VERSION = 1 };
typedef struct {
    Machine machine;
    Tally tally;
    Status status;
    int64_t action; /* the last that did not stick */
    Twister sticky, power_on;
} State;

typedef struct Title Title;

enum { CONSOLE_PICTURES = 5 }; /* the video chip's two, and `held` */

typedef struct {
    Board board;
    Tally tally;
    Status status;
    int action;
    int mode, difficulty;
    uint64_t sticks_below; /* a draw below this repeats the action before */
    uint64_t draws;        /* from the sticky stream, ever */
    bool used_chance;      /* a draw has made a difference since this was last cleared */
    bool just_loaded;      /* it is what its title's `loaded` is, but for the sticky stream */
    Title *title;
    Picture held[SLOTS - SLOT_FIRST];
    const Painter *painter; /* may be NULL */
    uint8_t *frame;
    Ref painted[2][PICTURE_ROWS]; /* the rows that `frame` shows */
    uint64_t painted_era;         /* the title's era that those refs are from, or 0 */
    Twister sticky, power_on;
} Console;

typedef struct {
    int frames;
    LifeStop life_stop;
    bool capture;
} RunOrder;

/* These two are false if the game cannot get through its menus. */
bool console_seed(Console *console, uint32_t seed);
bool console_new_game(Console *console);

/* Returns whether the console stopped or lost a life. */
bool console_run(Console *console, int action, int64_t frame_limit, const RunOrder *order);

void console_poke(Console *console, unsigned address, uint8_t value);

Picture *console_picture(Console *console, Slot slot);
void console_hold(Console *console, Slot first, Slot second);
void console_paint(Console *console, Slot first, Slot second);

#endif
