#include "ale_console.h"

#include "reset.h"

enum { RGB = 3 };

bool ale_load_rom(AleConsole *ale, uint32_t seed) {
    Console *console = ale->console;
    console->context->rom.logged_bits = TIA_WRITTEN_BITS;
    console->workspace->line_cache.follows_written = true;
    console->mode = console->context->game.default_mode;
    console->difficulty = 0;
    console->paddles = paddles_of(&console->context->game.cartridge);
    return console_seed(console, seed);
}

bool ale_truncated(const AleConsole *ale) {
    return ale->console->state.status.episode_frame >= ale->frame_limit;
}

int32_t ale_act(AleConsole *ale, int action, float strength) {
    assert(action >= 0 && action < ACTIONS);
    Console *console = ale->console;
    uint32_t rewards = 0; /* it wraps, since a loaded state may hold any numbers */
    console_set_strength(console, strength);
    for (int left = ale->frame_skip; left > 0; left--) {
        /* Whoever read the last screen will probably read this one too. */
        bool shown = ale->screen_was_read && left == 1;
        console->state.board.video.frame_use = shown ? FRAME_SHOWN : FRAME_KEPT;
        rewards += (uint32_t)console_act(console, action, !ale_truncated(ale));
    }
    console_set_strength(console, 1);
    console->state.board.video.frame_use = FRAME_KEPT;
    ale->screen_was_read = false;
    console_update_status(console);
    int32_t sum = (int32_t)rewards;
    return sum < ale->reward_min ? ale->reward_min : sum > ale->reward_max ? ale->reward_max : sum;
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

void ale_copy(const AleConsole *ale, AleState *copy) {
    const Console *console = ale->console;
    *copy = (AleState){console->state, console->paddles, console->mode, console->difficulty, false};
}

void ale_restore(AleConsole *ale, const AleState *saved, bool exactly) {
    Console *console = ale->console;
    Machine *machine = &console->state.board.machine;
    Raster before = machine->raster, *raster = &machine->raster;
    console->state = saved->console;
    console->paddles = saved->paddles;
    console->mode = saved->mode;
    console->difficulty = saved->difficulty;
    if (exactly) {
        machine->timing.in_frame = machine->timing.dimmed = !machine->stopped;
        machine->cartridge.mapping ^= machine->cartridge.unmapped;
        machine->cartridge.unmapped = 0;
    } else {
        stale_masks_restore(&raster->stale_masks, before.tia, raster->tia);
        video_keep_next_pixel(&console->state.board.video, &before, raster);
    }
    console_update_status(console);
}
