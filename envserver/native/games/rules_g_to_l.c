/* The games from G to L. */
#include "rules.h"

static void galaxian(GameState *t, Memory m) {
    score_with_rollover(t, bcd6(m, 0xAC, 0xAD, 0xAE), 1000000);
    t->over = peek(m, 0xBF) & 0x80;
    t->lives = t->over ? 0 : peek(m, 0xB9) + 1;
}

static void gopher(GameState *t, Memory m) {
    int carrots = peek(m, 0xB4); /* a bit for each */
    score(t, bcd6(m, 0xB0, 0xB1, 0xB2));
    end_at_zero_lives(t, (carrots & 1) + (carrots >> 1 & 1) + (carrots >> 2 & 1));
}

static void gravitar(GameState *t, Memory m) {
    int scene = peek(m, 0x81);
    score(t, bcd6(m, 0x87, 0x88, 0x89));
    t->lives = scene == 0 ? 6 : peek(m, 0x84) + 1;
    t->over = scene == 1;
}

enum { HANGMAN_CLOCK, HANGMAN_THEIRS, HANGMAN_OURS };

static void hangman(GameState *t, Memory m) {
    t->memo[HANGMAN_THEIRS] = bcd2(m, 0xEC);
    score(t, bcd2(m, 0xEB) - t->memo[HANGMAN_THEIRS]);
    t->over = rolled_over(&t->memo[HANGMAN_CLOCK], peek(m, 0xF1)) || t->reward != 0;
}

static void hangman_to_saved(GameState *t) {
    t->memo[HANGMAN_OURS] = wrapping_add(t->score, t->memo[HANGMAN_THEIRS]);
}

static void hangman_from_saved(GameState *t) {
    t->score = wrapping_subtract(t->memo[HANGMAN_OURS], t->memo[HANGMAN_THEIRS]);
}

static void haunted_house(GameState *t, Memory m) {
    enum { MATCHES };
    int matches = bcd2(m, 0x82);
    bool struck = exchange(&t->memo[MATCHES], matches) != matches;
    bool escaped = peek(m, 0x99) == 0x44;
    t->reward = 100 * escaped - struck;
    t->lives = peek(m, 0x96);
    t->over = t->lives == 0 || escaped;
}

static void hero(GameState *t, Memory m) {
    score(t, bcd6(m, 0xB7, 0xB8, 0xB9));
    end_at_zero_lives(t, peek(m, 0xB3));
}

static bool human_cannonball_shows(Memory m, int mode) {
    return peek(m, 0xB6) - 1 == mode && peek(m, 0xB7) == 1;
}

static void human_cannonball(GameState *t, Memory m) {
    enum { MISSES };
    score(t, bcd2(m, 0xB6));
    t->memo[MISSES] = bcd2(m, 0xB7);
    t->over = t->score == 7 || t->memo[MISSES] == 7;
}

static void ice_hockey(GameState *t, Memory m) {
    score(t, bcd2(m, 0x8A) - bcd2(m, 0x8B));
    if (t->reward > 1) {
        t->reward = 1;
    }
    t->over = peek(m, 0x87) == 0 && peek(m, 0x86) == 0;
}

static bool jamesbond_shows(Memory m, int mode) {
    return peek(m, 0x8C) == mode || peek(m, 0x8C) - 0x48 == mode;
}

static void jamesbond(GameState *t, Memory m) {
    score(t, bcd6(m, 0xDE, 0xDD, 0xDC));
    t->lives = low_nibble(m, 0x86) + 1;
    t->over = t->lives == 1 && peek(m, 0x8C) == 0x68;
}

static void journey_escape(GameState *t, Memory m) {
    enum { STARTING_CASH = 50000 };
    score(t, bcd6(m, 0x90, 0x91, 0x92));
    if (t->reward == STARTING_CASH) {
        t->reward = 0;
    }
    t->over = peek(m, 0x95) == 0 && peek(m, 0x96) == 0;
}

static void kaboom(GameState *t, Memory m) {
    score(t, bcd6(m, 0xA3, 0xA4, 0xA5));
    t->over = peek(m, 0xA1) == 0 || t->score == 999999;
}

static bool kangaroo_shows(Memory m, int mode) {
    return (peek(m, 0xBA) & 0x7F) == mode;
}

static void kangaroo(GameState *t, Memory m) {
    score(t, 100 * bcd4(m, 0xA7, 0xA8));
    t->lives = (peek(m, 0xAD) & 7) + 1;
    t->over = peek(m, 0xAD) == 0xFF;
}

static void keystone_kapers(GameState *t, Memory m) {
    score(t, bcd4(m, 0x9B, 0x9C));
    t->lives = peek(m, 0x96);
    t->over = t->lives == 0 && peek(m, 0x88) == 0;
}

static void king_kong(GameState *t, Memory m) {
    score(t, bcd4(m, 0x82, 0x83));
    end_at_zero_lives(t, peek(m, 0xEE));
}

/* Klax keeps most of its state in the cartridge's RAM. */
static int klax_at(Memory m, int offset) {
    return m->cartridge_ram[offset];
}

static bool klax_shows(Memory m, int mode) {
    return klax_at(m, 0x6A) == mode;
}

