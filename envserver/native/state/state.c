#include "state.h"

#include "checksum.h"
#include "console_file.h"
#include "format1.h"
#include "patch.h"
#include "pictures.h"

enum { VERSION_AT = 4, HEADER_BYTES = 8, VERSION = 0x03, MARK = 0xff };

typedef enum {
    TAG_GAME,
    TAG_RESULTS,
    TAG_EPISODE,
    TAG_GAMES_IN_RESET,
    TAG_SEED,
    TAG_NOOPS,
    TAG_CONSOLE,
    TAG_STICKY,
    TAG_POWER_ON,
    TAG_PICTURES,
    /* A state that was in format 1 has these in place of TAG_GAME and the last four. */
    TAG_CONSOLE_FILE,
    TAG_WHOLE_STACK,
    TAG_STRENGTH,
    TAG_REPAINT, /* never saved: it is added to a state that goes into a pool of another look */
    TAGS
} Tag;

enum {
    FIT_NUMBERS = 4,
    EPISODE_NUMBERS = 7,
    PCG_BYTES = 2 * sizeof(unsigned __int128) + 1 + sizeof(uint32_t),
    WORDS_BYTES = TWISTER_WORDS * sizeof(uint32_t),
    /* A stream that has come further is saved as its words, and not made again from its seed. */
    MOST_REPLAYED_TWISTS = 64,
    LENGTH_BYTES = 5,
    SMALL_NUMBERS = 64, /* a bound on all that are not counted one by one below */
};

static const uint8_t ZEROS[FORMAT1_CORE_BYTES];

uint32_t state_checksum(const uint8_t *bytes, size_t size) {
    uint64_t sum = checksum_of(bytes + VERSION_AT, size - VERSION_AT);
    return (uint32_t)(sum ^ sum >> 32);
}

static void list_numbers(Episode *episode, int64_t **numbers) {
    int64_t *all[EPISODE_NUMBERS] = {&episode->frame_limit,      &episode->opening_frames,
                                     &episode->last_game_frames, &episode->earlier_frames,
                                     &episode->episodic_life,    &episode->clip_rewards,
                                     &episode->ended_in_reset};
    memcpy(numbers, all, sizeof all);
}

enum { LOOK_NUMBERS = 2 }; /* they come last */

static void list_fit(const Console *console, const Stacks *stacks, uint64_t *numbers) {
    uint64_t all[FIT_NUMBERS] = {console->mode, console->difficulty, stacks->depth,
                                 stacks->frame_size};
    memcpy(numbers, all, sizeof all);
}

/* After a step that was played to its end, the board's two are the same as the held pair. */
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

/* Saving. Each writer returns where it stopped. */

/* A stream that is `never_drawn` costs nothing to restore however far it has come. */
static uint8_t *write_stream(uint8_t *out, Twister *twister, bool never_drawn) {
    bool by_seed = twister->has_seed && (never_drawn || twister->twists <= MOST_REPLAYED_TWISTS);
    out = write_number(out, twister->used);
    out = write_number(out, by_seed ? twister->twists + 1 : 0);
    if (by_seed)
        return write_number(out, twister->seed);
    twister_refresh(twister);
    for (int index = 0; index < TWISTER_WORDS; index++, out += sizeof(uint32_t))
        write_le32(out, twister->words[index]);
    return out;
}

static uint8_t *write_pcg(uint8_t *out, const Pcg *pcg) {
    const uint64_t halves[] = {(uint64_t)pcg->state, (uint64_t)(pcg->state >> 64),
                               (uint64_t)pcg->increment, (uint64_t)(pcg->increment >> 64)};
    for (size_t index = 0; index < sizeof halves / sizeof *halves; index++, out += sizeof *halves)
        write_le64(out, halves[index]);
    *out++ = pcg->has_half;
    write_le32(out, pcg->has_half ? pcg->half : 0);
    return out + sizeof(uint32_t);
}

static uint8_t *write_pictures(uint8_t *out, Console *console, const Stacks *stacks, size_t row) {
    out = pictures_write(out, pictures_of(console));
    const uint8_t *newer = own_frame(console);
    for (size_t age = stacks->depth; age--;) {
        const uint8_t *frame = stacks_frame(stacks, row, age);
        out = patch_write(out, newer, frame, stacks->frame_size, frame_width(console));
        newer = frame;
    }
    return out;
}

