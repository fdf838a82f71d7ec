#include "interpreter.h"

#include "../chips/alu.h"
#include "../chips/wait_loops.h"

#ifdef __SANITIZE_ADDRESS__
#define ALWAYS_INLINE static /* 256 instrumented copies would take minutes to compile */
#else
#define ALWAYS_INLINE __attribute__((always_inline)) static inline
#endif

/* A run's working copy of the processor, which the compiler can keep in registers. */
typedef struct {
    Board *board;
    Cpu cpu;
    uint32_t cycle;
    int32_t left;    /* instructions */
    int32_t stop_at; /* the run ends when `left` is down to this */
    const uint8_t *view;
    unsigned plain_start, plain_size; /* the addresses that can be read straight from `view` */
    uint8_t bus;
} Run;

ALWAYS_INLINE void update_view(Run *run) {
    Board *board = run->board;
    run->view = rom_view(board->rom, board->machine.cartridge.mapping);
}

ALWAYS_INLINE unsigned offset_in_plain_rom(const Run *run, uint16_t address) {
    return (address - run->plain_start) & ADDRESS_MASK;
}

ALWAYS_INLINE uint8_t read_byte(Run *run, uint16_t address) {
    Board *board = run->board;
    if (__builtin_expect(offset_in_plain_rom(run, address) < run->plain_size, 1))
        return run->bus = run->view[address % VIEW_SIZE];
    if (is_ram(address))
        return run->bus = board->machine.ram[address % RAM_SIZE];
    board->machine.cycle = run->cycle;
    run->bus = board_read(board, address, run->bus);
    if (address & CARTRIDGE_BIT)
        update_view(run);
    return run->bus;
}

ALWAYS_INLINE void write_byte(Run *run, uint16_t address, uint8_t value, bool after_read) {
    Board *board = run->board;
    run->bus = value;
    if (is_ram(address)) {
        board->machine.ram[address % RAM_SIZE] = value;
        return;
    }
    board->machine.cycle = run->cycle;
    board_write(board, address, value, after_read);
    run->cycle = board->machine.cycle;
    if (address & CARTRIDGE_BIT)
        update_view(run);
    if (!board->machine.timing.in_frame)
        run->stop_at = RUN_INSTRUCTIONS;
}

ALWAYS_INLINE uint8_t fetch(Run *run) {
    return read_byte(run, run->cpu.pc++);
}

ALWAYS_INLINE uint16_t read_word(Run *run, uint16_t low_address, uint16_t high_address) {
    uint8_t low = read_byte(run, low_address);
    return (uint16_t)(low | read_byte(run, high_address) << 8);
}

/* JMP's pointer wraps within its page. In ALE, a pointer in the zero page does not. */
ALWAYS_INLINE uint16_t pointer_high_address(Mode mode, uint16_t at) {
    return mode == INDIRECT ? (at & 0xff00) | (uint8_t)(at + 1) : at + 1;
}

ALWAYS_INLINE uint16_t effective_address(Run *run, Mode mode, bool page_cross_costs) {
    Cpu *cpu = &run->cpu;
    if (mode == IMMEDIATE)
        return cpu->pc++;
    uint16_t address = fetch(run);
    if (mode >= ABSOLUTE)
        address |= fetch(run) << 8;
    if (mode == ZERO_PAGE_X || mode == ZERO_PAGE_Y || mode == INDIRECT_X)
        address = (uint8_t)(address + (mode == ZERO_PAGE_Y ? cpu->y : cpu->x));
    if (mode == INDIRECT_X || mode == INDIRECT_Y || mode == INDIRECT)
        address = read_word(run, address, pointer_high_address(mode, address));
    if (mode != ABSOLUTE_X && mode != ABSOLUTE_Y && mode != INDIRECT_Y)
        return address;
    uint8_t index = mode == ABSOLUTE_X ? cpu->x : cpu->y;
    run->cycle += page_cross_costs && (uint8_t)address + index > UINT8_MAX;
    return address + index;
}

ALWAYS_INLINE void push(Run *run, uint8_t value, bool after_read) {
    write_byte(run, STACK_PAGE + run->cpu.sp--, value, after_read);
}

ALWAYS_INLINE void push_pc(Run *run) {
    push(run, run->cpu.pc >> 8, true);
    push(run, (uint8_t)run->cpu.pc, false);
}

ALWAYS_INLINE void dummy_read_stack(Run *run) {
    read_byte(run, STACK_PAGE + run->cpu.sp);
}

ALWAYS_INLINE uint8_t pull(Run *run) {
    return read_byte(run, STACK_PAGE + ++run->cpu.sp);
}

ALWAYS_INLINE void pull_pc(Run *run) {
    uint8_t low = pull(run);
    run->cpu.pc = (uint16_t)(low | pull(run) << 8);
}

ALWAYS_INLINE void branch(Run *run, Condition condition) {
    int8_t distance = (int8_t)fetch(run);
    if (branch_taken(&run->cpu, condition)) {
        uint16_t target = (uint16_t)(run->cpu.pc + distance);
        run->cycle += taken_branch_cycles(run->cpu.pc, target);
        run->cpu.pc = target;
    }
}

ALWAYS_INLINE void call(Run *run) {
    uint8_t low = fetch(run);
    dummy_read_stack(run);
    push_pc(run);
    run->cpu.pc = (uint16_t)(low | fetch(run) << 8);
}

