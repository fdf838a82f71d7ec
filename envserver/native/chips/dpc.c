#include "dpc.h"

#include <stdbool.h>

enum { READ_RANDOM_OR_SOUND, READ_PICTURE, READ_WINDOWED_PICTURE, READ_WINDOW = 7 };
enum { WRITE_TOP, WRITE_BOTTOM, WRITE_LOW, WRITE_HIGH, RESTART_RANDOM = 6 };
enum { FIRST_SOUND_READ = 4, FIRST_VOICE = 5, QUIETEST_VOICE = 4, VOICE_BIT = 0x10 };
enum { COUNT_BITS = DPC_PICTURE_BYTES - 1, HIGH_BITS = COUNT_BITS & ~0xff, RANDOM_TAPS = 0xb8 };

static const double MUSIC_HZ = 15750.0, PROCESSOR_HZ = 1193191.66666667;

void dpc_stir(Dpc *dpc) {
    dpc->random = (uint8_t)(dpc->random << 1 | !__builtin_parity(dpc->random & RANDOM_TAPS));
}

static bool is_voice(const Dpc *dpc, int counter) {
    return dpc->voices >> counter & 1;
}

static void set_low(Dpc *dpc, int counter, int low) {
    dpc->counts[counter] = (uint16_t)((dpc->counts[counter] & HIGH_BITS) | low);
}

static void tick_voice(Dpc *dpc, int counter, int ticks) {
    int top = dpc->tops[counter];
    int low = top ? (uint8_t)dpc->counts[counter] - ticks % (top + 1) : 0;
    if (low < 0)
        low += top + 1;
    if (low <= dpc->bottoms[counter])
        dpc->windows[counter] = 0;
    else if (low <= top)
        dpc->windows[counter] = UINT8_MAX;
    set_low(dpc, counter, low);
}

static uint8_t read_sound(Dpc *dpc, uint32_t cycle) {
    double exact =
        MUSIC_HZ * (int32_t)(cycle - dpc->music_cycle) / PROCESSOR_HZ + dpc->music_fraction;
    int ticks = (int)exact, level = 0;
    dpc->music_cycle = cycle;
    dpc->music_fraction = exact - ticks;
    for (int counter = FIRST_VOICE; counter < DPC_COUNTERS; counter++) {
        if (!is_voice(dpc, counter))
            continue;
        if (ticks > 0)
            tick_voice(dpc, counter, ticks);
        if (dpc->windows[counter])
            level += QUIETEST_VOICE + counter - FIRST_VOICE;
    }
    return (uint8_t)level;
}

uint8_t dpc_read(Dpc *dpc, const uint8_t *pictures, unsigned offset, uint32_t cycle) {
    int counter = offset % DPC_COUNTERS;
    uint8_t low = (uint8_t)dpc->counts[counter], value = 0;
    uint8_t picture = pictures[~dpc->counts[counter] & COUNT_BITS];
    if (low == dpc->tops[counter])
        dpc->windows[counter] = UINT8_MAX;
    else if (low == dpc->bottoms[counter])
        dpc->windows[counter] = 0;
    switch (offset / DPC_COUNTERS) {
    case READ_RANDOM_OR_SOUND:
        value = counter < FIRST_SOUND_READ ? dpc->random : read_sound(dpc, cycle);
        break;
    case READ_PICTURE: value = picture; break;
    case READ_WINDOWED_PICTURE: value = picture & dpc->windows[counter]; break;
    case READ_WINDOW: value = dpc->windows[counter]; break;
    }
    if (!is_voice(dpc, counter))
        dpc->counts[counter] = (dpc->counts[counter] - 1) & COUNT_BITS;
    return value;
}

void dpc_write(Dpc *dpc, unsigned offset, uint8_t value) {
    int counter = offset % DPC_COUNTERS;
    switch ((offset - DPC_READ_END) / DPC_COUNTERS) {
    case WRITE_TOP:
        dpc->tops[counter] = value;
        dpc->windows[counter] = 0;
        break;
    case WRITE_BOTTOM: dpc->bottoms[counter] = value; break;
    case WRITE_LOW:
        set_low(dpc, counter, is_voice(dpc, counter) ? dpc->tops[counter] : value);
        break;
    case WRITE_HIGH:
        dpc->counts[counter] = (value << 8 & HIGH_BITS) | (uint8_t)dpc->counts[counter];
        dpc->voices &= ~(1 << counter);
        if (counter >= FIRST_VOICE && value & VOICE_BIT)
            dpc->voices |= 1 << counter;
        break;
    case RESTART_RANDOM: dpc->random = 1; break;
    }
}
