/* The games from U to Z. */
#include "rules.h"

static void up_n_down(GameState *t, Memory m) {
    score(t, bcd6(m, 0x80, 0x81, 0x82));
    t->lives = low_nibble(m, 0x86) + 1;
    t->over = t->lives == 1 && peek(m, 0x94) > 0x40;
}

static void venture(GameState *t, Memory m) {
    score(t, 100 * bcd4(m, 0xC7, 0xC8));
    t->lives = (peek(m, 0xC6) & 7) + 1;
    t->over = peek(m, 0xC6) == 0 && peek(m, 0xCD) == 0xFF && peek(m, 0xBF) & 0x80;
}

/* The 32 squares are kept in runs of eight, with a spare byte between runs. */
static void video_checkers(GameState *t, Memory m) {
    enum { MAN = 0x10, KING = 0x20, WHITE = 0x80 };
    bool black_left = false, white_left = false;
    for (int square = 0; square < 32; square++) {
        int piece = peek(m, 0x80 + square + square / 8);
        black_left |= piece == MAN || piece == KING;
        white_left |= piece == (WHITE | MAN) || piece == (WHITE | KING);
    }
    if (!black_left || !white_left) {
        bool giveaway = t->memo[CHECKERS_GIVEAWAY];
        t->reward = black_left != giveaway ? 1 : -1;
        t->over = true;
    }
}

static void video_chess(GameState *t, Memory m) {
    bool our_move = peek(m, 0xE1) == 0x82;
    int mated = peek(m, 0xEE); /* 0 for black, 1 for white */
    t->reward = our_move ? (mated == 0) - (mated == 1) : 0;
    t->over |= t->reward != 0;
}

enum { CUBE_FACES = 6, FACE_SQUARES = 9 };

static bool face_solved(Memory m, int first) {
    for (int square = 1; square < FACE_SQUARES; square++) {
        if (peek(m, first + square) != peek(m, first)) {
            return false;
        }
    }
    return true;
}

static void video_cube(GameState *t, Memory m) {
    enum { CLOCK };
    int solved = 0;
    for (int face = 0; face < CUBE_FACES; face++) {
        solved += face_solved(m, 0xA0 + FACE_SQUARES * face);
    }
    score(t, solved);
    bool time_up = rolled_over(&t->memo[CLOCK], peek(m, 0xDB));
    if (time_up) {
        t->reward = -1;
    }
    t->over = time_up || solved == CUBE_FACES;
}

static void video_pinball(GameState *t, Memory m) {
    score(t, bcd6(m, 0xB4, 0xB2, 0xB0));
    t->lives = 4 - (peek(m, 0x99) & 7) + (peek(m, 0xA8) & 1);
    t->over = peek(m, 0xAF) & 1;
}

static void wizard_of_wor(GameState *t, Memory m) {
    int hundreds = bcd4(m, 0x88, 0x86), lives = low_nibble(m, 0x8D);
    score(t, 100 * (hundreds >= 8000 ? hundreds - 8000 : hundreds));
    if (!(peek(m, 0xD7) & 1)) {
        t->lives = lives;
    }
    t->over = lives == 0 && peek(m, 0xF4) == 0xF8;
}

static void word_zapper(GameState *t, Memory m) {
    if (peek(m, 0xCF) == 0) {
        return; /* the clock is not running, and the last reward is paid again */
    }
    score(t, 2 - (int8_t)peek(m, 0xDC));
    t->over = t->score == 3 || peek(m, 0xDE) == 0;
}

static void yars_revenge(GameState *t, Memory m) {
    score(t, bcd6(m, 0xE0, 0xE1, 0xE2));
    end_at_zero_lives(t, high_nibble(m, 0x9E));
}

static void zaxxon(GameState *t, Memory m) {
    score(t, 100 * bcd4(m, 0xE8, 0xE9));
    end_at_zero_lives(t, peek(m, 0xEA) & 7);
}

// clang-format off
const GameRules GAMES_U_TO_Z[] = {
    {.id = "up_n_down", .step = up_n_down, .banking = BANKING_F8, .first_line = 30,
     .starting_actions = {{FIRE, 1}}},
    {.id = "venture", .step = venture},
    {.id = "video_checkers", .step = video_checkers, .start.lives = 1,
     .select = select_video_checkers, .default_mode = 1, .saved = "ro"},
    {.id = "video_chess", .step = video_chess, .start.lives = 1,
     .menu = {.address = 0xEA, .press = 1}, .saved = "rol"},
    {.id = "video_cube", .step = video_cube, .start = {.lives = 1, .memo[CUBE_NUMBER] = 1},
     .starting_actions = {{NOOP, 61}, {FIRE, 1}, {NOOP, 2}}, .select = select_video_cube,
     .saved = "1sro"},
    {.id = "video_pinball", .step = video_pinball, .menu = {.address = 0xC1, .press = 2}},
    {.id = "wizard_of_wor", .step = wizard_of_wor, .swap_ports = true, .start.lives = 3},
    {.id = "word_zapper", .step = word_zapper, .start.lives = 1,
     .starting_actions = {{NOOP, 486}, {FIRE, 1}, {NOOP, 2}}, .menu = {.address = 0xDB,
     .press = 2}, .saved = "rso"},
    {.id = "yars_revenge", .step = yars_revenge, .starting_actions = {{FIRE, 1}},
     .menu = {.address = 0xE3, .press = 1, .first_press = 2}},
    {.id = "zaxxon", .step = zaxxon, .banking = BANKING_F8,
     .menu = {.address = 0x82, .press = 10}},
    {.id = NULL},
};
// clang-format on
