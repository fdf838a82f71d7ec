#include "console_file.h"

#include "checksum.h"
#include "format1.h"

enum {
    TAG_AT = 0,
    VERSION_AT = 16,
    SIZE_AT = 20,
    GAME_AT = 24,
    ROM_DIGEST_AT = 48,
    MODE_AT = 56,
    DIFFICULTY_AT = 60,
    HEADER_BYTES = 64,
    TAG_BYTES = VERSION_AT - TAG_AT,
    CHECKSUM_BYTES = 8,
};

static const char TAG[] = "envserver native";

static_assert(sizeof TAG - 1 == TAG_BYTES, "the tag fills its field");
static_assert(GAME_ID_SIZE == ROM_DIGEST_AT - GAME_AT, "a game's id fills its field");

enum { VERSION = 1 };

const size_t CONSOLE_FILE_MOST_BYTES = HEADER_BYTES + FORMAT1_MOST_BYTES + CHECKSUM_BYTES;

static Picture *saved_picture(Console *console, int index) {
    if (index < BOARD_PICTURES)
        return &console->state.board.video.pictures[index];
    return console_picture(console, SLOT_FIRST + index - BOARD_PICTURES);
}

static void collect_rows(Console *console, SavedRows *rows) {
    LineCache *cache = &console->workspace->line_cache;
    uint32_t height = console->state.board.video.height;
    for (int index = 0; index < SAVED_PICTURES; index++) {
        const Picture *picture = saved_picture(console, index);
        for (uint32_t y = 0; y < height; y++)
            rows->pixels[index][y] = line_cache_pixels(cache, picture->lines[y]);
    }
}

size_t console_file_write(Console *console, uint8_t *bytes) {
    assert(console_state_valid(&console->state));
    twister_refresh(&console->state.sticky);
    twister_refresh(&console->state.power_on);
    SavedRows rows;
    collect_rows(console, &rows);
    size_t checked = HEADER_BYTES + format1_write(bytes + HEADER_BYTES, &console->state, &rows);
    size_t size = checked + CHECKSUM_BYTES;
    assert(size <= CONSOLE_FILE_MOST_BYTES);
    memcpy(bytes + TAG_AT, TAG, TAG_BYTES);
    write_le32(bytes + VERSION_AT, VERSION);
    write_le32(bytes + SIZE_AT, (uint32_t)size);
    memcpy(bytes + GAME_AT, console->context->id, GAME_ID_SIZE);
    write_le64(bytes + ROM_DIGEST_AT, console->context->rom_digest);
    write_le32(bytes + MODE_AT, (uint32_t)console->mode);
    write_le32(bytes + DIFFICULTY_AT, (uint32_t)console->difficulty);
    write_le64(bytes + checked, checksum_of(bytes, checked));
    return size;
}

static const char *check_header(const Console *console, const uint8_t *bytes, size_t size) {
    if (size < HEADER_BYTES || memcmp(bytes + TAG_AT, TAG, TAG_BYTES))
        return "this is not a state saved by the native engine";
    if (read_le32(bytes + VERSION_AT) != VERSION)
        return "the state has a format version that this engine does not read. Upgrade envserver";
    if (read_le32(bytes + SIZE_AT) != size ||
        size < HEADER_BYTES + FORMAT1_STATE_BYTES + CHECKSUM_BYTES)
        return "the state is cut short, or has bytes added";
    if (read_le64(bytes + size - CHECKSUM_BYTES) != checksum_of(bytes, size - CHECKSUM_BYTES))
        return "the state is damaged: its checksum does not match";
    if (memcmp(bytes + GAME_AT, console->context->id, GAME_ID_SIZE))
        return "the state is of another game";
    if (read_le64(bytes + ROM_DIGEST_AT) != console->context->rom_digest)
        return "the state is of another ROM";
    if (read_le32(bytes + MODE_AT) != (uint32_t)console->mode)
        return "the state is of another mode";
    if (read_le32(bytes + DIFFICULTY_AT) != (uint32_t)console->difficulty)
        return "the state is of another difficulty";
    return NULL;
}

/* A row that repeats another has the same pointer, and is stored only once. */
static void store_rows(Console *console, const SavedRows *rows) {
    LineCache *cache = &console->workspace->line_cache;
    uint32_t height = console->state.board.video.height;
    Picture picture = {0};
    for (int index = 0; index < SAVED_PICTURES; index++) {
        const uint8_t *const *pixels = rows->pixels[index];
        for (uint32_t y = 0; y < height; y++) {
            if (index > 0 && pixels[y] == rows->pixels[index - 1][y])
                continue;
            bool as_above = y > 0 && pixels[y] == pixels[y - 1];
            picture.lines[y] =
                as_above ? picture.lines[y - 1] : line_cache_store_pixels(cache, pixels[y]);
        }
        *saved_picture(console, index) = picture;
    }
}

const char *console_file_read(Console *console, const uint8_t *bytes, size_t size, bool loads) {
    const char *fault = check_header(console, bytes, size);
    if (fault)
        return fault;
    ConsoleState state = console->state; /* the copy keeps the board's wiring, which is not saved */
    SavedRows rows;
    if (!format1_read(bytes + HEADER_BYTES, size - HEADER_BYTES - CHECKSUM_BYTES, &state, &rows) ||
        !console_state_valid(&state))
        return "the state is malformed: no console could be in it";
    if (loads) {
        console->state = state;
        workspace_make_room(console->workspace);
        store_rows(console, &rows);
    }
    return NULL;
}
