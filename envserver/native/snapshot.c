#include "snapshot.h"

#include "chips/alu.h"
#include "chips/tia_rules.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The native engine needs a little-endian processor."
#endif

typedef struct {
    char tag[16];
    uint32_t version, size;
    char game[GAME_ID_SIZE];
    uint64_t rom_digest;
    int32_t mode, difficulty;
} Header;

static const char TAG[] = "envserver native";

/* Each row of a picture is one of these bytes; a new row's pixels follow it. */
typedef enum { NEW_ROW, AS_ROW_ABOVE, AS_IN_LAST_PICTURE } RowCode;

enum {
    SAVED_PICTURES = 4,
    CHECKSUM_BYTES = sizeof(uint64_t),
    ROWS_AT = sizeof(Header) + sizeof(State)
};

_Static_assert(sizeof(Header) == 64 && sizeof(State) == 5568, "a new layout needs a new version");

const size_t SNAPSHOT_MOST_BYTES =
    ROWS_AT + SAVED_PICTURES * PICTURE_ROWS * (1 + LINE_PIXELS) + CHECKSUM_BYTES;

/* Any change to one word changes it, since each step can be undone. */
static uint64_t checksum_of(const uint8_t *bytes, size_t size) {
    uint64_t sum = size, word;
    for (size_t at = 0; at < size; at += sizeof word) {
        word = 0;
        if (size - at >= sizeof word)
            memcpy(&word, bytes + at, sizeof word);
        else
            memcpy(&word, bytes + at, size - at);
        sum = ((sum << 29 | sum >> 35) ^ word) * 0x9e3779b97f4a7c15;
    }
    return sum;
}

static Header header_of(const Console *console, size_t size) {
    Header header = {
        .version = STATE_VERSION,
        .size = (uint32_t)size,
        .rom_digest = console->title->rom_digest,
        .mode = console->mode,
        .difficulty = console->difficulty,
    };
    memcpy(header.tag, TAG, sizeof header.tag);
    memcpy(header.game, console->title->id, sizeof header.game);
    return header;
}

static Picture *saved_picture(Console *console, int index) {
    return index < 2 ? &console->board.video.pictures[index] : &console->held[index - 2];
}

static bool same_row(const LineCache *cache, Ref one, Ref other) {
    return one == other || !memcmp(lines_at(cache, one), lines_at(cache, other), LINE_PIXELS);
}

static uint8_t *save_rows(Console *console, uint8_t *out) {
    LineCache *cache = &console->title->lines;
    Ref rows[PICTURE_ROWS] = {0};
    for (int index = 0; index < SAVED_PICTURES; index++)
        for (uint32_t y = 0; y < console->board.video.height; y++) {
            Ref row = lines_row(cache, saved_picture(console, index)->lines[y]);
            if (index > 0 && same_row(cache, row, rows[y])) {
                *out++ = AS_IN_LAST_PICTURE;
            } else if (y > 0 && same_row(cache, row, rows[y - 1])) {
                *out++ = AS_ROW_ABOVE;
            } else {
                *out++ = NEW_ROW;
                memcpy(out, lines_at(cache, row), LINE_PIXELS);
                out += LINE_PIXELS;
            }
            rows[y] = row;
        }
    return out;
}

size_t snapshot_save(Console *console, uint8_t *bytes) {
    State state = {
        .machine = console->board.machine,
        .tally = console->tally,
        .status = console->status,
        .action = console->action,
        .sticky = console->sticky,
        .power_on = console->power_on,
    };
    size_t body = save_rows(console, bytes + ROWS_AT) - bytes;
    Header header = header_of(console, body + CHECKSUM_BYTES);
    memcpy(bytes, &header, sizeof header);
    memcpy(bytes + sizeof header, &state, sizeof state);
    uint64_t checksum = checksum_of(bytes, body);
    memcpy(bytes + body, &checksum, sizeof checksum);
    return header.size;
}