static uint8_t *write_content(uint8_t *out, Tag tag, Env *env, const Stacks *stacks, size_t row) {
    Console *console = env->console;
    Episode *episode = &env->episode;
    switch (tag) {
    case TAG_GAME: {
        uint64_t fit[FIT_NUMBERS];
        list_fit(console, stacks, fit);
        write_le64(out, console->context->rom_digest);
        out += sizeof(uint64_t);
        for (int index = 0; index < FIT_NUMBERS; index++)
            out = write_number(out, fit[index]);
        return out;
    }
    case TAG_RESULTS:
        for (Field field = 0; field < FIELDS; field++)
            out = write_signed(out, episode->results[field]);
        return out;
    case TAG_EPISODE: {
        int64_t *numbers[EPISODE_NUMBERS];
        list_numbers(episode, numbers);
        for (int index = 0; index < EPISODE_NUMBERS; index++)
            out = write_signed(out, *numbers[index]);
        return out;
    }
    case TAG_GAMES_IN_RESET:
        for (size_t index = 0; index < episode->game_count; index++) {
            out = write_signed(out, episode->games_in_reset[index].score);
            out = write_signed(out, episode->games_in_reset[index].frames);
        }
        return out;
    case TAG_SEED: {
        uint8_t *end = out + sizeof(Seed);
        for (int index = 0; index < SEED_WORDS; index++)
            write_le32(out + index * sizeof(uint32_t), episode->seed.words[index]);
        while (end > out && !end[-1])
            end--;
        return end;
    }
    case TAG_NOOPS:
        return episode->noops.hashed ? write_pcg(out, &episode->noops.pcg)
                                     : write_stream(out, &episode->noops.twister, false);
    case TAG_CONSOLE: {
        uint8_t core[FORMAT1_CORE_BYTES];
        format1_write_core(core, &console->state);
        return patch_write(out, ZEROS, core, sizeof core, sizeof core);
    }
    case TAG_STICKY: return write_stream(out, &console->state.sticky, !console->sticky_threshold);
    case TAG_POWER_ON: return write_stream(out, &console->state.power_on, false);
    case TAG_PICTURES: return write_pictures(out, console, stacks, row);
    case TAG_STRENGTH: {
        uint32_t bits;
        memcpy(&bits, &console->state.strength, sizeof bits);
        write_le32(out, bits);
        return console->state.strength == 1 ? out : out + sizeof bits;
    }
    default: return out;
    }
}

uint8_t *state_save(Env *env, const Stacks *stacks, size_t row, size_t *size) {
    assert(console_state_valid(&env->console->state));
    size_t numbers = SMALL_NUMBERS + 2 * env->episode.game_count;
    size_t most = numbers * MOST_NUMBER_BYTES + 3 * WORDS_BYTES +
                  patch_most_bytes(FORMAT1_CORE_BYTES) + pictures_most_bytes(MOST_PICTURES) +
                  stacks->depth * patch_most_bytes(stacks->frame_size);
    uint8_t *room = malloc(most), *bytes = NULL;
    if (room) {
        uint8_t *out = room + HEADER_BYTES;
        for (Tag tag = TAG_GAME; tag < TAGS; tag++) {
            uint8_t *content = out + 1 + LENGTH_BYTES;
            size_t length = write_content(content, tag, env, stacks, row) - content;
            if (length) {
                out = write_number(write_number(out, tag), length);
                out = (uint8_t *)memmove(out, content, length) + length;
            }
        }
        *size = out - room;
        assert(*size <= most);
        write_le32(room + VERSION_AT, (uint32_t)MARK << 24 | VERSION);
        write_le32(room, state_checksum(room, *size));
        if ((bytes = malloc(*size)))
            memcpy(bytes, room, *size);
    }
    free(room);
    if (!bytes)
        env->fault = "there is too little memory for its state";
    return bytes;
}

/* Reading */

static const char MALFORMED[] = "the state is malformed: no console could be in it";

