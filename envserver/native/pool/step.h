/* An ordinary step of one env: one in which no episode ends or begins, and no life counts as lost.
 *
 * atari/episodes.py has the episode rules, and gives the same results for these steps. Any other
 * step is only played here, and left for those rules to finish.
 */
#ifndef ENVSERVER_STEP_H
#define ENVSERVER_STEP_H

#include "../console/batch.h"

/* The fields of a table of results, and the phases of an env, as in table.py. */
typedef enum {
    FIELD_REWARD,
    FIELD_TERMINATED,
    FIELD_TRUNCATED,
    FIELD_MARK,
    FIELD_GAME_ENDED,
    FIELD_RAW_REWARD,
    FIELD_LIVES,
    FIELD_GAME_OVER,
    FIELD_FRAME_NUMBER,
    FIELD_EPISODE_FRAME_NUMBER,
    FIELD_GAME_SCORE,
    FIELD_GAME_STEPS,
    FIELD_PHASE,
    TABLE_FIELDS
} TableField;
typedef enum { PHASE_UNSTARTED, PHASE_RUNNING, PHASE_ENDED } Phase;

/* A row for each field, and a column for each env. */
typedef struct {
    int64_t *cells;
    size_t envs;
} Table;

static inline int64_t *table_cell(Table table, TableField field, size_t env) {
    assert(env < table.envs);
    return &table.cells[field * table.envs + env];
}

/* The arrays belong to Python, and have a row for each console of the batch. */
typedef struct {
    Batch *batch;
    RunOptions options; /* its life stop applies to the envs that have `episodic_life` */
    int64_t max_steps;  /* of a game */
    size_t action_count;
    const uint8_t *action_codes; /* ALE's code for each of an env's `action_count` actions */
    const uint8_t *episodic_life, *clip_rewards;
    Table table;
    const uint8_t *frames; /* where each env's newest frame is found: its painted one, or its RAM */
    size_t frame_size;
} Stepper;

/* Returns true if the step was ordinary, and its results are in the table. Otherwise the rules must
 * take over: either the env had ended and was not played, or it was played and something happened.
 */
bool step_env(Stepper *stepper, size_t row, size_t action);

#endif
