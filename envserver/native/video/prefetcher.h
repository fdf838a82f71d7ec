/* Brings memory that a step will need at its end into the processor's cache, a little on each line.
 *
 * In a large pool an env's stack and its output have left that cache since its last step. Copying
 * one to the other would then only wait for memory, while the video has work to do meanwhile. */
#ifndef ENVSERVER_PREFETCHER_H
#define ENVSERVER_PREFETCHER_H

#include "arena.h"

enum { PREFETCHED_REGIONS = 3, PREFETCHED_A_LINE = 2 * CACHE_LINE };

typedef struct {
    struct {
        uintptr_t at, end; /* never read, so they may outlive their memory */
    } now, later[PREFETCHED_REGIONS];
    int count;
} Prefetcher;

__attribute__((always_inline)) static inline void prefetch_for_later(const void *address) {
    enum { FOR_READING = 0, SECOND_LEVEL = 2 };
    __builtin_prefetch(address, FOR_READING, SECOND_LEVEL);
}

/* The region that is added last is fetched first. */
static inline void prefetcher_add(Prefetcher *prefetcher, const void *start, size_t size) {
    if (start && prefetcher->count < PREFETCHED_REGIONS) {
        prefetcher->later[prefetcher->count].at = (uintptr_t)start;
        prefetcher->later[prefetcher->count++].end = (uintptr_t)start + size;
    }
}

__attribute__((always_inline)) static inline void prefetcher_step(Prefetcher *prefetcher) {
    if (prefetcher->now.at < prefetcher->now.end) {
        for (int offset = 0; offset < PREFETCHED_A_LINE; offset += CACHE_LINE)
            prefetch_for_later((void *)(prefetcher->now.at + offset));
        prefetcher->now.at += PREFETCHED_A_LINE;
    } else if (prefetcher->count) {
        prefetcher->now = prefetcher->later[--prefetcher->count];
    }
}

#endif
