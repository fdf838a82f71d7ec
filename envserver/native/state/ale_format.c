/* A state is a run of 32-bit little-endian fields, and strings that follow their lengths. Each
 * chip's fields follow its name.
 *
 * One list of fields serves for both directions. A field that ALE keeps in another form is put into
 * that form, moved, and taken out of it again, which changes nothing when writing. */
#include "ale_format.h"

#include "../chips/tia_rules.h"
#include "little_endian.h"

static const uint32_t ALE_TRUE = 0xfab1fab2, ALE_FALSE = 0xbad1bad2;
enum { FIELD = 4, SOUND_FIELDS = 7, MUSIC_PHASE_UNITS = 100000000, WORD_DIGITS = 10 };
enum { STATUS_STOPPED = 1, STATUS_JAMMED = 2, STORE_A_ZERO_PAGE = 0x85 };

typedef struct {
    uint8_t *at;
    const uint8_t *end; /* NULL when writing */
    bool malformed;
} Io;

/* Fields. Each takes the value to write, and returns the one that is in the state. */

static bool has_room(Io *io, size_t size) {
    io->malformed |= io->end && (size_t)(io->end - io->at) < size;
    return !io->malformed;
}

static uint32_t number(Io *io, uint32_t value) {
    if (!has_room(io, FIELD))
        return value;
    if (!io->end)
        write_le32(io->at, value);
    io->at += FIELD;
    return read_le32(io->at - FIELD);
}

static bool flag(Io *io, bool value) {
    uint32_t pattern = number(io, value ? ALE_TRUE : ALE_FALSE);
    io->malformed |= pattern != ALE_TRUE && pattern != ALE_FALSE;
    return pattern == ALE_TRUE;
}

static void constant(Io *io, uint32_t value) {
    uint32_t found = number(io, value);
    io->malformed |= found != value;
}

static void text(Io *io, const char *expected, size_t size) {
    constant(io, (uint32_t)size);
    if (!has_room(io, size))
        return;
    if (!io->end)
        memcpy(io->at, expected, size);
    io->malformed |= memcmp(io->at, expected, size) != 0;
    io->at += size;
}

static void name(Io *io, const char *expected) {
    text(io, expected, strlen(expected));
}

static void bytes(Io *io, uint8_t *fields, size_t count) {
    for (size_t index = 0; index < count; index++)
        fields[index] = (uint8_t)number(io, fields[index]);
}

static void counted_bytes(Io *io, uint8_t *fields, size_t count) {
    constant(io, (uint32_t)count);
    bytes(io, fields, count);
}

/* Registers of which one bit is kept. */
static void flags(Io *io, uint8_t *fields, size_t count, uint8_t bit) {
    for (size_t index = 0; index < count; index++)
        fields[index] = flag(io, fields[index]) ? bit : 0;
}

/* ALE counts cycles from the start of the frame, and we from the start of its first line. */
static void moment(Io *io, uint32_t *field, uint32_t origin) {
    *field = number(io, *field - origin) + origin;
}

/* Generators: their words and then their position, in decimal, with spaces between. */

static uint8_t *write_decimal(uint8_t *out, uint32_t value) {
    uint8_t digits[2 * WORD_DIGITS], *first = digits + WORD_DIGITS;
    do
        *--first = (uint8_t)('0' + value % 10);
    while (value /= 10);
    size_t count = digits + WORD_DIGITS - first;
    memcpy(out, first, WORD_DIGITS);
    return out + count;
}

static void write_generator(Io *io, Twister *twister) {
    twister_refresh(twister);
    uint8_t *start = io->at + FIELD, *out = start;
    for (int index = 0; index < TWISTER_WORDS; index++) {
        out = write_decimal(out, twister->words[index]);
        *out++ = ' ';
    }
    out = write_decimal(out, twister->used);
    write_le32(io->at, (uint32_t)(out - start));
    io->at = out;
}

/* LLVM's library, which ale-py has on macOS, gives the latest words and no position. */
static void read_generator(Io *io, Twister *twister) {
    size_t size = number(io, 0), count = 0;
    if (!has_room(io, size))
        return;
    *twister = (Twister){.used = TWISTER_WORDS};
    const uint8_t *in = io->at, *end = io->at += size;
    for (; in < end && count <= TWISTER_WORDS; count++, in += in < end) {
        uint32_t value = 0;
        for (; in < end && (unsigned)(*in - '0') < 10; in++)
            value = 10 * value + (*in - '0');
        io->malformed |= in < end && *in != ' ';
        *(count < TWISTER_WORDS ? &twister->words[count] : &twister->used) = value;
    }
    io->malformed |= in < end || count < TWISTER_WORDS;
}

