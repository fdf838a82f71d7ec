/* The four saved pictures of a console, packed. docs/checkpoints.md gives the format. */
#ifndef ENVSERVER_STATES_PICTURES_H
#define ENVSERVER_STATES_PICTURES_H

#include "../console.h"
#include "bytes.h"

extern const size_t PICTURES_MOST_BYTES;

/* Returns where it stopped writing. */
uint8_t *pictures_write(uint8_t *out, Console *console);

/* The rest of the console must be loaded already. Malformed bytes give some wrong picture. */
void pictures_read(Reader *in, Console *console);

#endif
