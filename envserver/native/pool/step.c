#include "step.h"

static void record_results(const Stepper *stepper, size_t row) {
    const Status *status = &stepper->batch->status[row];
    Table table = stepper->table;
    int64_t sign = (status->reward > 0) - (status->reward < 0);
    double reward = (double)(stepper->clip_rewards[row] ? sign : status->reward);
    memcpy(table_cell(table, FIELD_REWARD, row), &reward, sizeof reward);
    *table_cell(table, FIELD_RAW_REWARD, row) = status->reward;
    *table_cell(table, FIELD_LIVES, row) = status->lives;
    *table_cell(table, FIELD_GAME_OVER, row) = status->game_over;
    *table_cell(table, FIELD_FRAME_NUMBER, row) = status->frame_number;
    *table_cell(table, FIELD_EPISODE_FRAME_NUMBER, row) = status->episode_frame;
    *table_cell(table, FIELD_GAME_SCORE, row) = status->score;
}

bool step_env(Stepper *stepper, size_t row, size_t action) {
    Batch *batch = stepper->batch;
    Table table = stepper->table;
    assert(row < batch->count && action < stepper->action_count);
    if (*table_cell(table, FIELD_PHASE, row) != PHASE_RUNNING)
        return false;

    bool lives_count = stepper->episodic_life[row];
    RunOptions options = stepper->options;
    if (!lives_count)
        options.life_stop = STOP_NEVER;
    uint8_t code = stepper->action_codes[row * stepper->action_count + action];
    bool flagged = console_run(&batch->consoles[row], code, batch->frame_limits[row], &options);
    batch_publish(batch, row);

    for (TableField field = FIELD_TERMINATED; field <= FIELD_GAME_ENDED; field++)
        *table_cell(table, field, row) = 0;
    int64_t *steps = table_cell(table, FIELD_GAME_STEPS, row);
    *steps = (int64_t)((uint64_t)*steps + 1); /* a loaded state may hold any number */
    if (batch->status[row].stopped || (flagged && lives_count) || *steps >= stepper->max_steps)
        return false;
    record_results(stepper, row);
    return true;
}
