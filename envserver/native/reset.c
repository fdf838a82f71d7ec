/* Loads a ROM and starts a game, as ALE does. games.h gives the sequence. */
#include "reset.h"

enum { POWER_ON_SEED = 4753849, TRIAL_FRAMES = 60, TRIAL_PAL_HEIGHT = 210 };
enum { SETTLING_FRAMES = 60, RESET_FRAMES = 4 };

static void press_select(void *context, int frames) {
    Console *console = context;
    console_press(console, ACTION_SELECT);
    for (int frame = 0; frame < frames; frame++)
        context_run_frame(console->context, &console->state.board);
    console_play(console, ACTION_NOOP, 1);
    console_count_frame(console);
}

static void soft_reset(void *context) {
    Console *console = context;
    console_play(console, ACTION_RESET, RESET_FRAMES);
    console->state.action = ACTION_NOOP;
}

static void act_in_menu(void *context, int action) {
    console_act(context, action, true);
}

static uint32_t random_for_menu(void *context) {
    Console *console = context;
    console->used_randomness = true;
    return console_random(console);
}

static bool reset_game(Console *console) {
    const GameSpec *game = &console->context->game;
    GameControls controls = {
        console, console_memory(console), press_select, soft_reset, act_in_menu, random_for_menu,
    };
    console->state.status = (Status){.frame_number = console->state.status.frame_number};
    controllers_centre(&console->state.board.machine.controllers, &game->cartridge);
    board_reset(&console->state.board, &console->state.power_on);
    console_play(console, ACTION_NOOP, SETTLING_FRAMES);
    soft_reset(console);
    game_restart(game, &console->state.game_state);
    bool selected = game_select_mode(game, &console->state.game_state, &controls, console->mode);
    soft_reset(console);
    for (int hold = 0; hold < STARTING_ACTIONS; hold++)
        console_play(console, game->starting_actions[hold].action,
                     game->starting_actions[hold].frames);
    console_update_status(console);
    return selected;
}

/* Switches the console on, and plays the frames in which ALE finds the television standard. */
static void power_on(Console *console) {
    const CartridgeProperties *facts = &console->context->game.cartridge;
    Board *board = &console->state.board;
    Machine *machine = &board->machine;
    *machine = (Machine){.cartridge.dpc.random = 1};
    twister_seed(&console->state.power_on, POWER_ON_SEED);
    for (int address = 0; address < RAM_SIZE; address++)
        machine->ram[address] = (uint8_t)twister_draw(&console->state.power_on);
    riot_reset(&machine->riot, twister_draw(&console->state.power_on));
    controllers_plug_in(&machine->controllers, &machine->riot, facts);

    board_set_standard(board, false, facts->first_line,
                       facts->pal ? TRIAL_PAL_HEIGHT : facts->height);
    board_reset(board, &console->state.power_on);
    for (int frame = 0; frame < TRIAL_FRAMES; frame++)
        context_run_frame(console->context, board);
    board_set_standard(board, facts->pal, facts->first_line, facts->height);
    board_reset(board, &console->state.power_on);
}

static bool load_rom(Console *console) {
    int mode = console->mode, difficulty = console->difficulty;
    console->mode = console->context->game.default_mode;
    console->difficulty = 0;
    console->state.game_state = (GameState){0};
    console->state.status = (Status){0};
    power_on(console);
    bool loaded = reset_game(console);
    console->mode = mode;
    console->difficulty = difficulty;
    return loaded;
}

/* Gives the console the cached state, but keeps its own sticky stream and advances it. */
static void restore_cached(Console *console, const ResetCache *cache) {
    Twister sticky = console->state.sticky;
    console->state = cache->state;
    console->state.sticky = sticky;
    for (uint64_t draw = 0; draw < cache->sticky_draws; draw++)
        console_random(console);
}

/* Does what `reset` does, from the cache if it can. Every console that uses one cache must start
 * from the same state, apart from its sticky stream. */
static bool reset_with_cache(Console *console, ResetCache *cache, bool (*reset)(Console *)) {
    if (cache->valid) {
        restore_cached(console, cache);
        return true;
    }
    uint64_t draws_before = console->sticky_draws;
    console->used_randomness = false;
    bool succeeded = reset(console);
    cache->valid = succeeded && !console->used_randomness;
    cache->sticky_draws = console->sticky_draws - draws_before;
    cache->state = console->state;
    return succeeded;
}

bool console_seed(Console *console, uint32_t seed) {
    ResetCache *cache = &console->context->after_load;
    twister_seed(&console->state.sticky, seed);
    bool succeeded = reset_with_cache(console, cache, load_rom);
    console->just_loaded = cache->valid;
    return succeeded;
}

bool console_new_game(Console *console) {
    if (!console->just_loaded)
        return reset_game(console);
    ResetCache *cache = &console->context->after_first_reset;
    if (cache->mode != console->mode || cache->difficulty != console->difficulty)
        cache->valid = false;
    cache->mode = console->mode;
    cache->difficulty = console->difficulty;
    console->just_loaded = false;
    return reset_with_cache(console, cache, reset_game);
}
