/* The games from S to T. */
#include "rules.h"

static void seaquest(GameState *t, Memory m) {
    score(t, bcd6(m, 0xB8, 0xB9, 0xBA));
    t->lives = peek(m, 0xBB) + 1;
    t->over = peek(m, 0xA3) != 0;
}

static void sir_lancelot(GameState *t, Memory m) {
    score(t, bcd6(m, 0x9E, 0x9F, 0xA0));
    t->lives = peek(m, 0xA9);
    t->over = t->lives == 0 && peek(m, 0xA7) == 0xA0;
}

static void skiing(GameState *t, Memory m) {
    int centiseconds = 6000 * peek(m, 0xE8) + bcd4(m, 0xE9, 0xEA);
    score(t, -centiseconds);
    t->over = peek(m, 0x91) == 0xFF;
}

static void negate_score(GameState *t) {
    t->score = wrapping_subtract(0, t->score);
}

static void solaris(GameState *t, Memory m) {
    score(t, 10 * bcd6(m, 0xDE, 0xDD, 0xDC));
    t->lives = low_nibble(m, 0xD9);
    t->over = peek(m, 0xD9) == 0;
}

static void space_invaders(GameState *t, Memory m) {
    score_with_rollover(t, bcd4(m, 0xE6, 0xE8), 10000);
    t->lives = peek(m, 0xC9);
    t->over = t->lives == 0 || peek(m, 0x98) & 0x80;
}

static bool space_war_shows(Memory m, int mode) {
    return bcd2(m, 0xA7) == mode;
}

static void space_war(GameState *t, Memory m) {
    score(t, bcd2(m, 0xA7));
    t->over = t->score == 10 || peek(m, 0x80) == 0;
}

static void star_gunner(GameState *t, Memory m) {
    enum { BEGUN };
    int ships = peek(m, 0x87);
    score(t, 100 * blankable_digits(m, 0x83, 4));
    t->memo[BEGUN] |= ships == 5;
    t->lives = t->memo[BEGUN] ? ships & 0x0F : 5;
    t->over = ships == 0;
}

/* The one reward is the time left on a 99:59 clock when Clark Kent is back at his newspaper. */
static void superman(GameState *t, Memory m) {
    enum { SECONDS };
    t->memo[SECONDS] = 60 * bcd2(m, 0xE3) + bcd2(m, 0xE2);
    t->over = peek(m, 0x9F) & 0x40 && peek(m, 0x81) == 0xF2 && peek(m, 0x80) == 0xAC;
    t->reward = t->over ? 99 * 60 + 59 - t->memo[SECONDS] : 0;
}

static void surround(GameState *t, Memory m) {
    int ours = bcd2(m, 0xF7), theirs = bcd2(m, 0xF6);
    score(t, ours - theirs);
    t->over = ours == 10 || theirs == 10;
}

static bool won_set(int games, int other) {
    return games == 7 || (games >= 6 && games - other >= 2);
}

static void tennis(GameState *t, Memory m) {
    enum { LEAD_IN_GAMES };
    int ours = peek(m, 0xC7), theirs = peek(m, 0xC8);
    int32_t games_gained =
        wrapping_subtract(ours - theirs, exchange(&t->memo[LEAD_IN_GAMES], ours - theirs));
    score(t, peek(m, 0xC5) - peek(m, 0xC6));
    if (games_gained != 0) {
        t->reward = games_gained;
    }
    t->over = won_set(ours, theirs) || won_set(theirs, ours);
}

static void tetris(GameState *t, Memory m) {
    score_gains_only(t, bcd4(m, 0xF2, 0xF1));
    t->over = peek(m, 0xF3) & 0x80;
    if (t->over) {
        t->score = 0;
    }
}

static void tetris_to_saved(GameState *t) {
    enum { BEGUN };
    t->memo[BEGUN] = !t->over;
}

