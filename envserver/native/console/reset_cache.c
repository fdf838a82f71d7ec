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

struct KnownLoad {
    ConsoleState state; /* but for its video */
    uint64_t sticky_draws;
    size_t bytes;
    uint8_t pictures[];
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

void reset_cache_open(ResetCache *cache) {
    *cache = (ResetCache){.lock = PTHREAD_RWLOCK_INITIALIZER};
}

void reset_cache_free(ResetCache *cache) {
    free(cache->load);
    for (size_t index = 0; index < KNOWN_RESETS; index++)
        free(cache->known[index]);
}

bool reset_cache_load(ResetCache *cache, ConsoleState *state, uint64_t *sticky_draws) {
    const KnownLoad *known = cache->load;
    if (!known)
        return false;
    Video video = state->board.video;
    *state = known->state;
    state->board.video = video;
    pictures_read(&(Reader){known->pictures, known->pictures + known->bytes},
                  pictures_of(&state->board));
    *sticky_draws = known->sticky_draws;
    return true;
}

void reset_cache_add_load(ResetCache *cache, ConsoleState *state, uint64_t sticky_draws) {
    KnownLoad *known = malloc(sizeof *known + pictures_most_bytes(SIDES));
    if (!known)
        return;
    known->state = *state;
    known->sticky_draws = sticky_draws;
    known->bytes = pictures_write(known->pictures, pictures_of(&state->board)) - known->pictures;
    if (!atomic_compare_exchange_strong(&cache->load, &(KnownLoad *){NULL}, known))
        free(known);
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

static const KnownReset *find(const ResetCache *cache, const KnownReset *key) {
    uint32_t hash = hash_of(key);
    for (size_t index = 0; index < KNOWN_RESETS; index++)
        if (cache->hashes[index] == hash && cache->known[index] &&
            same_start(cache->known[index], key))
            return cache->known[index];
    return NULL;
}

bool reset_cache_finish(ResetCache *cache, KnownReset *key, ConsoleState *state,
                        uint64_t *sticky_draws) {
    pthread_rwlock_rdlock(&cache->lock);
    const KnownReset *known = find(cache, key);
    if (known) {
        state->board.machine = known->machine;
        state->board.machine.raster.front ^= known->front_at_start ^ key->front_at_start;
        state->game_state = known->game_state;
        state->status = known->status;
        state->action = known->action;
        const uint8_t *packed = known->pictures + known->start_bytes;
        pictures_read(&(Reader){packed, packed + known->end_bytes}, pictures_of(&state->board));
        *sticky_draws = known->sticky_draws;
        free(key);
    }
    pthread_rwlock_unlock(&cache->lock);
    return known;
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
    size_t size = sizeof *key + key->start_bytes + key->end_bytes;
    pthread_rwlock_wrlock(&cache->lock);
    if (!find(cache, key)) { /* or else another thread has played it meanwhile */
        size_t index = cache->added++ % KNOWN_RESETS;
        free(cache->known[index]);
        cache->hashes[index] = hash_of(key);
        if ((cache->known[index] = malloc(size)))
            memcpy(cache->known[index], key, size);
    }
    pthread_rwlock_unlock(&cache->lock);
    free(key);
}
