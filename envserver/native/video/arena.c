#include "arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* A sparser table would save a few probes, and miss the processor's cache more often. */
enum { BYTES_PER_SLOT = 160, HUGE_PAGE = 2 << 20 };

static size_t table_bytes(const Arena *arena) {
    return ARENA_TABLES * arena->table_size * sizeof(Ref);
}

bool arena_open(Arena *arena, size_t usual, size_t capacity, size_t extra) {
    assert(usual <= capacity && capacity % ARENA_ALIGNMENT == 0);
    *arena = (Arena){.capacity = capacity, .table_size = 1};
    while (2 * arena->table_size * BYTES_PER_SLOT <= usual)
        arena->table_size *= 2;
    if (capacity + extra > UINT32_MAX)
        return false;
    size_t size = HUGE_PAGE + table_bytes(arena) + capacity + extra;
    uint8_t *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED)
        return false;
    arena->mapping = mapping;
    arena->mapping_size = size;
    size_t to_huge_page = -(uintptr_t)mapping % HUGE_PAGE;
    arena->tables = (Ref *)(mapping + to_huge_page);
    arena->bytes = (uint8_t *)arena->tables + table_bytes(arena);
#ifdef MADV_HUGEPAGE
    /* Lookups land all over the arena, and small pages would double their cost. */
    madvise(arena->tables, (table_bytes(arena) + usual) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
    ASAN_POISON_MEMORY_REGION(arena->bytes, mapping + size - arena->bytes);
    return true;
}

void arena_close(Arena *arena) {
    if (!arena->mapping)
        return;
    ASAN_UNPOISON_MEMORY_REGION(arena->mapping, arena->mapping_size);
    munmap(arena->mapping, arena->mapping_size);
}

void arena_clear(Arena *arena) {
    memset(arena->tables, 0, table_bytes(arena));
    ASAN_POISON_MEMORY_REGION(arena->bytes, arena->used);
    arena->used = 0;
}

void arena_overflow(void) {
    fputs("envserver: the line cache has overflowed. Please report this bug.\n", stderr);
    abort();
}