static void generator(Io *io, Twister *twister) {
    (io->end ? read_generator : write_generator)(io, twister);
}

/* The processor and the RIOT */

static void transfer_cpu(Io *io, Machine *machine) {
    enum { FLAG_BREAK = 0x10 };
    static const uint8_t order[] = {FLAG_NEGATIVE,          FLAG_OVERFLOW, FLAG_BREAK, FLAG_DECIMAL,
                                    FLAG_INTERRUPT_DISABLE, FLAG_ZERO,     FLAG_CARRY};
    Cpu *cpu = &machine->cpu;
    name(io, "M6502Low");
    uint8_t *registers[] = {&cpu->a, &cpu->x, &cpu->y, &cpu->sp, &machine->opcode};
    for (size_t index = 0; index < sizeof registers / sizeof *registers; index++)
        bytes(io, registers[index], 1);
    cpu->pc = (uint16_t)number(io, cpu->pc);
    uint8_t before = pack_status(cpu) ^ FLAG_ZERO, after = 0;
    for (size_t index = 0; index < sizeof order; index++)
        after |= flag(io, before & order[index]) ? order[index] : 0;
    unpack_status(cpu, after ^ FLAG_ZERO);
    uint32_t status = number(io, machine->stopped * STATUS_STOPPED | cpu->jammed * STATUS_JAMMED);
    machine->stopped = status & STATUS_STOPPED;
    cpu->jammed = (status & STATUS_JAMMED) != 0;
}

static void transfer_riot(Io *io, Machine *machine) {
    Riot *riot = &machine->riot;
    name(io, "M6532");
    counted_bytes(io, machine->ram, RAM_SIZE);
    bytes(io, &riot->ticks, 1);
    bytes(io, &riot->shift, 1);
    moment(io, &riot->set_at, machine->timing.origin);
    moment(io, &riot->noticed_at, machine->timing.origin);
    flags(io, &riot->noticed, 1, 1);
    bytes(io, &riot->direction, 1);
    number(io, 0);
}

/* The TIA */

/* ALE finds the origin in the TIA's fields, which come after others that count from it. */
static void move_origin(Machine *machine, uint32_t origin) {
    uint32_t later = origin - machine->timing.origin;
    machine->timing.origin = origin;
    machine->cycle += later;
    machine->riot.set_at += later;
    machine->riot.noticed_at += later;
}

/* The clock up to which ALE has drawn, from the start of line 0. */
static uint32_t drawn_until(const Raster *raster, const Video *video) {
    if (raster->line < video->first_line)
        return raster->shifted ? 0 : video->first_line * LINE_CLOCKS;
    if (raster->line >= video->first_line + video->height)
        return (video->first_line + video->height) * LINE_CLOCKS;
    return raster->line * LINE_CLOCKS + raster->clock;
}

static void place_beam(Raster *raster, const Video *video, uint32_t drawn, uint32_t cycle) {
    uint32_t line = cycle ? (cycle - 1) / LINE_CYCLES : 0, end = video->first_line + video->height;
    raster->shifted = drawn < video->first_line * LINE_CLOCKS;
    raster->clock = 0;
    if (drawn <= video->first_line * LINE_CLOCKS) {
        raster->line = line < video->first_line ? line : video->first_line - 1;
    } else if (drawn >= end * LINE_CLOCKS && line >= end) {
        raster->line = line;
    } else { /* a write's delay may have carried the beam past the processor's line */
        raster->line = (drawn - 1) / LINE_CLOCKS < line ? (drawn - 1) / LINE_CLOCKS : line;
        uint32_t clock = drawn - raster->line * LINE_CLOCKS;
        raster->clock = clock < UINT8_MAX ? (uint8_t)clock : UINT8_MAX;
    }
}

