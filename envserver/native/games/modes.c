/* Choosing a mode as a player would, with the console's switches and the joystick. */
#include "rules.h"

/* Where to give up. The longest menu has 66 entries, but a move of the joystick can take many
 * tries when actions are very sticky. */
enum { MOST_PRESSES = 500, MOST_MOVES = 100000 };

static bool menu_shows(const Menu *menu, Memory m, int mode) {
    if (menu->shows) {
        return menu->shows(m, mode);
    }
    int64_t stride = menu->stride ? menu->stride : 1;
    return peek(m, menu->address) == mode * stride + menu->offset;
}

bool select_by_menu(const GameControls *c, const Menu *menu, int mode) {
    if (menu->first_press) {
        c->press_select(c->console, menu->first_press);
    }
    for (int presses = 0; !menu_shows(menu, &c->memory, mode); presses++) {
        if (presses == MOST_PRESSES) {
            return false;
        }
        c->press_select(c->console, menu->press);
    }
    c->soft_reset(c->console);
    return true;
}

/* The length of each press is random, since the game lays out its third level by the clock. */
bool select_adventure(const GameControls *c, GameState *t, int mode) {
    (void)t;
    for (int presses = 0; (peek(&c->memory, 0xDD) >> 1 & 3) != mode; presses++) {
        if (presses == MOST_PRESSES) {
            return false;
        }
        c->press_select(c->console, 2 + (int)(c->draw(c->console) % 256));
        c->act(c->console, NOOP);
    }
    c->soft_reset(c->console);
    return true;
}

bool select_berzerk(const GameControls *c, GameState *t, int mode) {
    (void)t;
    for (int frame = 0; frame < 20; frame++) {
        c->act(c->console, NOOP);
    }
    return select_by_menu(c, &(Menu){.address = 0x80, .press = 2}, mode);
}

static void tap(const GameControls *c, int action) {
    c->act(c->console, action);
    c->act(c->console, NOOP);
}

/* Tap for as long as the masked bits of a byte equal `stale`. */
static bool tap_while(const GameControls *c, int action, int address, int mask, int stale) {
    for (int moves = 0; (peek(&c->memory, address) & mask) == stale; moves++) {
        if (moves == MOST_MOVES) {
            return false;
        }
        tap(c, action);
    }
    return true;
}

static bool dunk_next_row(const GameControls *c) {
    return tap_while(c, DOWN, 0xB0, 0xFF, peek(&c->memory, 0xB0));
}

static bool dunk_set_option(const GameControls *c, int flag, bool on) {
    return on ? tap_while(c, RIGHT, 0x80, flag, 0) : tap_while(c, LEFT, 0x80, flag, flag);
}

/* Each bit of the mode is a row of the options screen, from the third row on. */
bool select_double_dunk(const GameControls *c, GameState *t, int mode) {
    static const int flags[] = {0x08, 0x10, 0x04, 0x20};
    (void)t;
    c->press_select(c->console, 1);
    if (!dunk_next_row(c)) {
        return false;
    }
    for (int bit = 0; bit < 4; bit++) {
        if (!dunk_next_row(c) || !dunk_set_option(c, flags[bit], mode >> bit & 1)) {
            return false;
        }
    }
    c->soft_reset(c->console);
    tap(c, UP_FIRE);
    return true;
}

bool select_gopher(const GameControls *c, GameState *t, int mode) {
    (void)t;
    c->soft_reset(c->console);
    return select_by_menu(c, &(Menu){.address = 0xD3, .press = 5}, mode);
}

static bool checkers_shows(Memory m, int mode) {
    return peek(m, 0xF6) - (mode > 10 ? 6 : 0) == mode; /* the menu counts in BCD */
}

bool select_video_checkers(const GameControls *c, GameState *t, int mode) {
    t->memo[CHECKERS_GIVEAWAY] = mode > 10;
    return select_by_menu(c, &(Menu){.shows = checkers_shows, .press = 1}, mode);
}

static bool cube_shows(Memory m, int variant) {
    return (peek(m, 0xFB) & 0x1F) == 2 * variant * variant; /* games 1, 3 and 9, counted from 0 */
}

/* A mode's hundreds pick one of 50 cubes, and the rest of it one of three variants. */
bool select_video_cube(const GameControls *c, GameState *t, int mode) {
    if (!select_by_menu(c, &(Menu){.shows = cube_shows, .press = 2}, mode % 100)) {
        return false;
    }
    int cube = t->memo[CUBE_NUMBER] = mode < 100 ? 1 : mode / 100;
    for (int moves = 0; bcd2(&c->memory, 0x9F) != cube; moves++) {
        if (moves == MOST_MOVES) {
            return false;
        }
        c->act(c->console, RIGHT);
    }
    return true;
}
