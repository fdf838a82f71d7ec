#include "reset_cache.h"

#include <stdlib.h>

#include "../state/pictures.h"

/* It makes no difference which picture is in front, so the key does not say. */
typedef struct {
    Machine machine;
    int32_t mode, difficulty;
} Start;

struct KnownReset {
    Start start;
    uint8_t front_at_start;
    Machine machine;
    GameState game_state;
    Status status;
    int64_t action;
    uint64_t sticky_draws;
    size_t start_bytes, end_bytes;
    uint8_t pictures[]; /* packed: those at the start, and then those at the end */
};

enum { SIDES = 2 };

static PictureList pictures_of(Board *board) {
    Picture *pictures = board->video.pictures;
    int front = board->machine.raster.front;
    return (PictureList){
        board->video.cache, board->video.height, SIDES, {&pictures[front], &pictures[!front]}};
}

static uint32_t hash_of(const KnownReset *key) {
    return hash_bytes(key->start_bytes, &key->start, sizeof key->start);
}

void reset_cache_free(ResetCache *cache) {
    for (size_t index = 0; index < KNOWN_RESETS; index++)
        free(cache->known[index]);
}

KnownReset *reset_cache_key(Board *board, int mode, int difficulty) {
    KnownReset *key = malloc(sizeof *key + 2 * pictures_most_bytes(SIDES));
    if (!key)
        return NULL;
    key->start = (Start){board->machine, mode, difficulty};
    key->front_at_start = key->start.machine.raster.front;
    key->start.machine.raster.front = 0;
    key->start_bytes = pictures_write(key->pictures, pictures_of(board)) - key->pictures;
    return key;
}

static bool same_start(const KnownReset *one, const KnownReset *other) {
    return one->start_bytes == other->start_bytes &&
           !memcmp(&one->start, &other->start, sizeof one->start) &&
           !memcmp(one->pictures, other->pictures, one->start_bytes);
}

bool reset_cache_finish(ResetCache *cache, KnownReset *key, ConsoleState *state,
                        uint64_t *sticky_draws) {
    uint32_t hash = hash_of(key);
    for (size_t index = 0; index < KNOWN_RESETS && cache->known[index]; index++) {
        const KnownReset *known = cache->known[index];
        if (cache->hashes[index] != hash || !same_start(known, key))
            continue;
        state->board.machine = known->machine;
        state->board.machine.raster.front ^= known->front_at_start ^ key->front_at_start;
        state->game_state = known->game_state;
        state->status = known->status;
        state->action = known->action;
        const uint8_t *packed = known->pictures + known->start_bytes;
        pictures_read(&(Reader){packed, packed + known->end_bytes}, pictures_of(&state->board));
        *sticky_draws = known->sticky_draws;
        free(key);
        return true;
    }
    return false;
}

void reset_cache_add(ResetCache *cache, KnownReset *key, ConsoleState *state,
                     uint64_t sticky_draws) {
    key->machine = state->board.machine;
    key->game_state = state->game_state;
    key->status = state->status;
    key->action = state->action;
    key->sticky_draws = sticky_draws;
    uint8_t *packed = key->pictures + key->start_bytes;
    key->end_bytes = pictures_write(packed, pictures_of(&state->board)) - packed;
    size_t index = cache->added++ % KNOWN_RESETS,
           size = sizeof *key + key->start_bytes + key->end_bytes;
    free(cache->known[index]);
    cache->hashes[index] = hash_of(key);
    if ((cache->known[index] = malloc(size)))
        memcpy(cache->known[index], key, size);
    free(key);
}
