#include "console_file.h"

#include <stdio.h>

#include "checksum.h"
#include "format1.h"

/* The header, which is the same in every format. */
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

typedef struct {
    size_t least_body_bytes;
    bool (*read)(const uint8_t *body, size_t size, ConsoleState *state, SavedRows *rows);
} Format;

/* Every format that was ever released, by version. To migrate, add a format here and write it in
 * `snapshot_save`. The older readers stay, and each must fill in the whole of today's state, with
 * defaults for whatever its format lacks. */
static const Format FORMATS[] = {
    [1] = {FORMAT1_STATE_BYTES, format1_read},
};

enum { NEWEST_VERSION = sizeof FORMATS / sizeof FORMATS[0] - 1 };

const size_t SNAPSHOT_MOST_BYTES = HEADER_BYTES + FORMAT1_MOST_BYTES + CHECKSUM_BYTES;

static Picture *saved_picture(Console *console, int index) {
    if (index < BOARD_PICTURES)
        return &console->state.board.video.pictures[index];
    return console_picture(console, SLOT_FIRST + index - BOARD_PICTURES);
}

static void collect_rows(Console *console, SavedRows *rows) {
    LineCache *cache = &console->context->line_cache;
    uint32_t height = console->state.board.video.height;
    for (int index = 0; index < SAVED_PICTURES; index++) {
        const Picture *picture = saved_picture(console, index);
        for (uint32_t y = 0; y < height; y++)
            rows->pixels[index][y] = line_cache_pixels(cache, picture->lines[y]);
    }
}

size_t snapshot_save(Console *console, uint8_t *bytes) {
    assert(console_state_valid(&console->state));
    twister_refresh(&console->state.sticky, NULL);
    twister_refresh(&console->state.power_on, NULL);
    SavedRows rows;
    collect_rows(console, &rows);
    size_t checked = HEADER_BYTES + format1_write(bytes + HEADER_BYTES, &console->state, &rows);
    size_t size = checked + CHECKSUM_BYTES;
    assert(size <= SNAPSHOT_MOST_BYTES);
    memcpy(bytes + TAG_AT, TAG, TAG_BYTES);
    write_le32(bytes + VERSION_AT, NEWEST_VERSION);
    write_le32(bytes + SIZE_AT, (uint32_t)size);
    memcpy(bytes + GAME_AT, console->context->id, GAME_ID_SIZE);
    write_le64(bytes + ROM_DIGEST_AT, console->context->rom_digest);
    write_le32(bytes + MODE_AT, (uint32_t)console->mode);
    write_le32(bytes + DIFFICULTY_AT, (uint32_t)console->difficulty);
    write_le64(bytes + checked, checksum_of(bytes, checked));
    return size;
}

static bool refuse(SnapshotError *error, const char *message) {
    snprintf(error->message, sizeof error->message, "%s", message);
    return false;
}

static bool check_version(uint32_t version, SnapshotError *error) {
    if (version >= 1 && version <= NEWEST_VERSION)
        return true;
    snprintf(error->message, sizeof error->message,
             "the state has a format version that this engine does not read: it is version %u, "
             "and the newest known is %d%s",
             version, NEWEST_VERSION, version > NEWEST_VERSION ? ". Upgrade envserver" : "");
    return false;
}

static bool check_intact(const Format *format, const uint8_t *bytes, size_t size,
                         SnapshotError *error) {
    if (read_le32(bytes + SIZE_AT) != size ||
        size < HEADER_BYTES + format->least_body_bytes + CHECKSUM_BYTES)
        return refuse(error, "the state is cut short, or has bytes added");
    size_t checked = size - CHECKSUM_BYTES;
    if (read_le64(bytes + checked) != checksum_of(bytes, checked))
        return refuse(error, "the state is damaged: its checksum does not match");
    return true;
}

static bool check_same_game(const Console *console, const uint8_t *header, SnapshotError *error) {
    if (memcmp(header + GAME_AT, console->context->id, GAME_ID_SIZE))
        return refuse(error, "the state is of another game");
    if (read_le64(header + ROM_DIGEST_AT) != console->context->rom_digest)
        return refuse(error, "the state is of another ROM");
    if (read_le32(header + MODE_AT) != (uint32_t)console->mode)
        return refuse(error, "the state is of another mode");
    if (read_le32(header + DIFFICULTY_AT) != (uint32_t)console->difficulty)
        return refuse(error, "the state is of another difficulty");
    return true;
}

/* A row that repeats another has the same pointer, and is stored only once. */
static void store_rows(Console *console, const SavedRows *rows) {
    LineCache *cache = &console->context->line_cache;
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

bool snapshot_load(Console *console, const uint8_t *bytes, size_t size, SnapshotError *error) {
    if (size < HEADER_BYTES || memcmp(bytes + TAG_AT, TAG, TAG_BYTES))
        return refuse(error, "this is not a state saved by the native engine");
    uint32_t version = read_le32(bytes + VERSION_AT);
    if (!check_version(version, error))
        return false;
    const Format *format = &FORMATS[version];
    if (!check_intact(format, bytes, size, error) || !check_same_game(console, bytes, error))
        return false;

    ConsoleState state = console->state; /* the copy keeps the board's wiring, which is not saved */
    SavedRows rows;
    if (!format->read(bytes + HEADER_BYTES, size - HEADER_BYTES - CHECKSUM_BYTES, &state, &rows) ||
        !console_state_valid(&state))
        return refuse(error, "the state is malformed: no console could be in it");

    console->state = state;
    context_make_room(console->context);
    store_rows(console, &rows);
    return true;
}
