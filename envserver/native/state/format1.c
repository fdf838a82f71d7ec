#include "format1.h"

#include "../chips/tia_rules.h"
#include "little_endian.h"

/* One list of fields serves for both directions, so the writer and the reader cannot disagree. Each
 * function below moves one field between the struct and an offset in the body. Its name gives the
 * width on disk, and the compiler checks that against the type of the field. Bytes that no field
 * covers are written as zero, and are ignored when read. */
typedef struct {
    uint8_t *body;
    bool writing;
} Transfer;

static inline void u8(Transfer io, size_t at, uint8_t *field) {
    if (io.writing)
        io.body[at] = *field;
    else
        *field = io.body[at];
}

static inline void u16(Transfer io, size_t at, uint16_t *field) {
    if (io.writing)
        write_le16(io.body + at, *field);
    else
        *field = read_le16(io.body + at);
}

static inline void u32(Transfer io, size_t at, uint32_t *field) {
    if (io.writing)
        write_le32(io.body + at, *field);
    else
        *field = read_le32(io.body + at);
}

static inline void u64(Transfer io, size_t at, uint64_t *field) {
    if (io.writing)
        write_le64(io.body + at, *field);
    else
        *field = read_le64(io.body + at);
}

static inline void i8(Transfer io, size_t at, int8_t *field) {
    u8(io, at, (uint8_t *)field);
}

static inline void i32(Transfer io, size_t at, int32_t *field) {
    u32(io, at, (uint32_t *)field);
}

static inline void i64(Transfer io, size_t at, int64_t *field) {
    u64(io, at, (uint64_t *)field);
}

/* An IEEE 754 double, as its 64 bits. */
static inline void f64(Transfer io, size_t at, double *field) {
    uint64_t bits;
    static_assert(sizeof bits == sizeof *field, "a double has 64 bits");
    memcpy(&bits, field, sizeof bits);
    u64(io, at, &bits);
    if (!io.writing)
        memcpy(field, &bits, sizeof bits);
}

static inline void u8_array(Transfer io, size_t at, uint8_t *fields, size_t count) {
    for (size_t index = 0; index < count; index++)
        u8(io, at + index, &fields[index]);
}

static inline void u16_array(Transfer io, size_t at, uint16_t *fields, size_t count) {
    for (size_t index = 0; index < count; index++)
        u16(io, at + 2 * index, &fields[index]);
}

static inline void u32_array(Transfer io, size_t at, uint32_t *fields, size_t count) {
    for (size_t index = 0; index < count; index++)
        u32(io, at + 4 * index, &fields[index]);
}

static inline void i32_array(Transfer io, size_t at, int32_t *fields, size_t count) {
    for (size_t index = 0; index < count; index++)
        i32(io, at + 4 * index, &fields[index]);
}

static_assert(RAM_SIZE == 128 && CARTRIDGE_RAM_SIZE == 128 && PADDLE_PINS == 4 &&
                  TRIGGER_PINS == 2 && DPC_FETCHERS == 8 && GAME_MEMO_WORDS == 4 &&
                  TWISTER_WORDS == 624,
              "format 1 holds arrays of these lengths");
static_assert(sizeof(Machine) == 496 && sizeof(GameState) == 32 && sizeof(Status) == 64,
              "a saved struct has changed: see that all that affects a pool is saved, then update "
              "these sizes");

static void transfer_cpu(Transfer io, Cpu *cpu) {
    u16(io, 128, &cpu->pc);
    u16(io, 130, &cpu->nz);
    u8(io, 132, &cpu->a);
    u8(io, 133, &cpu->x);
    u8(io, 134, &cpu->y);
    u8(io, 135, &cpu->sp);
    u8(io, 136, &cpu->carry);
    u8(io, 137, &cpu->overflow);
    u8(io, 138, &cpu->modes);
    u8(io, 139, &cpu->jammed);
}

static void transfer_riot(Transfer io, Riot *riot) {
    u32(io, 144, &riot->set_at);
    u32(io, 148, &riot->noticed_at);
    u8(io, 152, &riot->ticks);
    u8(io, 153, &riot->shift);
    u8(io, 154, &riot->noticed);
    u8(io, 155, &riot->direction);
    u8(io, 156, &riot->sticks);
    u8(io, 157, &riot->switches);
}

