/* The sweep, which is compiled once for each instruction set.
 *
 * Each object has a mask of the pixels that it covers on this line, and each colour register has a
 * row with its value at every pixel. Together these are the planes. A write updates the planes that
 * it affects, from the beam to the end of the line. After the last write, the collisions and the
 * pixels are computed from the planes.
 *
 * The including file defines KERNEL and ENTRY, the attributes of its functions, and these steps:
 *   overlap     returns whether two masks share a pixel
 *   paint_lane  paints 32 pixels: the background, then each layer's colour where its bits are set
 */

typedef struct {
    Mask objects[OBJECTS];
    Mask vblank, scored, in_front;
    uint8_t colours[COLOUR_REGISTERS]
                   [2 * LINE_PIXELS]; /* with room to fill a whole line from any pixel */
} Planes;

typedef struct {
    int clock;
    int blanked_to;                   /* not zero if this line has an HMOVE blank */
    int overdraw_to, overdraw_colour; /* see `note_overdraw` */
    StaleMasks *stale_masks;
} Beam;

KERNEL int pixel_at(int clock) {
    return clock < HBLANK_CLOCKS ? 0 : clock > LINE_CLOCKS ? LINE_PIXELS : clock - HBLANK_CLOCKS;
}

KERNEL uint32_t rotated(uint32_t pattern, unsigned by) {
    return pattern << by % LANE_PIXELS | pattern >> -by % LANE_PIXELS;
}

/* The pattern of a missile or ball whose width is in bits 4 and 5 of `size`. */
KERNEL uint32_t dot_pattern(unsigned size) {
    static const uint32_t patterns[] = {0x01010101, 0x03030303, 0x0f0f0f0f, 0xffffffff};
    return patterns[size >> 4 & 3];
}

KERNEL const Mask *player_coverage(const Tia *tia, int side) {
    const TiaRegisters *registers = &tia->registers;
    return &sweep_tables.coverage[registers->first_copy_hidden[side] & 1]
                                 [registers->nusiz[side] & COPY_BITS][tia->objects.x[side]];
}

KERNEL void object_mask(const Tia *tia, Object object, Mask *mask) {
    const SweepTables *tables = &sweep_tables;
    const TiaRegisters *registers = &tia->registers;
    int side = object % 2;
    unsigned size = registers->nusiz[side], scale = tables->scales[size & COPY_BITS];
    unsigned position = object == PLAYFIELD ? 0 : tia->objects.x[object];
    assert(position < LINE_PIXELS);
    if (object == PLAYFIELD) {
        const Mask(*playfields)[256] = tables->playfields[registers->playfield_reflected & 1];
        *mask = playfields[0][registers->playfield[0]] | playfields[1][registers->playfield[1]] |
                playfields[2][registers->playfield[2]];
    } else if (!object_enabled(registers, object)) {
        *mask = (Mask){0};
    } else if (object == BALL) {
        *mask =
            tables->coverage[0][0][position] & rotated(dot_pattern(registers->ctrlpf), position);
    } else if (object >= MISSILE0) {
        unsigned shape = side == 0 ? registers->star_shape : STAR_PLAIN;
        uint32_t pattern = shape == STAR_HIDDEN ? 0 : dot_pattern(size | (shape == STAR_WIDE) << 4);
        *mask = tables->coverage[0][scale ? 0 : size & COPY_BITS][position] &
                rotated(pattern, position);
    } else {
        uint32_t pattern = tables->patterns[scale][registers->player_reflected[side] != 0]
                                           [player_graphic(registers, side)];
        *mask = *player_coverage(tia, side) & rotated(pattern, position);
    }
}

/* Replaces a plane from pixel `x` on. With `fresh`, the plane has no value yet, and all of it is
 * set. */
KERNEL void splice(Mask *plane, const Mask *with, int x, bool fresh) {
    *plane = fresh ? *with : *plane ^ ((*plane ^ *with) & sweep_tables.from[x]);
}

KERNEL void splice_flag(Mask *plane, bool set, int x, bool fresh) {
    splice(plane, &sweep_tables.from[set ? 0 : LINE_PIXELS], x, fresh);
}

/* Priority overrides score colours, except in ALE while the playfield is the only object on. */
KERNEL void update_modes(Planes *planes, const TiaRegisters *registers, int x, bool fresh) {
    bool scored = registers->ctrlpf & SCORE_BIT, in_front = registers->ctrlpf & PRIORITY_BIT;
    if (scored && in_front) {
        scored = !enabled_objects(registers);
        in_front = !scored;
    }
    splice_flag(&planes->scored, scored, x, fresh);
    splice_flag(&planes->in_front, in_front, x, fresh);
}

KERNEL void update_objects(Planes *planes, const Tia *tia, const StaleMasks *stale,
                           unsigned changed, int x, bool fresh) {
#pragma GCC unroll 6
    for (int object = 0; object < OBJECTS; object++)
        if (changed >> object & 1) {
            Mask mask;
            Tia room;
            object_mask(as_drawn(tia, stale, object, &room), object, &mask);
            splice(&planes->objects[object], &mask, x, fresh);
        }
    if (changed & CHANGED_VBLANK)
        splice_flag(&planes->vblank, tia->registers.vblank, x, fresh);
}

