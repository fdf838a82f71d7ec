#include "episode.h"

#include "../console/reset.h"

enum { ACTION_FIRE = 1 };
static const int64_t NO_LIMIT = INT64_C(1) << 62;

/* Sums wrap, since a loaded state may hold any numbers. */
static int64_t plus(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static int64_t minus(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

/* What must be added to reach a multiple of `step`. */
static int64_t short_of(int64_t number, int64_t step) {
    return (step - number % step) % step;
}

static const Status *status_of(const Env *env) {
    return &env->console->state.status;
}

/* The frames in a step of the env that the peer's wrappers wrap, if that env is all that skips. */
static int env_frames(const Rules *rules) {
    return rules->skips_in_ale ? rules->frame_skip : 1;
}

/* Whether the wrappers skip on top of the env. Skips, no-ops and lengths then count its steps. */
static bool skips_twice(const Rules *rules) {
    return rules->least_env_skip > 1 || rules->env_skip_choices > 1;
}

static int64_t game_frames(const Env *env) {
    int64_t frames = minus(status_of(env)->episode_frame, env->episode.opening_frames);
    return plus(frames, short_of(frames, env_frames(env->rules)));
}

int64_t env_frames_played(const Env *env) {
    return plus(env->episode.earlier_frames, game_frames(env));
}

const uint8_t *env_frame(const Env *env) {
    const Console *console = env->console;
    if (env->shows_spare)
        return env->spare;
    return console->painter ? console->frame : console->state.board.machine.ram;
}

/* Playing */

static void run(Env *env, int action, int frames, LifeStop stop, bool capture) {
    RunOptions options = {frames, stop, capture && env->console->painter};
    console_run(env->console, action, env->episode.frame_limit, &options);
}

/* ale-py's env goes on acting to the end of its step, and each act takes a random number. */
static void act_in_vain(Env *env, int action, int64_t acts) {
    for (; acts > 0; acts--)
        run(env, action, 1, STOP_NEVER, false);
}

/* Holds an action for steps of the env until one ends the game, and returns how many it took. The
 * frame pools the last two. For one that was not played, an older picture stands in. */
static int run_env_steps(Env *env, int action, int steps, bool capture) {
    const Rules *rules = env->rules;
    const Status *status = status_of(env);
    int64_t first_frame = status->episode_frame;
    int played = 0;
    do {
        int frames = rules->least_env_skip;
        if (rules->env_skip_choices > 1)
            frames += noops_draw(&env->episode.noops, rules->env_skip_choices);
        run(env, action, frames, STOP_NEVER, false);
        if (++played == steps && capture)
            console_hold(env->console, steps > 1 ? SLOT_FIRST : SLOT_SCREEN, SLOT_SCREEN);
        else if (played == steps - 1 && capture)
            console_hold(env->console, SLOT_SCREEN, SLOT_SECOND);
        act_in_vain(env, action, frames - status->played);
    } while (played < steps && !status->stopped);
    int64_t uncounted = minus(minus(status->episode_frame, first_frame), played);
    env->episode.opening_frames = plus(env->episode.opening_frames, uncounted);
    if (capture)
        console_paint(env->console, SLOT_FIRST, SLOT_SECOND);
    return played;
}

/* Paints the frame of a step that was cut short. Each profile has its own rule for it. A frame that
 * is not `shown` leaves the spare one alone. */
static void paint_stopped(Env *env, bool shown) {
    const Rules *rules = env->rules;
    Console *console = env->console;
    int64_t unplayed = rules->frame_skip - status_of(env)->played;
    bool has_two = rules->frame_skip > 1;
    if (rules->last_picture == LAST_ALONE) {
        console_hold(console, SLOT_SCREEN, SLOT_SCREEN);
    } else if (rules->last_picture == LAST_DROPPED) {
        if (!unplayed && has_two && rules->max_pooling) {
            static const PictureSlot three[] = {SLOT_FIRST, SLOT_SECOND, SLOT_PENDING};
            if (shown)
                console_paint_with(console, console->painter, three, 3, env->spare);
            env->shows_spare = shown;
            return;
        }
    } else if (!unplayed) {
        console_hold(console, has_two ? SLOT_PENDING : SLOT_SCREEN, SLOT_SCREEN);
    } else if (unplayed == 1) {
        bool stale = rules->last_picture == LAST_STALE;
        console_hold(console, SLOT_PENDING, stale ? SLOT_SECOND : SLOT_PENDING);
    }
    console_paint(console, SLOT_FIRST, SLOT_SECOND);
}

typedef enum { NO_PICTURE, PICTURE_HELD, PICTURE_SHOWN } PictureUse;

/* Holds an action for so many frames, or steps of the env, and returns how many were played. */
static int play(Env *env, int action, int count, LifeStop stop, PictureUse use) {
    bool capture = use != NO_PICTURE && env->console->painter;
    if (skips_twice(env->rules))
        return run_env_steps(env, action, count, capture);
    run(env, action, count, stop, capture);
    if (capture && status_of(env)->stopped)
        paint_stopped(env, use == PICTURE_SHOWN);
    return (int)status_of(env)->played;
}

static void copy_status(Env *env) {
    const Status *status = status_of(env);
    int64_t *results = env->episode.results;
    results[FIELD_LIVES] = status->lives;
    results[FIELD_GAME_OVER] = status->game_over;
    results[FIELD_FRAME_NUMBER] = status->frame_number;
    results[FIELD_EPISODE_FRAME_NUMBER] = status->episode_frame;
    results[FIELD_GAME_SCORE] = status->score;
}

/* Steps */

static bool is_at_limit(const Env *env) {
    const Rules *rules = env->rules;
    if (status_of(env)->episode_frame >= env->episode.frame_limit)
        return true;
    if (rules->limit_counts != LIMIT_STEPS)
        return false;
    return env->episode.results[FIELD_GAME_STEPS] >= rules->max_frames / rules->frame_skip;
}

static void check_end(Env *env) {
    const Rules *rules = env->rules;
    const Status *status = status_of(env);
    int64_t *results = env->episode.results;
    bool over = status->game_over, at_limit = is_at_limit(env);
    bool stopped_for_life = status->stopped && !over && !at_limit;
    bool counts = status->lives > 0 || rules->life_stop == STOP_ON_ANY_DROP;
    bool lost =
        env->episode.episodic_life && (stopped_for_life || (counts && results[FIELD_LIFE_LOST]));
    int tie = at_limit && (over || lost) ? rules->on_tie : TIE_BOTH;
    results[FIELD_TERMINATED] = (over || lost) && tie != TIE_TRUNCATED;
    results[FIELD_TRUNCATED] = at_limit && tie != TIE_TERMINATED;
    results[FIELD_GAME_ENDED] = over || at_limit || (lost && !rules->continues);
    results[FIELD_PHASE] = over || at_limit || lost ? PHASE_ENDED : PHASE_RUNNING;
    if (results[FIELD_GAME_ENDED])
        env->episode.last_game_frames = game_frames(env);
}

void env_step(Env *env, size_t action, float strength) {
    const Rules *rules = env->rules;
    const Status *status = status_of(env);
    Episode *episode = &env->episode;
    int64_t *results = episode->results, score = status->score;
    assert(action < ACTIONS && env->actions[action] < ACTIONS);
    env->shows_spare = false;
    LifeStop stop = episode->episodic_life ? rules->life_stop : STOP_NEVER;
    console_set_strength(env->console, strength);
    play(env, env->actions[action], rules->frame_skip, stop, PICTURE_SHOWN);
    console_set_strength(env->console, 1);

    int64_t earned = results[FIELD_RAW_REWARD] = minus(status->score, score);
    double reward = (double)(episode->clip_rewards ? (earned > 0) - (earned < 0) : earned);
    memcpy(&results[FIELD_REWARD], &reward, sizeof reward);
    results[FIELD_PADDING] = 0;
    results[FIELD_GAME_STEPS] = plus(results[FIELD_GAME_STEPS], 1);
    results[FIELD_LIFE_LOST] = status->lives < results[FIELD_LIVES];
    check_end(env);
    copy_status(env);
}

/* Resets */

static void note_menus(Env *env, bool passed) {
    if (!passed)
        env->fault = "cannot get through its menus: it lacks that mode, or too many actions stick "
                     "(lower repeat_action_probability)";
}

static uint32_t seed_noops(Env *env, const Seed *seed) {
    env->episode.seed = *seed;
    return noops_seed(&env->episode.noops, seed);
}

void env_reseed(Env *env, const Seed *seed) {
    twister_seed(&env->console->state.sticky, seed_noops(env, seed));
}

void env_open(Env *env, const Seed *seed) {
    const Rules *rules = env->rules;
    Episode *episode = &env->episode;
    episode->noops.hashed = rules->hashed_seeds;
    note_menus(env, console_seed(env->console, seed_noops(env, seed)));
    episode->opening_frames = status_of(env)->episode_frame;
    episode->frame_limit = rules->limit_counts == LIMIT_ALL_FRAMES ? rules->max_frames : NO_LIMIT;
    episode->episodic_life = rules->episodic_life;
    episode->clip_rewards = rules->clip_rewards;
}

void env_close(Env *env) {
    free(env->episode.games_in_reset);
}

bool env_reserve_games(Env *env, size_t count) {
    Episode *episode = &env->episode;
    if (count <= episode->game_room)
        return true;
    EndedGame *larger = realloc(episode->games_in_reset, 2 * count * sizeof *larger);
    if (!larger) {
        env->fault = "has run out of memory";
        return false;
    }
    episode->games_in_reset = larger;
    episode->game_room = 2 * count;
    return true;
}

static void new_game(Env *env, const Seed *seed) {
    const Status *status = status_of(env);
    if (env->fault)
        return;
    env->episode.earlier_frames = env_frames_played(env);
    if (status->stopped)
        act_in_vain(env, ACTION_NOOP, short_of(status->played, env_frames(env->rules)));
    if (seed)
        note_menus(env, console_seed(env->console, seed_noops(env, seed)));
    note_menus(env, console_new_game(env->console));
    env->episode.opening_frames = status->episode_frame;
    env->shows_spare = false;
}

/* Returns how much it had played if the game or the limit stopped it, and otherwise 0. */
static int play_in_reset(Env *env, int action, int count, PictureUse use) {
    Episode *episode = &env->episode;
    int played = play(env, action, count, STOP_NEVER, use);
    if (!status_of(env)->stopped)
        return 0;
    if (env_reserve_games(env, episode->game_count + 1))
        episode->games_in_reset[episode->game_count++] =
            (EndedGame){status_of(env)->score, game_frames(env)};
    return played;
}

static bool fires(const Env *env, int manner) {
    const Rules *rules = env->rules;
    return rules->fire == manner && rules->fire_reset && memchr(env->actions, ACTION_FIRE, ACTIONS);
}

/* Plays up to an episode's first picture. Returns whether the game is still the old one. */
static bool start_episode(Env *env, const Seed *seed, bool goes_on) {
    const Rules *rules = env->rules;
    if (goes_on && rules->continuation == CONTINUE_WITH_NOOP_STEP) {
        if (!play_in_reset(env, ACTION_NOOP, rules->frame_skip, PICTURE_HELD))
            return true;
        goes_on = false;
    }
    if (!goes_on) {
        new_game(env, seed);
        env->episode.results[FIELD_GAME_STEPS] = 0;
    }
    int noops = -(fires(env, FIRE_FRAME_BEFORE) || fires(env, FIRE_FRAME_AFTER)), played;
    if (rules->noop_max)
        noops += rules->fewest_noops + (int)noops_draw(&env->episode.noops, rules->noop_max);
    noops *= env_frames(rules);
    if (fires(env, FIRE_FRAME_BEFORE))
        play_in_reset(env, ACTION_FIRE, 1, NO_PICTURE);
    while (noops > 0 && (played = play_in_reset(env, ACTION_NOOP, noops, NO_PICTURE))) {
        noops -= played;
        noops -= noops % env_frames(rules);
        /* Gymnasium's wrappers pass the seed again when the no-ops end a game. */
        new_game(env, rules->hashed_seeds ? seed : NULL);
        goes_on = false;
    }
    if (fires(env, FIRE_FRAME_AFTER))
        play_in_reset(env, ACTION_FIRE, 1, NO_PICTURE);
    if (env->console->painter && rules->last_picture != LAST_STALE)
        console_hold(env->console, SLOT_SCREEN, SLOT_SCREEN);
    console_paint(env->console, SLOT_SCREEN, SLOT_SCREEN);
    return goes_on;
}

/* One of `FireResetEnv`'s two steps. The picture of the last stands even if it ends the episode.
 * Returns whether it ended the game. */
static bool fire_step(Env *env, int action, const Seed *seed, bool last) {
    const Status *status = status_of(env);
    const Console *console = env->console;
    int64_t lives = status->lives;
    PictureUse use = last ? PICTURE_SHOWN : PICTURE_HELD;
    bool stopped = play_in_reset(env, action, env->rules->frame_skip, use);
    if (stopped || (env->episode.episodic_life && 0 < status->lives && status->lives < lives)) {
        bool keeps_picture = last && console->painter;
        if (keeps_picture && !env->shows_spare)
            memcpy(env->spare, console->frame, painter_frame_size(console->painter));
        start_episode(env, seed, !stopped && env->rules->continues);
        env->shows_spare = keeps_picture;
    }
    return stopped;
}

/* `EpisodicLifeEnv.was_real_done`. The steps that `FireResetEnv` takes count too. */
static bool last_step_ended_game(const Env *env) {
    const int64_t *results = env->episode.results;
    if (results[FIELD_PHASE] != PHASE_RUNNING)
        return results[FIELD_PHASE] == PHASE_UNSTARTED || results[FIELD_GAME_ENDED];
    if (results[FIELD_GAME_STEPS])
        return false;
    if (env->episode.ended_in_reset == ENDED_AS_USUAL)
        return !fires(env, FIRE_TWO_STEPS);
    return env->episode.ended_in_reset == ENDED_YES;
}

static bool game_goes_on(const Env *env, ResetRule rule, const Seed *seed) {
    const int64_t *results = env->episode.results;
    if (rule == RESET_AS_WRAPPERS)
        return env->episode.episodic_life && env->rules->continues && !last_step_ended_game(env);
    bool lost_life = results[FIELD_PHASE] == PHASE_ENDED && !results[FIELD_GAME_ENDED];
    return rule == RESET_AFTER_LOST_LIFE && !seed && lost_life;
}

void env_reset(Env *env, ResetRule rule, const Seed *seed) {
    const Rules *rules = env->rules;
    Episode *episode = &env->episode;
    int64_t *results = episode->results;
    int64_t frames_left = minus(episode->frame_limit, results[FIELD_EPISODE_FRAME_NUMBER]);
    bool goes_on = game_goes_on(env, rule, seed), ended = !goes_on;
    bool two_steps = fires(env, FIRE_TWO_STEPS);
    env->shows_spare = false;
    episode->game_count = 0;
    if (rules->limit_counts == LIMIT_STEP_FRAMES)
        episode->frame_limit = NO_LIMIT;
    goes_on = start_episode(env, seed, goes_on);
    if (two_steps) {
        fire_step(env, ACTION_FIRE, seed, false);
        ended = fire_step(env, env->actions[2], seed, true);
    }
    bool unusual = !results[FIELD_GAME_STEPS] && ended == two_steps;
    episode->ended_in_reset = !unusual ? ENDED_AS_USUAL : ended ? ENDED_YES : ENDED_NO;
    copy_status(env);
    if (rules->limit_counts == LIMIT_STEP_FRAMES)
        episode->frame_limit =
            plus(status_of(env)->episode_frame, goes_on ? frames_left : rules->max_frames);
    memset(results, 0, (FIELD_RAW_REWARD + 1) * sizeof *results);
    results[FIELD_LIFE_LOST] = 0;
    results[FIELD_PADDING] = goes_on ? rules->continuation_padding : rules->padding;
    results[FIELD_PHASE] = env->fault ? PHASE_UNSTARTED : PHASE_RUNNING;
}