static void transfer_timing(Transfer io, Timing *timing) {
    u32(io, 160, &timing->origin);
    u32(io, 164, &timing->sync_ends);
    u32(io, 168, &timing->released_at);
    u8(io, 172, &timing->grounded);
    u8(io, 173, &timing->in_frame);
    u8(io, 174, &timing->dimmed);
    u8(io, 175, &timing->had_odd_lines);
}

static void transfer_controllers(Transfer io, Controllers *controllers) {
    i32(io, 176, &controllers->paddle);
    i32_array(io, 180, controllers->resistances, 4);
    u8_array(io, 196, controllers->triggers, 2);
}

static void transfer_tia(Transfer io, Tia *tia) {
    TiaRegisters *registers = &tia->registers;
    u8_array(io, 200, tia->objects.colours, 4);
    u8_array(io, 204, registers->playfield, 3);
    u8(io, 207, &registers->ctrlpf);
    u8(io, 208, &registers->playfield_reflected);
    u8_array(io, 209, registers->nusiz, 2);
    u8_array(io, 211, registers->graphics, 2);
    u8_array(io, 213, tia->objects.old_graphics, 2);
    u8_array(io, 215, registers->player_delayed, 2);
    u8_array(io, 217, registers->player_reflected, 2);
    u8_array(io, 219, registers->first_copy_hidden, 2);
    u8_array(io, 221, registers->missile_enabled, 2);
    u8_array(io, 223, registers->missile_locked, 2);
    u8(io, 225, &registers->ball_enabled);
    u8(io, 226, &registers->old_ball_enabled);
    u8(io, 227, &registers->ball_delayed);
    u8(io, 228, &registers->vblank);
    u8(io, 229, &registers->hmove_blank);
    u8(io, 230, &registers->starfield);
    u8(io, 231, &registers->star_phase);
    u8(io, 232, &registers->star_shape);
    u8(io, 233, &registers->colour_loss);
    i8(io, 234, &registers->hmove_cycle);
    u8_array(io, 240, tia->objects.x, 5);
    u8_array(io, 248, tia->objects.motion, 5);
    u32(io, 256, &tia->collisions);
    for (int side = 0; side < 2 && !io.writing; side++)
        update_delayed_graphic(tia, side);
}

static void transfer_raster(Transfer io, Raster *raster) {
    transfer_tia(io, &raster->tia);
    u32(io, 260, &raster->line);
    u8(io, 264, &raster->clock);
    u8(io, 265, &raster->front);
    u8(io, 266, &raster->shifted);
}

static void transfer_cartridge(Transfer io, Cartridge *cartridge) {
    f64(io, 272, &cartridge->dpc.music_fraction);
    u32(io, 280, &cartridge->dpc.music_cycle);
    u16_array(io, 284, cartridge->dpc.counts, 8);
    u8_array(io, 300, cartridge->dpc.tops, 8);
    u8_array(io, 308, cartridge->dpc.bottoms, 8);
    u8_array(io, 316, cartridge->dpc.windows, 8);
    u8(io, 324, &cartridge->dpc.voices);
    u8(io, 325, &cartridge->dpc.random);
    u8_array(io, 328, cartridge->ram, 128);
    u32(io, 456, &cartridge->mapping);
}

static void transfer_tally(Transfer io, GameState *game_state) {
    i32(io, 464, &game_state->reward);
    i32(io, 468, &game_state->score);
    i32(io, 472, &game_state->lives);
    i32(io, 476, &game_state->over);
    i32_array(io, 480, game_state->memo, 4);
}

static void transfer_status(Transfer io, Status *status) {
    i64(io, 496, &status->reward);
    i64(io, 504, &status->lives);
    i64(io, 512, &status->game_over);
    i64(io, 520, &status->frame_number);
    i64(io, 528, &status->episode_frame);
    i64(io, 536, &status->score);
    i64(io, 544, &status->played);
    i64(io, 552, &status->stopped);
}

