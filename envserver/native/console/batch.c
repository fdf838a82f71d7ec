#include "batch.h"

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static size_t parts_of(size_t count, size_t size) {
    return (count + size - 1) / size;
}

/* Twice its share is ample: the shards' work is even long before one has that many. */
size_t batch_shard_room(const Batch *batch) {
    return smaller(batch->count, 2 * parts_of(batch->count, batch->shards) + 2);
}

/* A line cache serves either the games that have HMOVE blanks or those that do not. */
bool batch_open(Batch *batch) {
    size_t of_kind[2] = {0}, room[2], needed[2];
    for (size_t index = 0; index < batch->count; index++)
        of_kind[batch->consoles[index].context->game.cartridge.hmove_blanks]++;
    for (int kind = 0; kind < 2; kind++) {
        room[kind] = smaller(of_kind[kind], batch_shard_room(batch));
        needed[kind] = parts_of(room[kind], MOST_WORKSPACE_CONSOLES);
    }
    size_t each = needed[0] + needed[1];
    if (!(batch->workspaces = calloc(batch->shards * each + 1, sizeof *batch->workspaces)))
        return false;
    batch->shard_workspaces = each;
    for (size_t index = 0; index < batch->shards * each; index++) {
        bool kind = index % each >= needed[0];
        batch->workspaces[index] = workspace_new(index / each, parts_of(room[kind], needed[kind]),
                                                 parts_of(of_kind[kind], batch->shards), kind);
        if (!batch->workspaces[index])
            return false;
    }
    for (size_t index = 0; index < batch->count; index++)
        batch_move(batch, &batch->consoles[index], index * batch->shards / batch->count);
    return true;
}

void batch_move(Batch *batch, Console *console, size_t shard) {
    size_t index = shard * batch->shard_workspaces;
    while (!console_enter(console, batch->workspaces[index]))
        index++;
    assert(console->workspace->shard == shard);
}

void batch_close(Batch *batch) {
    for (size_t index = 0; index < batch->shards * batch->shard_workspaces; index++)
        workspace_free(batch->workspaces[index]);
    free(batch->workspaces);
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

size_t batch_run(Batch *batch, const int64_t *indices, const uint8_t *actions,
                 const uint8_t *strengths, size_t count, const RunOptions *options,
                 int64_t *flagged) {
    size_t flagged_count = 0;
    for (size_t turn = 0; turn < count; turn++) {
        int64_t index = indices[turn];
        assert((uint64_t)index < batch->count);
        float strength = 1;
        if (strengths)
            memcpy(&strength, strengths + turn * sizeof strength, sizeof strength);
        console_set_strength(&batch->consoles[index], strength);
        if (console_run(&batch->consoles[index], actions[turn], batch->frame_limits[index],
                        options))
            flagged[flagged_count++] = index;
        console_set_strength(&batch->consoles[index], 1);
        batch_publish(batch, index);
    }
    return flagged_count;
}