/* A win shows as a return address on top of the stack. A full board is a draw. */
static void tic_tac_toe_3d(GameState *t, Memory m) {
    bool won = peek(m, 0xFF) == 0xF3 && peek(m, 0xFE) == 0x10, full = true;
    for (int address = 0x9A; address < 0x9A + 64 && full; address++) {
        full = peek(m, address) != 0;
    }
    t->reward = !won ? 0 : peek(m, 0xE1) == 8 ? 1 : -1;
    t->over |= won || full;
}

static void time_pilot(GameState *t, Memory m) {
    score(t, 100 * bcd4(m, 0x8F, 0x8D));
    if (low_nibble(m, 0x80) == 2) {
        t->lives = (peek(m, 0x8B) & 7) + 1;
    }
    t->over = peek(m, 0xA0) != 0;
}

static void trondead(GameState *t, Memory m) {
    score(t, bcd6(m, 0xBD, 0xBE, 0xBF));
    end_at_zero_lives(t, 5 - peek(m, 0xC8));
}

static void turmoil(GameState *t, Memory m) {
    score(t, 10 * (bcd4(m, 0x8A, 0x89) + peek(m, 0xD3)));
    t->lives = peek(m, 0xB9);
    t->over = t->lives == 0 && peek(m, 0xC5) == 1;
}

static void tutankham(GameState *t, Memory m) {
    score(t, bcd4(m, 0x9A, 0x9C));
    t->lives = peek(m, 0x9E) & 3;
    t->over = peek(m, 0x9E) == 0 && peek(m, 0x81) != 0x84;
}

// clang-format off
const GameRules GAMES_S_TO_T[] = {
    {.id = "seaquest", .step = seaquest},
    {.id = "sir_lancelot", .step = sir_lancelot, .banking = BANKING_F8, .pal = true,
     .starting_actions = {{ACTION_RESET, 1}, {LEFT, 1}}},
    {.id = "skiing", .step = skiing, .banking = BANKING_2K, .fire_forbidden = true,
     .starting_actions = {{DOWN, 16}},
     .saved = "rso", .to_saved = negate_score, .from_saved = negate_score},
    {.id = "solaris", .step = solaris, .banking = BANKING_F6},
    {.id = "space_invaders", .step = space_invaders, .menu = {.address = 0xDC, .press = 2}},
    {.id = "space_war", .step = space_war, .banking = BANKING_2K, .pal = true, .start.lives = 1,
     .menu = {.shows = space_war_shows, .press = 2}, .default_mode = 6, .saved = "rso"},
    {.id = "star_gunner", .step = star_gunner, .menu = {.address = 0xF4, .press = 15},
     .saved = "rsol?0"},
    {.id = "superman", .step = superman, .start.lives = 1, .saved = "r0o"},
    {.id = "surround", .step = surround, .banking = BANKING_2K, .swap_ports = true,
     .start.lives = 1, .menu = {.address = 0xF9, .press = 2, .offset = 1}, .saved = "rso"},
    {.id = "tennis", .step = tennis, .banking = BANKING_2K, .menu = {.address = 0x80, .press = 2},
     .saved = "ro0s"},
    {.id = "tetris", .step = tetris, .banking = BANKING_2K,
     .saved = "rso?0l", .to_saved = tetris_to_saved},
    {.id = "tic_tac_toe_3d", .step = tic_tac_toe_3d, .banking = BANKING_2K, .start.lives = 1,
     .menu = {.address = 0x88, .press = 2}, .saved = "ro"},
    {.id = "time_pilot", .step = time_pilot, .banking = BANKING_F8, .start.lives = 5},
    {.id = "trondead", .step = trondead},
    {.id = "turmoil", .step = turmoil, .starting_actions = {{FIRE, 1}},
     .menu = {.address = 0xEA, .press = 2}},
    {.id = "tutankham", .step = tutankham, .banking = BANKING_E0,
     .menu = {.address = 0xAB, .press = 2}},
    {.id = NULL},
};
// clang-format on