/* These two are inlined so that `io.writing` is a constant in the long loops. */
__attribute__((always_inline)) static inline void transfer_core(Transfer io, ConsoleState *state) {
    Machine *machine = &state->board.machine;
    u8_array(io, 0, machine->ram, 128);
    transfer_cpu(io, &machine->cpu);
    u32(io, 140, &machine->cycle);
    transfer_riot(io, &machine->riot);
    transfer_timing(io, &machine->timing);
    transfer_controllers(io, &machine->controllers);
    transfer_raster(io, &machine->raster);
    u8(io, 268, &machine->bus);
    transfer_cartridge(io, &machine->cartridge);
    transfer_tally(io, &state->game_state);
    transfer_status(io, &state->status);
    i64(io, 560, &state->action);
}

__attribute__((always_inline)) static inline void transfer_streams(Transfer io,
                                                                   ConsoleState *state) {
    u32(io, 568, &state->sticky.used);
    u32_array(io, 572, state->sticky.words, 624);
    u32(io, 3068, &state->power_on.used);
    u32_array(io, 3072, state->power_on.words, 624);
}

void format1_write_core(uint8_t *body, const ConsoleState *state) {
    memset(body, 0, FORMAT1_CORE_BYTES);
    transfer_core((Transfer){body, .writing = true}, (ConsoleState *)state);
}

void format1_read_core(const uint8_t *body, ConsoleState *state) {
    transfer_core((Transfer){(uint8_t *)body, .writing = false}, state);
}

static void write_state(uint8_t *body, const ConsoleState *state) {
    assert(!state->sticky.stale && !state->power_on.stale);
    format1_write_core(body, state);
    transfer_streams((Transfer){body, .writing = true}, (ConsoleState *)state);
}

void format1_read_state(const uint8_t *body, ConsoleState *state) {
    format1_read_core(body, state);
    state->sticky = state->power_on = (Twister){0};
    transfer_streams((Transfer){(uint8_t *)body, .writing = false}, state);
}

/* Each row of a picture is one of these bytes. A new row's pixels follow it. */
typedef enum { NEW_ROW = 0, AS_ROW_ABOVE = 1, AS_IN_LAST_PICTURE = 2 } RowCode;

static bool same_row(const uint8_t *one, const uint8_t *other) {
    return one == other || !memcmp(one, other, LINE_PIXELS);
}

size_t format1_write(uint8_t *body, const ConsoleState *state, const SavedRows *rows) {
    write_state(body, state);
    uint8_t *out = body + FORMAT1_STATE_BYTES;
    uint32_t height = state->board.video.height;
    for (int index = 0; index < SAVED_PICTURES; index++)
        for (uint32_t y = 0; y < height; y++) {
            const uint8_t *row = rows->pixels[index][y];
            if (index > 0 && same_row(row, rows->pixels[index - 1][y])) {
                *out++ = AS_IN_LAST_PICTURE;
            } else if (y > 0 && same_row(row, rows->pixels[index][y - 1])) {
                *out++ = AS_ROW_ABOVE;
            } else {
                *out++ = NEW_ROW;
                memcpy(out, row, LINE_PIXELS);
                out += LINE_PIXELS;
            }
        }
    return out - body;
}

bool format1_read(const uint8_t *body, size_t size, ConsoleState *state, SavedRows *rows) {
    assert(size >= FORMAT1_STATE_BYTES);
    format1_read_state(body, state);
    const uint8_t *in = body + FORMAT1_STATE_BYTES, *end = body + size;
    uint32_t height = state->board.video.height;
    for (int index = 0; index < SAVED_PICTURES; index++)
        for (uint32_t y = 0; y < height; y++) {
            if (in == end)
                return false;
            RowCode code = *in++;
            if (code == AS_IN_LAST_PICTURE && index > 0) {
                rows->pixels[index][y] = rows->pixels[index - 1][y];
            } else if (code == AS_ROW_ABOVE && y > 0) {
                rows->pixels[index][y] = rows->pixels[index][y - 1];
            } else if (code == NEW_ROW && end - in >= LINE_PIXELS) {
                rows->pixels[index][y] = in;
                in += LINE_PIXELS;
            } else {
                return false;
            }
        }
    return in == end;
}
