/* The AArch64 back end's side of ../backend.h. */
#include <stdlib.h>

#include "instructions.h"

/* The most instructions, in either half, for one of the guest's with a guard before it and the end
 * of a trace after it, and for an exit with nothing pending. */
enum { INSTRUCTION_ROOM = 256, EXIT_ROOM = 2 };

/* Only as much of the memory is used as one conditional jump can cross. */
static Backend *create(uint8_t *memory, size_t size, CartridgeMap map) {
    Backend *backend = malloc(sizeof *backend);
    if (!backend)
        return NULL;
    uint32_t *start = (uint32_t *)memory;
    size_t half = (size < A64_JUMP_REACH ? size : A64_JUMP_REACH) / sizeof *start / 2;
    Code hot = {start, start + half}, cold = {hot.end, hot.end + half};
    *backend = (Backend){start, hot, cold, hot, cold, .map = map};
    backend->routines = a64_emit_routines(&backend->hot);
    return backend;
}

static bool has_room(const Backend *backend, size_t exits) {
    return backend->hot.end - backend->hot.next > INSTRUCTION_ROOM &&
           (size_t)(backend->cold.end - backend->cold.next) > INSTRUCTION_ROOM + exits * EXIT_ROOM;
}

static void flush(Backend *backend, PendingState pending) {
    a64_emit_flush(&backend->hot, pending);
}

static const uint32_t *exit_at(Backend *backend, uint16_t pc) {
    const uint32_t *exit = a64_emit_exit(backend, (PendingState){.nz = GUEST_NZ}, pc);
    assert(backend->cold.next - exit <= EXIT_ROOM);
    return exit;
}

static uint32_t begin_block(Backend *backend, BlockGuard guard) {
    Code *code = &backend->hot;
    uint32_t block = (code->next - backend->memory) * sizeof *code->next;
    bool counts = guard.condition == NEEDS_INSTRUCTIONS_LEFT;
    a64_compare(code, counts ? INSTRUCTIONS_LEFT : CLOCK, guard.limit);
    a64_jump(code, counts ? IF_BELOW : IF_NOT_BELOW, exit_at(backend, guard.pc));
    return block;
}

static Jump emit(Backend *backend, const Instruction *instruction) {
    Emitter emitter = {.backend = backend, .instruction = instruction, .code = &backend->hot};
    return (Jump){(uint8_t *)a64_emit_instruction(&emitter)};
}

static Jump jump_always(Backend *backend) {
    return (Jump){(uint8_t *)a64_jump(&backend->hot, ALWAYS, NULL)};
}

static const uint32_t *block_at(const Backend *backend, uint32_t block) {
    const uint32_t *start = backend->memory + block / sizeof *start;
    assert(start < backend->hot.next);
    return start;
}

static void link_to_block(Backend *backend, Jump jump, uint32_t block) {
    a64_patch((uint32_t *)jump.site, block_at(backend, block));
}

static void link_to_exit(Backend *backend, Jump jump, uint16_t pc) {
    a64_patch((uint32_t *)jump.site, exit_at(backend, pc));
}

static void publish_half(Code *published, Code now) {
    __builtin___clear_cache((char *)published->next, (char *)now.next);
    *published = now;
}

static void publish(Backend *backend) {
    publish_half(&backend->published_hot, backend->hot);
    publish_half(&backend->published_cold, backend->cold);
}

static void run(const Backend *backend, Board *board, const uint8_t *view, uint32_t block) {
    typedef void Enter(Board *, const uint8_t *view, const uint32_t *block);
    ((Enter *)(uintptr_t)backend->routines.enter)(board, view, block_at(backend, block));
}

const BackendKind A64_BACKEND = {
    .machine_code = true,
    .create = create,
    .has_room = has_room,
    .flush = flush,
    .begin_block = begin_block,
    .emit = emit,
    .jump = jump_always,
    .link_to_block = link_to_block,
    .link_to_exit = link_to_exit,
    .publish = publish,
    .run = run,
};
