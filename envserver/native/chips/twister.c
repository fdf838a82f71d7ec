#include "twister.h"

#include <assert.h>
#include <string.h>

enum { MIDDLE_WORD = 397 };

typedef uint32_t Words __attribute__((vector_size(16), aligned(sizeof(uint32_t)), may_alias));
enum { LANES = sizeof(Words) / sizeof(uint32_t) };

static void fill_from_seed(uint32_t *words, uint32_t seed) {
    for (uint32_t index = 0; index < TWISTER_WORDS; index++) {
        words[index] = seed;
        seed = 1812433253u * (seed ^ seed >> 30) + index + 1;
    }
}

/* The new words follow the old in one array, so that no vector has to wrap around. */
static void twist(uint32_t *words) {
    uint32_t both[2 * TWISTER_WORDS];
    memcpy(both, words, TWISTER_WORDS * sizeof *words);
    for (int at = 0; at < TWISTER_WORDS; at += LANES) {
        Words joined =
            (*(Words *)(both + at) & 0x80000000u) | (*(Words *)(both + at + 1) & 0x7fffffffu);
        Words next =
            *(Words *)(both + at + MIDDLE_WORD) ^ joined >> 1 ^ (-(joined & 1) & 0x9908b0dfu);
        *(Words *)(both + TWISTER_WORDS + at) = *(Words *)(words + at) = next;
    }
}

void twister_seek(Twister *twister, uint32_t seed, uint32_t twists, uint32_t used) {
    twister->stale |= !twister->has_seed || twister->seed != seed || twister->twists != twists;
    twister->has_seed = true;
    twister->seed = seed;
    twister->twists = twists;
    twister->used = used;
}

void twister_seed(Twister *twister, uint32_t seed) {
    twister_seek(twister, seed, 0, TWISTER_WORDS);
    twister_refresh(twister);
}

void twister_refresh(Twister *twister) {
    if (!twister->stale)
        return;
    fill_from_seed(twister->words, twister->seed);
    for (uint32_t twists = 0; twists < twister->twists; twists++)
        twist(twister->words);
    twister->stale = false;
}

static void next_block(Twister *twister) {
    if (twister->has_seed && twister->twists == MOST_TWISTS) {
        twister_refresh(twister);
        twister->has_seed = false;
    }
    if (!twister->stale)
        twist(twister->words);
    twister->twists++;
    twister->used = 0;
}

void twister_skip(Twister *twister) {
    assert(twister->used <= TWISTER_WORDS);
    if (twister->used == TWISTER_WORDS)
        next_block(twister);
    twister->used++;
}

uint32_t twister_draw(Twister *twister) {
    twister_skip(twister);
    if (twister->stale)
        twister_refresh(twister);
    uint32_t word = twister->words[twister->used - 1];
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680u;
    word ^= word << 15 & 0xefc60000u;
    return word ^ word >> 18;
}
