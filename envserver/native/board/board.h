/* The chips wired together: the address space, and a frame's beginning and end. */
#ifndef ENVSERVER_BOARD_H
#define ENVSERVER_BOARD_H

#include "../chips/address.h"
#include "../chips/cartridge.h"
#include "../chips/controllers.h"
#include "../chips/cpu.h"
#include "../chips/riot.h"
#include "../video/video.h"

enum {
    RUN_INSTRUCTIONS = 25000, /* ALE's processor stops after this many, frame ended or not */
    LAST_CYCLE = 1 << 30,     /* the cycle count of a frame that never ends is kept below this */
};

/* The part of the TIA that affects the processor, and so cannot wait in the write log. */
typedef struct {
    uint32_t origin;       /* the cycle on which the frame began, from which ALE counts */
    uint32_t sync_ends;    /* clocks from `origin` until switching VSYNC off ends the frame */
    uint32_t released_at;  /* cycles from `origin` until the paddles began to charge */
    uint8_t grounded;      /* the bit of VBLANK that grounds the paddles */
    uint8_t in_frame;      /* the frame has not ended, so the next run continues it */
    uint8_t dimmed;        /* an earlier run left this frame unfinished, and dimmed it */
    uint8_t had_odd_lines; /* the last complete frame had an odd number of lines */
} Timing;

/* The part of a board that is saved. Cycles count from the start of the line on which the frame
 * began. */
typedef struct {
    uint8_t ram[RAM_SIZE];
    Cpu cpu;
    uint32_t cycle;
    Riot riot;
    Timing timing;
    Controllers controllers;
    Raster raster;
    uint8_t bus; /* the data bus. Between instructions, only code run from the TIA can see it */
    /* Only ALE's states need the next three. */
    uint8_t opcode;  /* of the last instruction of a run */
    uint8_t stopped; /* the last run ended its frame */
    uint8_t unused[5];
    uint32_t last_frame_lines;
    Cartridge cartridge;
} Machine;

typedef struct Board {
    Machine machine;
    int32_t instructions_left; /* in this run */
    uint32_t overtime;         /* from this cycle on, a write to the TIA ends the frame */
    uint32_t input_high_after[INPUT_PORTS]; /* the cycle after which each input reads as high */
    bool pal;
    Rom *rom;
    Video video;
} Board;

static inline bool board_running(const Board *board) {
    return board->instructions_left > 0 && board->machine.timing.in_frame &&
           !board->machine.cpu.jammed;
}

static inline Write board_logged_write(const Board *board, uint32_t cycle, unsigned reg,
                                       uint8_t value) {
    return make_write(cycle, reg, value & board->rom->logged_bits[reg]);
}

void board_set_standard(Board *board, bool pal, int first_line, int height);
void board_reset(Board *board, Twister *random);

/* A run is these two, with the processor running in between for as long as `board_running`. */
void board_begin_run(Board *board, Write *log);
void board_end_run(Board *board);

/* These access the bus on the machine's present cycle. `bus` is the last byte that was on it.
 * `after_read` says that the previous access was a read: only then does WSYNC halt the processor.
 */
uint8_t board_read(Board *board, unsigned address, uint8_t bus);
void board_write(Board *board, unsigned address, uint8_t value, bool after_read);

#endif
