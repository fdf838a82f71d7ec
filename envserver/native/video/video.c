#include "video.h"

#include "../chips/tia_rules.h"
#include "fast_forward.h"

/* Cycle 0 sees only the opcode fetch of a program that runs in the video chip. */
static uint32_t line_of(uint32_t cycle) {
    return cycle ? (cycle - 1) / LINE_CYCLES : 0;
}

static uint32_t smaller(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

static uint32_t end_line(const Video *video) {
    return video->first_line + video->height;
}

static bool in_picture(const Video *video, uint32_t line) {
    return line - video->first_line < video->height;
}

static void fill_in(Video *video, SkippedRows *rows, int side) {
    if (rows->covered >= rows->end)
        return;
    Picture *picture = &video->pictures[side], replayed = *picture;
    Replay replay = {
        .log = rows->log,
        .top = video->first_line,
        .y = rows->first,
        .end = rows->end,
        .results = replayed.lines,
        .previous = video->pictures[!side].lines,
        .miss_scores = video->miss_scores,
        .frame_use = FRAME_KEPT,
    };
    replay_lines(video->cache, &rows->tia, &replay);
    for (; rows->covered < rows->end; rows->covered++)
        picture->lines[rows->covered] = replayed.lines[rows->covered];
}

void video_end_skipping(Video *video) {
    video->frame_use = FRAME_KEPT;
    for (int side = 0; side < 2; side++)
        fill_in(video, &video->skipped[side], side);
}

/* Stored rows are shared, so a row of the front picture is changed by way of a copy. */
static void read_row(Video *video, const Raster *raster, uint32_t y, uint8_t *pixels) {
    assert(y < video->height);
    if ((int)y >= video->underneath.covered)
        fill_in(video, &video->underneath, raster->front);
    Ref result = video->pictures[raster->front].lines[y];
    memcpy(pixels, line_cache_pixels(video->cache, result), LINE_PIXELS);
}

static void write_row(Video *video, const Raster *raster, uint32_t y, const uint8_t *pixels) {
    video->pictures[raster->front].lines[y] = line_cache_store_pixels(video->cache, pixels);
}

void video_reset(Video *video, Raster *raster) {
    *raster = (Raster){.front = raster->front, .shifted = true};
    memset(video->pictures, 0, sizeof video->pictures);
    memset(video->skipped, 0, sizeof video->skipped);
}

static void go_to_line(Raster *raster, uint32_t line) {
    if (line > raster->line) {
        tia_pass_lines(&raster->tia.registers, line - raster->line);
        raster->line = line;
        raster->clock = 0;
    }
}

void video_start_frame(Raster *raster, uint32_t lines, bool colour_loss) {
    go_to_line(raster, lines);
    raster->tia.registers.colour_loss = colour_loss;
    for (int colour = 0; colour < COLOUR_REGISTERS; colour++)
        raster->tia.objects.colours[colour] &= TIA_VISIBLE_BITS[COLUBK];
    raster->line = raster->clock = 0;
    raster->front ^= 1;
    raster->shifted = false;
    raster->displacement = 0;
    raster->written.hmove_clock -= lines * LINE_CLOCKS;
}

void video_open_log(Video *video, const Raster *raster, Write *log) {
    video->underneath = video->skipped[raster->front];
    video->skipped[raster->front].covered = video->skipped[raster->front].end = 0;
    assert(video->height <= MOST_PICTURE_HEIGHT);
    video->unread = video->unfollowed = video->log_end = log;
    video->scanned = NULL;
    video->last_access = video->registers = 0;
    memset(video->read_cycles, 0, sizeof video->read_cycles);
    if (video->frame_use != FRAME_SKIPPED)
        replay_start_frame(video->miss_scores);
}

/* A delayed write on the line above the picture can carry the beam into the picture's first row. A
 * pending HMOVE blank then blacks out the start of that row, as in `move_beam`. This is visible
 * only if the frame ends there. */
static void blank_first_row(Video *video, const Raster *raster, Write write) {
    int clock = write_clock(&raster->tia, write) - LINE_CLOCKS;
    if (clock <= 0 || !raster->tia.registers.hmove_blank || raster->shifted || raster->displacement)
        return;
    uint8_t pixels[LINE_PIXELS];
    read_row(video, raster, 0, pixels);
    memset(pixels, 0, HBLANK_CLOCKS + HMOVE_BLANK_PIXELS - clock);
    write_row(video, raster, 0, pixels);
}

static void apply_offscreen(Video *video, Raster *raster, uint32_t cycle, Write write) {
    go_to_line(raster, line_of(cycle));
    cycle -= raster->line * LINE_CYCLES;
    write = cycle << WRITE_CYCLE_SHIFT | (uint16_t)write;
    if (raster->line + 1 == video->first_line)
        blank_first_row(video, raster, write);
    if (raster->stale_masks.objects)
        stale_masks_write(&raster->stale_masks, &raster->tia.registers, write);
    tia_apply(&raster->tia, write, video->cache->hmove_blanks);
}

/* Applies the logged writes above line `end`, which are all outside the picture. */
static void apply_offscreen_writes(Video *video, Raster *raster, uint32_t end) {
    const Write *write = video->unread;
    for (; write < video->log_end && line_of(write_cycle(*write)) < end; write++)
        apply_offscreen(video, raster, write_cycle(*write), *write);
    video->unread = write;
}

/* A line of a displaced frame lies across two rows. */
static int sweep_displaced(Video *video, Raster *raster, const Segment *segment, uint32_t y) {
    int64_t start = (int64_t)y * LINE_PIXELS + raster->displacement;
    int64_t x = (start % LINE_PIXELS + LINE_PIXELS) % LINE_PIXELS, top = (start - x) / LINE_PIXELS;
    uint8_t pixels[2 * LINE_PIXELS] = {0};
    for (int row = 0; row < 2; row++)
        if ((uint64_t)(top + row) < video->height)
            read_row(video, raster, (uint32_t)(top + row), pixels + row * LINE_PIXELS);
    int clock = video->cache->sweep.segment(&raster->tia, segment, pixels + x);
    for (int row = 0; row < 2; row++)
        if ((uint64_t)(top + row) < video->height)
            write_row(video, raster, (uint32_t)(top + row), pixels + row * LINE_PIXELS);
    return clock;
}

/* Sweeps a segment into a row of the front picture, without a cache lookup. */
static int sweep_row(Video *video, Raster *raster, const Segment *segment, uint32_t y) {
    LineCache *cache = video->cache;
    if (raster->displacement)
        return sweep_displaced(video, raster, segment, y);
    if (y >= video->height)
        return cache->sweep.segment(&raster->tia, segment, NULL);
    uint8_t pixels[LINE_PIXELS];
    read_row(video, raster, y, pixels);
    int clock = cache->sweep.segment(&raster->tia, segment, pixels);
    write_row(video, raster, y, pixels);
    return clock;
}

static StaleMasks *if_any(StaleMasks *masks) {
    return masks->objects ? masks : NULL;
}

static Segment current_segment(const Video *video, Raster *raster, int to, Write *writes) {
    return (Segment){
        .writes = writes,
        .count = gather_line(video->unread, raster->line, writes),
        .from = raster->clock,
        .to = to,
        .hmove_blanks = video->cache->hmove_blanks,
        .is_last = raster->line + 1 == end_line(video),
        .stale_masks = if_any(&raster->stale_masks),
    };
}

/* ALE also pauses the beam at each read, and before a player's reset. To make the sweep pause there
 * too, this merges in writes that do nothing. */
static void add_beam_stops(const Video *video, uint32_t line, Segment *segment, Write *merged) {
    const Write *write = segment->writes;
    int count = 0;
    for (int cycle = 1; cycle <= LINE_CYCLES; cycle++) {
        uint32_t in_frame = line * LINE_CYCLES + cycle;
        bool resets = write_cycle(*write) == cycle && write_register(*write) - RESP0 <= PLAYER1;
        if (resets || video->read_cycles[in_frame % READ_CYCLES] == in_frame)
            merged[count++] = make_write(cycle, WSYNC, 0);
        while (write_cycle(*write) <= cycle)
            merged[count++] = *write++;
    }
    assert(count <= MOST_LINE_WRITES + LINE_CYCLES);
    segment->writes = merged;
    segment->count = count;
}

static void sweep_current_line(Video *video, Raster *raster, int to) {
    Write writes[MOST_PADDED_WRITES], merged[MOST_LINE_WRITES + LINE_CYCLES];
    Segment segment = current_segment(video, raster, to, writes);
    video->unread += segment.count;
    if (to != WHOLE_LINE)
        add_beam_stops(video, raster->line, &segment, merged);
    uint32_t y = raster->line - (raster->shifted ? 0 : video->first_line);
    raster->clock = (uint8_t)sweep_row(video, raster, &segment, y);
    video->registers = 0;
}

static void enter_picture(Video *video, Raster *raster) {
    go_to_line(raster, video->first_line);
    Segment blank = {
        .writes = video->unread, .to = WHOLE_LINE, .stale_masks = if_any(&raster->stale_masks)};
    for (uint32_t y = 0; raster->shifted && y < video->first_line; y++)
        sweep_row(video, raster, &blank, y);
}

static void note_skipped(Video *video, const Raster *raster, const Replay *replay) {
    SkippedRows *rows = &video->skipped[raster->front];
    if (rows->covered >= rows->end || rows->end != replay->y) {
        fill_in(video, rows, raster->front);
        *rows = (SkippedRows){raster->tia, replay->log, .first = replay->y, .covered = replay->y};
    }
    rows->end = replay->end;
}

static void replay_until(Video *video, Raster *raster, uint32_t end) {
    Replay replay = {
        .log = video->unread,
        .registers = video->registers,
        .top = video->first_line,
        .y = (int)(raster->line - video->first_line),
        .end = (int)(end - video->first_line),
        .results = video->pictures[raster->front].lines,
        .previous = video->pictures[!raster->front].lines,
        .miss_scores = video->miss_scores,
        .frame_use = video->frame_use,
    };
    if (replay.y > video->underneath.covered)
        fill_in(video, &video->underneath, raster->front);
    if (replay.end > video->underneath.covered)
        video->underneath.covered = replay.end;
    if (replay.frame_use == FRAME_SKIPPED)
        note_skipped(video, raster, &replay);
    replay_lines(video->cache, &raster->tia, &replay);
    video->unread = replay.log;
    video->registers = replay.registers;
    raster->line = end;
}

/* Finishes the lines above `line`. If that is outside the picture, its writes are applied too. */
static void catch_up(Video *video, Raster *raster, uint32_t line) {
    assert(video->unread <= video->log_end);
    video->scanned = NULL;
    if (video->cache->follows_written) {
        written_follow(&raster->written, video->unfollowed, video->log_end);
        video->unfollowed = video->log_end;
    }
    for (int index = 0; index < WRITE_GROUP; index++)
        video->log_end[index] = END_OF_LOG;
    if (raster->line < video->first_line) {
        apply_offscreen_writes(video, raster, video->first_line);
        if (line >= video->first_line)
            enter_picture(video, raster);
    }
    while (raster->line < line && in_picture(video, raster->line)) {
        uint32_t cached_end = smaller(line, end_line(video) - 1);
        if (raster->line < cached_end && !raster->clock && !raster->shifted &&
            !raster->displacement && !raster->stale_masks.objects && video->cache->enabled) {
            replay_until(video, raster, cached_end);
        } else {
            sweep_current_line(video, raster, WHOLE_LINE);
            go_to_line(raster, raster->line + 1);
        }
    }
    if (raster->line >= end_line(video))
        apply_offscreen_writes(video, raster, UINT32_MAX);
    go_to_line(raster, line);
}

static int clock_in_line(const Raster *raster, uint32_t cycle) {
    return (int)(cycle - raster->line * LINE_CYCLES) * CYCLE_CLOCKS;
}

static unsigned register_bits(const Tia *tia, unsigned reg) {
    return tia->collisions >> 2 * reg & 3;
}

/* The unread writes can set a collision only if both of its objects may be on in them. Returns
 * whether that settles a register, and if so its `bits`. */
static bool is_settled(Video *video, const Tia *tia, unsigned reg, unsigned *bits) {
    if (!video->scanned) {
        video->scanned = video->unread;
        video->active = active_objects(&tia->registers);
    }
    video->active |= activated_objects(video->scanned, video->log_end);
    video->scanned = video->log_end;
    *bits = video->active & CHANGED_COLLISIONS ? 0 : register_bits(tia, reg);
    return !(possible_collisions(video->active) >> 2 * reg & 3 & ~*bits);
}

/* Some games read on every line, and most of those reads need no replay. The current line is swept
 * on a copy of the TIA, so that it can still go through the cache as a whole line later. */
unsigned video_collisions(Video *video, Raster *raster, unsigned reg, uint32_t cycle) {
    enum { MOST_SCANNED = 128 }; /* more writes than this are not worth a look */
    unsigned bits;
    const Write *first = video->scanned ? video->scanned : video->unread;
    if (video->log_end - first <= MOST_SCANNED && is_settled(video, &raster->tia, reg, &bits))
        return bits;
    catch_up(video, raster, line_of(cycle));
    int clock = clock_in_line(raster, cycle);
    if (!in_picture(video, raster->line))
        return register_bits(&raster->tia, reg);
    if (is_settled(video, &raster->tia, reg, &bits) || clock + RESET_OVERRUN <= HBLANK_CLOCKS)
        return bits;
    Write writes[MOST_PADDED_WRITES];
    Raster copy = *raster;
    Segment segment = current_segment(video, &copy, clock, writes);
    video->cache->sweep.segment(&copy.tia, &segment, NULL);
    return register_bits(&copy.tia, reg);
}

void video_flush(Video *video, Raster *raster) {
    uint32_t last = video->last_access;
    if (video->log_end > video->unread && (uint32_t)write_cycle(video->log_end[-1]) > last)
        last = write_cycle(video->log_end[-1]);
    if (!last)
        return;
    catch_up(video, raster, line_of(last));
    if (in_picture(video, raster->line))
        sweep_current_line(video, raster, clock_in_line(raster, last));
    video->last_access = 0;
}

/* A frame that goes on in another run has another log, so it is filled in now. The other picture's
 * log would not last until its turn either. */
void video_close_log(Video *video, const Raster *raster, bool frame_ended) {
    line_cache_store_drawn(video->cache);
    fill_in(video, &video->underneath, raster->front);
    for (int side = 0; side < 2 && !frame_ended; side++)
        fill_in(video, &video->skipped[side], side);
}

void video_write_late(Video *video, Raster *raster, uint32_t cycle, unsigned reg, uint8_t value) {
    video->last_access = cycle;
    video_flush(video, raster);
    if (video->cache->follows_written)
        written_note(&raster->written, cycle, reg, value);
    apply_offscreen(video, raster, cycle, make_write(0, reg, value & TIA_VISIBLE_BITS[reg]));
}

static int32_t pixels_drawn(const Video *video, const Raster *raster) {
    if (raster->line < video->first_line)
        return 0;
    uint32_t rows =
        smaller(raster->line, end_line(video)) - (raster->shifted ? 0 : video->first_line);
    uint32_t clock = in_picture(video, raster->line) ? smaller(raster->clock, LINE_CLOCKS) : 0;
    return (int32_t)(rows * LINE_PIXELS + clock - smaller(clock, HBLANK_CLOCKS));
}

void video_keep_next_pixel(const Video *video, const Raster *before, Raster *restored) {
    enum { FAR_BELOW = 2 * PICTURE_ROWS * LINE_PIXELS };
    int32_t next = before->displacement + pixels_drawn(video, before);
    restored->displacement = (next < FAR_BELOW ? next : FAR_BELOW) - pixels_drawn(video, restored);
}

void video_dim(Video *video, const Raster *raster, uint32_t cycle) {
    uint32_t line = cycle / LINE_CYCLES;
    for (uint32_t y = line - smaller(line, video->first_line); y < video->height; y++) {
        uint8_t pixels[LINE_PIXELS];
        read_row(video, raster, y, pixels);
        for (int x = 0; x < LINE_PIXELS; x++)
            pixels[x] = pixels[x] % 16 / 2;
        write_row(video, raster, y, pixels);
    }
}
