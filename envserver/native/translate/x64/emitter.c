#include "emitter.h"

void emit_flush(Code *code, PendingState pending) {
    if (pending.cycles)
        x64_arithmetic(code, X_ADD, QUAD, reg(CLOCK), constant(pending.cycles * ONE_CYCLE));
    if (pending.instructions)
        x64_arithmetic(code, X_SUB, LONG, reg(INSTRUCTIONS_LEFT), constant(pending.instructions));
    if (pending.writes)
        x64_arithmetic(code, X_ADD, QUAD, reg(LOG_END), constant(pending.writes * sizeof(Write)));
    if (pending.nz != GUEST_NZ)
        x64_move(code, LONG, reg(NZ), reg(host_register(pending.nz)));
}

const uint8_t *emit_exit(Backend *backend, PendingState pending, uint16_t pc) {
    Code *cold = &backend->cold;
    const uint8_t *exit = cold->next;
    emit_flush(cold, pending);
    x64_move(cold, LONG, reg(RAX), constant(pc));
    x64_jump(cold, ALWAYS, backend->routines.leave);
    return exit;
}

static void prepare_side_exit(Emitter *emitter) {
    const Instruction *instruction = emitter->instruction;
    if (!emitter->side_exit)
        emitter->side_exit = emit_exit(emitter->backend, instruction->before, instruction->pc);
}

void emit_side_exit(Emitter *emitter, ConditionCode condition) {
    prepare_side_exit(emitter);
    x64_jump(emitter->code, condition, emitter->side_exit);
}

const uint8_t *begin_cold(Emitter *emitter) {
    assert(emitter->code == &emitter->backend->hot);
    prepare_side_exit(emitter); /* if left until later, it would land in the middle of this code */
    emitter->code = &emitter->backend->cold;
    return emitter->code->next;
}

void end_cold(Emitter *emitter) {
    assert(emitter->code == &emitter->backend->cold);
    emitter->code = &emitter->backend->hot;
}
