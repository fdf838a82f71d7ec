/* The episode rules: lives, limits, no-ops, FIRE and last pictures, for every profile.
 *
 * atari/episodes.py has the same rules for the ale engine, and the tests hold these to them.
 */
#ifndef ENVSERVER_EPISODE_EPISODE_H
#define ENVSERVER_EPISODE_EPISODE_H

#include "../../../clients/envserver_client/frames/records.h"
#include "../console/console.h"
#include "noops.h"

/* As in the client's table.py. */
typedef enum { PHASE_UNSTARTED, PHASE_RUNNING, PHASE_ENDED, PHASES } Phase;
typedef enum { RESET_NEW_GAME, RESET_AFTER_LOST_LIFE, RESET_AS_WRAPPERS } ResetRule;

/* The choices of a profile. atari/profiles.py explains them, and lists each in this order. */
enum { FIRE_TWO_STEPS, FIRE_FRAME_BEFORE, FIRE_FRAME_AFTER };
enum { CONTINUE_WITH_NOOP_STEP, CONTINUE_WITH_OPENING };
enum { LAST_DROPPED, LAST_KEPT, LAST_STALE, LAST_ALONE };
enum { LIMIT_ALL_FRAMES, LIMIT_STEP_FRAMES, LIMIT_STEPS };
enum { TIE_BOTH, TIE_TERMINATED, TIE_TRUNCATED };
enum { AUTORESET_NEXT_STEP, AUTORESET_SAME_STEP, AUTORESET_DISABLED };

/* A profile, and the options that bear on its rules. */
typedef struct {
    int fewest_noops, fire, continuation, padding, continuation_padding, life_stop, last_picture;
    int limit_counts, on_tie, hashed_seeds, skips_in_ale;
    int frame_skip, noop_max, fire_reset, max_pooling, continues, autoreset;
    int episodic_life, clip_rewards;      /* what each env starts with */
    int least_env_skip, env_skip_choices; /* of the env under the wrappers: as a rule, 1 and 1 */
    long long max_frames;
} Rules;

/* A game that ended within a reset. */
typedef struct {
    int64_t score, frames;
} EndedGame;

/* Whether the latest reset left `EpisodicLifeEnv.was_real_done` as it usually does. */
enum { ENDED_AS_USUAL, ENDED_NO, ENDED_YES };

/* What the rules keep of an env. atari/episode_state.py explains the numbers. */
typedef struct {
    int64_t results[FIELDS];
    int64_t frame_limit, opening_frames, last_game_frames, earlier_frames;
    int64_t episodic_life, clip_rewards, ended_in_reset;
    EndedGame *games_in_reset;
    size_t game_count, game_room;
    Seed seed;
    NoopStream noops;
} Episode;

enum { NO_ACTION = 0xff };

typedef struct {
    const Rules *rules;
    Console *console;
    uint8_t actions[ACTIONS]; /* ALE's code for each of the learner's actions, or NO_ACTION */
    uint8_t *spare;           /* room for a frame, which the caller gives for each move */
    bool shows_spare;
    const char *fault; /* why the latest move has failed, or NULL */
    Episode episode;
} Env;

/* Loads the ROM into an env that has only its rules, its console and its actions. */
void env_open(Env *env, const Seed *seed);
void env_close(Env *env);

/* Steps a running env, with one of the learner's actions. */
void env_step(Env *env, size_t action, float strength);

/* Starts an episode. `seed` may be NULL. */
void env_reset(Env *env, ResetRule rule, const Seed *seed);

/* Gives an env new random streams, in the middle of its game. */
void env_reseed(Env *env, const Seed *seed);

/* The newest frame of the latest move. */
const uint8_t *env_frame(const Env *env);

int64_t env_frames_played(const Env *env);

/* Makes room for so many `games_in_reset`, or returns false and sets the fault. */
bool env_reserve_games(Env *env, size_t count);

#endif