static const char *check_envelope(const Console *console, const uint8_t *bytes, size_t size) {
    Header ours = header_of(console, size), theirs;
    if (size < sizeof theirs || memcmp(bytes, TAG, sizeof ours.tag))
        return "this is not a state saved by the native engine";
    memcpy(&theirs, bytes, sizeof theirs);
    if (theirs.version != STATE_VERSION)
        return "the state has a format version that this engine does not read";
    if (theirs.size != size || size < ROWS_AT + CHECKSUM_BYTES)
        return "the state is cut short, or has bytes added";
    uint64_t checksum = checksum_of(bytes, size - CHECKSUM_BYTES);
    if (memcmp(&checksum, bytes + size - CHECKSUM_BYTES, CHECKSUM_BYTES))
        return "the state is damaged: its checksum does not match";
    if (memcmp(theirs.game, ours.game, sizeof ours.game))
        return "the state is of another game";
    if (theirs.rom_digest != ours.rom_digest)
        return "the state is of another ROM";
    if (theirs.mode != ours.mode)
        return "the state is of another mode";
    return theirs.difficulty != ours.difficulty ? "the state is of another difficulty" : NULL;
}

static bool cpu_possible(const Cpu *cpu) {
    Cpu tidy = *cpu;
    cpu_tidy(&tidy);
    return !memcmp(cpu, &tidy, sizeof tidy);
}

static bool raster_possible(const Raster *raster, uint32_t cycle) {
    const Places *places = &raster->tia.places;
    for (int object = 0; object < (int)sizeof places->at; object++)
        if (places->at[object] >= (object < MOVERS ? LINE_PIXELS : 1) ||
            places->motion[object] >= (object < MOVERS ? MOTIONS : 1))
            return false;
    return raster->front <= 1 && raster->line <= cycle / LINE_CYCLES &&
           raster->clock <= LINE_CLOCKS + RESET_OVERRUN;
}

static bool machine_possible(const Machine *machine, const Rom *rom) {
    const Dpc *dpc = &machine->cartridge.dpc;
    return cpu_possible(&machine->cpu) && machine->cycle < LAST_CYCLE &&
           machine->riot.shift <= RIOT_LONGEST_SHIFT && machine->timing.origin < LINE_CYCLES &&
           (machine->timing.grounded & ~VBLANK_GROUNDS_PADDLES) == 0 &&
           raster_possible(&machine->raster, machine->cycle) &&
           machine->cartridge.mapping < rom->mappings && dpc->music_fraction > -1 &&
           dpc->music_fraction < 1;
}

static bool state_possible(const State *state, const Rom *rom) {
    return machine_possible(&state->machine, rom) && state->action >= 0 &&
           state->action < ACTIONS && state->sticky.used <= TWISTER_WORDS &&
           state->power_on.used <= TWISTER_WORDS;
}

static bool rows_possible(const uint8_t *bytes, size_t size, uint32_t height) {
    size_t at = 0;
    for (uint32_t row = 0; row < SAVED_PICTURES * height; row++) {
        if (at >= size)
            return false;
        RowCode code = bytes[at];
        if (code != NEW_ROW && !(code == AS_ROW_ABOVE && row % height) &&
            !(code == AS_IN_LAST_PICTURE && row >= height))
            return false;
        at += 1 + (code == NEW_ROW ? LINE_PIXELS : 0);
    }
    return at == size;
}

static void load_rows(Console *console, const uint8_t *bytes) {
    Picture picture = {0};
    for (int index = 0; index < SAVED_PICTURES; index++) {
        for (uint32_t y = 0; y < console->board.video.height; y++) {
            RowCode code = *bytes++;
            if (code == AS_ROW_ABOVE)
                picture.lines[y] = picture.lines[y - 1];
            if (code == NEW_ROW) {
                picture.lines[y] = lines_literal(&console->title->lines, bytes);
                bytes += LINE_PIXELS;
            }
        }
        *saved_picture(console, index) = picture;
    }
}

const char *snapshot_load(Console *console, const uint8_t *bytes, size_t size) {
    const char *fault = check_envelope(console, bytes, size);
    if (fault)
        return fault;
    State state;
    memcpy(&state, bytes + sizeof(Header), sizeof state);
    if (!state_possible(&state, console->board.rom) ||
        !rows_possible(bytes + ROWS_AT, size - ROWS_AT - CHECKSUM_BYTES,
                       console->board.video.height))
        return "the state is malformed: no console could be in it";
    title_make_room(console->title);
    load_rows(console, bytes + ROWS_AT);
    console->board.machine = state.machine;
    console->tally = state.tally;
    console->status = state.status;
    console->action = (int)state.action;
    console->sticky = state.sticky;
    console->power_on = state.power_on;
    console->just_loaded = false;
    return NULL;
}
