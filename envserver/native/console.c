/* Plays a console's frames. reset.c starts its games. */
#include "play.h"

uint32_t console_draw(Console *console) {
    console->draws++;
    return twister_draw(&console->sticky);
}

GameMemory console_memory(const Console *console) {
    const Machine *machine = &console->board.machine;
    return (GameMemory){.ram = machine->ram, .cartridge_ram = machine->cartridge.ram};
}

void console_press(Console *console, int action) {
    Machine *machine = &console->board.machine;
    controllers_apply(&machine->controllers, &machine->riot, &console->title->game.cartridge,
                      action, console->difficulty);
}

void console_play(Console *console, int action, int frames) {
    GameMemory memory = console_memory(console);
    for (int frame = 0; frame < frames; frame++) {
        console_press(console, action);
        title_run(console->title, &console->board);
        game_judge(&console->title->game, &console->tally, &memory);
    }
}

/* Sums wrap, since a loaded state may hold any numbers. */
static void add_to(int64_t *total, int64_t amount) {
    *total = (int64_t)((uint64_t)*total + (uint64_t)amount);
}

void console_count_frame(Console *console) {
    add_to(&console->status.frame_number, 1);
    add_to(&console->status.episode_frame, 1);
}

int32_t console_act(Console *console, int action, bool may_play) {
    if (console->sticks_below && action != console->action)
        console->used_chance = true;
    if (console_draw(console) >= console->sticks_below)
        console->action = action;
    console_draw(console); /* for the second player, who never moves */
    if (!may_play || console->tally.over)
        return 0;
    bool allowed = game_allows(&console->title->game, console->action);
    console_play(console, allowed ? console->action : ACTION_NOOP, 1);
    console_count_frame(console);
    return console->tally.reward;
}

void console_report(Console *console) {
    console->status.lives = game_lives(&console->title->game, &console->tally);
    console->status.game_over = console->tally.over != 0;
}

static bool stops_for_life(LifeStop rule, int64_t lives, int64_t before, int64_t at_start) {
    if (rule == STOP_ON_ANY_DROP)
        return lives < before;
    return rule == STOP_ON_DROP_ABOVE_ZERO && lives > 0 && lives < at_start;
}

static void end_skipping(Console *console) {
    Video *video = &console->board.video;
    video->fate = FRAME_KEPT;
    for (int side = 0; side < 2; side++)
        lines_keep_sketches(video->cache, &video->pictures[side]);
    lines_keep_sketches(video->cache, console_picture(console, SLOT_PENDING));
}

bool console_run(Console *console, int action, int64_t frame_limit, const RunOrder *order) {
    Status *status = &console->status;
    int64_t had_lives = status->lives;
    int last_but_one = order->frames > 1 ? order->frames - 1 : 1;
    Video *video = &console->board.video;
    FrameFate last_fate = order->capture ? FRAME_SHOWN : FRAME_KEPT;
    console->just_loaded = false;
    status->reward = status->played = status->stopped = 0;
    while (status->played < order->frames && !status->stopped) {
        int64_t lives_before = status->lives;
        status->played++;
        video->fate = status->played < last_but_one ? FRAME_SKIPPED : last_fate;
        status->reward += console_act(console, action, status->episode_frame < frame_limit);
        console_report(console);
        status->stopped = status->game_over || status->episode_frame >= frame_limit ||
                          stops_for_life(order->life_stop, status->lives, lives_before, had_lives);
        if (order->capture && status->played == last_but_one)
            *console_picture(console, SLOT_PENDING) = *console_picture(console, SLOT_SCREEN);
    }
    end_skipping(console);
    add_to(&status->score, status->reward);
    if (order->capture && !status->stopped) {
        console_hold(console, SLOT_PENDING, SLOT_SCREEN);
        console_paint(console, SLOT_FIRST, SLOT_SECOND);
    }
    return status->stopped || status->lives < had_lives;
}

void console_poke(Console *console, unsigned address, uint8_t value) {
    console->just_loaded = false;
    console->board.machine.ram[address] = console->board.machine.bus = value;
}

Picture *console_picture(Console *console, Slot slot) {
    Board *board = &console->board;
    if (slot == SLOT_SCREEN)
        return &board->video.pictures[board->machine.raster.front];
    return &console->held[slot - SLOT_FIRST];
}

void console_hold(Console *console, Slot first, Slot second) {
    Picture older = *console_picture(console, first);
    *console_picture(console, SLOT_SECOND) = *console_picture(console, second);
    *console_picture(console, SLOT_FIRST) = older;
}

void console_paint(Console *console, Slot first, Slot second) {
    if (!console->painter)
        return;
    Title *title = console->title;
    const Picture *pictures[] = {console_picture(console, first), console_picture(console, second)};
    const uint8_t *rows[2][PICTURE_ROWS];
    uint64_t changed[PIXELS_MASK_WORDS] = {0};
    int height = painter_rows(console->painter);
    for (int which = 0; which < 2; which++)
        for (int y = 0; y < height; y++) {
            Ref row = lines_row(&title->lines, pictures[which]->lines[y]);
            changed[y / 64] |= (uint64_t)(row != console->painted[which][y]) << y % 64;
            console->painted[which][y] = row;
            rows[which][y] = lines_at(&title->lines, row);
        }
    bool comparable = console->painted_era == title->era;
    painter_paint_rows(console->painter, rows[0], rows[1], comparable ? changed : NULL,
                       console->frame);
    console->painted_era = title->era;
}
