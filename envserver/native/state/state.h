/* The state of an env in format 2: its console, its frame stack, and what the episode rules keep.
 * Equal envs give equal bytes on every machine. docs/checkpoints.md gives the format, which is
 * frozen, because users' checkpoints hold it. */
#ifndef ENVSERVER_STATE_STATE_H
#define ENVSERVER_STATE_STATE_H

#include "../console/console.h"
#include "../pool/stacks.h"

/* What the episode rules keep of an env. It means nothing here. */
typedef struct {
    int64_t *numbers;
    size_t count;
    const uint8_t *rarities;
    size_t rarity_bytes;
} Episode;

/* Format 1 starts with a checksum and a size, and no size is as large as this format's mark. */
bool state_is_format1(const uint8_t *bytes, size_t size);

size_t state_most_bytes(const Stacks *stacks, const Episode *episode);

/* Returns how many bytes it wrote. */
size_t state_save(uint8_t *bytes, Console *console, const Stacks *stacks, size_t row,
                  const Episode *episode);

/* Returns why the state does not fit, or else NULL and fills in `episode`, which then points into
 * the state. Only if `loads` does it change the console and its stack. */
const char *state_read(const uint8_t *bytes, size_t size, Console *console, const Stacks *stacks,
                       size_t row, Episode *episode, bool loads);

#endif
