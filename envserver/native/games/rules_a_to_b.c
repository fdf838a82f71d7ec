/* The games from A to B. */
#include "rules.h"

static void adventure(GameState *t, Memory m) {
    bool chalice_home = peek(m, 0xB9) == 0x12;
    if (chalice_home) {
        t->reward = 1;
    }
    t->over = chalice_home || peek(m, 0xE0) == 2;
}

static void air_raid(GameState *t, Memory m) {
    score(t, bcd6(m, 0xA8, 0xA9, 0xAA));
    t->over = peek(m, 0xA7) == 0xFF;
}

static void alien(GameState *t, Memory m) {
    int tens = 0;
    for (int address = 0x83; address <= 0x8B; address += 2) {
        int glyph = peek(m, address); /* 8 bytes to a digit; 0x80 is the blank */
        tens = 10 * tens + (glyph == 0x80 ? 0 : glyph / 8);
    }
    score(t, 10 * tens);
    end_at_zero_lives(t, low_nibble(m, 0xC0));
}

static void amidar(GameState *t, Memory m) {
    score(t, bcd6(m, 0xDB, 0xDA, 0xD9));
    t->lives = low_nibble(m, 0xD6);
    t->over = peek(m, 0xD6) == 0x80;
}

static void assault(GameState *t, Memory m) {
    score(t, bcd6(m, 0x80, 0x81, 0x82));
    end_at_zero_lives(t, peek(m, 0xE5));
}

static void asterix(GameState *t, Memory m) {
    score(t, bcd6(m, 0xDE, 0xDF, 0xE0));
    t->lives = low_nibble(m, 0xD3);
    t->over = t->lives == 1 && peek(m, 0xC7) == 1;
}

static void asteroids(GameState *t, Memory m) {
    score_with_rollover(t, 10 * bcd4(m, 0xBD, 0xBE), 100000);
    end_at_zero_lives(t, high_nibble(m, 0xBC));
}

/* The score's bytes are put to other use once the city has fallen. */
static void defend_atlantis(GameState *t, Memory m, int points) {
    t->lives = peek(m, 0xF1);
    t->over = t->lives == 0xFF;
    score(t, t->over ? t->score : points);
}

static void atlantis(GameState *t, Memory m) {
    defend_atlantis(t, m, 100 * bcd6(m, 0xA1, 0xA3, 0xA2));
}

static void atlantis2(GameState *t, Memory m) {
    defend_atlantis(t, m, bcd6(m, 0xA3, 0xA2, 0xA1));
}

/* A point holds a signed count: ours are negative. The board is only trusted when each side has all
 * its 15 pieces, in sums that wrap at 8 bits. */
static void backgammon(GameState *t, Memory m) {
    enum { OUR_TRAY = 0x80, THEIR_TRAY = 0x8E, LAST_POINT = 0x9B, PIECES = 15 };
    int ours = 0, theirs = 0;
    for (int address = OUR_TRAY + 1; address <= LAST_POINT; address++) {
        int count = address == THEIR_TRAY ? 0 : (int8_t)peek(m, address);
        ours += count < 0 ? -count : 0;
        theirs += count > 0 ? count : 0;
    }
    int ours_off = (int8_t)-peek(m, OUR_TRAY), theirs_off = (int8_t)peek(m, THEIR_TRAY);
    bool whole = (int8_t)ours + ours_off == PIECES && (int8_t)theirs + theirs_off == PIECES;
    if (whole && (ours_off == PIECES || theirs_off == PIECES)) {
        t->reward = ours_off == PIECES ? 1 : -1;
        t->over = true;
    }
}

static void bank_heist(GameState *t, Memory m) {
    score(t, bcd6(m, 0xD8, 0xD9, 0xDA));
    t->lives = peek(m, 0xD5);
    t->over = t->lives == 0 && peek(m, 0xCE) == 1;
}

static void basic_math(GameState *t, Memory m) {
    score(t, bcd2(m, 0x84));
    t->over = peek(m, 0x86) != 0;
}

static void battle_zone(GameState *t, Memory m) {
    int thousands = 100 * blank_as_zero(high_nibble(m, 0x9E)) +
                    10 * blank_as_zero(low_nibble(m, 0x9E)) + blank_as_zero(high_nibble(m, 0x9D));
    score(t, 1000 * thousands);
    end_at_zero_lives(t, low_nibble(m, 0xBA));
}

static void beam_rider(GameState *t, Memory m) {
    score(t, bcd6(m, 0x8B, 0x8A, 0x89));
    int lives = peek(m, 0x85) + 1;
    /* The counter blinks while a ship dies, so a fall of one waits for the end of that. */
    if (lives + 1 != t->lives || peek(m, 0x8C) == 1) {
        t->lives = lives;
    }
    t->over = peek(m, 0x85) == 0xFF;
}