ALWAYS_INLINE void interrupt(Run *run) {
    fetch(run);
    push_pc(run);
    push(run, pack_status(&run->cpu), false);
    run->cpu.modes |= FLAG_INTERRUPT_DISABLE;
    run->cpu.pc = read_word(run, BREAK_VECTOR, BREAK_VECTOR + 1);
}

ALWAYS_INLINE void execute_control(Run *run, uint8_t opcode, Operation operation) {
    Cpu *cpu = &run->cpu;
    if (operation == PLA || operation == PLP || operation == RTI || operation == RTS)
        dummy_read_stack(run);
    switch (operation) {
    case PHA: push(run, cpu->a, true); break;
    case PHP: push(run, pack_status(cpu), true); break;
    case PLA: cpu->a = set_nz(cpu, pull(run)); break;
    case PLP: unpack_status(cpu, pull(run)); break;
    case BRANCH: branch(run, condition_of(opcode)); break;
    case JSR: call(run); break;
    case BRK: interrupt(run); break;
    case RTS:
        pull_pc(run);
        fetch(run);
        break;
    case RTI:
        unpack_status(cpu, pull(run));
        pull_pc(run);
        break;
    default: cpu->jammed = true; run->stop_at = RUN_INSTRUCTIONS;
    }
}

/* Called when the instruction at `pc` is about to read the timer. If it begins a wait loop, this
 * moves time on to the first iteration that might leave the loop. */
ALWAYS_INLINE void skip_wait_loop(Run *run, uint16_t pc) {
    Board *board = run->board;
    unsigned mapping = cartridge_mapping(&board->machine.cartridge, board->rom, pc);
    WaitLoop loop = wait_loop_at(board->rom, rom_view(board->rom, mapping), pc);
    if (!loop.cycles)
        return;
    uint32_t iterations =
        riot_reads_in_range(&board->machine.riot, run->cycle, loop.cycles, loop.low, loop.high);
    uint32_t most = (uint32_t)run->left / WAIT_LOOP_INSTRUCTIONS;
    iterations = iterations < most ? iterations : most;
    run->cycle += iterations * loop.cycles;
    run->left -= (int32_t)iterations * WAIT_LOOP_INSTRUCTIONS;
    assert(run->left >= 0);
}

ALWAYS_INLINE void execute_memory(Run *run, Operation operation, Mode mode) {
    Cpu *cpu = &run->cpu;
    uint16_t address = effective_address(run, mode, only_reads(operation));
    if (operation == JMP) {
        cpu->pc = address;
        return;
    }
    if (only_reads(operation) && mode == ABSOLUTE && is_timer(address))
        skip_wait_loop(run, cpu->pc - length_of(ABSOLUTE));
    uint8_t value =
        only_writes(operation) ? value_to_store(cpu, operation, address) : read_byte(run, address);
    if (modifies(operation))
        value = modify(cpu, operation, value);
    if (!only_reads(operation))
        write_byte(run, address, value, true);
    apply_operand(cpu, operation, value);
}

ALWAYS_INLINE void execute(Run *run, uint8_t opcode) {
    Operation operation = operation_of(opcode);
    Mode mode = mode_of(opcode);
    run->cycle += cycles_of(opcode);
    if (uses_stack_or_jumps(operation) && operation != JMP)
        execute_control(run, opcode, operation);
    else if (mode != IMPLIED)
        execute_memory(run, operation, mode);
    else if (modifies(operation))
        run->cpu.a = modify(&run->cpu, operation, run->cpu.a);
    else
        execute_implied(&run->cpu, operation);
}

/* A case for every opcode, so that each gets its own copy of `execute`, decoded by the compiler. */
#define CASE(opcode)                                                                               \
    case opcode: execute(&run, opcode); break;
#define CASES_4(first) CASE(first) CASE(first + 1) CASE(first + 2) CASE(first + 3)
#define CASES_16(first) CASES_4(first) CASES_4(first + 4) CASES_4(first + 8) CASES_4(first + 12)
#define CASES_64(first)                                                                            \
    CASES_16(first) CASES_16(first + 16) CASES_16(first + 32) CASES_16(first + 48)

/* Stops early after an instruction that leads into the first `stop_size` bytes of plain ROM. */
static void interpret(Board *board, unsigned stop_size) {
    assert(board->instructions_left > 0 && board->instructions_left <= RUN_INSTRUCTIONS);
    const Rom *rom = board->rom;
    Run run = {
        .board = board,
        .cpu = board->machine.cpu,
        .cycle = board->machine.cycle,
        .left = board->instructions_left,
        .bus = board->machine.bus,
        .plain_start = CARTRIDGE_BIT + rom->plain_start,
        .plain_size = rom->banking == BANKING_FE ? 0 : rom->plain_end - rom->plain_start,
    };
    update_view(&run);
    do {
        run.left--;
        switch (board->machine.opcode = fetch(&run)) {
            CASES_64(0) CASES_64(64) CASES_64(128) CASES_64(192)
        }
    } while (run.left > run.stop_at && offset_in_plain_rom(&run, run.cpu.pc) >= stop_size);
    board->machine.cpu = run.cpu;
    board->machine.cycle = run.cycle;
    board->instructions_left = run.left;
    board->machine.bus = run.bus;
}

void cpu_run(Board *board) {
    if (board_running(board))
        interpret(board, 0);
}

void cpu_run_to_rom(Board *board) {
    interpret(board, board->rom->plain_end - board->rom->plain_start);
}
