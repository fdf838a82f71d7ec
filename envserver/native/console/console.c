/* Plays a console's frames. console/reset.c starts its games. */
#include "console.h"

static_assert((int)PIXELS_WIDTH == LINE_PIXELS && (int)PIXELS_MAX_ROWS == PICTURE_ROWS,
              "the painter reads the rows of pictures");

void console_init(Console *console, GameContext *context) {
    console->context = context;
    console->paddles = paddles_of(&context->game.cartridge);
    console->strength = console->state.strength = 1;
    context_connect_board(context, &console->state.board);
}

bool console_enter(Console *console, Workspace *workspace) {
    Video *video = &console->state.board.video;
    Picture *held = console->held;
    ConsolePictures all = {{video->pictures, video->pictures + 1, held, held + 1, held + 2}};
    if (workspace->line_cache.hmove_blanks != console->context->game.cartridge.hmove_blanks ||
        !(console->workspace ? workspace_take(workspace, console->workspace, all)
                             : workspace_add(workspace, all)))
        return false;
    console->workspace = workspace;
    video->cache = &workspace->line_cache;
    console->painted_generation = 0;
    return true;
}

uint32_t console_random(Console *console) {
    console->sticky_draws++;
    return twister_draw(&console->state.sticky);
}

void console_skip_random(Console *console) {
    console->sticky_draws++;
    twister_skip(&console->state.sticky);
}

GameMemory console_memory(const Console *console) {
    const Machine *machine = &console->state.board.machine;
    return (GameMemory){.ram = machine->ram, .cartridge_ram = machine->cartridge.ram};
}

void console_press(Console *console, int action, float strength) {
    Machine *machine = &console->state.board.machine;
    controllers_apply(&machine->controllers, &machine->riot, &console->context->game.cartridge,
                      &console->paddles, action, strength, console->difficulty);
}

void console_run_frame(Console *console) {
    Workspace *workspace = console->workspace;
    Board *board = &console->state.board;
    workspace_make_room(workspace);
    workspace->log = workspace->logs[workspace->runs++ % LOGS];
    board_begin_run(board, workspace->log);
    if (console->context->translator && !board->machine.cartridge.unmapped)
        translator_run(console->context->translator, workspace->shard, board);
    else
        cpu_run(board);
    assert(board->video.log_end + WRITE_GROUP <= workspace->log + LOG_SIZE);
    board_end_run(board);
}

static void play_frame(Console *console, int action, float strength) {
    GameMemory memory = console_memory(console);
    console_press(console, action, strength);
    console_run_frame(console);
    game_step(&console->context->game, &console->state.game_state, &memory);
}

void console_play(Console *console, int action, int frames) {
    for (int frame = 0; frame < frames; frame++)
        play_frame(console, action, 1);
}

/* Sums wrap, since a loaded state may hold any numbers. */
static void add_to(int64_t *total, int64_t amount) {
    *total = (int64_t)((uint64_t)*total + (uint64_t)amount);
}

void console_count_frame(Console *console) {
    add_to(&console->state.status.frame_number, 1);
    add_to(&console->state.status.episode_frame, 1);
}

int32_t console_act(Console *console, int action, bool may_play) {
    if (console->sticky_threshold && action != console->state.action)
        console->uses_of_randomness++;
    if (!console->sticky_threshold)
        console_skip_random(console);
    if (!console->sticky_threshold || console_random(console) >= console->sticky_threshold) {
        console->state.action = action;
        console->state.strength = console->strength;
    }
    console_skip_random(console); /* for the second player, who never moves */
    if (!may_play || console->state.game_state.over)
        return 0;
    bool allowed = game_allows(&console->context->game, console->state.action);
    play_frame(console, allowed ? console->state.action : ACTION_NOOP, console->state.strength);
    console_count_frame(console);
    return console->state.game_state.reward;
}

void console_update_status(Console *console) {
    console->state.status.lives = game_lives(&console->context->game, &console->state.game_state);
    console->state.status.game_over = console->state.game_state.over != 0;
}

static bool stops_for_life(LifeStop rule, int64_t lives, int64_t before, int64_t at_start) {
    if (rule == STOP_ON_ANY_DROP)
        return lives < before;
    return rule == STOP_ON_DROP_ABOVE_ZERO && lives > 0 && lives < at_start;
}

