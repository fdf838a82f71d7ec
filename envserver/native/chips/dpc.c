#include "dpc.h"

#include <assert.h>
#include <stdbool.h>

enum { READ_RANDOM_OR_SOUND, READ_DATA, READ_DATA_AND_FLAG, READ_FLAG = 7 };
enum { WRITE_TOP, WRITE_BOTTOM, WRITE_LOW, WRITE_HIGH, RESTART_RANDOM = 6 };
enum { FIRST_SOUND_READ = 4, FIRST_VOICE = 5, QUIETEST_VOICE = 4, MUSIC_MODE_BIT = 0x10 };
enum { COUNT_BITS = DPC_DISPLAY_BYTES - 1, HIGH_BITS = COUNT_BITS & ~0xff, RANDOM_TAPS = 0xb8 };

static_assert(DPC_FETCHERS <= 8, "`voices` has a bit for each fetcher");
static_assert((DPC_DISPLAY_BYTES & COUNT_BITS) == 0, "a mask keeps a count within the data");

static const double MUSIC_HZ = 15750.0, PROCESSOR_HZ = 1193191.66666667;

void dpc_clock_random(Dpc *dpc) {
    dpc->random = (uint8_t)(dpc->random << 1 | !__builtin_parity(dpc->random & RANDOM_TAPS));
}

static bool in_music_mode(const Dpc *dpc, int fetcher) {
    return dpc->voices >> fetcher & 1;
}

static void set_low(Dpc *dpc, int fetcher, int low) {
    dpc->counts[fetcher] = (uint16_t)((dpc->counts[fetcher] & HIGH_BITS) | low);
}

/* A voice's wave changes too irregularly for branches. */
static void tick_voice(Dpc *dpc, int fetcher, int ticks) {
    int top = dpc->tops[fetcher];
    int low = top ? (uint8_t)dpc->counts[fetcher] - (ticks > top ? ticks % (top + 1) : ticks) : 0;
    low += (top + 1) & -(low < 0);
    dpc->windows[fetcher] =
        (dpc->windows[fetcher] | -(low <= top)) & -(low > dpc->bottoms[fetcher]);
    set_low(dpc, fetcher, low);
}

__attribute__((noinline)) static uint8_t read_sound(Dpc *dpc, uint32_t cycle) {
    double exact =
        MUSIC_HZ * (int32_t)(cycle - dpc->music_cycle) / PROCESSOR_HZ + dpc->music_fraction;
    int ticks = (int)exact, level = 0;
    dpc->music_cycle = cycle;
    dpc->music_fraction = exact - ticks;
#pragma GCC unroll 3
    for (int fetcher = FIRST_VOICE; fetcher < DPC_FETCHERS; fetcher++) {
        if (!in_music_mode(dpc, fetcher))
            continue;
        if (ticks > 0)
            tick_voice(dpc, fetcher, ticks);
        level += (QUIETEST_VOICE + fetcher - FIRST_VOICE) & -(dpc->windows[fetcher] != 0);
    }
    return (uint8_t)level;
}

uint8_t dpc_read(Dpc *dpc, const uint8_t *display, unsigned offset, uint32_t cycle) {
    assert(offset < DPC_READ_END);
    dpc_clock_random(dpc);
    int fetcher = offset % DPC_FETCHERS;
    uint8_t low = (uint8_t)dpc->counts[fetcher], value = 0;
    uint8_t data = display[~dpc->counts[fetcher] & COUNT_BITS];
    dpc->windows[fetcher] =
        (dpc->windows[fetcher] & -(low != dpc->bottoms[fetcher])) | -(low == dpc->tops[fetcher]);
    switch (offset / DPC_FETCHERS) {
    case READ_RANDOM_OR_SOUND:
        value = fetcher < FIRST_SOUND_READ ? dpc->random : read_sound(dpc, cycle);
        break;
    case READ_DATA: value = data; break;
    case READ_DATA_AND_FLAG: value = data & dpc->windows[fetcher]; break;
    case READ_FLAG: value = dpc->windows[fetcher]; break;
    }
    if (!in_music_mode(dpc, fetcher))
        dpc->counts[fetcher] = (dpc->counts[fetcher] - 1) & COUNT_BITS;
    return value;
}

void dpc_write(Dpc *dpc, unsigned offset, uint8_t value) {
    assert(offset >= DPC_READ_END && offset < DPC_WRITE_END);
    int fetcher = offset % DPC_FETCHERS;
    switch ((offset - DPC_READ_END) / DPC_FETCHERS) {
    case WRITE_TOP:
        dpc->tops[fetcher] = value;
        dpc->windows[fetcher] = 0;
        break;
    case WRITE_BOTTOM: dpc->bottoms[fetcher] = value; break;
    case WRITE_LOW:
        set_low(dpc, fetcher, in_music_mode(dpc, fetcher) ? dpc->tops[fetcher] : value);
        break;
    case WRITE_HIGH:
        dpc->counts[fetcher] = (value << 8 & HIGH_BITS) | (uint8_t)dpc->counts[fetcher];
        dpc->voices &= ~(1 << fetcher);
        if (fetcher >= FIRST_VOICE && value & MUSIC_MODE_BIT)
            dpc->voices |= 1 << fetcher;
        break;
    case RESTART_RANDOM: dpc->random = 1; break;
    }
}
