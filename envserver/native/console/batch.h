/* A batch of consoles, and the arrays through which Python sees them.
 *
 * It is divided into shards, each of which one thread at a time may play. A console starts in the
 * shard that its index falls in, and can be moved to any other. */
#ifndef ENVSERVER_CONSOLE_BATCH_H
#define ENVSERVER_CONSOLE_BATCH_H

#include "console.h"

typedef struct {
    size_t count, context_count, shards;
    Console *consoles;
    GameContext **contexts;
    Workspace **workspaces; /* for each shard in turn, `shard_workspaces` of them */
    size_t shard_workspaces;
    Status *status;
    uint8_t (*ram)[RAM_SIZE];
    const int64_t *frame_limits;
} Batch;

/* The most consoles that a shard can have. */
size_t batch_shard_room(const Batch *batch);

/* Once every console has its game: gives each a workspace. Returns false when out of memory. */
bool batch_open(Batch *batch);

/* Frees what the batch owns, which is not its arrays. */
void batch_close(Batch *batch);

/* For a shard's own thread: takes a console that nobody is playing. The shard must have room. */
void batch_move(Batch *batch, Console *console, size_t shard);

/* Brings a console's rows of the arrays up to date. */
void batch_publish(Batch *batch, size_t index);

/* Writes the indices of the consoles that stopped or lost a life to `flagged`, and returns how
 * many there are. Indices and actions must be in range. */
size_t batch_run(Batch *batch, const int64_t *indices, const uint8_t *actions,
                 const uint8_t *strengths /* floats, or NULL */, size_t count,
                 const RunOptions *options, int64_t *flagged);

#endif