static void transfer_beam(Io *io, Machine *machine, const Video *video) {
    uint32_t start = number(io, -machine->timing.origin * CYCLE_CLOCKS);
    move_origin(machine, -start / CYCLE_CLOCKS);
    uint32_t first = video->first_line * LINE_CLOCKS;
    constant(io, start + first);
    constant(io, start + first + video->height * LINE_CLOCKS);
    uint32_t drawn = number(io, start + drawn_until(&machine->raster, video)) - start;
    place_beam(&machine->raster, video, drawn, machine->cycle);
    number(io, drawn <= first ? LINE_CLOCKS : LINE_CLOCKS - 1 - (drawn - 1) % LINE_CLOCKS);
    machine->last_frame_lines = number(io, machine->last_frame_lines);
    machine->timing.had_odd_lines = machine->last_frame_lines % 2;
    number(io, machine->cycle / LINE_CYCLES);
    machine->timing.sync_ends = number(io, machine->timing.sync_ends);
}

static uint32_t enabled_bits(const TiaRegisters *registers) {
    static const Object order[] = {PLAYER0, MISSILE0, PLAYER1, MISSILE1, BALL};
    uint32_t bits = (uint32_t)playfield_enabled(registers) << MOVABLE_OBJECTS;
    for (int index = 0; index < MOVABLE_OBJECTS; index++)
        bits |= (uint32_t)object_enabled(registers, order[index]) << index;
    return bits;
}

/* Returns its visible bits. */
static uint8_t written(Io *io, Raster *raster, TiaAddress reg) {
    bytes(io, &raster->written.values[reg], 1);
    return raster->written.values[reg] & TIA_VISIBLE_BITS[reg];
}

/* A colour keeps its low bit until it is written, or a frame starts. Those that are written get
 * `loss`. So in a frame that goes on after a restore, the others may differ from that. */
static void transfer_colours(Io *io, Tia *tia, bool loss) {
    for (int index = 0; index < COLOUR_REGISTERS; index++) {
        uint32_t colour = tia->objects.colours[index] ^ tia->registers.colour_loss;
        tia->objects.colours[index] = (uint8_t)number(io, colour * 0x01010101) ^ loss;
    }
    tia->registers.colour_loss = loss;
}

static void transfer_playfield(Io *io, uint8_t *parts) {
    uint32_t all = number(io, parts[0] >> 4 | parts[1] << 4 | parts[2] << 12);
    parts[0] = (uint8_t)(all << 4);
    parts[1] = (uint8_t)(all >> 4);
    parts[2] = (uint8_t)(all >> 12);
}

/* ALE has each register's two bits the other way round, and leaves out the unused one. */
static void transfer_collisions(Io *io, Tia *tia) {
    static const uint8_t ours[] = {1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 15, 14};
    uint32_t theirs = 0;
    for (size_t bit = 0; bit < sizeof ours; bit++)
        theirs |= (tia->collisions >> ours[bit] & 1) << bit;
    theirs = number(io, theirs);
    tia->collisions = 0;
    for (size_t bit = 0; bit < sizeof ours; bit++)
        tia->collisions |= (theirs >> bit & 1) << ours[bit];
}

static uint8_t shown_graphic(const TiaRegisters *registers, int side) {
    uint8_t graphic = player_graphic(registers, side), reflected = 0;
    for (int bit = 0; bit < PLAYER_WIDTH; bit++)
        reflected = (uint8_t)(reflected << 1 | (graphic >> bit & 1));
    return registers->player_reflected[side] ? reflected : graphic;
}

static void transfer_registers(Io *io, Raster *raster, bool colour_loss) {
    Tia *tia = &raster->tia;
    TiaRegisters *registers = &tia->registers;
    number(io, enabled_bits(registers));
    written(io, raster, VSYNC);
    registers->vblank = written(io, raster, VBLANK);
    registers->nusiz[0] = written(io, raster, NUSIZ0);
    registers->nusiz[1] = written(io, raster, NUSIZ1);
    transfer_colours(io, tia, colour_loss);
    registers->ctrlpf = written(io, raster, CTRLPF);
    number(io, (registers->ctrlpf & (SCORE_BIT | PRIORITY_BIT)) << 5);
    flags(io, registers->player_reflected, 2, TIA_VISIBLE_BITS[REFP0]);
    transfer_playfield(io, registers->playfield);
    bytes(io, registers->graphics, 2);
    bytes(io, tia->objects.old_graphics, 2);
    flags(io, registers->missile_enabled, 2, TIA_VISIBLE_BITS[ENAM0]);
    flags(io, &registers->ball_enabled, 1, TIA_VISIBLE_BITS[ENABL]);
    flags(io, &registers->old_ball_enabled, 1, TIA_VISIBLE_BITS[ENABL]);
    bytes(io, tia->objects.motion, MOVABLE_OBJECTS);
    flags(io, registers->player_delayed, 2, TIA_VISIBLE_BITS[VDELP0]);
    flags(io, &registers->ball_delayed, 1, TIA_VISIBLE_BITS[VDELBL]);
    flags(io, registers->missile_locked, 2, TIA_VISIBLE_BITS[RESMP0]);
    transfer_collisions(io, tia);
    bytes(io, tia->objects.x, MOVABLE_OBJECTS);
    for (int side = 0; side < 2; side++) {
        update_delayed_graphic(tia, side);
        number(io, shown_graphic(registers, side));
    }
}

