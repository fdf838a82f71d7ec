#include "video.h"

#include "../chips/tia_rules.h"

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

void video_reset(Video *video, Raster *raster) {
    *raster = (Raster){.front = raster->front, .shifted = true};
    memset(video->pictures, 0, sizeof video->pictures);
}

static void go_to_line(Raster *raster, uint32_t line) {
    if (line > raster->line) {
        tia_pass_lines(&raster->tia.look, line - raster->line);
        raster->line = line;
        raster->clock = 0;
    }
}

void video_start_frame(Raster *raster, uint32_t lines, bool tint) {
    go_to_line(raster, lines);
    raster->tia.look.tint = tint;
    raster->line = raster->clock = 0;
    raster->front ^= 1;
    raster->shifted = false;
}

void video_open_log(Video *video, Write *log) {
    video->unread = video->log_end = log;
    video->touched = video->look = 0;
    memset(video->glances, 0, sizeof video->glances);
    replay_start_frame(video->cache, video->novelty);
}

/* A write that shows late can take the beam from the line above into the picture's first row. A
 * waiting comb then blacks that out as `move_beam` says, which shows if the frame ends there. */
static void comb_first_row(Video *video, const Raster *raster, Write write) {
    int clock = write_clock(&raster->tia, write) - LINE_CLOCKS;
    if (clock <= 0 || !raster->tia.look.comb || raster->shifted)
        return;
    Ref *line = &video->pictures[raster->front].lines[0];
    uint8_t pixels[LINE_PIXELS];
    memcpy(pixels, lines_pixels(video->cache, *line), sizeof pixels);
    memset(pixels, 0, HIDDEN_CLOCKS + COMB_PIXELS - clock);
    *line = lines_literal(video->cache, pixels);
}

static void apply_unseen(Video *video, Raster *raster, uint32_t cycle, Write write) {
    go_to_line(raster, line_of(cycle));
    cycle -= raster->line * LINE_CYCLES;
    write = cycle << WRITE_CYCLE_SHIFT | (uint16_t)write;
    if (raster->line + 1 == video->first_line)
        comb_first_row(video, raster, write);
    tia_apply(&raster->tia, write, video->cache->combs);
}

/* Applies the logged writes above line `end`, which are all outside the picture. */
static void skim(Video *video, Raster *raster, uint32_t end) {
    const Write *write = video->unread;
    for (; write < video->log_end && line_of(write_cycle(*write)) < end; write++)
        apply_unseen(video, raster, write_cycle(*write), *write);
    video->unread = write;
}

/* Sweeps a stretch into a row of the front picture, without the cache. */
static int sweep_row(Video *video, Raster *raster, const Stretch *stretch, uint32_t y) {
    LineCache *cache = video->cache;
    if (y >= video->height)
        return cache->sweep(&raster->tia, stretch, NULL);
    Ref *line = &video->pictures[raster->front].lines[y];
    uint8_t pixels[LINE_PIXELS];
    memcpy(pixels, lines_pixels(cache, *line), sizeof pixels);
    int clock = cache->sweep(&raster->tia, stretch, pixels);
    *line = lines_literal(cache, pixels);
    return clock;
}

static Stretch open_stretch(const Video *video, const Raster *raster, int to, Write *writes) {
    return (Stretch){
        .writes = writes,
        .count = gather_line(video->unread, raster->line, writes),
        .from = raster->clock,
        .to = to,
        .combs = video->cache->combs,
        .is_last = raster->line + 1 == end_line(video),
    };
}

/* Puts a write that does nothing wherever else ALE stops the beam in the open line: at a read, and
 * before a player's reset takes it further. */
static void add_glances(const Video *video, uint32_t line, Stretch *stretch, Write *merged) {
    const Write *write = stretch->writes;
    int count = 0;
    for (int cycle = 1; cycle <= LINE_CYCLES; cycle++) {
        uint32_t in_frame = line * LINE_CYCLES + cycle;
        bool resets = write_cycle(*write) == cycle && write_register(*write) - RESP0 <= PLAYER1;
        if (resets || video->glances[in_frame % GLANCES] == in_frame)
            merged[count++] = make_write(cycle, WSYNC, 0);
        while (write_cycle(*write) <= cycle)
            merged[count++] = *write++;
    }
    stretch->writes = merged;
    stretch->count = count;
}

static void sweep_open_line(Video *video, Raster *raster, int to) {
    Write writes[MOST_LINE_WRITES + WRITE_GROUP], merged[MOST_LINE_WRITES + LINE_CYCLES];
    Stretch stretch = open_stretch(video, raster, to, writes);
    video->unread += stretch.count;
    if (to != WHOLE_LINE)
        add_glances(video, raster->line, &stretch, merged);
    uint32_t y = raster->line - (raster->shifted ? 0 : video->first_line);
    raster->clock = (uint8_t)sweep_row(video, raster, &stretch, y);
    video->look = 0;
}

static void enter_picture(Video *video, Raster *raster) {
    go_to_line(raster, video->first_line);
    Stretch blank = {.writes = video->unread, .to = WHOLE_LINE};
    for (uint32_t y = 0; raster->shifted && y < video->first_line; y++)
        sweep_row(video, raster, &blank, y);
}

