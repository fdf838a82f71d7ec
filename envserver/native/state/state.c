#include "state.h"

#include "checksum.h"
#include "format1.h"
#include "patch.h"
#include "pictures.h"

enum { CHECKSUM_AT = 0, VERSION_AT = 4, MARK_AT = 7, ROM_DIGEST_AT = 8, HEADER_BYTES = 16 };
enum { VERSION = 2, MARK = 0xff, FIT_NUMBERS = 5 };
enum {
    WORDS_BYTES = TWISTER_WORDS * sizeof(uint32_t),
    MOST_STREAM_BYTES = WORDS_BYTES + 3 * MOST_NUMBER_BYTES
};

static const uint8_t ZEROS[FORMAT1_CORE_BYTES];

bool state_is_format1(const uint8_t *bytes, size_t size) {
    return size <= MARK_AT || bytes[MARK_AT] != MARK;
}

static uint32_t checksum_after_itself(const uint8_t *bytes, size_t size) {
    uint64_t sum = checksum_of(bytes + VERSION_AT, size - VERSION_AT);
    return (uint32_t)(sum ^ sum >> 32);
}

size_t state_most_bytes(const Stacks *stacks, const Episode *episode) {
    return HEADER_BYTES + (FIT_NUMBERS + episode->count + 1) * MOST_NUMBER_BYTES +
           episode->rarity_bytes + patch_most_bytes(FORMAT1_CORE_BYTES) + 2 * MOST_STREAM_BYTES +
           pictures_most_bytes(MOST_PICTURES) +
           stacks->depth * patch_most_bytes(stacks->frame_size);
}

static uint8_t *write_stream(uint8_t *out, const Twister *twister) {
    out = write_number(out, twister->used);
    out = write_number(out, twister->has_seed ? twister->twists + 1 : 0);
    if (twister->has_seed)
        return write_number(out, twister->seed);
    for (int index = 0; index < TWISTER_WORDS; index++, out += sizeof(uint32_t))
        write_le32(out, twister->words[index]);
    return out;
}

typedef struct {
    uint64_t used, twists, seed;
    const uint8_t *words; /* only if there is no seed */
} SavedStream;

static bool read_stream(Reader *in, SavedStream *stream) {
    *stream = (SavedStream){.used = read_number(in)};
    uint64_t twists_and_one = read_number(in);
    if (twists_and_one) {
        stream->twists = twists_and_one - 1;
        stream->seed = read_number(in);
    } else if (!(stream->words = read_bytes(in, WORDS_BYTES))) {
        return false;
    }
    return stream->used <= TWISTER_WORDS && stream->twists <= MOST_TWISTS &&
           stream->seed <= UINT32_MAX;
}

static void load_stream(Twister *twister, const SavedStream *stream) {
    if (!stream->words) {
        twister_seek(twister, stream->seed, stream->twists, stream->used);
        return;
    }
    *twister = (Twister){.used = stream->used};
    for (int index = 0; index < TWISTER_WORDS; index++)
        twister->words[index] = read_le32(stream->words + index * sizeof(uint32_t));
}

/* After an ordinary step, the board's two are the same as the held pair. */
static PictureList pictures_of(Console *console) {
    Video *video = &console->state.board.video;
    Picture *back = &video->pictures[!console->state.board.machine.raster.front];
    return (PictureList){video->cache,
                         video->height,
                         MOST_PICTURES,
                         {console_picture(console, SLOT_SECOND),
                          console_picture(console, SLOT_FIRST),
                          console_picture(console, SLOT_SCREEN), back}};
}

static size_t frame_width(const Console *console) {
    return console->painter ? painter_row_size(console->painter) : RAM_SIZE;
}

/* Nearly always, this is the newest frame of the console's stack. */
static const uint8_t *own_frame(Console *console) {
    console_paint(console, SLOT_FIRST, SLOT_SECOND);
    return console->painter ? console->frame : console->state.board.machine.ram;
}

