/* A console as bytes: a header, a body in one of the numbered formats, and a checksum. Equal
 * consoles give equal bytes on every machine. docs/engine.md describes the layout. */
#ifndef ENVSERVER_STATE_CONSOLE_FILE_H
#define ENVSERVER_STATE_CONSOLE_FILE_H

#include "../console/console.h"

extern const size_t SNAPSHOT_MOST_BYTES;

typedef struct {
    char message[200];
} SnapshotError;

/* Writes the newest format, and returns how many bytes it wrote. */
size_t snapshot_save(Console *console, uint8_t *bytes);

/* Reads any format up to the newest. If it refuses the bytes, it says why in `error`, leaves the
 * console unchanged, and returns false. */
bool snapshot_load(Console *console, const uint8_t *bytes, size_t size, SnapshotError *error);

#endif
