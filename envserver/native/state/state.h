/* The state of an env in format 3: its console, its frame stack, and what the episode rules keep.
 *
 * It is a list of tagged sections, and one that is missing has its defaults. So whatever is added
 * later gets a new tag, and needs no new format. Equal envs give equal bytes on every machine.
 * docs/formats.md gives the format, and atari/old_states.py turns earlier ones into it.
 */
#ifndef ENVSERVER_STATE_STATE_H
#define ENVSERVER_STATE_STATE_H

#include "../../../clients/envserver_client/frames/stacks.h"
#include "../episode/episode.h"

/* Returns the state, which the caller frees; or NULL, and sets the env's fault. */
uint8_t *state_save(Env *env, const Stacks *stacks, size_t row, size_t *size);

/* If the state does not fit, this sets the env's fault. Only if it does, and with `loads`, does it
 * change the env and its stack. */
void state_read(const uint8_t *bytes, size_t size, Env *env, const Stacks *stacks, size_t row,
                bool loads);

/* What the first four bytes of a state must be, in formats 2 and 3. It has at least four. */
uint32_t state_checksum(const uint8_t *bytes, size_t size);

#endif
