#include "trace.h"

#include "classify.h"
#include "lower.h"

/* No instruction takes longer than this, even with a wait for the end of the line. */
enum { MOST_INSTRUCTION_CYCLES = 8 + LINE_CYCLES };
static_assert((int)MOST_INSTRUCTION_CYCLES <= BLOCK_CYCLES, "any instruction must fit in a block");

static const PendingState NOTHING_PENDING = {.nz = GUEST_NZ};

bool can_trace(const Rom *rom, BlockTable *blocks, BlockKey key) {
    return can_translate(rom, key) && block_row(blocks, key) && !block_exists(blocks, key);
}

Trace trace_begin(Rom *rom, BlockTable *blocks, BlockKey start) {
    block_request(blocks, start);
    return (Trace){.rom = rom, .blocks = blocks, .key = start, .pending = NOTHING_PENDING};
}

bool trace_needs_block(const Trace *trace) {
    return block_lookup(trace->blocks, trace->key) == BLOCK_REQUESTED ||
           trace->block_cycles + MOST_INSTRUCTION_CYCLES > BLOCK_CYCLES ||
           trace->block_instructions == BLOCK_INSTRUCTIONS;
}

PendingState trace_end_block(Trace *trace) {
    PendingState pending = trace->pending;
    trace->pending = NOTHING_PENDING;
    trace->block_cycles = trace->block_instructions = 0;
    return pending;
}

/* The register from which the N and Z flags can be read after an instruction. */
static GuestRegister result_register(const Instruction *instruction) {
    if (instruction->alu == ALU_COMPARE || instruction->alu == ALU_TEST_BITS)
        return GUEST_NZ;
    if (instruction->alu != ALU_NONE)
        return instruction->guest;
    return instruction->action == DO_MODIFY ? GUEST_NZ : instruction->before.nz;
}

static void update_pending(Trace *trace, const Fetched *fetched, Instruction *instruction) {
    PendingState *pending = &trace->pending;
    instruction->before = *pending;
    pending->cycles += cycles_of(fetched->opcode);
    pending->instructions++;
    instruction->pending = *pending;

    AccessKind write = instruction->write.kind;
    pending->nz = result_register(instruction);
    if (write == ACCESS_LOG || write == ACCESS_VBLANK) {
        pending->writes++;
    } else if (write == ACCESS_WSYNC) {
        pending->cycles = 0;
    } else if (instruction->action == DO_BRANCH) {
        /* The flush counts the branch as taken, so that taking it needs only a jump. The code that
         * follows it gives the extra cycles back. */
        int extra = taken_branch_cycles(fetched->next_pc, instruction->target.pc);
        instruction->pending.cycles += extra;
        *pending = (PendingState){.cycles = -extra, .nz = GUEST_NZ};
    }
}

/* Assumes the worst: that a page is crossed, and that WSYNC waits for a whole line. */
static void count_in_block(Trace *trace, const Fetched *fetched, const Instruction *instruction) {
    trace->block_cycles += cycles_of(fetched->opcode) + 1;
    if (instruction->write.kind == ACCESS_WSYNC)
        trace->block_cycles += LINE_CYCLES;
    trace->block_instructions++;
    assert(trace->block_cycles <= BLOCK_CYCLES && trace->block_instructions <= BLOCK_INSTRUCTIONS);
}

/* Moves to the next instruction, and requests blocks where other code is likely to jump in. */
static void advance(Trace *trace, const Fetched *fetched, Instruction *instruction) {
    if (fetched->operation == JMP || fetched->operation == JSR) {
        trace->key = instruction->target;
        block_request(trace->blocks, trace->key);
        return;
    }
    trace->key.pc = fetched->next_pc;
    if (instruction->action == DO_BRANCH) {
        block_request(trace->blocks, instruction->target);
        bool closes_loop = instruction->target.pc <= instruction->pc;
        if (closes_loop)
            block_request(trace->blocks, trace->key);
    }
    unsigned mapping = mapping_after_access(trace->rom, trace->key.mapping, &instruction->read);
    mapping = mapping_after_access(trace->rom, mapping, &instruction->write);
    if (mapping != trace->key.mapping) {
        trace->key.mapping = mapping;
        instruction->next_view = rom_view(trace->rom, mapping);
        block_request(trace->blocks, trace->key);
    }
}

Instruction trace_next(Trace *trace) {
    Fetched fetched = fetch_instruction(trace->rom, trace->key);
    Instruction instruction = lower_instruction(&fetched);
    instruction.blocks = block_row(trace->blocks, trace->key);
    update_pending(trace, &fetched, &instruction);
    count_in_block(trace, &fetched, &instruction);
    if (!ends_trace(&instruction))
        advance(trace, &fetched, &instruction);
    return instruction;
}
