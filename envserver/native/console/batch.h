/* A batch of consoles, and the arrays through which Python sees them. */
#ifndef ENVSERVER_CONSOLE_BATCH_H
#define ENVSERVER_CONSOLE_BATCH_H

#include "console.h"

typedef struct {
    size_t count, context_count;
    Console *consoles;
    GameContext **contexts;
    Status *status;
    uint8_t (*ram)[RAM_SIZE];
    const int64_t *frame_limits;
} Batch;

/* Frees what the batch owns, which is not its arrays. */
void batch_close(Batch *batch);

/* Brings a console's rows of the arrays up to date. */
void batch_publish(Batch *batch, size_t index);

/* Writes the indices of the consoles that stopped or lost a life to `flagged`, and returns how
 * many there are. Indices and actions must be in range. */
size_t batch_run(Batch *batch, const int64_t *indices, const uint8_t *actions, size_t count,
                 const RunOptions *options, int64_t *flagged);

#endif
