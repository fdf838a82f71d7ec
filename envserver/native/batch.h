/* A batch of consoles, and the arrays through which Python sees them. */
#ifndef ENVSERVER_BATCH_H
#define ENVSERVER_BATCH_H

#include "title.h"

typedef struct {
    size_t count, title_count;
    Console *consoles;
    Title **titles;
    Status *status;
    uint8_t (*ram)[RAM_SIZE];
    const int64_t *frame_limits;
} Batch;

/* Frees what the batch owns, which is not its arrays. */
void batch_close(Batch *batch);

/* Brings a console's rows of the arrays up to date. */
void batch_publish(Batch *batch, size_t index);

/* Writes the indices of the consoles that stopped or lost a life to `eventful`, and returns how
 * many there are. Indices and actions must be in range. */
size_t batch_run(Batch *batch, const int64_t *indices, const uint8_t *actions, size_t count,
                 const RunOrder *order, int64_t *eventful);

#endif