static const char *find_sections(const uint8_t *bytes, size_t size, Reader *sections) {
    static const char NEWER[] =
        "the state has a format that this release does not read. Upgrade envserver";
    if (size < HEADER_BYTES || read_le32(bytes) != state_checksum(bytes, size))
        return "the state is damaged: its checksum is wrong";
    if (read_le32(bytes + VERSION_AT) != ((uint32_t)MARK << 24 | VERSION))
        return NEWER;
    for (Reader in = {bytes + HEADER_BYTES, bytes + size}; in.at < in.end;) {
        uint64_t tag = read_number(&in), length = read_number(&in);
        const uint8_t *content = read_bytes(&in, length);
        if (!content || tag >= TAGS)
            return content ? NEWER : MALFORMED;
        sections[tag] = (Reader){content, content + length};
    }
    return NULL;
}

static bool repaints(const Reader *sections) {
    return sections[TAG_REPAINT].at != sections[TAG_REPAINT].end;
}

static const char *check_fit(const Reader *sections, const Console *console, const Stacks *stacks) {
    Reader in = sections[TAG_GAME];
    static const char *const DIFFERENCES[FIT_NUMBERS] = {
        "the state is of another mode", "the state is of another difficulty",
        "the state's frame stack has another shape", "the state's frame stack has another shape"};
    const uint8_t *digest = read_bytes(&in, sizeof(uint64_t));
    if (!digest || read_le64(digest) != console->context->rom_digest)
        return "the state is of another game";
    uint64_t fit[FIT_NUMBERS];
    list_fit(console, stacks, fit);
    for (int index = 0; index < FIT_NUMBERS - LOOK_NUMBERS * repaints(sections); index++)
        if (read_number(&in) != fit[index])
            return DIFFERENCES[index];
    return NULL;
}

/* With no twister, it only checks. */
static bool read_stream(Reader in, Twister *twister) {
    uint64_t used = read_number(&in), twists_and_one = read_number(&in);
    const uint8_t *words = twists_and_one ? NULL : read_bytes(&in, WORDS_BYTES);
    uint64_t seed = read_number(&in);
    if (used > TWISTER_WORDS || twists_and_one > MOST_TWISTS + 1 || seed > UINT32_MAX ||
        !(twists_and_one || words))
        return false;
    if (twister && words) {
        twister->used = used;
        twister->has_seed = twister->stale = false;
        for (int index = 0; index < TWISTER_WORDS; index++)
            twister->words[index] = read_le32(words + index * sizeof(uint32_t));
    } else if (twister) {
        twister_seek(twister, seed, twists_and_one - 1, used);
    }
    return true;
}

static unsigned __int128 read_le128(const uint8_t *bytes) {
    return (unsigned __int128)read_le64(bytes + sizeof(uint64_t)) << 64 | read_le64(bytes);
}

static void load_noops(Reader in, NoopStream *noops) {
    if (!noops->hashed) {
        read_stream(in, &noops->twister);
        return;
    }
    const uint8_t *rest = in.at + 2 * sizeof(unsigned __int128);
    noops->pcg = (Pcg){read_le128(in.at), read_le128(in.at + sizeof(unsigned __int128)) | 1,
                       rest[0] != 0, read_le32(rest + 1)};
}

static bool episode_valid(const Reader *sections, Env *env) {
    Reader results = sections[TAG_RESULTS], noops = sections[TAG_NOOPS];
    Reader games = sections[TAG_GAMES_IN_RESET];
    for (Field field = 0; field < FIELD_PHASE; field++)
        read_signed(&results);
    return (uint64_t)read_signed(&results) < PHASES &&
           (env->rules->hashed_seeds ? noops.end - noops.at == PCG_BYTES
                                     : read_stream(noops, NULL)) &&
           env_reserve_games(env, games.end - games.at);
}

static void load_episode(Reader *sections, Episode *episode) {
    int64_t *numbers[EPISODE_NUMBERS];
    list_numbers(episode, numbers);
    for (int index = 0; index < EPISODE_NUMBERS; index++)
        *numbers[index] = read_signed(&sections[TAG_EPISODE]);
    for (Field field = 0; field < FIELDS; field++)
        episode->results[field] = read_signed(&sections[TAG_RESULTS]);
    Reader *games = &sections[TAG_GAMES_IN_RESET];
    for (episode->game_count = 0; games->at < games->end; episode->game_count++) {
        episode->games_in_reset[episode->game_count].score = read_signed(games);
        episode->games_in_reset[episode->game_count].frames = read_signed(games);
    }
    episode->seed = (Seed){0};
    for (size_t byte = 0; byte < sizeof(Seed); byte++)
        episode->seed.words[byte / 4] |= (uint32_t)read_byte(&sections[TAG_SEED]) << byte % 4 * 8;
    load_noops(sections[TAG_NOOPS], &episode->noops);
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
        copy_frame(frame, newer, stacks->frame_size);
        patch_apply(in, frame, stacks->frame_size, frame_width(console));
        newer = frame;
    }
}

