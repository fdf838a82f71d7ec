/* The games from C to F. */
#include "rules.h"

static void carnival(GameState *t, Memory m) {
    score(t, 10 * bcd4(m, 0xAD, 0xAE));
    t->over = peek(m, 0x83) == 0;
}

static void casino(GameState *t, Memory m) {
    int chips = bcd4(m, 0x8C, 0x95);
    bool solitaire = peek(m, 0xD4) == 3, locked = peek(m, 0xD3) & 0x80;
    if (solitaire || !locked) {
        score(t, chips);
    } else {
        t->score = chips; /* and the last reward is paid again */
    }
    t->over = solitaire ? chips > 0 && peek(m, 0x9E) == 0xAA
                        : chips == 0 || (locked && peek(m, 0x9E) != 0);
}

static void centipede(GameState *t, Memory m) {
    score_gains_only(t, bcd6(m, 0xF4, 0xF5, 0xF6));
    t->lives = (high_nibble(m, 0xED) & 7) + 1;
    t->over = peek(m, 0xA6) & 0x40;
}

static void chopper_command(GameState *t, Memory m) {
    enum { BEGUN };
    score(t, 100 * bcd4(m, 0xEC, 0xEE));
    t->lives = low_nibble(m, 0xE4);
    t->memo[BEGUN] |= peek(m, 0xC2) & 1;
    t->over = t->memo[BEGUN] && t->lives == 0;
}

static void crazy_climber(GameState *t, Memory m) {
    int hundreds = 1000 * peek(m, 0x85) + 100 * peek(m, 0x84) + 10 * peek(m, 0x83) + peek(m, 0x82);
    score_gains_only(t, 100 * hundreds);
    end_at_zero_lives(t, peek(m, 0xAA));
}

static void crossbow(GameState *t, Memory m) {
    score(t, bcd6(m, 0x8B, 0x8C, 0x8D));
    t->over = peek(m, 0xE7) == 0x82;
}

/* The game goes round for ever, so a fall in the level or in the score counts as its end. */
static void darkchambers(GameState *t, Memory m) {
    enum { LEVEL, HEALTH };
    int level = peek(m, 0xD5), points = 10 * bcd4(m, 0xCF, 0xCC);
    t->reward = 0;
    if (level < t->memo[LEVEL]) {
        t->over = true;
        return;
    }
    t->memo[LEVEL] = level;
    if (points < t->score) {
        t->over = true;
    } else {
        score(t, points);
    }
    t->memo[HEALTH] = peek(m, 0xCA) & 0x1F;
    t->over |= t->memo[HEALTH] == 0;
}

static void defender(GameState *t, Memory m) {
    score(t, blankable_digits(m, 0x9C, 6));
    end_at_zero_lives(t, peek(m, 0xC2));
}

static void demon_attack(GameState *t, Memory m) {
    bool unset = peek(m, 0x81) == 0xAB && peek(m, 0x83) == 0xCD && peek(m, 0x85) == 0xEA;
    score(t, unset ? 0 : bcd6(m, 0x81, 0x83, 0x85));
    t->lives = peek(m, 0xF2) + 1;
    t->over = t->lives == 1 && peek(m, 0xF1) == 0xBD;
}

static void donkey_kong(GameState *t, Memory m) {
    score(t, 100 * bcd4(m, 0x87, 0x88));
    t->lives = peek(m, 0xA3);
    t->over = t->lives == 0 && peek(m, 0x8F) == 0x03 && peek(m, 0x8B) == 0x1F;
}

static void double_dunk(GameState *t, Memory m) {
    int ours = bcd2(m, 0xF6), theirs = bcd2(m, 0xF7);
    score(t, ours - theirs);
    t->over = (ours >= 24 || theirs >= 24) && peek(m, 0xFE) == 0xE7;
}

static void earthworld(GameState *t, Memory m) {
    score(t, bcd2(m, 0xA7));
    t->over = t->score == 10;
}

static void elevator_action(GameState *t, Memory m) {
    score(t, bcd6(m, 0x87, 0x88, 0x89));
    t->lives = peek(m, 0x83);
    t->over = t->lives == 0 && peek(m, 0x81) != 0;
}

/* The game counts down the cars still to pass: 200 on the first day, and 300 on each after. */
static void enduro(GameState *t, Memory m) {
    int day = peek(m, 0xAD);
    score(t, day == 0 ? 0 : 200 + 300 * (day - 1) - bcd4(m, 0xAC, 0xAB));
    t->over = peek(m, 0xAF) == 0xFF;
}

static void entombed(GameState *t, Memory m) {
    score(t, peek(m, 0xE3));
    t->over = (peek(m, 0xC7) & 3) == 0;
}

