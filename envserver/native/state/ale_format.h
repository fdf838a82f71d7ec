/* ALE's own saved states, byte for byte as ale-py 0.12.1 writes and reads them. */
#ifndef ENVSERVER_STATE_ALE_FORMAT_H
#define ENVSERVER_STATE_ALE_FORMAT_H

#include "../console/ale_console.h"

enum { ALE_FORMAT_MOST_BYTES = 16384, MD5_DIGITS = 32 };

/* Returns how many bytes it wrote. `md5` is the ROM's, in hexadecimal. */
size_t ale_format_write(AleState *saved, const GameSpec *game, const char *md5, uint8_t *bytes);

/* `saved` starts as the console is, and keeps whatever ALE does not save. Returns why the bytes
 * cannot be restored, or NULL. */
const char *ale_format_read(AleState *saved, const GameSpec *game, const char *md5,
                            const uint8_t *bytes, size_t size);

/* For a console that has not followed what only ALE's states hold: sets that to usual values. */
void ale_format_complete(Machine *machine);

#endif
