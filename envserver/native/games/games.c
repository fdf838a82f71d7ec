/* Finds a game's rules, fills in their defaults, and applies them. */
#include "rules.h"

#include <string.h>

enum {
    USUAL_FIRST_LINE = 34,
    NTSC_HEIGHT = 210,
    PAL_HEIGHT = 250,
    USUAL_PADDLE_MIN = 27450,
    USUAL_PADDLE_MAX = 790196,
};

static_assert(BANKING_4K == 0, "a game that names no banking is 4K");

static const GameRules *rules_of(const char *rom_id) {
    const GameRules *const lists[] = {GAMES_A_TO_B, GAMES_C_TO_F, GAMES_G_TO_L,
                                      GAMES_M_TO_R, GAMES_S_TO_T, GAMES_U_TO_Z};
    for (size_t list = 0; list < sizeof lists / sizeof lists[0]; list++) {
        for (const GameRules *rules = lists[list]; rules->id; rules++) {
            if (strcmp(rules->id, rom_id) == 0) {
                return rules;
            }
        }
    }
    return NULL;
}

static int or_default(int value, int usual) {
    return value ? value : usual;
}

static CartridgeProperties cartridge_of(const GameRules *rules) {
    return (CartridgeProperties){
        .banking = rules->banking,
        .first_line = or_default(rules->first_line, USUAL_FIRST_LINE),
        .height = or_default(rules->height, rules->pal ? PAL_HEIGHT : NTSC_HEIGHT),
        .pal = rules->pal,
        .hmove_blanks = !rules->no_hmove_blanks,
        .starts_at_a = rules->starts_at_a,
        .left_paddles = rules->paddle_pairs >= 1,
        .right_paddles = rules->paddle_pairs >= 2,
        .swap_paddles = rules->swap_paddles,
        .swap_ports = rules->swap_ports,
        .paddle_min = USUAL_PADDLE_MIN,
        .paddle_max = or_default(rules->paddle_max, USUAL_PADDLE_MAX),
    };
}

bool game_find(const char *rom_id, GameSpec *game) {
    const GameRules *rules = rules_of(rom_id);
    if (!rules) {
        return false;
    }
    game->cartridge = cartridge_of(rules);
    game->default_mode = rules->default_mode;
    memcpy(game->starting_actions, rules->starting_actions, sizeof game->starting_actions);
    game->rules = rules;
    return true;
}

void game_restart(const GameSpec *game, GameState *game_state) {
    *game_state = game->rules->start;
}

bool game_select_mode(const GameSpec *game, GameState *game_state, const GameControls *controls,
                      int mode) {
    const GameRules *rules = game->rules;
    if (rules->select) {
        return rules->select(controls, game_state, mode);
    }
    return !rules->menu.press || select_by_menu(controls, &rules->menu, mode);
}

void game_step(const GameSpec *game, GameState *game_state, const GameMemory *memory) {
    game->rules->step(game_state, memory);
}

static int32_t *word_named(GameState *game_state, char name) {
    switch (name) {
    case 'r': return &game_state->reward;
    case 's': return &game_state->score;
    case 'o': return &game_state->over;
    case 'l': return &game_state->lives;
    default:
        assert(name >= '0' && name < '0' + GAME_MEMO_WORDS);
        return &game_state->memo[name - '0'];
    }
}

int game_begin_saving(const GameSpec *game, GameState *game_state, SavedVariable *variables) {
    const GameRules *rules = game->rules;
    if (rules->to_saved) {
        rules->to_saved(game_state);
    }
    int count = 0;
    for (const char *name = rules->saved ? rules->saved : "rsol"; *name; name++) {
        SavedForm form = *name == '!'                   ? SAVED_AS_FLAG_READ_AS_NUMBER
                         : *name == '?' || *name == 'o' ? SAVED_AS_FLAG
                                                        : SAVED_AS_NUMBER;
        name += *name == '!' || *name == '?';
        assert(count < MOST_SAVED_VARIABLES);
        variables[count++] = (SavedVariable){word_named(game_state, *name), form};
    }
    return count;
}

void game_end_saving(const GameSpec *game, GameState *game_state) {
    if (game->rules->from_saved) {
        game->rules->from_saved(game_state);
    }
}

int32_t game_lives(const GameSpec *game, const GameState *game_state) {
    return game_state->over && !game->rules->keeps_lives_at_end ? 0 : game_state->lives;
}

bool game_allows(const GameSpec *game, int action) {
    bool fires = action == FIRE || action >= UP_FIRE;
    return !(fires && game->rules->fire_forbidden);
}