static const char *read_console(Reader *sections, Console *console, const Stacks *stacks,
                                size_t row, bool loads) {
    const char *misfit = check_fit(sections, console, stacks);
    if (misfit)
        return misfit;
    uint8_t core[FORMAT1_CORE_BYTES] = {0};
    patch_apply(&sections[TAG_CONSOLE], core, sizeof core, sizeof core);
    if (!core_valid(core, console) || !read_stream(sections[TAG_STICKY], NULL) ||
        !read_stream(sections[TAG_POWER_ON], NULL))
        return MALFORMED;
    if (!loads)
        return NULL;
    format1_read_core(core, &console->state);
    read_stream(sections[TAG_STICKY], &console->state.sticky);
    read_stream(sections[TAG_POWER_ON], &console->state.power_on);
    workspace_make_room(console->workspace);
    pictures_read(&sections[TAG_PICTURES], pictures_of(console));
    if (!repaints(sections))
        load_stack(&sections[TAG_PICTURES], console, stacks, row);
    return NULL;
}

static const char *read_console_file(const Reader *sections, Console *console, const Stacks *stacks,
                                     size_t row, bool loads) {
    Reader file = sections[TAG_CONSOLE_FILE], stack = sections[TAG_WHOLE_STACK];
    size_t size = repaints(sections) ? 0 : stacks->frame_size;
    if ((size_t)(stack.end - stack.at) != stacks->depth * size)
        return MALFORMED;
    const char *fault = console_file_read(console, file.at, file.end - file.at, loads);
    for (size_t age = 0; !fault && loads && size && age < stacks->depth; age++)
        copy_frame(stacks_frame(stacks, row, age), stack.at + age * size, size);
    return fault;
}

static float read_strength(Reader in) {
    const uint8_t *bytes = read_bytes(&in, sizeof(uint32_t));
    float strength = 1;
    if (bytes)
        memcpy(&strength, &(uint32_t){read_le32(bytes)}, sizeof strength);
    return strength;
}

/* No pair is held in a pool of RAM, and it may be stale after a reset. */
static bool holds_screen(Console *console) {
    Video *video = &console->state.board.video;
    const Ref *held = console_picture(console, SLOT_SECOND)->lines,
              *screen = console_picture(console, SLOT_SCREEN)->lines;
    for (size_t y = 0; y < video->height; y++)
        if (memcmp(line_cache_pixels(video->cache, held[y]),
                   line_cache_pixels(video->cache, screen[y]), LINE_PIXELS))
            return false;
    return true;
}

/* The older frames are not known, so they are padded. */
static void repaint(Env *env, const Stacks *stacks, size_t row) {
    Console *console = env->console;
    const uint8_t *frame = own_frame(console);
    if (!holds_screen(console))
        console_paint(console, SLOT_SCREEN, SLOT_SCREEN);
    for (size_t age = 0; age < stacks->depth; age++)
        if (age + 1 < stacks->depth && env->episode.results[FIELD_PADDING] == PAD_ZEROS)
            memset(stacks_frame(stacks, row, age), 0, stacks->frame_size);
        else
            copy_frame(stacks_frame(stacks, row, age), frame, stacks->frame_size);
}

void state_read(const uint8_t *bytes, size_t size, Env *env, const Stacks *stacks, size_t row,
                bool loads) {
    Reader sections[TAGS];
    for (Tag tag = 0; tag < TAGS; tag++)
        sections[tag] = (Reader){bytes, bytes};
    const char *fault = find_sections(bytes, size, sections);
    if (!fault && !episode_valid(sections, env))
        fault = "the state is malformed, or of another profile";
    if (!fault && sections[TAG_CONSOLE_FILE].at != bytes)
        fault = read_console_file(sections, env->console, stacks, row, loads);
    else if (!fault)
        fault = read_console(sections, env->console, stacks, row, loads);
    if ((env->fault = fault) || !loads)
        return;
    load_episode(sections, &env->episode);
    env->console->state.strength = read_strength(sections[TAG_STRENGTH]);
    if (repaints(sections))
        repaint(env, stacks, row);
}
