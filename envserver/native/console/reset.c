/* Loads a ROM and starts a game, as ALE does. games.h gives the sequence. */
#include "reset.h"

enum { POWER_ON_SEED = 4753849, TRIAL_FRAMES = 60, TRIAL_PAL_HEIGHT = 210 };
enum { SETTLING_FRAMES = 60, CHECKPOINT_FRAMES = 3, RESET_FRAMES = 4 };

static void press_select(void *context, int frames) {
    Console *console = context;
    console_press(console, ACTION_SELECT, 1);
    for (int frame = 0; frame < frames; frame++)
        console_run_frame(console);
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
    console->uses_of_randomness++;
    return console_random(console);
}

/* A reset's frames, from those after CHECKPOINT_FRAMES on. */
static bool finish_reset(Console *console) {
    const GameSpec *game = &console->context->game;
    GameControls controls = {
        console, console_memory(console), press_select, soft_reset, act_in_menu, random_for_menu,
    };
    console->state.board.video.frame_use = FRAME_SKIPPED;
    console_play(console, ACTION_NOOP, SETTLING_FRAMES - CHECKPOINT_FRAMES);
    soft_reset(console);
    game_restart(game, &console->state.game_state);
    bool selected = game_select_mode(game, &console->state.game_state, &controls, console->mode);
    soft_reset(console);
    for (int hold = 0; hold < STARTING_ACTIONS; hold++)
        console_play(console, game->starting_actions[hold].action,
                     game->starting_actions[hold].frames);
    console_end_skipping(console);
    console_update_status(console);
    return selected;
}

static void skip_draws(Console *console, uint64_t draws) {
    for (; draws; draws--)
        console_skip_random(console);
}

static bool finish_reset_with_cache(Console *console) {
    ResetCache *cache = &console->context->resets;
    KnownReset *key = reset_cache_key(&console->state.board, console->mode, console->difficulty);
    uint64_t draws, draws_before = console->sticky_draws, uses_before = console->uses_of_randomness;
    workspace_make_room(console->workspace);
    if (key && reset_cache_finish(cache, key, &console->state, &draws)) {
        skip_draws(console, draws);
        return true;
    }
    bool selected = finish_reset(console);
    if (key && selected && console->uses_of_randomness == uses_before)
        reset_cache_add(cache, key, &console->state, console->sticky_draws - draws_before);
    else
        free(key);
    return selected;
}

bool console_new_game(Console *console) {
    ConsoleState *state = &console->state;
    uint64_t earlier_frames = state->status.frame_number;
    state->status = (Status){0};
    state->strength = 1;
    controllers_centre(&state->board.machine.controllers, &console->paddles);
    board_reset(&state->board, &state->power_on);
    console_play(console, ACTION_NOOP, CHECKPOINT_FRAMES);
    bool selected = finish_reset_with_cache(console);
    state->status.frame_number = (int64_t)(earlier_frames + state->status.frame_number);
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
        console_run_frame(console);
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
    bool loaded = console_new_game(console);
    console->mode = mode;
    console->difficulty = difficulty;
    return loaded;
}

bool console_seed(Console *console, uint32_t seed) {
    ResetCache *cache = &console->context->resets;
    uint64_t draws, draws_before = console->sticky_draws, uses_before = console->uses_of_randomness;
    workspace_make_room(console->workspace);
    bool known = reset_cache_load(cache, &console->state, &draws);
    twister_seed(&console->state.sticky, seed);
    if (known) {
        skip_draws(console, draws);
        return true;
    }
    bool loaded = load_rom(console);
    if (loaded && console->uses_of_randomness == uses_before)
        reset_cache_add_load(cache, &console->state, console->sticky_draws - draws_before);
    return loaded;
}