size_t state_save(uint8_t *bytes, Console *console, const Stacks *stacks, size_t row,
                  const Episode *episode) {
    assert(console_state_valid(&console->state));
    write_le32(bytes + VERSION_AT, VERSION);
    bytes[MARK_AT] = MARK;
    write_le64(bytes + ROM_DIGEST_AT, console->context->rom_digest);
    uint8_t *out = bytes + HEADER_BYTES, core[FORMAT1_CORE_BYTES];
    const uint64_t fit[FIT_NUMBERS] = {console->mode, console->difficulty, stacks->depth,
                                       stacks->frame_size, episode->count};
    for (int index = 0; index < FIT_NUMBERS; index++)
        out = write_number(out, fit[index]);
    for (size_t index = 0; index < episode->count; index++)
        out = write_signed(out, episode->numbers[index]);
    out = write_number(out, episode->rarity_bytes);
    if (episode->rarity_bytes)
        memcpy(out, episode->rarities, episode->rarity_bytes);
    out += episode->rarity_bytes;

    format1_write_core(core, &console->state);
    out = patch_write(out, ZEROS, core, sizeof core, sizeof core);
    out = write_stream(out, &console->state.sticky);
    out = write_stream(out, &console->state.power_on);
    out = pictures_write(out, pictures_of(console));
    const uint8_t *newer = own_frame(console);
    for (size_t age = stacks->depth; age--;) {
        const uint8_t *frame = stacks_frame(stacks, row, age);
        out = patch_write(out, newer, frame, stacks->frame_size, frame_width(console));
        newer = frame;
    }
    size_t size = out - bytes;
    assert(size <= state_most_bytes(stacks, episode));
    write_le32(bytes + CHECKSUM_AT, checksum_after_itself(bytes, size));
    return size;
}

static const char *check_header(const uint8_t *bytes, size_t size, const Console *console) {
    if (size < HEADER_BYTES || read_le32(bytes + CHECKSUM_AT) != checksum_after_itself(bytes, size))
        return "the state is damaged: its checksum is wrong";
    if (read_le32(bytes + VERSION_AT) != ((uint32_t)MARK << 24 | VERSION))
        return "the state has a format that this release does not read. Upgrade envserver";
    if (read_le64(bytes + ROM_DIGEST_AT) != console->context->rom_digest)
        return "the state is of another game";
    return NULL;
}

static const char *check_fit(Reader *in, const Console *console, const Stacks *stacks,
                             size_t numbers) {
    if (read_number(in) != (uint64_t)console->mode)
        return "the state is of another mode";
    if (read_number(in) != (uint64_t)console->difficulty)
        return "the state is of another difficulty";
    if (read_number(in) != stacks->depth || read_number(in) != stacks->frame_size)
        return "the state's frame stack has another shape";
    return read_number(in) == numbers ? NULL : "the state is malformed";
}

static bool core_valid(const uint8_t *core, const Console *console) {
    ConsoleState trial;
    trial.board.rom = console->state.board.rom;
    trial.board.machine = (Machine){0};
    trial.sticky.used = trial.power_on.used = 0;
    format1_read_core(core, &trial);
    return console_state_valid(&trial);
}

static void load_stack(Reader *in, Console *console, const Stacks *stacks, size_t row) {
    const uint8_t *newer = own_frame(console);
    for (size_t age = stacks->depth; age--;) {
        uint8_t *frame = stacks_frame(stacks, row, age);
        stacks_copy(frame, newer, stacks->frame_size);
        patch_apply(in, frame, stacks->frame_size, frame_width(console));
        newer = frame;
    }
}

const char *state_read(const uint8_t *bytes, size_t size, Console *console, const Stacks *stacks,
                       size_t row, Episode *episode, bool loads) {
    const char *fault = check_header(bytes, size, console);
    if (fault)
        return fault;
    Reader in = {bytes + HEADER_BYTES, bytes + size};
    if ((fault = check_fit(&in, console, stacks, episode->count)))
        return fault;
    for (size_t index = 0; index < episode->count; index++)
        episode->numbers[index] = read_signed(&in);
    episode->rarity_bytes = read_number(&in);
    episode->rarities = read_bytes(&in, episode->rarity_bytes);
    uint8_t core[FORMAT1_CORE_BYTES] = {0};
    patch_apply(&in, core, sizeof core, sizeof core);
    SavedStream sticky, power_on;
    if (!episode->rarities || !core_valid(core, console) || !read_stream(&in, &sticky) ||
        !read_stream(&in, &power_on))
        return "the state is malformed: no console could be in it";
    if (!loads)
        return NULL;

    format1_read_core(core, &console->state);
    load_stream(&console->state.sticky, &sticky);
    load_stream(&console->state.power_on, &power_on);
    if (console->sticky_threshold)
        twister_refresh(&console->state.sticky, &console->context->sticky_streams);
    context_make_room(console->context);
    pictures_read(&in, pictures_of(console));
    load_stack(&in, console, stacks, row);
    return NULL;
}