static void replay_until(Video *video, Raster *raster, uint32_t end) {
    Replay replay = {
        .log = video->unread,
        .look = video->look,
        .top = video->first_line,
        .y = (int)(raster->line - video->first_line),
        .end = (int)(end - video->first_line),
        .outcomes = video->pictures[raster->front].lines,
        .guesses = video->pictures[!raster->front].lines,
        .novelty = video->novelty,
        .side = raster->front,
        .fate = video->fate,
    };
    replay_lines(video->cache, &raster->tia, &replay);
    video->unread = replay.log;
    video->look = replay.look;
    raster->line = end;
}

/* Finishes the lines above `line`. If that is outside the picture, its writes are applied too. */
static void catch_up(Video *video, Raster *raster, uint32_t line) {
    for (int index = 0; index < WRITE_GROUP; index++)
        video->log_end[index] = END_OF_LOG;
    if (raster->line < video->first_line) {
        skim(video, raster, video->first_line);
        if (line >= video->first_line)
            enter_picture(video, raster);
    }
    while (raster->line < line && in_picture(video, raster->line)) {
        uint32_t cached_end = smaller(line, end_line(video) - 1);
        if (raster->line < cached_end && !raster->clock && !raster->shifted) {
            replay_until(video, raster, cached_end);
        } else {
            sweep_open_line(video, raster, WHOLE_LINE);
            go_to_line(raster, raster->line + 1);
        }
    }
    if (raster->line >= end_line(video))
        skim(video, raster, UINT32_MAX);
    go_to_line(raster, line);
}

static int clock_in_line(const Raster *raster, uint32_t cycle) {
    return (int)(cycle - raster->line * LINE_CYCLES) * CYCLE_CLOCKS;
}

/* The objects that may be on at some time in the open line, and CHANGED_COLLISIONS if it clears. */
static unsigned busy_objects(const Video *video, const Look *look) {
    static const uint16_t woken[TIA_REGISTERS] = {
        [GRP0] = 1 << PLAYER0,   [GRP1] = 1 << PLAYER1, [ENAM0] = 1 << MISSILE0,
        [ENAM1] = 1 << MISSILE1, [ENABL] = 1 << BALL,   [PF0... PF2] = 1 << FIELD,
    };
    unsigned busy = (look->graphics[0] || look->old_graphics[0]) << PLAYER0 |
                    (look->graphics[1] || look->old_graphics[1]) << PLAYER1 |
                    (look->missiles[0] != 0) << MISSILE0 | (look->missiles[1] != 0) << MISSILE1 |
                    (look->ball || look->old_ball) << BALL |
                    (look->field[0] || look->field[1] || look->field[2]) << FIELD;
    for (const Write *write = video->unread; write < video->log_end; write++) {
        busy |= (uint8_t)*write ? woken[write_register(*write)] : 0;
        busy |= write_register(*write) == CXCLR ? CHANGED_COLLISIONS : 0;
    }
    return busy;
}

static unsigned register_bits(const Tia *tia, unsigned reg) {
    return tia->collisions >> 2 * reg & 3;
}

static bool open_line_matters(const Video *video, const Tia *tia, unsigned reg, int clock) {
    unsigned busy = busy_objects(video, &tia->look);
    if (busy & CHANGED_COLLISIONS)
        return true;
    for (int bit = 0; bit < 2 && clock + RESET_OVERRUN > HIDDEN_CLOCKS; bit++) {
        const uint8_t *pair = COLLIDING[2 * reg + bit];
        if (!(register_bits(tia, reg) >> bit & 1) && busy >> pair[0] & busy >> pair[1] & 1)
            return true;
    }
    return false;
}

/* The open line is swept on a copy, so that the cache can still take it whole. */
unsigned video_collisions(Video *video, Raster *raster, unsigned reg, uint32_t cycle) {
    catch_up(video, raster, line_of(cycle));
    int clock = clock_in_line(raster, cycle);
    if (!in_picture(video, raster->line) || !open_line_matters(video, &raster->tia, reg, clock))
        return register_bits(&raster->tia, reg);
    Write writes[MOST_LINE_WRITES + WRITE_GROUP];
    Stretch stretch = open_stretch(video, raster, clock, writes);
    Tia tia = raster->tia;
    video->cache->sweep(&tia, &stretch, NULL);
    return register_bits(&tia, reg);
}

void video_settle(Video *video, Raster *raster) {
    uint32_t last = video->touched;
    if (video->log_end > video->unread && (uint32_t)write_cycle(video->log_end[-1]) > last)
        last = write_cycle(video->log_end[-1]);
    if (!last)
        return;
    catch_up(video, raster, line_of(last));
    if (in_picture(video, raster->line))
        sweep_open_line(video, raster, clock_in_line(raster, last));
    video->touched = 0;
}

void video_write_late(Video *video, Raster *raster, uint32_t cycle, unsigned reg, uint8_t value) {
    video->touched = cycle;
    video_settle(video, raster);
    apply_unseen(video, raster, cycle, make_write(0, reg, value));
}

void video_dim(Video *video, const Raster *raster, uint32_t cycle) {
    uint32_t line = cycle / LINE_CYCLES;
    Ref *lines = video->pictures[raster->front].lines;
    for (uint32_t y = line - smaller(line, video->first_line); y < video->height; y++) {
        const uint8_t *bright = lines_pixels(video->cache, lines[y]);
        uint8_t dim[LINE_PIXELS];
        for (int x = 0; x < LINE_PIXELS; x++)
            dim[x] = bright[x] % 16 / 2;
        lines[y] = lines_literal(video->cache, dim);
    }
}
