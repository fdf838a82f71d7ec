/* Loads a ROM and starts a game, as ALE does. games.h gives the sequence. */
#include "play.h"

enum { POWER_ON_SEED = 4753849, TRIAL_FRAMES = 60, TRIAL_PAL_HEIGHT = 210 };
enum { SETTLING_FRAMES = 60, RESET_FRAMES = 4 };

static void press_select(void *context, int frames) {
    Console *console = context;
    console_press(console, ACTION_SELECT);
    for (int frame = 0; frame < frames; frame++)
        title_run(console->title, &console->board);
    console_play(console, ACTION_NOOP, 1);
    console_count_frame(console);
}

static void soft_reset(void *context) {
    Console *console = context;
    console_play(console, ACTION_RESET, RESET_FRAMES);
    console->action = ACTION_NOOP;
}

static void act_in_menu(void *context, int action) {
    console_act(context, action, true);
}

static uint32_t draw_for_menu(void *context) {
    Console *console = context;
    console->used_chance = true;
    return console_draw(console);
}

static bool reset_game(Console *console) {
    const GameFacts *game = &console->title->game;
    GameControls controls = {
        console, console_memory(console), press_select, soft_reset, act_in_menu, draw_for_menu,
    };
    console->status = (Status){.frame_number = console->status.frame_number};
    controllers_centre(&console->board.machine.controllers, &game->cartridge);
    board_reset(&console->board, &console->power_on);
    console_play(console, ACTION_NOOP, SETTLING_FRAMES);
    soft_reset(console);
    game_restart(game, &console->tally);
    bool selected = game_select_mode(game, &console->tally, &controls, console->mode);
    soft_reset(console);
    for (int hold = 0; hold < OPENING_HOLDS; hold++)
        console_play(console, game->opening[hold].action, game->opening[hold].frames);
    console_report(console);
    return selected;
}

/* Up to where ALE has found the television standard. */
static void power_on(Console *console) {
    const CartridgeFacts *facts = &console->title->game.cartridge;
    Board *board = &console->board;
    Machine *machine = &board->machine;
    *machine = (Machine){.cartridge.dpc.random = 1};
    twister_seed(&console->power_on, POWER_ON_SEED);
    for (int address = 0; address < RAM_SIZE; address++)
        machine->ram[address] = (uint8_t)twister_draw(&console->power_on);
    riot_reset(&machine->riot, twister_draw(&console->power_on));
    controllers_plug_in(&machine->controllers, &machine->riot, facts);

    board_set_standard(board, false, facts->first_line,
                       facts->pal ? TRIAL_PAL_HEIGHT : facts->height);
    board_reset(board, &console->power_on);
    for (int frame = 0; frame < TRIAL_FRAMES; frame++)
        title_run(console->title, board);
    board_set_standard(board, facts->pal, facts->first_line, facts->height);
    board_reset(board, &console->power_on);
}

static bool load_rom(Console *console) {
    int mode = console->mode, difficulty = console->difficulty;
    console->mode = console->title->game.default_mode;
    console->difficulty = 0;
    console->tally = (Tally){0};
    console->status = (Status){0};
    power_on(console);
    bool loaded = reset_game(console);
    console->mode = mode;
    console->difficulty = difficulty;
    return loaded;
}

/* Copies what a reset sets, which is neither the sticky stream nor the held pictures. */
static void copy_game(Console *to, const Console *from) {
    to->board = from->board;
    to->tally = from->tally;
    to->status = from->status;
    to->action = from->action;
    to->power_on = from->power_on;
}

/* Does what `reach` would from where the console stands, which must be where it stood for
 * `opening`. */
static bool open_with(Console *console, Opening *opening, bool (*reach)(Console *)) {
    if (opening->known) {
        copy_game(console, &opening->console);
        for (uint64_t draw = 0; draw < opening->draws; draw++)
            console_draw(console);
        return true;
    }
    uint64_t draws = console->draws;
    console->used_chance = false;
    bool reached = reach(console);
    opening->known = reached && !console->used_chance;
    opening->draws = console->draws - draws;
    copy_game(&opening->console, console);
    return reached;
}

bool console_seed(Console *console, uint32_t seed) {
    Opening *loaded = &console->title->loaded;
    twister_seed(&console->sticky, seed);
    bool reached = open_with(console, loaded, load_rom);
    console->just_loaded = loaded->known;
    return reached;
}

bool console_new_game(Console *console) {
    if (!console->just_loaded)
        return reset_game(console);
    Opening *first = &console->title->first_game;
    if (first->console.mode != console->mode || first->console.difficulty != console->difficulty)
        first->known = false;
    first->console.mode = console->mode;
    first->console.difficulty = console->difficulty;
    console->just_loaded = false;
    return open_with(console, first, reset_game);
}
