#include "batch.h"

void batch_close(Batch *batch) {
    for (size_t index = 0; index < batch->context_count; index++)
        context_free(batch->contexts[index]);
    free(batch->contexts);
    free(batch->consoles);
}

void batch_publish(Batch *batch, size_t index) {
    const Console *console = &batch->consoles[index];
    memcpy(&batch->status[index], &console->state.status, sizeof console->state.status);
    memcpy(batch->ram[index], console->state.board.machine.ram, RAM_SIZE);
}

size_t batch_run(Batch *batch, const int64_t *indices, const uint8_t *actions, size_t count,
                 const RunOptions *options, int64_t *flagged) {
    size_t flagged_count = 0;
    for (size_t turn = 0; turn < count; turn++) {
        int64_t index = indices[turn];
        assert((uint64_t)index < batch->count);
        if (console_run(&batch->consoles[index], actions[turn], batch->frame_limits[index],
                        options))
            flagged[flagged_count++] = index;
        batch_publish(batch, index);
    }
    return flagged_count;
}