static void berzerk(GameState *t, Memory m) {
    score(t, bcd6(m, 0xDD, 0xDE, 0xDF));
    t->lives = peek(m, 0xDA) + 1;
    t->over = peek(m, 0xDA) == 0xFF;
}

static void blackjack(GameState *t, Memory m) {
    bool broke = peek(m, 0x86) == 0x0B && peek(m, 0x89) == 0xBB;
    score(t, broke ? 0 : bcd4(m, 0x86, 0x89));
    t->over = broke || t->score >= 1000;
}

static void bowling(GameState *t, Memory m) {
    score(t, bcd4(m, 0xA6, 0xA1));
    t->over = peek(m, 0xA4) > 0x10;
}

enum { KNOCKOUT = 100 };

static int punches(Memory m, int address) {
    return peek(m, address) == 0xC0 ? KNOCKOUT : bcd2(m, address);
}

static void boxing(GameState *t, Memory m) {
    int ours = punches(m, 0x92), theirs = punches(m, 0x93);
    score(t, ours - theirs);
    bool time_up = high_nibble(m, 0x90) == 0 && peek(m, 0x91) == 0;
    t->over = time_up || ours == KNOCKOUT || theirs == KNOCKOUT;
}

static void breakout(GameState *t, Memory m) {
    enum { BEGUN };
    score(t, 100 * low_nibble(m, 0xCC) + bcd2(m, 0xCD));
    t->lives = peek(m, 0xB9);
    t->memo[BEGUN] |= t->lives == 5;
    t->over = t->memo[BEGUN] && t->lives == 0;
}

// clang-format off
const GameRules GAMES_A_TO_B[] = {
    {.id = "adventure", .step = adventure, .pal = true, .start.lives = 1,
     .keeps_lives_at_end = true, .select = select_adventure, .saved = "ro"},
    {.id = "air_raid", .step = air_raid, .pal = true, .start.lives = 1,
     .starting_actions = {{FIRE, 1}}, .menu = {.address = 0xAA, .press = 10, .first_press = 20},
     .default_mode = 1, .saved = "rso"},
    {.id = "alien", .step = alien, .menu = {.address = 0x81, .press = 1}},
    {.id = "amidar", .step = amidar, .starts_at_a = true},
    {.id = "assault", .step = assault},
    {.id = "asterix", .step = asterix, .banking = BANKING_F8, .starting_actions = {{FIRE, 1}}},
    {.id = "asteroids", .step = asteroids, .banking = BANKING_F8, .no_hmove_blanks = true,
     .menu = {.address = 0x80, .press = 2}},
    {.id = "atlantis", .step = atlantis, .menu = {.address = 0x8D, .press = 2}},
    {.id = "atlantis2", .step = atlantis2, .saved = "rso"},
    {.id = "backgammon", .step = backgammon, .paddle_pairs = 1, .start.lives = 1,
     .paddle_max = 1000000, .menu = {.address = 0xDC, .press = 1, .offset = 3}, .saved = "ro"},
    {.id = "bank_heist", .step = bank_heist, .menu = {.address = 0x80, .press = 1}},
    {.id = "basic_math", .step = basic_math, .banking = BANKING_2K, .start.lives = 1,
     .menu = {.address = 0xC5, .press = 2}, .default_mode = 5, .saved = "rso"},
    {.id = "battle_zone", .step = battle_zone, .banking = BANKING_F8, .no_hmove_blanks = true,
     .menu = {.address = 0xA1, .press = 2}, .default_mode = 1},
    {.id = "beam_rider", .step = beam_rider, .banking = BANKING_F8, .start.lives = 3,
     .starting_actions = {{RIGHT, 1}}},
    {.id = "berzerk", .step = berzerk, .select = select_berzerk, .default_mode = 1},
    {.id = "blackjack", .step = blackjack, .banking = BANKING_2K, .paddle_pairs = 1,
     .start.lives = 1, .paddle_max = 795000, .saved = "rso"},
    {.id = "bowling", .step = bowling, .banking = BANKING_2K,
     .menu = {.address = 0x82, .press = 2}, .saved = "rso"},
    {.id = "boxing", .step = boxing, .banking = BANKING_2K, .saved = "rso"},
    {.id = "breakout", .step = breakout, .banking = BANKING_2K, .paddle_pairs = 1,
     .menu = {.address = 0xB2, .press = 1}, .saved = "rso?0l"},
    {.id = NULL},
};
// clang-format on
