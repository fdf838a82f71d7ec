/* The memory of a line cache: one block of records, and the hash tables that index them.
 *
 * Records are allocated one after another and are only ever freed all at once. They refer to each
 * other by 32-bit offsets, which keeps them small.
 *
 * In a build with AddressSanitizer, bytes that belong to no record are poisoned, and a red zone
 * follows each record. */
#ifndef ENVSERVER_ARENA_H
#define ENVSERVER_ARENA_H

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { ARENA_RED_ZONE = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)(start), (void)(size))
enum { ARENA_RED_ZONE = 0 };
#endif

enum { ARENA_ALIGNMENT = 16, ARENA_TABLES = 4, ARENA_PREFETCH_BYTES = 1024, CACHE_LINE = 64 };

/* A record's offset in the arena. Zero means none. */
typedef uint32_t Ref;

typedef struct {
    uint8_t *bytes;
    size_t used;
    size_t capacity; /* for `arena_take`; the owner lays out any bytes past this itself */
    Ref *tables;
    uint32_t table_size; /* slots in each table: a power of two */
    void *mapping;
    size_t mapping_size;
} Arena;

/* Reserves `capacity + extra` bytes, which take no memory until they are written. `usual` is how
 * many will normally be in use, and sets the size of the tables. Returns false when out of memory.
 * Call `arena_close` either way. */
bool arena_open(Arena *arena, size_t usual, size_t capacity, size_t extra);
void arena_close(Arena *arena);

/* Frees every record and empties the tables. */
void arena_clear(Arena *arena);

/* Ends the process. The owner chooses a capacity that it cannot exceed, so this means a bug. */
_Noreturn void arena_overflow(void);

/* Allocates a record, whose bytes may be anything. */
static inline Ref arena_take(Arena *arena, size_t size) {
    Ref ref = (Ref)arena->used;
    arena->used +=
        (size + ARENA_ALIGNMENT - 1) / ARENA_ALIGNMENT * ARENA_ALIGNMENT + ARENA_RED_ZONE;
    if (arena->used > arena->capacity)
        arena_overflow();
    ASAN_UNPOISON_MEMORY_REGION(arena->bytes + ref, size);
    for (size_t at = 0; at < size; at += CACHE_LINE)
        __builtin_prefetch(arena->bytes + ref + ARENA_PREFETCH_BYTES + at, true);
    return ref;
}

static inline Ref *arena_slot(const Arena *arena, unsigned table, uint32_t hash) {
    assert(table < ARENA_TABLES);
    return &arena->tables[table * arena->table_size + (hash & (arena->table_size - 1))];
}

static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
    __uint128_t product = (__uint128_t)(hash ^ word) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Each word is mixed on its own and then summed, so the multiplications run in parallel. */
__attribute__((always_inline)) static inline uint32_t hash_bytes(uint64_t hash, const void *bytes,
                                                                 size_t size) {
    assert(size % sizeof hash == 0);
#pragma GCC unroll 20
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word;
        memcpy(&word, (const uint8_t *)bytes + at, sizeof word);
        hash += hash_mix((at + 1) * 0x2545f491, word);
    }
    return (uint32_t)hash_mix(hash, 0);
}

/* This comes just before the bytes of each interned value. */
typedef struct {
    _Alignas(ARENA_ALIGNMENT) Ref next; /* in the same slot of the table */
    uint32_t hash;
    Ref attached; /* a record that the owner keeps with the value; at first none */
    uint32_t attached_hash;
} InternHeader;

static inline InternHeader *arena_header(const Arena *arena, Ref value) {
    return (InternHeader *)(arena->bytes + value) - 1;
}

/* Returns the one stored copy of these bytes, and makes it if there is none. All the values in one
 * table must have the same size, and `hash` is from `hash_bytes`. */
__attribute__((always_inline)) static inline Ref
arena_intern(Arena *arena, unsigned table, uint32_t hash, const void *bytes, uint32_t size) {
    Ref *first = arena_slot(arena, table, hash);
    for (Ref ref = *first; ref; ref = arena_header(arena, ref)->next)
        if (arena_header(arena, ref)->hash == hash && !memcmp(arena->bytes + ref, bytes, size))
            return ref;
    Ref ref = arena_take(arena, sizeof(InternHeader) + size) + sizeof(InternHeader);
    *arena_header(arena, ref) = (InternHeader){.next = *first, .hash = hash};
    memcpy(arena->bytes + ref, bytes, size);
    *first = ref;
    return ref;
}

#endif
