#include "noops.h"

#include <stddef.h>

enum { MIXER_WORDS = 4, PCG_SEED_WORDS = 8 };

/* NumPy's SeedSequence */

typedef struct {
    uint32_t key, factor;
} Hash;

static uint32_t next_hash(Hash *hash, uint32_t word) {
    word ^= hash->key;
    word *= hash->key *= hash->factor;
    return word ^ word >> 16;
}

static void mix_into(uint32_t *word, uint32_t other) {
    *word = 0xca01f9dd * *word - 0x4973f715 * other;
    *word ^= *word >> 16;
}

static void expand_seed(const Seed *seed, uint32_t *out, size_t count) {
    size_t length = SEED_WORDS;
    while (length > MIXER_WORDS && !seed->words[length - 1])
        length--;
    uint32_t mixer[MIXER_WORDS];
    Hash hash = {0x43b0d7e5, 0x931e8875};
    for (size_t to = 0; to < MIXER_WORDS; to++)
        mixer[to] = next_hash(&hash, seed->words[to]);
    for (size_t from = 0; from < length; from++)
        for (size_t to = 0; to < MIXER_WORDS; to++)
            if (to != from)
                mix_into(&mixer[to],
                         next_hash(&hash, from < MIXER_WORDS ? mixer[from] : seed->words[from]));
    hash = (Hash){0x8b51f9dd, 0x58f38ded};
    for (size_t index = 0; index < count; index++)
        out[index] = next_hash(&hash, mixer[index % MIXER_WORDS]);
}

/* PCG64 */

static unsigned __int128 joined(uint64_t high, uint64_t low) {
    return (unsigned __int128)high << 64 | low;
}

static void pcg_advance(Pcg *pcg) {
    pcg->state = pcg->state * joined(0x2360ed051fc65da4, 0x4385df649fccf645) + pcg->increment;
}

static unsigned __int128 from_words(const uint32_t *words) {
    return joined((uint64_t)words[1] << 32 | words[0], (uint64_t)words[3] << 32 | words[2]);
}

static void pcg_seed(Pcg *pcg, uint32_t seed) {
    uint32_t words[PCG_SEED_WORDS];
    expand_seed(&(Seed){{seed}}, words, PCG_SEED_WORDS);
    *pcg = (Pcg){.increment = from_words(words + PCG_SEED_WORDS / 2) << 1 | 1};
    pcg->state = pcg->increment + from_words(words);
    pcg_advance(pcg);
}

static uint32_t pcg_draw(Pcg *pcg) {
    if (!(pcg->has_half = !pcg->has_half))
        return pcg->half;
    pcg_advance(pcg);
    uint64_t folded = (uint64_t)(pcg->state >> 64 ^ pcg->state);
    unsigned turn = (unsigned)(pcg->state >> 122);
    uint64_t number = folded >> turn | folded << (-turn & 63);
    pcg->half = (uint32_t)(number >> 32);
    return (uint32_t)number;
}

uint32_t noops_seed(NoopStream *stream, const Seed *seed) {
    if (!stream->hashed) {
        twister_seed(&stream->twister, seed->words[0]);
        return seed->words[0];
    }
    uint32_t halves[2];
    expand_seed(seed, halves, 2);
    pcg_seed(&stream->pcg, halves[0]);
    return halves[1];
}

/* Lemire's method, in NumPy and in libstdc++. With one choice, only the latter takes a number. */
uint32_t noops_draw(NoopStream *stream, uint32_t choices) {
    if (stream->hashed && choices == 1)
        return 0;
    for (;;) {
        uint64_t word = stream->hashed ? pcg_draw(&stream->pcg) : twister_draw(&stream->twister);
        if ((uint32_t)(word * choices) >= -choices % choices)
            return (uint32_t)(word * choices >> 32);
    }
}
