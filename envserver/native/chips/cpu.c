#include "alu.h"
#include "waits.h"

#ifdef __SANITIZE_ADDRESS__
#define STEP static /* 256 instrumented copies would take minutes to compile */
#else
#define STEP __attribute__((always_inline)) static inline
#endif

enum { RESET_VECTOR = 0xfffc, BREAK_VECTOR = 0xfffe };

/* A run's working copy of the processor, which the compiler can keep in registers. */
typedef struct {
    Board *board;
    Cpu cpu;
    uint32_t cycle;
    int32_t left;        /* instructions */
    int32_t stop_at;     /* the run ends when `left` is down to this */
    const uint8_t *view; /* with `plain_size` bytes from `plain_start` that need no cartridge */
    unsigned plain_start, plain_size;
    uint8_t bus;
} Run;

STEP void find_view(Run *run) {
    Board *board = run->board;
    run->view = rom_view(board->rom, board->machine.cartridge.mapping);
}

STEP unsigned place_in_plain_rom(const Run *run, uint16_t address) {
    return (address - run->plain_start) % (2 * VIEW_SIZE);
}

STEP uint8_t read_byte(Run *run, uint16_t address) {
    Board *board = run->board;
    if (__builtin_expect(place_in_plain_rom(run, address) < run->plain_size, 1))
        return run->bus = run->view[address % VIEW_SIZE];
    if (is_ram(address))
        return run->bus = board->machine.ram[address % RAM_SIZE];
    board->machine.cycle = run->cycle;
    run->bus = board_read(board, address, run->bus);
    if (address & CARTRIDGE_BIT)
        find_view(run);
    return run->bus;
}

STEP void write_byte(Run *run, uint16_t address, uint8_t value, bool after_read) {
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
        find_view(run);
    if (!board->machine.timing.in_frame)
        run->stop_at = RUN_INSTRUCTIONS;
}

STEP uint8_t fetch(Run *run) {
    return read_byte(run, run->cpu.pc++);
}

STEP uint16_t read_pair(Run *run, uint16_t low_address, uint16_t high_address) {
    uint8_t low = read_byte(run, low_address);
    return (uint16_t)(low | read_byte(run, high_address) << 8);
}

/* Where the second byte of a pointer is. In ALE, one in the zero page may run on into the next. */
STEP uint16_t after_pointer(Mode mode, uint16_t at) {
    return mode == INDIRECT ? (at & 0xff00) | (uint8_t)(at + 1) : at + 1;
}

STEP uint16_t address_of(Run *run, Mode mode, bool pays_to_cross) {
    Cpu *cpu = &run->cpu;
    if (mode == IMMEDIATE)
        return cpu->pc++;
    uint16_t address = fetch(run);
    if (mode >= ABSOLUTE)
        address |= fetch(run) << 8;
    if (mode == ZERO_PAGE_X || mode == ZERO_PAGE_Y || mode == POINTER_X)
        address = (uint8_t)(address + (mode == ZERO_PAGE_Y ? cpu->y : cpu->x));
    if (mode == POINTER_X || mode == POINTER_Y || mode == INDIRECT)
        address = read_pair(run, address, after_pointer(mode, address));
    if (mode != ABSOLUTE_X && mode != ABSOLUTE_Y && mode != POINTER_Y)
        return address;
    uint8_t index = mode == ABSOLUTE_X ? cpu->x : cpu->y;
    run->cycle += pays_to_cross && (uint8_t)address + index > UINT8_MAX;
    return address + index;
}

STEP void push(Run *run, uint8_t value, bool after_read) {
    write_byte(run, STACK_PAGE + run->cpu.sp--, value, after_read);
}

STEP void push_pc(Run *run) {
    push(run, run->cpu.pc >> 8, true);
    push(run, (uint8_t)run->cpu.pc, false);
}

STEP void glance_at_stack(Run *run) {
    read_byte(run, STACK_PAGE + run->cpu.sp);
}

STEP uint8_t pull(Run *run) {
    return read_byte(run, STACK_PAGE + ++run->cpu.sp);
}

STEP void pull_pc(Run *run) {
    uint8_t low = pull(run);
    run->cpu.pc = (uint16_t)(low | pull(run) << 8);
}

STEP void branch(Run *run, Condition condition) {
    int8_t distance = (int8_t)fetch(run);
    if (holds(&run->cpu, condition)) {
        uint16_t target = (uint16_t)(run->cpu.pc + distance);
        run->cycle += 1 + (target >> 8 != run->cpu.pc >> 8);
        run->cpu.pc = target;
    }
}

STEP void call(Run *run) {
    uint8_t low = fetch(run);
    glance_at_stack(run);
    push_pc(run);
    run->cpu.pc = (uint16_t)(low | fetch(run) << 8);
}

