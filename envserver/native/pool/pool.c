#include "pool.h"

#include "../../../clients/envserver_client/frames/deltas.h"

/* About what an order costs beside its no-ops, counted in frames. */
enum { RESET_FRAMES = 70, STATE_FRAMES = 5 };

/* Outputs */

uint8_t *pool_entry(const Pool *pool, size_t env, int push) {
    return pool->deltas + (push * pool->count + env) * pool->entry_room;
}

static void push_frame(Pool *pool, size_t env, int push) {
    const Stacks *stacks = &pool->stacks;
    Slot *slot = &pool->slots[env];
    const uint8_t *frame = env_frame(&slot->env);
    if (pool->deltas) {
        uint8_t *entry = pool_entry(pool, env, push);
        const uint8_t *last = stacks_frame(stacks, env, stacks->depth - 1);
        slot->entry_bytes[1] = 0;
        slot->entry_bytes[push] =
            entry_write(entry, slot->env.episode.results, last, frame, stacks->frame_size) - entry;
    }
    copy_frame(slot->env.spare, frame, stacks->frame_size);
    stacks_rotate(stacks, env, slot->env.episode.results[FIELD_PADDING]);
    slot->env.spare = stacks_frame(stacks, env, stacks->depth);
}

static void write_outputs(const Pool *pool, size_t env, const Outputs *outputs) {
    const Slot *slot = &pool->slots[env];
    Console *console = slot->env.console;
    memcpy(outputs->table[env], slot->env.episode.results, sizeof slot->env.episode.results);
    if (outputs->ram)
        memcpy(outputs->ram + env * RAM_SIZE, console->state.board.machine.ram, RAM_SIZE);
    if (outputs->rgb) {
        static const PictureSlot screen[] = {SLOT_SCREEN, SLOT_SCREEN};
        uint8_t *rgb = outputs->rgb + env * pool->rgb_size;
        console_paint_with(console, slot->rgb_painter, screen, 2, rgb);
    }
    if (outputs->stacks) {
        size_t size = pool->stacks.depth * pool->stacks.frame_size;
        stacks_read(&pool->stacks, env, outputs->stacks + env * size, false);
    }
}

static void write_stack(const Pool *pool, const Order *order) {
    size_t frames = order->newest_only ? 1 : pool->stacks.depth;
    stacks_read_last(&pool->stacks, order->env, frames, order->out, pool->non_temporal);
}

/* Orders. Each returns about how many frames it has played. */

static size_t reset(Pool *pool, size_t env, ResetRule rule, const Seed *seed) {
    env_reset(&pool->slots[env].env, rule, seed);
    push_frame(pool, env, 0);
    return RESET_FRAMES + pool->rules.noop_max;
}

/* The results of the new episode keep what the step itself has given. */
static size_t reset_in_same_step(Pool *pool, size_t env) {
    static const Field kept[] = {FIELD_REWARD, FIELD_TERMINATED, FIELD_TRUNCATED, FIELD_LIFE_LOST};
    write_outputs(pool, env, &pool->final);
    env_reset(&pool->slots[env].env, RESET_AFTER_LOST_LIFE, NULL);
    for (const Field *field = kept; field < kept + sizeof kept / sizeof *kept; field++)
        pool->slots[env].env.episode.results[*field] = pool->final.table[env][*field];
    push_frame(pool, env, 1);
    return RESET_FRAMES + pool->rules.noop_max;
}

static size_t step(Pool *pool, size_t env, size_t action, float strength) {
    const int64_t *results = pool->slots[env].env.episode.results;
    if (results[FIELD_PHASE] == PHASE_ENDED)
        return reset(pool, env, RESET_AFTER_LOST_LIFE, NULL);
    env_step(&pool->slots[env].env, action, strength);
    push_frame(pool, env, 0);
    size_t frames = (size_t)pool->rules.frame_skip * pool->rules.least_env_skip;
    if (results[FIELD_PHASE] == PHASE_ENDED && pool->rules.autoreset == AUTORESET_SAME_STEP)
        frames += reset_in_same_step(pool, env);
    return frames;
}

static void prefetch_outputs(const Pool *pool, const Order *order) {
    const Stacks *stacks = &pool->stacks;
    const Console *console = pool->slots[order->env].env.console;
    size_t size = stacks->frame_size, ring = (stacks->depth + 1) * size;
    Prefetcher *prefetcher = &console->workspace->line_cache.prefetcher;
    *prefetcher = (Prefetcher){0};
    if (!pool->non_temporal)
        prefetcher_add(prefetcher, order->out, order->newest_only ? size : ring - size);
    bool has_state = order->kind == ORDER_SAVE || order->kind == ORDER_LOAD;
    if (has_state || (order->out && !order->newest_only))
        prefetcher_add(prefetcher, stacks->frames + order->env * ring, ring);
    else
        prefetcher_add(prefetcher, stacks_frame(stacks, order->env, stacks->depth), size);
    prefetcher_add(prefetcher, console->painter ? console->frame : NULL, size);
}