static void et(GameState *t, Memory m) {
    score(t, bcd6(m, 0xDF, 0xE0, 0xE1));
    t->lives = (int8_t)(peek(m, 0xE5) + 1);
    t->over = t->lives == 0 && peek(m, 0x80) == 8;
}

static void fishing_derby(GameState *t, Memory m) {
    score(t, bcd2(m, 0xBD) - bcd2(m, 0xBE));
    t->over = peek(m, 0xBD) == 0x99 || peek(m, 0xBE) == 0x99;
}

static void flag_capture(GameState *t, Memory m) {
    score(t, bcd2(m, 0xEA));
    t->over = peek(m, 0xEB) == 0;
}

static void freeway(GameState *t, Memory m) {
    score(t, bcd2(m, 0xE7));
    t->reward = t->reward > 0;
    t->over = peek(m, 0x96) == 1;
}

static void frogger(GameState *t, Memory m) {
    score(t, bcd4(m, 0xCC, 0xCE));
    t->lives = peek(m, 0xD0);
    t->over = t->lives == 0xFF;
}

static void frostbite(GameState *t, Memory m) {
    score(t, bcd6(m, 0xC8, 0xC9, 0xCA));
    t->lives = low_nibble(m, 0xCC) + 1;
    t->over = t->lives == 1 && peek(m, 0xF1) & 0x80;
}

// clang-format off
const GameRules GAMES_C_TO_F[] = {
    {.id = "carnival", .step = carnival, .first_line = 26, .height = 214, .saved = "rso"},
    {.id = "casino", .step = casino, .paddle_pairs = 1, .start.lives = 1,
     .starting_actions = {{NOOP, 60}, {FIRE, 2}}, .menu = {.address = 0xD4, .press = 2},
     .saved = "rso"},
    {.id = "centipede", .step = centipede, .banking = BANKING_F8,
     .menu = {.address = 0xA7, .press = 2}, .default_mode = 22},
    {.id = "chopper_command", .step = chopper_command, .menu = {.address = 0xE0, .press = 2}},
    {.id = "crazy_climber", .step = crazy_climber, .banking = BANKING_F8,
     .menu = {.address = 0x80, .press = 2}},
    {.id = "crossbow", .step = crossbow, .banking = BANKING_F6, .start.lives = 1,
     .menu = {.address = 0x8D, .press = 2, .offset = 1}, .saved = "rso"},
    {.id = "darkchambers", .step = darkchambers, .banking = BANKING_F6SC, .no_hmove_blanks = true,
     .start.lives = 1, .starting_actions = {{NOOP, 486}}, .saved = "ro10s"},
    {.id = "defender", .step = defender, .menu = {.address = 0x9B, .press = 2}, .default_mode = 1},
    {.id = "demon_attack", .step = demon_attack, .menu = {.address = 0xEA, .press = 1},
     .default_mode = 1},
    {.id = "donkey_kong", .step = donkey_kong},
    {.id = "double_dunk", .step = double_dunk, .banking = BANKING_F6,
     .starting_actions = {{UP_FIRE, 1}}, .select = select_double_dunk, .saved = "rso"},
    {.id = "earthworld", .step = earthworld, .banking = BANKING_F8, .start.lives = 1,
     .saved = "rso"},
    {.id = "elevator_action", .step = elevator_action, .banking = BANKING_F8SC,
     .starting_actions = {{FIRE, 16}}},
    {.id = "enduro", .step = enduro, .starting_actions = {{FIRE, 1}}, .saved = "rso"},
    {.id = "entombed", .step = entombed, .start.lives = 1,
     .starting_actions = {{FIRE, 1}, {NOOP, 5}}, .saved = "rso"},
    {.id = "et", .step = et, .banking = BANKING_F8,
     .menu = {.address = 0xEA, .press = 25, .offset = 1}, .saved = "rslo"},
    {.id = "fishing_derby", .step = fishing_derby, .banking = BANKING_2K, .saved = "rso"},
    {.id = "flag_capture", .step = flag_capture, .banking = BANKING_2K, .start.lives = 1,
     .menu = {.address = 0xD6, .press = 2}, .default_mode = 8, .saved = "rso"},
    {.id = "freeway", .step = freeway, .banking = BANKING_2K,
     .menu = {.address = 0x80, .press = 1}, .saved = "rso"},
    {.id = "frogger", .step = frogger,
     .menu = {.address = 0xDD, .press = 2, .stride = 2, .offset = 1}},
    {.id = "frostbite", .step = frostbite, .menu = {.address = 0x80, .press = 1}},
    {.id = NULL},
};
// clang-format on
