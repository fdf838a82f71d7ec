/* The chips wired together: the address space, and a frame's beginning and end. */
#ifndef ENVSERVER_BOARD_H
#define ENVSERVER_BOARD_H

#include "../video/video.h"
#include "cartridge.h"
#include "controllers.h"
#include "cpu.h"
#include "riot.h"

enum {
    RAM_SIZE = 128,
    CARTRIDGE_BIT = 0x1000, /* these three bits of an address pick the chip, in this order */
    RIOT_BIT = 0x80,
    RIOT_PORTS_BIT = 0x200,
    RUN_INSTRUCTIONS = 25000, /* ALE's processor stops after this many, frame ended or not */
    LAST_CYCLE = 1 << 30,     /* a frame that never ends stays below this */
};

/* What the video chip must know at once, because the processor's course depends on it. */
typedef struct {
    uint32_t origin;       /* the cycle on which the frame began. ALE counts from there */
    uint32_t sync_ends;    /* in ALE's clocks: from when switching VSYNC off ends the frame */
    uint32_t released_at;  /* in ALE's cycles: when the paddles began to charge */
    uint8_t grounded;      /* VBLANK's bit for the paddles */
    uint8_t in_frame;      /* the frame goes on in the next run */
    uint8_t dimmed;        /* this frame has been left unfinished before */
    uint8_t had_odd_lines; /* the last frame that ended */
} Timing;

/* The saved part. Cycles count from the start of the line on which the frame began. */
typedef struct {
    uint8_t ram[RAM_SIZE];
    Cpu cpu;
    uint32_t cycle;
    Riot riot;
    Timing timing;
    Controllers controllers;
    Raster raster;
    uint8_t bus; /* between instructions, only a program that runs in the video chip can see it */
    uint8_t unused[3];
    Cartridge cartridge;
} Machine;

typedef struct Board {
    Machine machine;
    int32_t instructions_left; /* in this run */
    uint32_t overtime;         /* from this cycle on, any write to the video chip ends the frame */
    uint32_t high_after[TIA_READ_REGISTERS - COLLISION_REGISTERS]; /* the cycle, for each input */
    bool pal;
    Rom *rom;
    Video video;
} Board;

static inline bool is_ram(unsigned address) {
    return (address & (CARTRIDGE_BIT | RIOT_PORTS_BIT | RIOT_BIT)) == RIOT_BIT;
}

static inline bool is_tia(unsigned address) {
    return !(address & (CARTRIDGE_BIT | RIOT_BIT));
}

static inline bool board_running(const Board *board) {
    return board->instructions_left > 0 && board->machine.timing.in_frame &&
           !board->machine.cpu.jammed;
}

void board_set_standard(Board *board, bool pal, int first_line, int height);
void board_reset(Board *board, Twister *random);

/* A run is these two, with the processor running in between for as long as `board_running`. */
void board_begin_run(Board *board, Write *log);
void board_end_run(Board *board);

/* Accesses on the machine's present cycle. `bus` is the last byte that was read or written, and
 * `after_read` says which. */
uint8_t board_read(Board *board, unsigned address, uint8_t bus);
void board_write(Board *board, unsigned address, uint8_t value, bool after_read);

#endif
