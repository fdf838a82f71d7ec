/* The x86-64 back end's side of ../backend.h. */
#include <stdlib.h>

#include "instructions.h"
#include "routines.h"

/* The most bytes of code, in either half, for one instruction with a guard before it and the end of
 * a trace after it, and for an exit with nothing pending. */
enum { INSTRUCTION_ROOM = 1024, EXIT_ROOM = 16 };

static_assert((int64_t)MOST_FRAME_LINES * LINE_CYCLES * ONE_CYCLE <= INT32_MAX,
              "a guard compares CLOCK with a signed 32-bit constant");

typedef void Enter(Board *board, const uint8_t *view, const uint8_t *block);

static Backend *create(uint8_t *memory, size_t size, CartridgeMap map) {
    Backend *backend = malloc(sizeof *backend);
    if (!backend)
        return NULL;
    uint8_t *middle = memory + size / 2;
    *backend = (Backend){
        .memory = memory,
        .hot = {.next = memory, .end = middle},
        .cold = {.next = middle, .end = memory + size},
        .map = map,
    };
    backend->routines = emit_routines(&backend->hot, map);
    return backend;
}

static bool has_room(const Backend *backend, size_t exits) {
    return x64_room(&backend->hot) > INSTRUCTION_ROOM &&
           x64_room(&backend->cold) > INSTRUCTION_ROOM + exits * EXIT_ROOM;
}

static void flush(Backend *backend, PendingState pending) {
    emit_flush(&backend->hot, pending);
}

static const uint8_t *emit_plain_exit(Backend *backend, uint16_t pc) {
    const uint8_t *exit = emit_exit(backend, (PendingState){.nz = GUEST_NZ}, pc);
    assert(backend->cold.next - exit <= EXIT_ROOM);
    return exit;
}

static uint32_t begin_block(Backend *backend, BlockGuard guard) {
    Code *code = &backend->hot;
    uint32_t block = code->next - backend->memory;
    const uint8_t *exit = emit_plain_exit(backend, guard.pc);
    if (guard.condition == NEEDS_INSTRUCTIONS_LEFT) {
        x64_arithmetic(code, X_CMP, LONG, reg(INSTRUCTIONS_LEFT), constant(guard.limit));
        x64_jump(code, IF_BELOW, exit);
    } else {
        x64_arithmetic(code, X_CMP, QUAD, reg(CLOCK), constant(guard.limit * ONE_CYCLE));
        x64_jump(code, IF_NOT_BELOW, exit);
    }
    return block;
}

static Jump emit(Backend *backend, const Instruction *instruction) {
    Emitter emitter = {.backend = backend, .instruction = instruction, .code = &backend->hot};
#ifndef NDEBUG
    Code hot = backend->hot, cold = backend->cold;
#endif
    Jump jump = emit_instruction(&emitter);
    assert(emitter.code == &backend->hot);
    /* The other half of the room is ample for the guard and the end of the trace. */
    assert(backend->hot.next - hot.next <= INSTRUCTION_ROOM / 2);
    assert(backend->cold.next - cold.next <= INSTRUCTION_ROOM / 2);
    return jump;
}

static Jump jump_always(Backend *backend) {
    return (Jump){x64_jump(&backend->hot, ALWAYS, NULL)};
}

static void link_to_block(Backend *backend, Jump jump, uint32_t block) {
    assert(backend->memory + block < backend->hot.next);
    x64_patch(jump.site, backend->memory + block);
}

static void link_to_exit(Backend *backend, Jump jump, uint16_t pc) {
    x64_patch(jump.site, emit_plain_exit(backend, pc));
}

static void run(const Backend *backend, Board *board, const uint8_t *view, uint32_t block) {
    assert(backend->memory + block < backend->hot.next);
    ((Enter *)(uintptr_t)backend->routines.enter)(board, view, backend->memory + block);
}

const BackendKind X64_BACKEND = {
    .machine_code = true,
    .create = create,
    .has_room = has_room,
    .flush = flush,
    .begin_block = begin_block,
    .emit = emit,
    .jump = jump_always,
    .link_to_block = link_to_block,
    .link_to_exit = link_to_exit,
    .run = run,
};