STEP void interrupt(Run *run) {
    fetch(run);
    push_pc(run);
    push(run, flags_of(&run->cpu), false);
    run->cpu.modes |= FLAG_MASKED;
    run->cpu.pc = read_pair(run, BREAK_VECTOR, BREAK_VECTOR + 1);
}

STEP void steer(Run *run, uint8_t opcode, Operation operation) {
    Cpu *cpu = &run->cpu;
    if (operation == PLA || operation == PLP || operation == RTI || operation == RTS)
        glance_at_stack(run);
    switch (operation) {
    case PHA: push(run, cpu->a, true); break;
    case PHP: push(run, flags_of(cpu), true); break;
    case PLA: cpu->a = noted(cpu, pull(run)); break;
    case PLP: set_flags(cpu, pull(run)); break;
    case BRANCH: branch(run, condition_of(opcode)); break;
    case JSR: call(run); break;
    case BRK: interrupt(run); break;
    case RTS:
        pull_pc(run);
        fetch(run);
        break;
    case RTI:
        set_flags(cpu, pull(run));
        pull_pc(run);
        break;
    default: cpu->jammed = true; run->stop_at = RUN_INSTRUCTIONS;
    }
}

/* Called as the instruction at `pc` is about to read the timer. If it begins a waiting loop, it
 * becomes the same instruction some laps later. */
STEP void skip_idle_laps(Run *run, uint16_t pc) {
    Board *board = run->board;
    unsigned mapping = cartridge_mapping(&board->machine.cartridge, board->rom, pc);
    Wait wait = wait_at(board->rom, rom_view(board->rom, mapping), pc);
    if (!wait.cycles)
        return;
    uint32_t laps =
        riot_reads_between(&board->machine.riot, run->cycle, wait.cycles, wait.low, wait.high);
    uint32_t affordable = (uint32_t)run->left / WAIT_INSTRUCTIONS;
    laps = laps < affordable ? laps : affordable;
    run->cycle += laps * wait.cycles;
    run->left -= (int32_t)laps * WAIT_INSTRUCTIONS;
}

STEP void use_memory(Run *run, Operation operation, Mode mode) {
    Cpu *cpu = &run->cpu;
    uint16_t address = address_of(run, mode, only_reads(operation));
    if (operation == JMP) {
        cpu->pc = address;
        return;
    }
    if (only_reads(operation) && mode == ABSOLUTE && is_timer(address))
        skip_idle_laps(run, cpu->pc - length_of(ABSOLUTE));
    uint8_t value =
        only_writes(operation) ? stored(cpu, operation, address) : read_byte(run, address);
    if (modifies(operation))
        value = modified(cpu, operation, value);
    if (!only_reads(operation))
        write_byte(run, address, value, true);
    use_operand(cpu, operation, value);
}

STEP void execute(Run *run, uint8_t opcode) {
    Operation operation = operation_of(opcode);
    Mode mode = mode_of(opcode);
    run->cycle += cycles_of(opcode);
    if (operation >= PHP && operation != JMP)
        steer(run, opcode, operation);
    else if (mode != IMPLIED)
        use_memory(run, operation, mode);
    else if (modifies(operation))
        run->cpu.a = modified(&run->cpu, operation, run->cpu.a);
    else
        work_registers(&run->cpu, operation);
}

/* A case for every opcode, so that each gets its own copy of `execute`, decoded by the compiler. */
#define CASE(opcode)                                                                               \
    case opcode: execute(&run, opcode); break;
#define CASES_4(first) CASE(first) CASE(first + 1) CASE(first + 2) CASE(first + 3)
#define CASES_16(first) CASES_4(first) CASES_4(first + 4) CASES_4(first + 8) CASES_4(first + 12)
#define CASES_64(first)                                                                            \
    CASES_16(first) CASES_16(first + 16) CASES_16(first + 32) CASES_16(first + 48)

/* Stops early after an instruction that leads into the first `goal_size` bytes of plain ROM. */
static void interpret(Board *board, unsigned goal_size) {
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
    find_view(&run);
    do {
        run.left--;
        switch (fetch(&run)) { CASES_64(0) CASES_64(64) CASES_64(128) CASES_64(192) }
    } while (run.left > run.stop_at && place_in_plain_rom(&run, run.cpu.pc) >= goal_size);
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

void cpu_reset(Board *board) {
    Cpu *cpu = &board->machine.cpu;
    *cpu = (Cpu){.sp = UINT8_MAX};
    set_flags(cpu, 0);
    uint8_t low = board_read(board, RESET_VECTOR, 0);
    board->machine.bus = board_read(board, RESET_VECTOR + 1, low);
    cpu->pc = (uint16_t)(low | board->machine.bus << 8);
}

void cpu_tidy(Cpu *cpu) {
    set_flags(cpu, flags_of(cpu));
}
