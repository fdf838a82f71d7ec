/* One console as ALE presents it: frames with sticky actions, rewards, lives and pictures. */
#ifndef ENVSERVER_CONSOLE_CONSOLE_H
#define ENVSERVER_CONSOLE_CONSOLE_H

#include "../painter/painter.h"
#include "game_context.h"
#include "workspace.h"

/* These two enums are explained in engines/base.py, and have the same values there. */
typedef enum { SLOT_SCREEN, SLOT_FIRST, SLOT_SECOND, SLOT_PENDING, PICTURE_SLOTS } PictureSlot;
typedef enum { STOP_NEVER, STOP_ON_ANY_DROP, STOP_ON_DROP_ABOVE_ZERO, LIFE_STOPS } LifeStop;

enum { HELD_PICTURES = PICTURE_SLOTS - SLOT_FIRST };
static_assert(BOARD_PICTURES + HELD_PICTURES == CONSOLE_PICTURES, "a workspace keeps each");

typedef struct {
    ConsoleState state;
    GameContext *context;
    Workspace *workspace;
    int mode, difficulty;
    Paddles paddles;
    float strength;              /* of the actions that it is being given */
    uint64_t sticky_threshold;   /* a random number below this repeats the last action */
    uint64_t sticky_draws;       /* how many numbers have ever been taken from the sticky stream */
    uint64_t uses_of_randomness; /* how many of them may have made a difference */
    Picture held[HELD_PICTURES];
    const Painter *painter;       /* may be NULL */
    uint8_t *frame;               /* where the painter paints */
    Ref painted[2][PICTURE_ROWS]; /* the rows of the two pictures that `frame` shows */
    uint64_t painted_generation;  /* the line cache's generation that those refs are from, or 0 */
} Console;

typedef struct {
    int frames;
    LifeStop life_stop;
    bool capture; /* hold the last two pictures, and paint them */
} RunOptions;

/* The console must be all zeros, and must not move afterwards. */
void console_init(Console *console, GameContext *context);

/* Puts the console into a workspace, out of any other. False if that has no room for it. */
bool console_enter(Console *console, Workspace *workspace);

/* Plays the frames of one step. Returns whether the console stopped or lost a life. */
bool console_run(Console *console, int action, int64_t frame_limit, const RunOptions *options);

/* For the next actions. Whoever sets it puts it back to 1. A joystick has no strength. */
static inline void console_set_strength(Console *console, float strength) {
    console->strength = console->context->game.cartridge.left_paddles ? strength : 1;
}

void console_poke(Console *console, unsigned address, uint8_t value);

Picture *console_picture(Console *console, PictureSlot slot);

/* Copies two pictures to SLOT_FIRST and SLOT_SECOND. */
void console_hold(Console *console, PictureSlot first, PictureSlot second);

/* Paints two pictures into the console's frame, if it has a painter. */
void console_paint(Console *console, PictureSlot first, PictureSlot second);

/* Paints two or three pictures with any painter that fits the console. */
void console_paint_with(Console *console, const Painter *painter, const PictureSlot *slots,
                        int count, uint8_t *out);

/* The rest are the smaller steps from which console/reset.c builds a reset. */

/* Returns the next number of the sticky stream. */
uint32_t console_random(Console *console);
void console_skip_random(Console *console);
GameMemory console_memory(const Console *console);

/* Sets the controllers and switches for an action. */
void console_press(Console *console, int action, float strength);

/* Runs the board until its frame ends, or for as long as ALE would. */
void console_run_frame(Console *console);

/* Plays frames and applies the game's rules after each. They are not counted, and nothing sticks.
 */
void console_play(Console *console, int action, int frames);
void console_count_frame(Console *console);

/* Call this after frames that were played as FRAME_SKIPPED, before another console plays. */
void console_end_skipping(Console *console);

/* ALE's `act`: one counted frame, whose action may stick. Returns the reward. */
int32_t console_act(Console *console, int action, bool may_play);

/* Copies the lives and the game's end from the game's rules to the status. */
void console_update_status(Console *console);

#endif