static size_t carry_out(void *given, const Order *order) {
    Pool *pool = given;
    size_t row = order->env;
    Slot *slot = &pool->slots[row];
    Env *env = &slot->env;
    const Seed *seed = order->has_seed ? &slot->seed : NULL;
    size_t frames = STATE_FRAMES;
    env->fault = NULL;
    env->spare = stacks_frame(&pool->stacks, row, pool->stacks.depth);
    if (order->kind == ORDER_READ) {
        write_stack(pool, order);
        return 1;
    }
    prefetch_outputs(pool, order);
    if (order->kind == ORDER_STEP)
        frames = step(pool, row, order->choice, order->has_strength ? slot->strength : 1);
    else if (order->kind == ORDER_RESET)
        frames = reset(pool, row, order->choice, seed);
    else if (order->kind == ORDER_OPEN)
        env_open(env, &slot->seed);
    else if (order->kind == ORDER_SAVE)
        slot->state = state_save(env, &pool->stacks, row, &slot->state_size);
    else
        state_read(slot->state, slot->state_size, env, &pool->stacks, row,
                   order->kind == ORDER_LOAD);
    if (env->fault)
        pool->has_faults = true;
    if (order->kind == ORDER_SAVE || order->kind == ORDER_CHECK)
        return frames;
    slot->fault = env->fault;
    if (order->kind == ORDER_LOAD && seed)
        env_reseed(env, seed);
    write_outputs(pool, row, &pool->latest);
    if (order->out)
        write_stack(pool, order);
    return frames;
}

static void move_env(void *given, size_t env, size_t shard) {
    Pool *pool = given;
    batch_move(pool->batch, &pool->batch->consoles[env], shard);
}

/* The caller's side */

bool pool_open(Pool *pool, Batch *batch, bool with_deltas) {
    size_t count = batch->count;
    pool->batch = batch;
    pool->entry_room = entry_most_bytes(pool->stacks.frame_size) + CACHE_LINE_PAIR;
    pool->threads.pool = pool;
    pool->threads.work = carry_out;
    pool->threads.move = move_env;
    bool opened = threads_open(&pool->threads, batch->shards, batch_shard_room(batch)) &&
                  (pool->slots = aligned_alloc(CACHE_LINE_PAIR, count * sizeof(Slot))) &&
                  (pool->tickets = calloc(count, sizeof(Ticket))) &&
                  (pool->finished = calloc(count, sizeof *pool->finished)) &&
                  (!with_deltas || (pool->deltas = malloc(MOST_PUSHES * count * pool->entry_room)));
    for (; opened && pool->count < count; pool->count++) {
        Console *console = &batch->consoles[pool->count];
        pool->slots[pool->count] = (Slot){.env = {.rules = &pool->rules, .console = console}};
        pool->tickets[pool->count].shard = (uint32_t)console->workspace->shard;
        pool->threads.queues[console->workspace->shard].envs++;
    }
    return opened;
}

void pool_free(Pool *pool) {
    for (size_t env = 0; env < pool->count; env++)
        env_close(&pool->slots[env].env);
    threads_free(&pool->threads);
    free(pool->slots);
    free(pool->tickets);
    free(pool->finished);
    free(pool->deltas);
}

bool pool_can_step(const Pool *pool, size_t env, uint64_t action) {
    int64_t phase = pool->latest.table[env][FIELD_PHASE];
    bool resets = phase == PHASE_ENDED && pool->rules.autoreset != AUTORESET_DISABLED;
    return action < pool->tickets[env].actions && (phase == PHASE_RUNNING || resets);
}

void pool_add(Pool *pool, Order order, bool collected) {
    Ticket *ticket = &pool->tickets[order.env];
    assert(!ticket->busy && !pool->finished_count);
    ticket->busy = true;
    ticket->collected = collected;
    pool->busy_count++;
    order.may_move = order.kind == ORDER_STEP || order.kind == ORDER_RESET;
    queue_add(&pool->threads.queues[ticket->shard], order);
}

void pool_reap(Pool *pool) {
    for (size_t shard = 0; pool->busy_count && shard < pool->threads.count; shard++)
        queue_prefetch(&pool->threads.queues[shard]);
    for (size_t shard = 0, env; pool->busy_count && shard < pool->threads.count; shard++)
        while (queue_reap(&pool->threads.queues[shard], &env)) {
            Ticket *ticket = &pool->tickets[env];
            ticket->shard = (uint32_t)shard;
            ticket->busy = false;
            pool->busy_count--;
            if (ticket->collected)
                pool->finished[pool->finished_count++] = (uint32_t)env;
        }
}
