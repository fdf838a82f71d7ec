#include "batch.h"

void batch_close(Batch *batch) {
    for (size_t index = 0; index < batch->title_count; index++)
        title_free(batch->titles[index]);
    free(batch->titles);
    free(batch->consoles);
}

void batch_publish(Batch *batch, size_t index) {
    const Console *console = &batch->consoles[index];
    memcpy(&batch->status[index], &console->status, sizeof console->status);
    memcpy(batch->ram[index], console->board.machine.ram, RAM_SIZE);
}

size_t batch_run(Batch *batch, const int64_t *indices, const uint8_t *actions, size_t count,
                 const RunOrder *order, int64_t *eventful) {
    size_t events = 0;
    for (size_t turn = 0; turn < count; turn++) {
        int64_t index = indices[turn];
        if (console_run(&batch->consoles[index], actions[turn], batch->frame_limits[index], order))
            eventful[events++] = index;
        batch_publish(batch, index);
    }
    return events;
}
