#include "board.h"

enum { NTSC_LAST_LINE = 290, PAL_LAST_LINE = MOST_FRAME_LINES - 1 };
static const uint32_t NO_SYNC = INT32_MAX, NEVER = UINT32_MAX;

static_assert(NTSC_LAST_LINE <= PAL_LAST_LINE, "the write log is sized for the longest frame");
static_assert(MOST_FRAME_LINES * LINE_CYCLES <= UINT32_MAX >> WRITE_CYCLE_SHIFT,
              "a Write must hold any cycle before overtime");
static_assert(PADDLE_PINS + TRIGGER_PINS + 2 == INPUT_PORTS, "`schedule_inputs` sets every port");
static_assert((int)CARTRIDGE_BIT == VIEW_SIZE, "the cartridge is the top half of the addresses");

void board_set_standard(Board *board, bool pal, int first_line, int height) {
    board->pal = pal;
    board->overtime = ((pal ? PAL_LAST_LINE : NTSC_LAST_LINE) + 1) * LINE_CYCLES;
    board->video.first_line = first_line;
    board->video.height = height;
}

/* As in ALE, a reset does not end a frame that is unfinished. */
void board_reset(Board *board, Twister *random) {
    Machine *machine = &board->machine;
    machine->cycle = machine->last_frame_lines = 0;
    machine->timing = (Timing){
        .sync_ends = NO_SYNC,
        .in_frame = machine->timing.in_frame,
        .dimmed = machine->timing.dimmed,
    };
    riot_reset(&machine->riot, twister_draw(random));
    video_reset(&board->video, &machine->raster);
    cartridge_reset(&machine->cartridge, board->rom, random);
    uint8_t low = board_read(board, RESET_VECTOR, 0);
    machine->bus = board_read(board, RESET_VECTOR + 1, low);
    cpu_reset(&machine->cpu, (uint16_t)(low | machine->bus << 8));
}

/* ALE compares cycles as unsigned numbers, so a paddle that was released too long before this frame
 * reads as uncharged. */
static uint32_t paddle_high_after(const Timing *timing, int32_t resistance) {
    if (resistance == PIN_HIGH)
        return 0;
    if (resistance == PIN_LOW || timing->grounded)
        return NEVER;
    uint32_t charged = timing->released_at + paddle_charge_cycles(resistance);
    return charged > NEVER - timing->origin ? NEVER : charged + timing->origin;
}

static void schedule_inputs(Board *board) {
    const Controllers *controllers = &board->machine.controllers;
    uint32_t *input = board->input_high_after;
    for (int pin = 0; pin < PADDLE_PINS; pin++)
        *input++ = paddle_high_after(&board->machine.timing, controllers->resistances[pin]);
    for (int pin = 0; pin < TRIGGER_PINS; pin++)
        *input++ = controllers->triggers[pin] ? NEVER : 0;
    input[0] = input[1] = NEVER;
}

static void start_frame(Board *board) {
    Machine *machine = &board->machine;
    Timing *timing = &machine->timing;
    uint32_t lines = machine->cycle / LINE_CYCLES, passed = lines * LINE_CYCLES;
    uint32_t length = machine->cycle - timing->origin;
    timing->sync_ends -= length * CYCLE_CLOCKS;
    timing->released_at -= length;
    timing->origin = machine->cycle -= passed;
    timing->in_frame = true;
    timing->dimmed = false;
    machine->riot.set_at -= passed;
    machine->riot.noticed_at -= passed;
    machine->cartridge.dpc.music_cycle -= passed;
    video_start_frame(&machine->raster, lines, board->pal && timing->had_odd_lines);
}

void board_begin_run(Board *board, Write *log) {
    if (!board->machine.timing.in_frame)
        start_frame(board);
    assert(board->machine.cycle < LAST_CYCLE);
    board->instructions_left = RUN_INSTRUCTIONS;
    schedule_inputs(board);
    video_open_log(&board->video, &board->machine.raster, log);
}

/* Keeps the cycle count of a frame that has run for hours from overflowing. It goes back by a whole
 * number of lines and of timer periods, so the program sees no change. */
