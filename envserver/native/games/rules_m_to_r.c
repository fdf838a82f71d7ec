/* The games from M to R. */
#include "rules.h"

static void mario_bros(GameState *t, Memory m) {
    score(t, 100 * bcd4(m, 0x89, 0x8A));
    end_at_zero_lives(t, peek(m, 0x87));
}

enum { HOLE, PAR, COUNTER, CARRIED };

/* A hole pays its par less its strokes when the next comes up. The left counter shows the round's
 * strokes, and rolls over at 100; the right one shows the par, between holes only. The score
 * is the counter at the hole's start, which ALE keeps apart from what is carried. */
static void miniature_golf(GameState *t, Memory m) {
    int hole = bcd2(m, 0xAF), counter = bcd2(m, 0x87), par = bcd2(m, 0x88);
    int32_t *memo = t->memo;
    t->reward = 0;
    if (exchange(&memo[HOLE], hole) != hole) {
        int32_t strokes = wrapping_add(memo[COUNTER], memo[CARRIED]);
        t->reward = strokes > 0 ? wrapping_subtract(memo[PAR], strokes) : 0;
        t->over |= hole == 0;
        t->score = memo[COUNTER];
        memo[CARRIED] = wrapping_subtract(0, t->score);
    }
    if (par != 0) {
        memo[PAR] = par;
        return;
    }
    if (counter < memo[COUNTER]) {
        memo[CARRIED] = wrapping_add(memo[CARRIED], memo[COUNTER]);
    }
    memo[COUNTER] = counter;
}

static void golf_to_saved(GameState *t) {
    t->memo[CARRIED] = wrapping_add(t->memo[CARRIED], t->score);
}

static void golf_from_saved(GameState *t) {
    t->memo[CARRIED] = wrapping_subtract(t->memo[CARRIED], t->score);
}

static void montezuma_revenge(GameState *t, Memory m) {
    score(t, bcd6(m, 0x93, 0x94, 0x95));
    t->lives = (peek(m, 0xBA) & 7) + 1;
    t->over = peek(m, 0xBA) == 0 && peek(m, 0xFE) == 0x60;
}

static void mr_do(GameState *t, Memory m) {
    score(t, 10 * bcd4(m, 0x83, 0x82));
    t->lives = peek(m, 0xDB);
    t->over = peek(m, 0xDA) == 0x40;
}

static bool ms_pacman_shows(Memory m, int mode) {
    return peek(m, 0x99) == (mode == 0 ? 1 : mode) && peek(m, 0xA1) == (mode == 0);
}

static void ms_pacman(GameState *t, Memory m) {
    score(t, bcd6(m, 0xFA, 0xF9, 0xF8));
    t->lives = (peek(m, 0xFB) & 7) + 1;
    t->over = low_nibble(m, 0xFB) == 0 && peek(m, 0xA7) == 0x53;
}

static void name_this_game(GameState *t, Memory m) {
    score(t, bcd6(m, 0xC4, 0xC5, 0xC6));
    end_at_zero_lives(t, peek(m, 0xC7) & 7);
}

static void othello(GameState *t, Memory m) {
    enum { FRAMES_WITH_NO_TURN };
    int32_t *idle = &t->memo[FRAMES_WITH_NO_TURN];
    score(t, bcd2(m, 0xCE) - bcd2(m, 0xD0));
    *idle = peek(m, 0xC0) == 0 ? wrapping_add(*idle, 1) : 0;
    t->over = *idle > 50;
}

static bool pacman_shows(Memory m, int mode) {
    return peek(m, 0xCC) - 1 == mode && peek(m, 0xE6) == 0;
}

static void pacman(GameState *t, Memory m) {
    score(t, bcd6(m, 0xD0, 0xCE, 0xCC));
    t->lives = peek(m, 0x98) + 1;
    t->over = t->lives == 1 && peek(m, 0xE4) == 0x3F;
}

static void phoenix(GameState *t, Memory m) {
    score(t, 100 * bcd4(m, 0xC9, 0xC8) + 10 * high_nibble(m, 0xC7));
    t->lives = peek(m, 0xCB) & 7;
    t->over = peek(m, 0xCC) == 0x80;
}

static void pitfall(GameState *t, Memory m) {
    int marks = high_nibble(m, 0x80); /* the picture of the spare lives */
    score(t, bcd6(m, 0xD5, 0xD6, 0xD7));
    t->lives = marks == 0xA ? 3 : marks == 0x8 ? 2 : 1;
    t->over = marks == 0 && peek(m, 0x9E) != 0;
}

static void pitfall2(GameState *t, Memory m) {
    score(t, bcd6(m, 0xC7, 0xC8, 0xC9));
    t->over = t->score == 199000;
}

static void pong(GameState *t, Memory m) {
    int ours = peek(m, 0x8E), theirs = peek(m, 0x8D);
    score(t, ours - theirs);
    t->over = ours == 21 || theirs == 21;
}

static void pooyan(GameState *t, Memory m) {
    score(t, bcd6(m, 0x88, 0x89, 0x8A));
    t->lives = (peek(m, 0x96) & 7) + 1;
    t->over = peek(m, 0x96) == 0 && peek(m, 0x98) == 5;
}

