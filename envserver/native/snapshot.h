/* A console as bytes: a header, its State, and the rows of four pictures. Equal consoles give equal
 * bytes, on every little-endian machine. */
#ifndef ENVSERVER_SNAPSHOT_H
#define ENVSERVER_SNAPSHOT_H

#include "title.h"

extern const size_t SNAPSHOT_MOST_BYTES;

/* Returns how many bytes it wrote. */
size_t snapshot_save(Console *console, uint8_t *bytes);

/* Returns NULL, or why the bytes do not fit; the console is then unchanged. */
const char *snapshot_load(Console *console, const uint8_t *bytes, size_t size);

#endif
