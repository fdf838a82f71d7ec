#include "ale_console.h"

#include <stdlib.h>

#include "../video/stale_masks.h"

enum { RGB = 3, MUSIC_PHASE_UNITS = 100000000 };

bool ale_truncated(const AleConsole *ale) {
    return ale->console->state.status.episode_frame >= ale->frame_limit;
}

bool ale_reserve_log(AleConsole *ale) {
    size_t needed = ale->logged + ale->frame_skip;
    if (needed <= ale->log_capacity)
        return true;
    uint8_t *log = realloc(ale->log, 2 * needed);
    if (log)
        ale->log = log, ale->log_capacity = 2 * needed;
    return log;
}

/* Copies all of a state but the pictures, whose refs may have moved, and the board's wiring. */
static void copy_state(ConsoleState *to, const ConsoleState *from) {
    to->board.machine = from->board.machine;
    to->game_state = from->game_state;
    to->status = from->status;
    to->action = from->action;
    to->sticky = from->sticky;
    to->power_on = from->power_on;
}

static bool play_frame(AleConsole *ale, int action, uint32_t *rewards) {
    Console *console = ale->console;
    const Board *board = &console->state.board;
    bool plays = !ale_truncated(ale) && !console->state.game_state.over;
    Tia tia = board->machine.raster.tia;
    *rewards += (uint32_t)console_act(console, action, plays);
    ale->log[ale->logged++] = (uint8_t)console->state.action | (plays ? 0 : FRAME_NOT_PLAYED);
    return !plays || !ale->stale_masks ||
           !stale_masks_show(&ale->stale_masks, tia, console->workspace->log, &board->video);
}

static bool play_frames(AleConsole *ale, int action, int32_t *reward) {
    Console *console = ale->console;
    uint32_t rewards = 0; /* it wraps, since a loaded state may hold any numbers */
    for (int left = ale->frame_skip; left > 0; left--) {
        /* Whoever read the last screen will probably read this one too. */
        bool shown = ale->screen_was_read && left == 1;
        console->state.board.video.frame_use = shown ? FRAME_SHOWN : FRAME_KEPT;
        if (!play_frame(ale, action, &rewards))
            return false;
    }
    console->state.board.video.frame_use = FRAME_KEPT;
    ale->screen_was_read = false;
    console_update_status(console);
    int32_t sum = (int32_t)rewards;
    *reward = sum < ale->reward_min   ? ale->reward_min
              : sum > ale->reward_max ? ale->reward_max
                                      : sum;
    return true;
}

bool ale_act(AleConsole *ale, int action, int32_t *reward) {
    assert(action >= 0 && action < ACTIONS && ale->logged + ale->frame_skip <= ale->log_capacity);
    if (!ale->stale_masks)
        return play_frames(ale, action, reward);
    AleConsole before = *ale;
    ConsoleState state;
    copy_state(&state, &ale->console->state);
    if (play_frames(ale, action, reward))
        return true;
    copy_state(&ale->console->state, &state);
    *ale = before;
    return false;
}

/* Each colour is stored as four bytes, of which the next pixel overwrites the last. */
static void convert_row(const uint8_t *restrict indices, const uint8_t *restrict table,
                        size_t channels, uint8_t *restrict out) {
    enum { LAST = LINE_PIXELS - 1 };
    if (channels == RGB) {
#pragma GCC unroll 8
        for (int x = 0; x < LAST; x++)
            memcpy(out + RGB * x, table + RGB * indices[x], RGB + 1);
        memcpy(out + RGB * LAST, table + RGB * indices[LAST], RGB);
    } else {
#pragma GCC unroll 8
        for (int x = 0; x < LINE_PIXELS; x++)
            out[x] = table[indices[x]];
    }
}

void ale_draw(AleConsole *ale, const uint8_t *table, size_t channels, uint8_t *out) {
    const Video *video = &ale->console->state.board.video;
    const Picture *screen = console_picture(ale->console, SLOT_SCREEN);
    size_t row_bytes = LINE_PIXELS * channels;
    const uint8_t *above = NULL;
    for (uint32_t y = 0; y < video->height; y++, out += row_bytes) {
        const uint8_t *indices = line_cache_pixels(video->cache, screen->lines[y]);
        if (indices == above)
            memcpy(out, out - row_bytes, row_bytes);
        else
            convert_row(indices, table, channels, out);
        above = indices;
    }
    ale->screen_was_read = true;
}

/* Copies the parts that ALE's states leave out, other than the pictures and the masks. */
static void copy_unsaved(const GameSpec *game, ConsoleState *to, const ConsoleState *from) {
    Machine *machine = &to->board.machine;
    const Machine *source = &from->board.machine;
    int32_t paddle = machine->controllers.paddle;
    machine->controllers = source->controllers;
    machine->controllers.paddle = paddle;
    machine->riot.sticks = source->riot.sticks;
    machine->riot.switches = source->riot.switches;
    machine->raster.front = source->raster.front;
    machine->timing.in_frame = source->timing.in_frame;
    machine->timing.dimmed = source->timing.dimmed;
    machine->bus = source->bus;
    to->action = from->action;
    game_copy_unsaved(game, &to->game_state, &from->game_state);
}

void ale_clone(const AleConsole *ale, bool with_generator, ConsoleState *saved) {
    static const ConsoleState zeros;
    const ConsoleState *state = &ale->console->state;
    copy_state(saved, state);
    copy_unsaved(&ale->console->context->game, saved, &zeros);
    saved->status = (Status){.frame_number = state->status.frame_number,
                             .episode_frame = state->status.episode_frame};
    if (!with_generator)
        saved->sticky = zeros.sticky;
    double *phase = &saved->board.machine.cartridge.dpc.music_fraction;
    *phase = (int32_t)(*phase * MUSIC_PHASE_UNITS) / (double)MUSIC_PHASE_UNITS;
}

/* ALE's states leave out the banks of an E0 cartridge, and the pixel at which an unfinished frame
 * goes on. */
static bool can_restore(const Board *board, const Machine *saved) {
    const Machine *machine = &board->machine;
    const Raster *ours = &machine->raster, *theirs = &saved->raster;
    bool same_pixel = ours->line == theirs->line && ours->clock == theirs->clock &&
                      ours->shifted == theirs->shifted;
    bool all_drawn = theirs->line >= board->video.first_line + board->video.height;
    bool same_banks = machine->cartridge.mapping == saved->cartridge.mapping;
    return (!machine->timing.in_frame || same_pixel || all_drawn) &&
           (same_banks || board->rom->banking != BANKING_E0);
}

bool ale_restore(AleConsole *ale, const ConsoleState *saved, bool with_generator) {
    Console *console = ale->console;
    ConsoleState *state = &console->state, before;
    if (!can_restore(&state->board, &saved->board.machine))
        return false;
    ale->stale_masks |=
        masks_that_differ(&state->board.machine.raster.tia, &saved->board.machine.raster.tia);
    copy_state(&before, state);
    copy_state(state, saved);
    copy_unsaved(&console->context->game, state, &before);
    if (!with_generator)
        state->sticky = before.sticky;
    console_update_status(console);
    return true;
}
