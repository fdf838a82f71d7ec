/* Forms traces, and cuts them into blocks.
 *
 * A trace is the path from some instruction onwards. It follows jumps and calls, and goes past
 * branches, until it returns or meets code that is already translated. A block is a part of a trace
 * that can be jumped to. It begins with a guard, which checks once for all its instructions that
 * the run can neither reach overtime nor use up its instructions inside the block. */
#ifndef ENVSERVER_TRACE_H
#define ENVSERVER_TRACE_H

#include "blocks.h"

enum { BLOCK_CYCLES = 600, BLOCK_INSTRUCTIONS = 100 }; /* the most that a block may take */

typedef struct {
    Rom *rom;
    BlockTable *blocks;
    BlockKey key; /* of the next instruction */
    PendingState pending;
    int block_cycles, block_instructions; /* the most that the current block has taken so far */
} Trace;

/* The guard of the block at `key`, on a board whose overtime starts on the given cycle. Before
 * overtime there are too few cycles for the instructions to run out. */
/* It leaves a run's last instruction to the interpreter, which notes its opcode. */
static inline BlockGuard block_guard(BlockKey key, uint32_t overtime) {
    assert(overtime > BLOCK_CYCLES);
    if (key.overtime)
        return (BlockGuard){key.pc, NEEDS_INSTRUCTIONS_LEFT, BLOCK_INSTRUCTIONS + 1};
    return (BlockGuard){key.pc, NEEDS_CYCLE_BELOW, (int32_t)(overtime - BLOCK_CYCLES)};
}

static inline bool guard_passes(BlockGuard guard, uint32_t cycle, int32_t instructions_left) {
    return guard.condition == NEEDS_CYCLE_BELOW ? cycle < (uint32_t)guard.limit
                                                : instructions_left >= guard.limit;
}

/* Whether a trace may start at `key`, or go on there. */
bool can_trace(const Rom *rom, BlockTable *blocks, BlockKey key);

Trace trace_begin(Rom *rom, BlockTable *blocks, BlockKey start);

/* Whether a new block must start before the next instruction. */
bool trace_needs_block(const Trace *trace);

/* Ends the current block, if any. Returns what the caller must now flush. */
PendingState trace_end_block(Trace *trace);

/* Analyses the next instruction, and moves past it. */
Instruction trace_next(Trace *trace);

#endif
