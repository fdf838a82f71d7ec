/* The body of a snapshot in format 1: the state's fields at fixed offsets, then four pictures.
 *
 * This format is frozen, because users' checkpoints hold it. If the live structs change, change how
 * their fields are converted here, and never an offset or a width. */
#ifndef ENVSERVER_STATE_FORMAT1_H
#define ENVSERVER_STATE_FORMAT1_H

#include "../console/console_state.h"

enum {
    SAVED_PICTURES = 4, /* the board's two, then the held pair */
    FORMAT1_CORE_BYTES = 568,
    FORMAT1_STATE_BYTES = 5568,
    FORMAT1_MOST_BYTES = FORMAT1_STATE_BYTES + SAVED_PICTURES * PICTURE_ROWS * (1 + LINE_PIXELS),
};

/* A pointer to the pixels of each row, down to the height of the state's pictures. */
typedef struct {
    const uint8_t *pixels[SAVED_PICTURES][PICTURE_ROWS];
} SavedRows;

/* The first FORMAT1_CORE_BYTES of a body, which hold all but the random streams and pictures. */
void format1_write_core(uint8_t *body, const ConsoleState *state);
void format1_read_core(const uint8_t *body, ConsoleState *state);

/* The first FORMAT1_STATE_BYTES of a body, which hold all but the pictures. */
void format1_read_state(const uint8_t *body, ConsoleState *state);

/* Returns how many bytes it wrote. */
size_t format1_write(uint8_t *body, const ConsoleState *state, const SavedRows *rows);

/* Sets the saved fields of `state`, without checking their values, and points `rows` into `body`.
 * `size` must be at least FORMAT1_STATE_BYTES. Returns false if the pictures are malformed. */
bool format1_read(const uint8_t *body, size_t size, ConsoleState *state, SavedRows *rows);

#endif
