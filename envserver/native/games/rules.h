/* The helpers with which each game's rules are written. They are private to this folder.
 *
 * Addresses are the program's own, 0x80 to 0xFF. Rules must hold for any content of RAM, and equal
 * ALE's there too: a nibble above 9 counts at face value, for instance.
 */
#ifndef ENVSERVER_GAMES_RULES_H
#define ENVSERVER_GAMES_RULES_H

#include "games.h"

#include <assert.h>
#include <stddef.h>

enum { NOOP = 0, FIRE = 1, UP = 2, RIGHT = 3, LEFT = 4, DOWN = 5, UP_FIRE = 10 };

typedef const GameMemory *Memory;

/* The usual way to a mode: press Select until a byte of RAM is `mode * stride + offset`. */
typedef struct {
    int address;
    int press;       /* frames for which Select is held each time; 0 if the game has no menu */
    int first_press; /* frames of one more press, made before looking */
    int stride;      /* 0 stands for 1 */
    int offset;
    bool (*shows)(Memory m, int mode); /* a test that replaces the one of the byte */
} Menu;

/* A game. Whatever is left out takes the commonest value, which is zero unless it is noted. */
struct GameRules {
    const char *id;
    void (*step)(GameState *t, Memory m); /* updates the score, lives and end after a frame */
    Banking banking;
    GameState start;         /* only what `step` does not overwrite on every frame */
    bool keeps_lives_at_end; /* otherwise a game that is over reports no lives */
    bool fire_forbidden;
    StartingAction starting_actions[STARTING_ACTIONS];

    /* What ALE's states hold: the reward, score, over, lives, or a word of the memo by its digit. A
     * ? or ! before one gives its SavedForm. NULL stands for "rsol". */
    const char *saved;
    void (*to_saved)(GameState *t), (*from_saved)(GameState *t);

    int default_mode;
    Menu menu;
    bool (*select)(const GameControls *c, GameState *t, int mode); /* in place of `menu` */

    int first_line; /* 0 stands for 34 */
    int height;     /* 0 stands for 210, or 250 on PAL */
    bool pal;
    bool no_hmove_blanks;
    bool starts_at_a;
    int paddle_pairs;
    int paddle_max; /* 0 stands for the usual range */
    bool swap_paddles;
    bool swap_ports;
};

/* The games, by initial. Each list ends with an empty entry. */
extern const GameRules GAMES_A_TO_B[], GAMES_C_TO_F[], GAMES_G_TO_L[], GAMES_M_TO_R[],
    GAMES_S_TO_T[], GAMES_U_TO_Z[];

/* Walk a menu to `mode` and press Reset. These are all in modes.c. */
bool select_by_menu(const GameControls *c, const Menu *menu, int mode);
bool select_adventure(const GameControls *c, GameState *t, int mode);
bool select_berzerk(const GameControls *c, GameState *t, int mode);
bool select_double_dunk(const GameControls *c, GameState *t, int mode);
bool select_gopher(const GameControls *c, GameState *t, int mode);
bool select_video_checkers(const GameControls *c, GameState *t, int mode);
bool select_video_cube(const GameControls *c, GameState *t, int mode);

/* The memo word in which `select_video_checkers` notes that the aim is to lose every piece. */
enum { CHECKERS_GIVEAWAY = 0 };
/* The one in which `select_video_cube` notes the cube. */
enum { CUBE_NUMBER = 1 };
static_assert((int)CUBE_NUMBER < GAME_MEMO_WORDS, "both words must exist");

static inline int peek(Memory m, int address) {
    assert(address >= 0x80 && address <= 0xFF);
    return m->ram[address & 0x7F];
}

static inline int low_nibble(Memory m, int address) {
    return peek(m, address) & 0x0F;
}

static inline int high_nibble(Memory m, int address) {
    return peek(m, address) >> 4;
}

static inline int from_bcd(int byte) {
    return 10 * (byte >> 4) + (byte & 0x0F);
}

/* Numbers of two, four and six decimal digits, two to a byte, the most significant byte first. */
static inline int bcd2(Memory m, int address) {
    return from_bcd(peek(m, address));
}

static inline int bcd4(Memory m, int high, int low) {
    return 100 * bcd2(m, high) + bcd2(m, low);
}

static inline int bcd6(Memory m, int high, int middle, int low) {
    return 100 * bcd4(m, high, middle) + bcd2(m, low);
}

/* A digit of a display on which 10 is a blank. */
static inline int blank_as_zero(int digit) {
    return digit == 10 ? 0 : digit;
}

/* Such digits in the low nibbles of consecutive bytes, the least significant first. */
static inline int blankable_digits(Memory m, int units, int count) {
    int number = 0;
    for (int place = count - 1; place >= 0; place--) {
        number = 10 * number + blank_as_zero(low_nibble(m, units + place));
    }
    return number;
}

/* Arithmetic on a game state's words goes through these, since a loaded one may hold anything. */
static inline int32_t wrapping_add(int32_t a, int32_t b) {
    return (int32_t)((uint32_t)a + (uint32_t)b);
}

static inline int32_t wrapping_subtract(int32_t a, int32_t b) {
    return (int32_t)((uint32_t)a - (uint32_t)b);
}

/* Store `value` in a word of the game state and return what was there. */
static inline int32_t exchange(int32_t *word, int32_t value) {
    int32_t before = *word;
    *word = value;
    return before;
}

/* The reward is the change in the score. */
static inline void score(GameState *t, int points) {
    t->reward = wrapping_subtract(points, exchange(&t->score, points));
}

/* The same, where a fall is taken for a roll-over at `modulus`. */
static inline void score_with_rollover(GameState *t, int points, int modulus) {
    score(t, points);
    if (t->reward < 0) {
        t->reward += modulus;
    }
}

/* The same, where a fall earns nothing. */
static inline void score_gains_only(GameState *t, int points) {
    score(t, points);
    if (t->reward < 0) {
        t->reward = 0;
    }
}

/* The game ends when no lives are left. */
static inline void end_at_zero_lives(GameState *t, int lives) {
    t->lives = lives;
    t->over = lives == 0;
}

/* Whether a byte that counts up has just gone from 255 to 0. `seen` keeps it between frames. */
static inline bool rolled_over(int32_t *seen, int byte) {
    return exchange(seen, byte) == 0xFF && byte == 0;
}

#endif
