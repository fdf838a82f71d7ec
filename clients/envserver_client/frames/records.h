/* A table of results, as table.py lays it out. The client's extension and the server's core both
 * use this. */
#ifndef ENVSERVER_FRAMES_RECORDS_H
#define ENVSERVER_FRAMES_RECORDS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef enum {
    FIELD_REWARD,
    FIELD_TERMINATED,
    FIELD_TRUNCATED,
    FIELD_PADDING,
    FIELD_GAME_ENDED,
    FIELD_RAW_REWARD,
    FIELD_LIVES,
    FIELD_GAME_OVER,
    FIELD_FRAME_NUMBER,
    FIELD_EPISODE_FRAME_NUMBER,
    FIELD_GAME_SCORE,
    FIELD_GAME_STEPS,
    FIELD_PHASE,
    FIELD_LIFE_LOST,
    FIELDS
} Field;

/* An env's column. It has cache lines of its own, since its neighbours may be on other threads. */
typedef int64_t Record[16];
enum { RECORD_BYTES = FIELDS * sizeof(int64_t) }; /* those in use */

/* Whether an array of two dimensions is a table for so many envs. */
static inline bool is_table(const void *start, const ssize_t *shape, const ssize_t *strides,
                            size_t count) {
    return (uintptr_t)start % sizeof(int64_t) == 0 && shape[0] == FIELDS &&
           (size_t)shape[1] == count && strides[0] == sizeof(int64_t) &&
           (count == 1 || strides[1] == sizeof(Record));
}

#endif