KERNEL void update_colour(Planes *planes, const Tia *tia, ColourRegister colour, int x) {
    typedef uint8_t Lane __attribute__((vector_size(LANE_PIXELS)));
    Lane lane_of_colour =
        (Lane){0} + (uint8_t)(tia->objects.colours[colour] ^ tia->registers.colour_loss);
#pragma GCC unroll 5
    for (int lane = 0; lane < USED_LANES; lane++)
        memcpy(planes->colours[colour] + x + lane * LANE_PIXELS, &lane_of_colour,
               sizeof lane_of_colour);
}

KERNEL uint32_t find_collisions(const Planes *planes, int from, int to) {
    Mask counted = sweep_tables.from[from] & ~sweep_tables.from[to] & ~planes->vblank;
    Mask covered = planes->objects[0], covered_twice = {0};
#pragma GCC unroll 5
    for (int object = 1; object < OBJECTS; object++) {
        covered_twice |= covered & planes->objects[object];
        covered |= planes->objects[object];
    }
    if (!overlap(&covered_twice, &counted))
        return 0;
    uint32_t found = 0;
#pragma GCC unroll 16
    for (int bit = 0; bit < 2 * COLLISION_REGISTERS; bit++) {
        Mask one = planes->objects[COLLIDING[bit][0]] & counted;
        if (COLLIDING[bit][0] != COLLIDING[bit][1])
            found |= (uint32_t)overlap(&one, &planes->objects[COLLIDING[bit][1]]) << bit;
    }
    return found;
}

KERNEL void paint_line(const Planes *planes, bool hmove_blanked, uint8_t *row) {
    const Mask *objects = planes->objects, right = sweep_tables.from[LINE_PIXELS / 2];
    Mask playfield = objects[PLAYFIELD] | objects[BALL],
         scored = objects[PLAYFIELD] & planes->scored;
    Mask behind = ~(playfield & planes->in_front);
    Mask first = (objects[PLAYER0] | objects[MISSILE0] | (scored & ~right)) & behind;
    Mask second = (objects[PLAYER1] | objects[MISSILE1] | (scored & right)) & behind;
    Mask black = planes->vblank | ~sweep_tables.from[hmove_blanked ? HMOVE_BLANK_PIXELS : 0];
#pragma GCC unroll 5
    for (int lane = 0; lane < USED_LANES; lane++) {
        uint32_t layers[COLOUR_REGISTERS] = {first[lane], second[lane], playfield[lane],
                                             black[lane]};
        paint_lane(planes->colours, lane * LANE_PIXELS, layers, row);
    }
}

/* When few objects are enabled, ALE draws an empty group of four pixels at once, even if that goes
 * past the beam. The extra pixels stay in the picture if the frame stops there. This function notes
 * what ALE would overdraw when the beam moves to pixel `x`. */
KERNEL void note_overdraw(const Tia *tia, Beam *beam, int x) {
    enum { GROUP = 4, P0 = 1 << PLAYER0, P1 = 1 << PLAYER1, M0 = 1 << MISSILE0 };
    enum { M1 = 1 << MISSILE1, BL = 1 << BALL };
    const TiaRegisters *registers = &tia->registers;
    int group = x - x % GROUP;
    if (group == x || group < pixel_at(beam->clock) || registers->vblank)
        return;
    unsigned on = enabled_objects(registers);
    bool scores = registers->ctrlpf & SCORE_BIT;
    bool grouped = playfield_enabled(registers)
                       ? !on || (!scores && (on == P0 || on == P1 || on == BL))
                       : __builtin_popcount(on) == 1 || on == (P0 | P1) || on == (M0 | M1) ||
                             on == (BL | M0) || on == (BL | M1) || on == (BL | P1);
    Mask pixels = sweep_tables.from[group] & ~sweep_tables.from[group + GROUP], mask;
    for (int object = 0; object < MOVABLE_OBJECTS; object++) {
        Tia room;
        const Tia *drawn = as_drawn(tia, beam->stale_masks, object, &room);
        object_mask(drawn, object, &mask);
        if (on >> object & 1 &&
            overlap(&pixels, object < 2 ? player_coverage(drawn, object) : &mask))
            return;
    }
    if (!grouped)
        return;
    object_mask(tia, PLAYFIELD, &mask);
    ColourRegister colour = !overlap(&pixels, &mask) ? COLOUR_BACKGROUND
                            : !scores                ? COLOUR_PLAYFIELD
                                                     : COLOUR_PLAYER0 + (group >= LINE_PIXELS / 2);
    beam->overdraw_to = group + GROUP;
    beam->overdraw_colour = tia->objects.colours[colour] ^ registers->colour_loss;
}