static bool klax_bin_full(Memory m) {
    for (int address = 0xB3; address < 0xB3 + 25; address++) {
        int cell = peek(m, address);
        if (cell == 0 || (cell < 16 && cell % 4 == 2)) {
            return false;
        }
    }
    return true;
}

static void klax(GameState *t, Memory m) {
    score(t, 10000 * from_bcd(klax_at(m, 0x36)) + 100 * from_bcd(klax_at(m, 0x35)) +
                 from_bcd(klax_at(m, 0x34)));
    int drops_allowed = klax_at(m, 0x69);
    bool dropped_out = drops_allowed > 0 && klax_at(m, 0x6E) == drops_allowed;
    bool won = klax_at(m, 0x1D) == 0x99;
    t->over = dropped_out || won || (peek(m, 0xA8) == 4 && klax_bin_full(m));
}

static void koolaid(GameState *t, Memory m) {
    score(t, 100 * bcd4(m, 0x80, 0x81));
    t->over = peek(m, 0xD1) == 0x80;
}

static void krull(GameState *t, Memory m) {
    score(t, bcd6(m, 0x9C, 0x9D, 0x9E));
    t->lives = (peek(m, 0x9F) & 7) + 1;
    t->over = peek(m, 0x9F) == 0 && peek(m, 0xA2) == 0x03 && peek(m, 0x80) == 0x80;
}

static void kung_fu_master(GameState *t, Memory m) {
    score(t, bcd6(m, 0x98, 0x99, 0x9A));
    t->lives = (peek(m, 0x9D) & 7) + 1;
    t->over = peek(m, 0x9D) == 0xFF;
}

static void laser_gates(GameState *t, Memory m) {
    score(t, bcd6(m, 0x80, 0x81, 0x82));
    t->over = peek(m, 0x83) == 0;
}

static void lost_luggage(GameState *t, Memory m) {
    score(t, bcd6(m, 0x94, 0x95, 0x96));
    t->lives = peek(m, 0xCA);
    t->over = t->lives == 0 && peek(m, 0xC8) == 0x0A && peek(m, 0xA5) == 0 && peek(m, 0xA9) == 0;
}

// clang-format off
const GameRules GAMES_G_TO_L[] = {
    {.id = "galaxian", .step = galaxian, .banking = BANKING_F8,
     .menu = {.address = 0xB3, .press = 1}, .default_mode = 1},
    {.id = "gopher", .step = gopher, .starting_actions = {{FIRE, 1}}, .select = select_gopher},
    {.id = "gravitar", .step = gravitar, .banking = BANKING_F8, .starting_actions = {{FIRE, 16}},
     .menu = {.address = 0x80, .press = 10}},
    {.id = "hangman", .step = hangman, .start.lives = 1, .menu = {.address = 0xEE, .press = 2},
     .saved = "r12o", .to_saved = hangman_to_saved,
     .from_saved = hangman_from_saved},
    {.id = "haunted_house", .step = haunted_house, .menu = {.address = 0xCC, .press = 2},
     .saved = "r0lo"},
    {.id = "hero", .step = hero, .banking = BANKING_F8, .menu = {.address = 0x80, .press = 1}},
    {.id = "human_cannonball", .step = human_cannonball, .banking = BANKING_2K, .start.lives = 1,
     .menu = {.shows = human_cannonball_shows, .press = 2}, .saved = "rs0o"},
    {.id = "ice_hockey", .step = ice_hockey, .menu = {.address = 0x80, .press = 2}, .saved = "rso"},
    {.id = "jamesbond", .step = jamesbond, .banking = BANKING_E0,
     .menu = {.shows = jamesbond_shows, .press = 20}},
    {.id = "journey_escape", .step = journey_escape, .height = 230,
     .starting_actions = {{FIRE, 1}}, .saved = "rso"},
    {.id = "kaboom", .step = kaboom, .banking = BANKING_2K, .paddle_pairs = 1, .start.lives = 1,
     .starting_actions = {{FIRE, 1}}, .saved = "rso"},
    {.id = "kangaroo", .step = kangaroo, .banking = BANKING_F8,
     .menu = {.shows = kangaroo_shows, .press = 2}},
    {.id = "keystone_kapers", .step = keystone_kapers, .pal = true,
     .starting_actions = {{ACTION_RESET, 1}}},
    {.id = "king_kong", .step = king_kong, .pal = true,
     .menu = {.address = 0xEC, .press = 2, .stride = 2}},
    {.id = "klax", .step = klax, .banking = BANKING_F6SC, .pal = true, .start.lives = 1,
     .starting_actions = {{FIRE, 1}, {NOOP, 1}}, .menu = {.shows = klax_shows, .press = 2},
     .saved = "rso"},
    {.id = "koolaid", .step = koolaid, .saved = "rso"},
    {.id = "krull", .step = krull, .banking = BANKING_F8},
    {.id = "kung_fu_master", .step = kung_fu_master, .banking = BANKING_F8},
    {.id = "laser_gates", .step = laser_gates, .pal = true,
     .starting_actions = {{ACTION_RESET, 1}}, .saved = "rso"},
    {.id = "lost_luggage", .step = lost_luggage, .fire_forbidden = true,
     .starting_actions = {{FIRE, 1}}, .menu = {.address = 0x94, .press = 2, .stride = 3,
     .offset = 1}},
    {.id = NULL},
};
// clang-format on