void console_end_skipping(Console *console) {
    workspace_make_room(console->workspace);
    video_end_skipping(&console->state.board.video);
}

bool console_run(Console *console, int action, int64_t frame_limit, const RunOptions *options) {
    assert(action >= 0 && action < ACTIONS && options->frames > 0);
    Status *status = &console->state.status;
    int64_t had_lives = status->lives;
    int last_but_one = options->frames > 1 ? options->frames - 1 : 1;
    Video *video = &console->state.board.video;
    FrameUse last_use = options->capture ? FRAME_SHOWN : FRAME_KEPT;
    status->reward = status->played = status->stopped = 0;
    while (status->played < options->frames && !status->stopped) {
        int64_t lives_before = status->lives;
        status->played++;
        video->frame_use = status->played < last_but_one ? FRAME_SKIPPED : last_use;
        status->reward += console_act(console, action, status->episode_frame < frame_limit);
        console_update_status(console);
        status->stopped =
            status->game_over || status->episode_frame >= frame_limit ||
            stops_for_life(options->life_stop, status->lives, lives_before, had_lives);
        if (options->capture && status->played == last_but_one) {
            if (status->stopped) /* the frame may not have been played */
                console_end_skipping(console);
            *console_picture(console, SLOT_PENDING) = *console_picture(console, SLOT_SCREEN);
        }
    }
    console_end_skipping(console);
    add_to(&status->score, status->reward);
    if (options->capture && !status->stopped) {
        console_hold(console, SLOT_PENDING, SLOT_SCREEN);
        console_paint(console, SLOT_FIRST, SLOT_SECOND);
    }
    return status->stopped || status->lives < had_lives;
}

void console_poke(Console *console, unsigned address, uint8_t value) {
    assert(address < RAM_SIZE);
    console->state.board.machine.ram[address] = console->state.board.machine.bus = value;
}

Picture *console_picture(Console *console, PictureSlot slot) {
    assert(slot < PICTURE_SLOTS);
    Board *board = &console->state.board;
    if (slot == SLOT_SCREEN)
        return &board->video.pictures[board->machine.raster.front];
    return &console->held[slot - SLOT_FIRST];
}

void console_hold(Console *console, PictureSlot first, PictureSlot second) {
    Picture older = *console_picture(console, first);
    *console_picture(console, SLOT_SECOND) = *console_picture(console, second);
    *console_picture(console, SLOT_FIRST) = older;
}

void console_paint(Console *console, PictureSlot first, PictureSlot second) {
    if (!console->painter)
        return;
    LineCache *cache = &console->workspace->line_cache;
    const Picture *pictures[] = {console_picture(console, first), console_picture(console, second)};
    const uint8_t *rows[2][PICTURE_ROWS];
    uint64_t changed[PIXELS_MASK_WORDS] = {0};
    int height = painter_rows(console->painter);
    for (int top = 0; top < height; top += 64) {
        uint64_t differing = 0;
        for (int y = height < top + 64 ? height : top + 64; y-- > top;) {
            Ref older = line_cache_row(cache, pictures[0]->lines[y]);
            Ref newer = line_cache_row(cache, pictures[1]->lines[y]);
            differing = 2 * differing + (((older ^ console->painted[0][y]) |
                                          (newer ^ console->painted[1][y])) != 0);
            rows[0][y] = line_cache_at(cache, console->painted[0][y] = older);
            rows[1][y] = line_cache_at(cache, console->painted[1][y] = newer);
        }
        changed[top / 64] = differing;
    }
    bool comparable = console->painted_generation == cache->generation;
    painter_paint(console->painter, (Pictures){rows[0], rows[1], NULL}, comparable ? changed : NULL,
                  console->frame);
    console->painted_generation = cache->generation;
}

void console_paint_with(Console *console, const Painter *painter, const PictureSlot *slots,
                        int count, uint8_t *out) {
    const uint8_t *rows[3][PICTURE_ROWS];
    for (int which = 0; which < count; which++)
        for (int y = 0; y < painter_rows(painter); y++)
            rows[which][y] = line_cache_pixels(&console->workspace->line_cache,
                                               console_picture(console, slots[which])->lines[y]);
    painter_paint(painter, (Pictures){rows[0], rows[1], count > 2 ? rows[2] : NULL}, NULL, out);
}
