/* A console as bytes: a header, a body in format 1, and a checksum. Equal
 * consoles give equal bytes on every machine. docs/formats.md has the layout. */
#ifndef ENVSERVER_STATE_CONSOLE_FILE_H
#define ENVSERVER_STATE_CONSOLE_FILE_H

#include "../console/console.h"

extern const size_t CONSOLE_FILE_MOST_BYTES;

/* Returns how many bytes it wrote. */
size_t console_file_write(Console *console, uint8_t *bytes);

/* Returns why it refuses the bytes, or NULL. Only in that case, and with `loads`, does it change
 * the console. */
const char *console_file_read(Console *console, const uint8_t *bytes, size_t size, bool loads);

#endif