static void private_eye(GameState *t, Memory m) {
    score(t, bcd6(m, 0xC8, 0xC9, 0xCA));
    t->over = peek(m, 0xC2) > 1;
}

/* The counter runs 2, 1, 0, -1, -2. Only its falls are followed, so a bonus life goes unreported.
 */
static void qbert(GameState *t, Memory m) {
    enum { LAST_SEEN };
    int byte = peek(m, 0x88);
    int32_t before = exchange(&t->memo[LAST_SEEN], (int8_t)byte);
    t->over = byte == 0xFE || (byte == 2 && before == -1);
    t->lives = wrapping_subtract(t->lives, before == (int8_t)byte + 1);
    score(t, t->over ? t->score : bcd6(m, 0xD9, 0xDA, 0xDB));
}

enum { GLYPH, NO_GAME = 0x58, LAST_PLANE = 0x59 };

static void count_planes(GameState *t) {
    int32_t planes = t->memo[GLYPH];
    t->lives = planes == NO_GAME ? 4 : planes == LAST_PLANE ? 1 : planes / 8 + 1;
}

/* The score and the spare planes are offsets into a font with 8 bytes to a digit. */
static void riverraid(GameState *t, Memory m) {
    int points = 0;
    for (int address = 0xCD; address <= 0xD7; address += 2) {
        int glyph = peek(m, address);
        points = 10 * points + (glyph % 8 == 0 && glyph / 8 < 10 ? glyph / 8 : 0);
    }
    score(t, points);
    int planes = peek(m, 0xC0);
    t->over = exchange(&t->memo[GLYPH], planes) == LAST_PLANE && planes == NO_GAME;
    count_planes(t);
}

static void road_runner(GameState *t, Memory m) {
    score(t, 100 * blankable_digits(m, 0xC9, 4));
    t->lives = (peek(m, 0xC4) & 7) + 1;
    t->over = t->lives == 1 && (peek(m, 0xB9) != 0 || peek(m, 0xBD) != 0);
}

static void robotank(GameState *t, Memory m) {
    score(t, 12 * peek(m, 0xB6) + peek(m, 0xB5));
    t->lives = low_nibble(m, 0xA8) + 1;
    t->over = peek(m, 0xA8) == 0 && peek(m, 0xB4) == 0xFF;
}

// clang-format off
const GameRules GAMES_M_TO_R[] = {
    {.id = "mario_bros", .step = mario_bros, .banking = BANKING_F8,
     .starting_actions = {{NOOP, 10}, {FIRE, 7}}, .menu = {.address = 0x80, .press = 5},
     .saved = "rslo"},
    {.id = "miniature_golf", .step = miniature_golf, .banking = BANKING_2K, .start.lives = 1,
     .saved = "ro!0!1!3!2!s",
     .to_saved = golf_to_saved, .from_saved = golf_from_saved},
    {.id = "montezuma_revenge", .step = montezuma_revenge, .banking = BANKING_E0},
    {.id = "mr_do", .step = mr_do, .banking = BANKING_F8, .pal = true,
     .starting_actions = {{FIRE, 1}}, .menu = {.address = 0x80, .press = 5}},
    {.id = "ms_pacman", .step = ms_pacman, .banking = BANKING_F8, .no_hmove_blanks = true,
     .menu = {.shows = ms_pacman_shows, .press = 10}},
    {.id = "name_this_game", .step = name_this_game, .menu = {.address = 0xDE, .press = 2},
     .default_mode = 8},
    {.id = "othello", .step = othello, .banking = BANKING_2K, .start.lives = 1,
     .menu = {.address = 0xDE, .press = 2, .offset = 1}, .saved = "rso0"},
    {.id = "pacman", .step = pacman, .pal = true, .menu = {.shows = pacman_shows, .press = 2}},
    {.id = "phoenix", .step = phoenix, .banking = BANKING_F8},
    {.id = "pitfall", .step = pitfall, .starting_actions = {{UP, 1}}},
    {.id = "pitfall2", .step = pitfall2, .banking = BANKING_DPC, .start.lives = 1,
     .starting_actions = {{UP, 1}}},
    {.id = "pong", .step = pong, .banking = BANKING_2K, .paddle_pairs = 2, .swap_paddles = true,
     .menu = {.address = 0x96, .press = 2}, .saved = "rso"},
    {.id = "pooyan", .step = pooyan, .first_line = 26, .height = 220,
     .menu = {.address = 0xBD, .press = 2, .first_press = 2}, .default_mode = 10},
    {.id = "private_eye", .step = private_eye, .banking = BANKING_F8, .starting_actions = {{UP, 1}},
     .menu = {.address = 0x80, .press = 2}, .saved = "rso"},
    {.id = "qbert", .step = qbert, .first_line = 40, .start = {.lives = 4, .memo = {2}},
     .saved = "rso0l"},
    {.id = "riverraid", .step = riverraid, .saved = "rso0", .from_saved = count_planes},
    {.id = "road_runner", .step = road_runner, .banking = BANKING_F6},
    {.id = "robotank", .step = robotank, .banking = BANKING_FE},
    {.id = NULL},
};
// clang-format on