static void rewind_long_frame(Machine *machine) {
    enum { REWIND_CYCLES = LINE_CYCLES * 256 << RIOT_LONGEST_SHIFT };
    if (machine->cycle < LAST_CYCLE)
        return;
    machine->cycle -= REWIND_CYCLES;
    if (machine->raster.line > machine->cycle / LINE_CYCLES)
        machine->raster.line = machine->cycle / LINE_CYCLES;
}

void board_end_run(Board *board) {
    Machine *machine = &board->machine;
    Timing *timing = &machine->timing;
    video_flush(&board->video, &machine->raster);
    video_close_log(&board->video, &machine->raster, !timing->in_frame);
    cpu_normalize_flags(&machine->cpu);
    machine->bus = machine->ram[RAM_SIZE - 1]; /* ALE reads all of RAM after each run */
    if ((machine->stopped = !timing->in_frame)) {
        machine->last_frame_lines = machine->cycle / LINE_CYCLES;
        timing->had_odd_lines = machine->last_frame_lines % 2;
    } else if (!timing->dimmed) {
        video_dim(&board->video, &machine->raster, machine->cycle);
    }
    timing->dimmed = timing->in_frame;
    rewind_long_frame(machine);
}

static uint8_t read_tia(Board *board, unsigned reg) {
    Machine *machine = &board->machine;
    video_note_access(&board->video, machine->cycle);
    if (reg >= INPUT_START)
        return machine->cycle > board->input_high_after[reg - INPUT_START] ? INPUT_HIGH : 0;
    return (uint8_t)(video_collisions(&board->video, &machine->raster, reg, machine->cycle) << 6);
}

uint8_t board_read(Board *board, unsigned address, uint8_t bus) {
    Machine *machine = &board->machine;
    if (address & CARTRIDGE_BIT)
        return cartridge_read(&machine->cartridge, board->rom, address, machine->cycle);
    if (is_tia(address))
        return read_tia(board, address % TIA_READ_REGISTERS) | (bus & UNDRIVEN_BITS);
    if (is_ram(address))
        return machine->ram[address % RAM_SIZE];
    return riot_read(&machine->riot, address, machine->cycle);
}

static void write_vsync(Machine *machine, uint8_t value) {
    Timing *timing = &machine->timing;
    uint32_t clock = (machine->cycle - timing->origin) * CYCLE_CLOCKS;
    if (value & VSYNC_ON) {
        timing->sync_ends = clock + LINE_CLOCKS;
    } else if ((int32_t)clock >= (int32_t)timing->sync_ends) {
        timing->sync_ends = NO_SYNC;
        timing->in_frame = false;
    }
}

static void write_vblank(Board *board, uint8_t value) {
    Timing *timing = &board->machine.timing;
    uint8_t grounded = value & VBLANK_GROUNDS_PADDLES;
    if (grounded == timing->grounded)
        return;
    timing->grounded = grounded;
    if (!grounded)
        timing->released_at = board->machine.cycle - timing->origin;
    schedule_inputs(board);
}

static void write_tia(Board *board, unsigned reg, uint8_t value, bool after_read) {
    Machine *machine = &board->machine;
    if (machine->cycle >= board->overtime) {
        video_write_late(&board->video, &machine->raster, machine->cycle, reg, value);
        machine->timing.in_frame = false;
    } else if (reg == WSYNC) {
        video_note_access(&board->video, machine->cycle);
    } else {
        *board->video.log_end++ = board_logged_write(board, machine->cycle, reg, value);
    }
    if (reg == VSYNC)
        write_vsync(machine, value);
    else if (reg == VBLANK)
        write_vblank(board, value);
    else if (reg == WSYNC && after_read)
        machine->cycle = (machine->cycle + LINE_CYCLES - 1) / LINE_CYCLES * LINE_CYCLES;
}

void board_write(Board *board, unsigned address, uint8_t value, bool after_read) {
    Machine *machine = &board->machine;
    if (is_tia(address))
        write_tia(board, address % TIA_REGISTERS, value, after_read);
    else if (address & CARTRIDGE_BIT)
        cartridge_write(&machine->cartridge, board->rom, address, value);
    else if (is_ram(address))
        machine->ram[address % RAM_SIZE] = value;
    else
        riot_write(&machine->riot, address, value, machine->cycle);
}
