/* Finds the code that can be reached from a spot, cuts it into blocks, and links them. */
#include "trace.h"

enum { LONGEST_INSTRUCTION = 3, LONGEST_CYCLES = 8 + LINE_CYCLES };
enum { INSTRUCTION_ROOM = 1024, EXIT_ROOM = 16 }; /* bytes of code, at most */

Blocks *blocks_of(Translator *translator, Spot spot) {
    Blocks **blocks = &translator->blocks[spot.overtime][spot.mapping];
    if (!*blocks)
        *blocks = calloc(1, sizeof **blocks);
    return *blocks;
}

/* The byte after the instruction must be plain ROM too. */
bool can_translate(const Translator *translator, Spot spot) {
    const Rom *rom = translator->rom;
    unsigned offset = spot.pc % VIEW_SIZE;
    return spot.pc & CARTRIDGE_BIT && offset >= rom->plain_start &&
           offset + LONGEST_INSTRUCTION < rom->plain_end &&
           (rom->banking != BANKING_FE || spot.mapping == !(spot.pc & FE_VIEW_BIT));
}

bool has_room(const Translator *translator) {
    const uint8_t *last = translator->memory + HALF_MEMORY - INSTRUCTION_ROOM;
    return translator->hot.next < last && translator->link_count + 2 < MOST_LINKS &&
           translator->cold.next + MOST_LINKS * EXIT_ROOM < last + HALF_MEMORY;
}

static void pay_debt(Code *code, Debt debt) {
    if (debt.cycles)
        x64_arithmetic(code, X_ADD, QUAD, reg(CLOCK), constant(debt.cycles * ONE_CYCLE));
    if (debt.instructions)
        x64_arithmetic(code, X_SUB, LONG, reg(INSTRUCTIONS_LEFT), constant(debt.instructions));
    if (debt.writes)
        x64_arithmetic(code, X_ADD, QUAD, reg(LOG_END), constant(debt.writes * sizeof(Write)));
    if (debt.nz != NZ)
        x64_move(code, LONG, reg(NZ), reg(debt.nz));
}

void pay(Trace *trace) {
    pay_debt(trace->code, trace->debt);
    trace->debt = (Debt){.nz = NZ};
}

static const uint8_t *make_exit(Translator *translator, Debt debt, uint16_t pc) {
    Code *cold = &translator->cold;
    const uint8_t *exit = cold->next;
    pay_debt(cold, debt);
    x64_move(cold, LONG, reg(RAX), constant(pc));
    x64_jump(cold, ALWAYS, translator->leave);
    return exit;
}

static void prepare_bail(Trace *trace) {
    if (!trace->bail)
        trace->bail = make_exit(trace->translator, trace->debt_before, trace->spot.pc);
}

void bail(Trace *trace, When when) {
    prepare_bail(trace);
    x64_jump(trace->code, when, trace->bail);
}

const uint8_t *begin_cold(Trace *trace) {
    prepare_bail(trace); /* now, or it would land in the middle of the cold code */
    trace->code = &trace->translator->cold;
    return trace->code->next;
}

void end_cold(Trace *trace) {
    trace->code = &trace->translator->hot;
}

static uint32_t block_at(Translator *translator, Spot spot) {
    Blocks *blocks = blocks_of(translator, spot);
    return blocks ? (*blocks)[spot.pc] : NO_BLOCK;
}

void want_block(Translator *translator, Spot spot) {
    Blocks *blocks = blocks_of(translator, spot);
    if (blocks && (*blocks)[spot.pc] == NO_BLOCK)
        (*blocks)[spot.pc] = BLOCK_WANTED;
}

void jump_to_block(Trace *trace, When when, Spot target) {
    Translator *translator = trace->translator;
    want_block(translator, target);
    translator->links[translator->link_count++] = (Link){x64_jump(trace->code, when, NULL), target};
}

static void begin_block(Trace *trace) {
    Translator *translator = trace->translator;
    pay(trace);
    (*blocks_of(translator, trace->spot))[trace->spot.pc] = trace->code->next - translator->memory;
    trace->block_cycles = trace->block_instructions = 0;
    const uint8_t *exit = make_exit(translator, trace->debt, trace->spot.pc);
    if (trace->spot.overtime) {
        x64_arithmetic(trace->code, X_CMP, LONG, reg(INSTRUCTIONS_LEFT),
                       constant(BLOCK_INSTRUCTIONS));
        x64_jump(trace->code, IF_BELOW, exit);
    } else {
        int32_t latest = (translator->overtime - BLOCK_CYCLES) * ONE_CYCLE;
        x64_arithmetic(trace->code, X_CMP, QUAD, reg(CLOCK), constant(latest));
        x64_jump(trace->code, IF_NOT_BELOW, exit);
    }
}

static bool can_go_on(Translator *translator, Spot spot) {
    return can_translate(translator, spot) && has_room(translator) && blocks_of(translator, spot);
}

static void translate_trace(Translator *translator, Spot spot) {
    Trace trace = {translator, &translator->hot, spot, .debt.nz = NZ};
    want_block(translator, spot);
    while (can_go_on(translator, trace.spot) && block_at(translator, trace.spot) <= BLOCK_WANTED) {
        if (block_at(translator, trace.spot) == BLOCK_WANTED ||
            trace.block_cycles + LONGEST_CYCLES > BLOCK_CYCLES ||
            trace.block_instructions == BLOCK_INSTRUCTIONS)
            begin_block(&trace);
        trace.bail = NULL;
        trace.debt_before = trace.debt;
        if (!translate_instruction(&trace))
            return;
    }
    pay(&trace);
    jump_to_block(&trace, ALWAYS, trace.spot);
}

void translate_from(Translator *translator, Spot spot) {
    translate_trace(translator, spot);
    while (translator->link_count) {
        Link link = translator->links[--translator->link_count];
        if (block_at(translator, link.target) <= BLOCK_WANTED && can_go_on(translator, link.target))
            translate_trace(translator, link.target);
        uint32_t block = block_at(translator, link.target);
        x64_aim(link.jump, block > BLOCK_WANTED
                               ? translator->memory + block
                               : make_exit(translator, (Debt){.nz = NZ}, link.target.pc));
    }
}
