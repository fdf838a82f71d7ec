/* What ALE knows about each game: its cartridge, how it is scored, and how a mode is chosen.
 *
 * A reset goes, as in ALE:
 *
 *     reset the chips and the paddles; 60 idle frames; a soft reset;
 *     game_restart; game_select_mode; a soft reset; the frames of `starting_actions`.
 *
 * `game_step` follows every one of those frames, and every frame of play. Only the frames with
 * Select held down skip `game_step`. A new console's game state is all zeros.
 *
 * Loading a ROM makes one such reset in `default_mode` at difficulty 0, whatever is asked for
 * later, and also in Backgammon, which lists only difficulty 3. Setting the mode or difficulty
 * just stores the number: the difficulty acts from the next frame (bit 0 puts the left switch at A,
 * bit 1 the right), and the mode from the next reset.
 *
 * ALE's rules read memory over the bus, and so change the value left on it. These read it directly:
 * the next opcode fetch replaces that value before a program can see it.
 */
#ifndef ENVSERVER_GAMES_H
#define ENVSERVER_GAMES_H

#include "../chips/controllers.h"

enum { GAME_MEMO_WORDS = 4 };

/* A game's running account. It is saved in checkpoints, and every bit pattern is safe. */
typedef struct {
    int32_t reward; /* of the last `game_step` */
    int32_t score;
    int32_t lives; /* the rules' own count: report `game_lives` */
    int32_t over;  /* not zero when the game has ended; some rules take it back */
    int32_t memo[GAME_MEMO_WORDS];
} GameState;

/* Live views of a console's memory. */
typedef struct {
    const uint8_t *ram;           /* the console's 128 bytes */
    const uint8_t *cartridge_ram; /* the 128 bytes of an SC cartridge; not read for the others */
} GameMemory;

/* What choosing a mode may do to a console. `act` and `soft_reset` apply `game_step` to the
 * game state that was given to `game_select_mode`. */
typedef struct {
    void *console; /* the first argument of each function */
    GameMemory memory;
    /* Release all keys, hold Select for `frames` unjudged frames, then play one idle frame, which
     * has `game_step`. Both frame counters go up by one. */
    void (*press_select)(void *console, int frames);
    /* Hold Reset for four frames and forget the sticky action. No frame is counted. */
    void (*soft_reset)(void *console);
    /* ALE's whole `act`: two sticky draws, then, unless the game is over, one counted frame. */
    void (*act)(void *console, int action);
    /* The next 32 bits of the sticky stream. */
    uint32_t (*draw)(void *console);
} GameControls;

enum { STARTING_ACTIONS = 3 };

/* An action that is applied afresh on each of some frames. They are not counted, draw nothing from
 * the sticky stream, are played even if the game is over, and ignore `game_allows`. ACTION_RESET
 * holds the console's Reset switch, and leaves the sticky action alone. */
typedef struct {
    int action;
    int frames;
} StartingAction;

typedef struct GameRules GameRules;

typedef struct {
    CartridgeProperties cartridge;
    int default_mode;
    StartingAction starting_actions[STARTING_ACTIONS]; /* in order; unused ones have no frames */
    const GameRules *rules;
} GameSpec;

/* Fill in `game` for one of ALE's ROM ids, such as "space_invaders". False if it is unknown. */
bool game_find(const char *rom_id, GameSpec *game);

/* Clear the game state in the course of a reset. */
void game_restart(const GameSpec *game, GameState *game_state);

/* Work the console's switches until it is in `mode`, which must be one that ALE lists for the game.
 * It gives up and returns false where ALE would hang or throw, as when every action sticks. */
bool game_select_mode(const GameSpec *game, GameState *game_state, const GameControls *controls,
                      int mode);

/* Bring the game state up to date after a frame. */
void game_step(const GameSpec *game, GameState *game_state, const GameMemory *memory);

/* ALE writes a few of Miniature Golf's numbers as flags, and reads their patterns as numbers. */
typedef enum { SAVED_AS_NUMBER, SAVED_AS_FLAG, SAVED_AS_FLAG_READ_AS_NUMBER } SavedForm;
typedef struct {
    int32_t *word;
    SavedForm form;
} SavedVariable;
enum { MOST_SAVED_VARIABLES = 8 };

/* Lists the words that ALE's states hold, in order, and returns how many they are. Until the second
 * call, the words have ALE's meanings. */
int game_begin_saving(const GameSpec *game, GameState *game_state, SavedVariable *variables);
void game_end_saving(const GameSpec *game, GameState *game_state);

/* What ALE's `lives` reports. */
int32_t game_lives(const GameSpec *game, const GameState *game_state);

/* False for an action that is played as NOOP. It is still remembered as the sticky action. */
bool game_allows(const GameSpec *game, int action);

#endif