static void transfer_tia(Io *io, Board *board) {
    Machine *machine = &board->machine;
    Raster *raster = &machine->raster;
    TiaRegisters *registers = &raster->tia.registers;
    name(io, "TIA");
    transfer_beam(io, machine, &board->video);
    transfer_registers(io, raster, board->pal && machine->timing.had_odd_lines);
    moment(io, &raster->written.hmove_clock, machine->timing.origin * CYCLE_CLOCKS);
    int64_t cycle =
        (int32_t)raster->written.hmove_clock / CYCLE_CLOCKS - (int64_t)raster->line * LINE_CYCLES;
    registers->hmove_cycle = cycle < LONG_AGO || cycle > LINE_CYCLES ? LONG_AGO : (int8_t)cycle;
    flags(io, &registers->hmove_blank, 1, 1);
    flags(io, &registers->starfield, 1, 1);
    bytes(io, &registers->star_phase, 1);
    flags(io, &machine->timing.grounded, 1, VBLANK_GROUNDS_PADDLES);
    machine->timing.released_at = number(io, machine->timing.released_at);
    name(io, "TIASound");
    for (int index = 0; index < SOUND_FIELDS; index++)
        number(io, 0);
}

/* The cartridge */

static void transfer_dpc(Io *io, Dpc *dpc, uint32_t origin) {
    enum { VOICES = 3 };
    counted_bytes(io, dpc->tops, DPC_FETCHERS);
    counted_bytes(io, dpc->bottoms, DPC_FETCHERS);
    constant(io, DPC_FETCHERS);
    for (int index = 0; index < DPC_FETCHERS; index++)
        dpc->counts[index] = (uint16_t)number(io, dpc->counts[index]);
    counted_bytes(io, dpc->windows, DPC_FETCHERS);
    constant(io, VOICES);
    unsigned voices = 0;
    for (int index = DPC_FETCHERS - VOICES; index < DPC_FETCHERS; index++)
        voices |= (unsigned)flag(io, dpc->voices >> index & 1) << index;
    dpc->voices = (uint8_t)voices;
    bytes(io, &dpc->random, 1);
    moment(io, &dpc->music_cycle, origin);
    int32_t phase = (int32_t)number(io, (int32_t)(dpc->music_fraction * MUSIC_PHASE_UNITS));
    dpc->music_fraction = phase / (double)MUSIC_PHASE_UNITS;
}

static void transfer_slices(Io *io, Cartridge *cartridge) {
    unsigned before = cartridge->mapping ^ cartridge->unmapped, after = 0;
    constant(io, SWITCHED_SLICES + 1);
    for (int shift = 0; shift < SWITCHED_SLICES * SLICE_BITS; shift += SLICE_BITS)
        after |= (number(io, before >> shift & LAST_SLICE) & LAST_SLICE) << shift;
    constant(io, LAST_SLICE);
    cartridge->unmapped = cartridge->mapping ^ after;
}

static void transfer_cartridge(Io *io, Machine *machine, const Rom *rom) {
    static const char *const NAMES[] = {
        [BANKING_4K] = "Cartridge4K",  [BANKING_2K] = "Cartridge2K",
        [BANKING_F8] = "CartridgeF8",  [BANKING_F8SC] = "CartridgeF8SC",
        [BANKING_F6] = "CartridgeF6",  [BANKING_F6SC] = "CartridgeF6SC",
        [BANKING_E0] = "CartridgeE0",  [BANKING_FE] = "CartridgeFE",
        [BANKING_DPC] = "CartridgeDPC"};
    Cartridge *cartridge = &machine->cartridge;
    name(io, NAMES[rom->banking]);
    if (rom->banking == BANKING_E0)
        transfer_slices(io, cartridge);
    else if (rom->hotspot_end > rom->hotspot_start)
        cartridge->mapping = number(io, cartridge->mapping);
    if (rom->has_ram)
        counted_bytes(io, cartridge->ram, CARTRIDGE_RAM_SIZE);
    if (rom->banking == BANKING_DPC)
        transfer_dpc(io, &cartridge->dpc, machine->timing.origin);
}

