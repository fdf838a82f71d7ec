/* Passes what the analysis finds to the back end, links the blocks, and runs them. */
#include "translator.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "../cpu_features.h"
#include "analysis/classify.h"
#include "analysis/trace.h"
#include "backend.h"

enum { MOST_LINKS = 2 * VIEW_SIZE };

static_assert(MOST_FRAME_LINES * LINE_CYCLES / FEWEST_CYCLES < RUN_INSTRUCTIONS,
              "guards do not count instructions before overtime");

/* A jump that is waiting for its target to be translated. */
typedef struct {
    Jump jump;
    BlockKey target;
} Link;

/* Whether a thread may be using the code. Each has cache lines of its own. */
typedef struct {
    _Alignas(2 * CACHE_LINE) atomic_bool taken;
} Seat;

struct Translator {
    atomic_bool translating; /* all else changes only while this is set, and no seat is taken */
    Seat *seats;
    size_t threads;
    Rom *rom;
    uint32_t overtime;
    uint8_t *memory;
    size_t size;
    bool broken; /* the system refused to change the memory's protection */
    const BackendKind *kind;
    Backend *backend;
    BlockTable blocks;
    size_t link_count;
    Link links[MOST_LINKS];
};

static bool protect(Translator *translator, int access) {
    if (!translator->kind->machine_code)
        return true;
    if (access == PROT_EXEC && translator->kind->publish)
        translator->kind->publish(translator->backend);
    translator->broken |= mprotect(translator->memory, translator->size, PROT_READ | access) != 0;
    return !translator->broken;
}

static const BackendKind *wanted_backend(void) {
#if defined(__x86_64__)
    return portable_forced() ? &PORTABLE_BACKEND : &X64_BACKEND;
#elif defined(__aarch64__)
    return portable_forced() ? &PORTABLE_BACKEND : &A64_BACKEND;
#else
    return &PORTABLE_BACKEND;
#endif
}

bool translator_refused(void) {
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return false;
    bool refused = wanted_backend()->machine_code && mprotect(page, 1, PROT_READ | PROT_EXEC) != 0;
    munmap(page, 1);
    return refused;
}

bool translator_emits_machine_code(const Translator *translator) {
    return translator && translator->kind->machine_code;
}

/* Games use under a tenth of this. It is not more, since reserved memory counts for `ulimit -v`. */
static size_t code_bytes(const Rom *rom) {
    enum { FIXED_MB = 3, MOST_MB = 16 };
    return (size_t)(FIXED_MB + rom->mappings < MOST_MB ? FIXED_MB + rom->mappings : MOST_MB) << 20;
}

Translator *translator_new(Rom *rom, uint32_t overtime, size_t threads) {
    Translator *translator =
        environment_flag("ENVSERVER_NO_TRANSLATOR") ? NULL : calloc(1, sizeof *translator);
    if (!translator)
        return NULL;
    size_t size = translator->size = code_bytes(rom);
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        free(translator);
        return NULL;
    }
    translator->kind = translator_refused() ? &PORTABLE_BACKEND : wanted_backend();
    translator->rom = rom;
    translator->overtime = overtime;
    translator->memory = memory;
    translator->backend = translator->kind->create(memory, size, cartridge_map(rom));
    translator->seats = aligned_alloc(sizeof(Seat), threads * sizeof(Seat));
    while (translator->seats && translator->threads < threads)
        translator->seats[translator->threads++].taken = false;
    if (translator->seats && translator->backend && protect(translator, PROT_EXEC))
        return translator;
    translator_free(translator);
    return NULL;
}

void translator_free(Translator *translator) {
    if (!translator)
        return;
    block_table_free(&translator->blocks);
    free(translator->backend);
    free(translator->seats);
    munmap(translator->memory, translator->size);
    free(translator);
}

/* One more instruction can add two links: its own branch, and the jump that ends the trace. */
static bool can_continue_at(Translator *translator, BlockKey key) {
    return translator->link_count + 2 < MOST_LINKS &&
           translator->kind->has_room(translator->backend, MOST_LINKS) &&
           can_trace(translator->rom, &translator->blocks, key);
}

