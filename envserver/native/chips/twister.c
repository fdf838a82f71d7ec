#include "twister.h"

#include <assert.h>

enum { MIDDLE_WORD = 397 };

void twister_seed(Twister *twister, uint32_t seed) {
    for (uint32_t index = 0; index < TWISTER_WORDS; index++) {
        twister->words[index] = seed;
        seed = 1812433253u * (seed ^ seed >> 30) + index + 1;
    }
    twister->used = TWISTER_WORDS;
}

static void twist(uint32_t *words) {
    for (int index = 0; index < TWISTER_WORDS; index++) {
        uint32_t next = words[(index + 1) % TWISTER_WORDS];
        uint32_t joined = (words[index] & 0x80000000u) | (next & 0x7fffffffu);
        words[index] = words[(index + MIDDLE_WORD) % TWISTER_WORDS] ^ joined >> 1 ^
                       (joined & 1 ? 0x9908b0dfu : 0);
    }
}

uint32_t twister_draw(Twister *twister) {
    assert(twister->used <= TWISTER_WORDS);
    if (twister->used == TWISTER_WORDS) {
        twist(twister->words);
        twister->used = 0;
    }
    uint32_t word = twister->words[twister->used++];
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680u;
    word ^= word << 15 & 0xefc60000u;
    return word ^ word >> 18;
}