/* The whole */

static void transfer_game(Io *io, GameState *state, const GameSpec *game) {
    SavedVariable variables[MOST_SAVED_VARIABLES];
    int count = game_begin_saving(game, state, variables);
    for (const SavedVariable *each = variables; each < variables + count; each++) {
        uint32_t pattern = *each->word ? ALE_TRUE : ALE_FALSE;
        *each->word =
            each->form == SAVED_AS_FLAG
                ? flag(io, *each->word)
                : (int32_t)number(io,
                                  each->form == SAVED_AS_NUMBER ? (uint32_t)*each->word : pattern);
    }
    game_end_saving(game, state);
}

static const char *transfer(Io *io, AleState *saved, const GameSpec *game, const char *md5) {
    ConsoleState *state = &saved->console;
    Machine *machine = &state->board.machine;
    int32_t *header[] = {&machine->controllers.paddle, &saved->paddles.other};
    for (size_t index = 0; index < sizeof header / sizeof *header; index++)
        *header[index] = (int32_t)number(io, *header[index]);
    state->status.frame_number = (int32_t)number(io, (uint32_t)state->status.frame_number);
    state->status.episode_frame = (int32_t)number(io, (uint32_t)state->status.episode_frame);
    saved->mode = (int32_t)number(io, saved->mode);
    saved->difficulty = (int32_t)number(io, saved->difficulty);
    uint32_t size = number(io, 0);
    uint8_t *body = io->at;
    text(io, md5, MD5_DIGITS);
    if (io->malformed)
        return "is of another game, or of none";
    name(io, "System");
    moment(io, &machine->cycle, machine->timing.origin);
    generator(io, &state->power_on);
    transfer_cpu(io, machine);
    transfer_riot(io, machine);
    transfer_tia(io, &state->board);
    transfer_cartridge(io, machine, state->board.rom);
    transfer_game(io, &state->game_state, game);
    if ((saved->with_generator = flag(io, saved->with_generator)))
        generator(io, &state->sticky);
    if (!io->end)
        write_le32(body - FIELD, size = (uint32_t)(io->at - body));
    io->malformed |= size != io->at - body;
    saved->paddles.min = (int32_t)number(io, saved->paddles.min);
    saved->paddles.max = (int32_t)number(io, saved->paddles.max);
    return io->malformed ? "is damaged, or of another version of ALE" : NULL;
}

size_t ale_format_write(AleState *saved, const GameSpec *game, const char *md5, uint8_t *out) {
    Io io = {.at = out};
    transfer(&io, saved, game, md5);
    assert(io.at - out <= ALE_FORMAT_MOST_BYTES);
    return io.at - out;
}

const char *ale_format_read(AleState *saved, const GameSpec *game, const char *md5,
                            const uint8_t *in, size_t size) {
    const char *fault = transfer(&(Io){(uint8_t *)in, in + size, false}, saved, game, md5);
    if (fault || console_state_valid(&saved->console))
        return fault;
    return "is malformed: no console could be in it";
}

void ale_format_complete(Machine *machine) {
    Raster *raster = &machine->raster;
    const TiaRegisters *registers = &raster->tia.registers;
    uint32_t hmove = raster->line * LINE_CYCLES + registers->hmove_cycle;
    raster->written = (Written){hmove * CYCLE_CLOCKS,
                                .values = {[VBLANK] = registers->vblank | machine->timing.grounded,
                                           [NUSIZ0] = registers->nusiz[0],
                                           [NUSIZ1] = registers->nusiz[1],
                                           [CTRLPF] = registers->ctrlpf}};
    machine->opcode = STORE_A_ZERO_PAGE;
    machine->stopped = !machine->timing.in_frame;
    machine->last_frame_lines =
        (machine->cycle / LINE_CYCLES & ~1u) | machine->timing.had_odd_lines;
}