KERNEL void move_beam(Tia *tia, Beam *beam, int clock, const Segment *segment, bool overdraws) {
    enum { HMOVE_BLANK_END = HBLANK_CLOCKS + HMOVE_BLANK_PIXELS };
    if (clock > LINE_CLOCKS && segment->is_last)
        clock = LINE_CLOCKS;
    if (clock <= beam->clock)
        return;
    if (overdraws)
        note_overdraw(tia, beam, pixel_at(clock));
    if (beam->clock < HMOVE_BLANK_END && tia->registers.hmove_blank) {
        /* Within the horizontal blank, ALE blacks out one pixel for each clock that is left until
         * the HMOVE blank ends. */
        if (!beam->blanked_to)
            beam->blanked_to = clock < HBLANK_CLOCKS ? HMOVE_BLANK_END - clock : HMOVE_BLANK_PIXELS;
        tia->registers.hmove_blank = clock < HMOVE_BLANK_END;
    }
    if (clock > LINE_CLOCKS && beam->clock <= LINE_CLOCKS) {
        tia_close_line(tia);
        if (beam->stale_masks)
            stale_masks_close_line(beam->stale_masks, &tia->registers);
    }
    beam->clock = clock;
}

KERNEL unsigned apply_write(Tia *tia, const Beam *beam, Write write, const Segment *segment) {
    if (beam->stale_masks)
        stale_masks_write(beam->stale_masks, &tia->registers, write);
    return tia_apply(tia, write, segment->hmove_blanks);
}

/* Paints only the pixels that the beam has passed, and those that ALE draws ahead of it. */
KERNEL void paint_part(const Planes *planes, const Beam *beam, int from, uint8_t *row) {
    uint8_t whole[LINE_PIXELS];
    int to = pixel_at(beam->clock);
    paint_line(planes, beam->blanked_to, whole);
    memcpy(row + from, whole + from, to - from);
    if (beam->blanked_to > to)
        memset(row + to, 0, beam->blanked_to - to);
    if (beam->overdraw_to > to && (!beam->blanked_to || to >= HMOVE_BLANK_PIXELS))
        memset(row + to, beam->overdraw_colour, beam->overdraw_to - to);
}

KERNEL void update_colours_and_modes(Planes *planes, const Tia *tia, Write write, unsigned changed,
                                     int x) {
    enum { BOTH_MODES = SCORE_BIT | PRIORITY_BIT };
    if (changed & CHANGED_COLOUR)
        update_colour(planes, tia, write_register(write) - COLUP0, x);
    else if (changed & CHANGED_VBLANK || (tia->registers.ctrlpf & BOTH_MODES) == BOTH_MODES)
        update_modes(planes, &tia->registers, x, false);
}

/* Each call passes constants, so the compiler makes a version without the work that it skips. */
KERNEL int sweep(Tia *tia, const Segment *segment, uint8_t *row, bool draws, bool partly) {
    const Write *write = segment->writes, *end = write + segment->count;
    Beam beam = {.clock = segment->from, .stale_masks = partly ? segment->stale_masks : NULL};
    int clock, counted_from = pixel_at(segment->from);
    for (; write < end && (clock = write_clock(tia, *write)) <= HBLANK_CLOCKS; write++) {
        move_beam(tia, &beam, clock, segment, false);
        apply_write(tia, &beam, *write, segment);
    }
    Planes planes;
    update_objects(&planes, tia, beam.stale_masks, ~0u, 0, true);
    if (draws) {
        update_modes(&planes, &tia->registers, 0, true);
        for (int colour = 0; colour < COLOUR_REGISTERS; colour++)
            update_colour(&planes, tia, colour, 0);
    }
    for (; write < end; write++) {
        move_beam(tia, &beam, write_clock(tia, *write), segment, partly);
        int x = pixel_at(beam.clock);
        unsigned changed = apply_write(tia, &beam, *write, segment);
        update_objects(&planes, tia, beam.stale_masks, changed, x, false);
        if (draws)
            update_colours_and_modes(&planes, tia, *write, changed, x);
        if (changed & CHANGED_COLLISIONS)
            counted_from = x;
    }
    move_beam(tia, &beam, segment->to, segment, partly);
    tia->collisions |= find_collisions(&planes, counted_from, pixel_at(beam.clock));
    if (partly)
        paint_part(&planes, &beam, pixel_at(segment->from), row);
    else if (draws)
        paint_line(&planes, beam.blanked_to, row);
    return beam.clock;
}

ENTRY int sweep_segment(Tia *tia, const Segment *segment, uint8_t *row) {
    assert(segment->from >= 0 && segment->from <= LINE_CLOCKS + RESET_OVERRUN);
    if (!row && !segment->stale_masks)
        return sweep(tia, segment, NULL, false, false);
    if (segment->from == 0 && segment->to == WHOLE_LINE && !segment->stale_masks)
        return sweep(tia, segment, row, true, false);
    uint8_t unwanted[LINE_PIXELS];
    return sweep(tia, segment, row ? row : unwanted, true, true);
}

ENTRY void sweep_line(Tia *restrict tia, const Write *restrict writes, int count, bool hmove_blanks,
                      uint8_t *restrict row) {
    const Segment line = {writes, count, .to = WHOLE_LINE, .hmove_blanks = hmove_blanks};
    if (row)
        sweep(tia, &line, row, true, false);
    else
        sweep(tia, &line, NULL, false, false);
    tia_pass_lines(&tia->registers, 1);
}