static void add_link(Translator *translator, Jump jump, BlockKey target) {
    assert(jump.site && translator->link_count < MOST_LINKS);
    translator->links[translator->link_count++] = (Link){jump, target};
}

static void translate_trace(Translator *translator, BlockKey start) {
    Backend *backend = translator->backend;
    Trace trace = trace_begin(translator->rom, &translator->blocks, start);
    while (can_continue_at(translator, trace.key)) {
        if (trace_needs_block(&trace)) {
            translator->kind->flush(backend, trace_end_block(&trace));
            BlockGuard guard = block_guard(trace.key, translator->overtime);
            block_record(&translator->blocks, trace.key,
                         translator->kind->begin_block(backend, guard));
        }
        Instruction instruction = trace_next(&trace);
        Jump jump = translator->kind->emit(backend, &instruction);
        if (instruction.action == DO_BRANCH)
            add_link(translator, jump, instruction.target);
        if (ends_trace(&instruction))
            return;
    }
    translator->kind->flush(backend, trace_end_block(&trace));
    block_request(&translator->blocks, trace.key);
    add_link(translator, translator->kind->jump(backend), trace.key);
}

/* Translates all the code that can be reached from `start` by jumps with known targets. */
static void translate_from(Translator *translator, BlockKey start) {
    translate_trace(translator, start);
    while (translator->link_count) {
        Link link = translator->links[--translator->link_count];
        if (can_continue_at(translator, link.target))
            translate_trace(translator, link.target);
        uint32_t block = block_lookup(&translator->blocks, link.target);
        if (block >= FIRST_BLOCK_OFFSET)
            translator->kind->link_to_block(translator->backend, link.jump, block);
        else
            translator->kind->link_to_exit(translator->backend, link.jump, link.target.pc);
    }
}

/* Translates a new block, unless it cannot be done, or another thread is translating. */
static void add_block(Translator *translator, Seat *seat, BlockKey key) {
    if (!can_translate(translator->rom, key) ||
        !translator->kind->has_room(translator->backend, MOST_LINKS) ||
        atomic_exchange(&translator->translating, true))
        return;
    for (Seat *other = translator->seats; other < translator->seats + translator->threads; other++)
        while (other != seat && other->taken)
            sched_yield();
    if (can_continue_at(translator, key) && protect(translator, PROT_WRITE)) {
        translate_from(translator, key);
        protect(translator, PROT_EXEC);
    }
    translator->translating = false;
}

static void run_blocks(Translator *translator, Seat *seat, Board *board) {
    const Machine *machine = &board->machine;
    BlockKey key = {
        .pc = machine->cpu.pc,
        .mapping = cartridge_mapping(&machine->cartridge, board->rom, machine->cpu.pc),
        .overtime = machine->cycle >= board->overtime,
    };
    if (!guard_passes(block_guard(key, board->overtime), machine->cycle, board->instructions_left))
        return;
    if (!block_exists(&translator->blocks, key))
        add_block(translator, seat, key);
    uint32_t block = block_lookup(&translator->blocks, key);
    if (block < FIRST_BLOCK_OFFSET || translator->broken)
        return;
    translator->kind->run(translator->backend, board, rom_view(board->rom, key.mapping), block);
    assert(board->instructions_left >= 0 && machine->timing.in_frame);
    assert(key.overtime || machine->cycle <= board->overtime);
}

void translator_run(Translator *translator, size_t thread, Board *board) {
    assert(board->rom == translator->rom && thread < translator->threads);
    Seat *seat = &translator->seats[thread];
    seat->taken = true;
    bool may_use = !translator->translating && board->overtime == translator->overtime;
#ifdef __aarch64__
    __asm__ volatile("isb" ::: "memory"); /* to fetch the code that other threads have added */
#endif
    while (may_use && !translator->broken && board_running(board)) {
        run_blocks(translator, seat, board);
        if (board->instructions_left > 0)
            cpu_run_to_rom(board);
    }
    atomic_store_explicit(&seat->taken, false, memory_order_release);
    cpu_run(board);
}
