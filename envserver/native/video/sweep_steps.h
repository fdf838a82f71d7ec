/* The sweep, compiled once for each instruction set.
 *
 * Each object has a mask of the pixels that it covers on this line, and each ink a row of colours.
 * A write redoes those that it changes from the beam onward. Collisions and pixels come at the end.
 *
 * The including file defines KERNEL, the attributes of its functions, and these steps:
 *   overlap     whether two masks share a pixel
 *   paint_lane  32 pixels: the background, under each layer's ink where its bits are set */

typedef struct {
    Mask objects[OBJECTS];
    Mask dark, scored, in_front;
    uint8_t inks[INKS][2 * LINE_PIXELS]; /* with room to fill a whole line from any pixel */
} Planes;

typedef struct {
    int clock;
    int combed_to;           /* not zero if the comb has touched this line */
    int spill_to, spill_ink; /* see `note_spill` */
} Beam;

KERNEL int pixel_at(int clock) {
    return clock < HIDDEN_CLOCKS ? 0 : clock > LINE_CLOCKS ? LINE_PIXELS : clock - HIDDEN_CLOCKS;
}

KERNEL uint32_t rotated(uint32_t pattern, unsigned by) {
    return pattern << by % LANE_PIXELS | pattern >> -by % LANE_PIXELS;
}

/* The pattern of a missile or ball whose width is in bits 4 and 5 of `size`. */
KERNEL uint32_t dot_pattern(unsigned size) {
    static const uint32_t patterns[] = {0x01010101, 0x03030303, 0x0f0f0f0f, 0xffffffff};
    return patterns[size >> 4 & 3];
}

KERNEL const Mask *player_cover(const Tia *tia, int side) {
    const Look *look = &tia->look;
    return &sweep_tables.covers[look->first_copy_hidden[side] & 1][look->sizes[side] & COPY_BITS]
                               [tia->places.at[side]];
}

KERNEL void shape_object(const Tia *tia, Object object, Mask *mask) {
    const SweepTables *tables = &sweep_tables;
    const Look *look = &tia->look;
    int side = object % 2;
    unsigned size = look->sizes[side], zoom = tables->zooms[size & COPY_BITS];
    unsigned place = tia->places.at[object];
    if (object == FIELD) {
        const Mask(*fields)[256] = tables->fields[look->mirrored & 1];
        *mask = fields[0][look->field[0]] | fields[1][look->field[1]] | fields[2][look->field[2]];
    } else if (!mover_on(look, object)) {
        *mask = (Mask){0};
    } else if (object == BALL) {
        *mask = tables->covers[0][0][place] & rotated(dot_pattern(look->control), place);
    } else if (object >= MISSILE0) {
        unsigned shape = side == 0 ? look->star_shape : STAR_PLAIN;
        uint32_t pattern = shape == STAR_HIDDEN ? 0 : dot_pattern(size | (shape == STAR_WIDE) << 4);
        *mask = tables->covers[0][zoom ? 0 : size & COPY_BITS][place] & rotated(pattern, place);
    } else {
        uint32_t pattern =
            tables->patterns[zoom][look->reflected[side] != 0][player_graphic(look, side)];
        *mask = *player_cover(tia, side) & rotated(pattern, place);
    }
}

/* Replaces a plane from pixel `x` on. A line's first call for each plane says `fresh`. */
KERNEL void splice(Mask *plane, const Mask *with, int x, bool fresh) {
    *plane = fresh ? *with : *plane ^ ((*plane ^ *with) & sweep_tables.from[x]);
}

KERNEL void splice_flag(Mask *plane, bool set, int x, bool fresh) {
    splice(plane, &sweep_tables.from[set ? 0 : LINE_PIXELS], x, fresh);
}

/* Priority overrides score colours, except in ALE while the playfield is the only object on. */
KERNEL void redo_modes(Planes *planes, const Look *look, int x, bool fresh) {
    bool scored = look->control & SCORE_BIT, in_front = look->control & PRIORITY_BIT;
    if (scored && in_front) {
        scored = !movers_on(look);
        in_front = !scored;
    }
    splice_flag(&planes->scored, scored, x, fresh);
    splice_flag(&planes->in_front, in_front, x, fresh);
}

KERNEL void redo_objects(Planes *planes, const Tia *tia, unsigned changed, int x, bool fresh) {
#pragma GCC unroll 6
    for (int object = 0; object < OBJECTS; object++)
        if (changed >> object & 1) {
            Mask mask;
            shape_object(tia, object, &mask);
            splice(&planes->objects[object], &mask, x, fresh);
        }
    if (changed & CHANGED_DARK)
        splice_flag(&planes->dark, tia->look.dark, x, fresh);
}

KERNEL void redo_ink(Planes *planes, const Look *look, Ink ink, int x) {
    typedef uint8_t Lane __attribute__((vector_size(LANE_PIXELS)));
    Lane colour = (Lane){0} + (uint8_t)(look->inks[ink] | look->tint);
#pragma GCC unroll 5
    for (int lane = 0; lane < USED_LANES; lane++)
        memcpy(planes->inks[ink] + x + lane * LANE_PIXELS, &colour, sizeof colour);
}

KERNEL uint32_t find_collisions(const Planes *planes, int from, int to) {
    Mask counted = sweep_tables.from[from] & ~sweep_tables.from[to] & ~planes->dark;
    Mask covered = planes->objects[0], crowded = {0};
#pragma GCC unroll 5
    for (int object = 1; object < OBJECTS; object++) {
        crowded |= covered & planes->objects[object];
        covered |= planes->objects[object];
    }
    if (!overlap(&crowded, &counted))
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

KERNEL void paint_line(const Planes *planes, bool combed, uint8_t *row) {
    const Mask *objects = planes->objects, right = sweep_tables.from[LINE_PIXELS / 2];
    Mask field = objects[FIELD] | objects[BALL], scored = objects[FIELD] & planes->scored;
    Mask behind = ~(field & planes->in_front);
    Mask first = (objects[PLAYER0] | objects[MISSILE0] | (scored & ~right)) & behind;
    Mask second = (objects[PLAYER1] | objects[MISSILE1] | (scored & right)) & behind;
    Mask dark = planes->dark | ~sweep_tables.from[combed ? COMB_PIXELS : 0];
#pragma GCC unroll 5
    for (int lane = 0; lane < USED_LANES; lane++) {
        uint32_t layers[INKS] = {first[lane], second[lane], field[lane], dark[lane]};
        paint_lane(planes->inks, lane * LANE_PIXELS, layers, row);
    }
}

/* ALE draws an empty group of four pixels at once when few objects are on, even past the beam. The
 * excess stays in the picture if the frame stops there. This notes it for the pixels up to `x`. */
KERNEL void note_spill(const Tia *tia, Beam *beam, int x) {
    enum { GROUP = 4, P0 = 1 << PLAYER0, P1 = 1 << PLAYER1, M0 = 1 << MISSILE0 };
    enum { M1 = 1 << MISSILE1, BL = 1 << BALL };
    const Look *look = &tia->look;
    int group = x - x % GROUP;
    if (group == x || group < pixel_at(beam->clock) || look->dark)
        return;
    unsigned on = movers_on(look);
    bool has_field = look->field[0] | look->field[1] | look->field[2];
    bool scores = look->control & SCORE_BIT;
    bool grouped = has_field ? !on || (!scores && (on == P0 || on == P1 || on == BL))
                             : __builtin_popcount(on) == 1 || on == (P0 | P1) || on == (M0 | M1) ||
                                   on == (BL | M0) || on == (BL | M1) || on == (BL | P1);
    Mask pixels = sweep_tables.from[group] & ~sweep_tables.from[group + GROUP], mask;
    for (int object = 0; object < MOVERS; object++) {
        shape_object(tia, object, &mask);
        if (on >> object & 1 && overlap(&pixels, object < 2 ? player_cover(tia, object) : &mask))
            return;
    }
    if (!grouped)
        return;
    shape_object(tia, FIELD, &mask);
    Ink ink = !overlap(&pixels, &mask) ? INK_BACKGROUND
              : !scores                ? INK_FIELD
                                       : INK_PLAYER0 + (group >= LINE_PIXELS / 2);
    beam->spill_to = group + GROUP;
    beam->spill_ink = look->inks[ink] | look->tint;
}

KERNEL void move_beam(Tia *tia, Beam *beam, int clock, const Stretch *stretch, bool spills) {
    enum { COMB_END = HIDDEN_CLOCKS + COMB_PIXELS };
    if (clock > LINE_CLOCKS && stretch->is_last)
        clock = LINE_CLOCKS;
    if (clock <= beam->clock)
        return;
    if (spills)
        note_spill(tia, beam, pixel_at(clock));
    if (beam->clock < COMB_END && tia->look.comb) {
        /* In the hidden part of a line, ALE blacks out a pixel for every clock to the comb's end.
         */
        if (!beam->combed_to)
            beam->combed_to = clock < HIDDEN_CLOCKS ? COMB_END - clock : COMB_PIXELS;
        tia->look.comb = clock < COMB_END;
    }
    if (clock > LINE_CLOCKS && beam->clock <= LINE_CLOCKS)
        tia_close_line(tia);
    beam->clock = clock;
}

KERNEL void paint_part(const Planes *planes, const Beam *beam, int from, uint8_t *row) {
    uint8_t whole[LINE_PIXELS];
    int to = pixel_at(beam->clock);
    paint_line(planes, beam->combed_to, whole);
    memcpy(row + from, whole + from, to - from);
    if (beam->combed_to > to)
        memset(row + to, 0, beam->combed_to - to);
    if (beam->spill_to > to && (!beam->combed_to || to >= COMB_PIXELS))
        memset(row + to, beam->spill_ink, beam->spill_to - to);
}

KERNEL void redo_colours(Planes *planes, const Look *look, Write write, unsigned changed, int x) {
    enum { BOTH_MODES = SCORE_BIT | PRIORITY_BIT };
    if (changed & CHANGED_INK)
        redo_ink(planes, look, write_register(write) - COLUP0, x);
    else if (changed & CHANGED_DARK || (look->control & BOTH_MODES) == BOTH_MODES)
        redo_modes(planes, look, x, false);
}

KERNEL int sweep_stretch(Tia *tia, const Stretch *stretch, uint8_t *row, bool draws, bool partly) {
    const Write *write = stretch->writes, *end = write + stretch->count;
    Beam beam = {.clock = stretch->from};
    int clock, counted_from = pixel_at(stretch->from);
    for (; write < end && (clock = write_clock(tia, *write)) <= HIDDEN_CLOCKS; write++) {
        move_beam(tia, &beam, clock, stretch, false);
        tia_apply(tia, *write, stretch->combs);
    }
    Planes planes;
    redo_objects(&planes, tia, ~0u, 0, true);
    if (draws) {
        redo_modes(&planes, &tia->look, 0, true);
        for (int ink = 0; ink < INKS; ink++)
            redo_ink(&planes, &tia->look, ink, 0);
    }
    for (; write < end; write++) {
        move_beam(tia, &beam, write_clock(tia, *write), stretch, partly);
        int x = pixel_at(beam.clock);
        unsigned changed = tia_apply(tia, *write, stretch->combs);
        redo_objects(&planes, tia, changed, x, false);
        if (draws)
            redo_colours(&planes, &tia->look, *write, changed, x);
        if (changed & CHANGED_COLLISIONS)
            counted_from = x;
    }
    move_beam(tia, &beam, stretch->to, stretch, partly);
    tia->collisions |= find_collisions(&planes, counted_from, pixel_at(beam.clock));
    if (partly)
        paint_part(&planes, &beam, pixel_at(stretch->from), row);
    else if (draws)
        paint_line(&planes, beam.combed_to, row);
    return beam.clock;
}

KERNEL int sweep(Tia *tia, const Stretch *stretch, uint8_t *row) {
    if (!row)
        return sweep_stretch(tia, stretch, NULL, false, false);
    if (stretch->from == 0 && stretch->to == WHOLE_LINE)
        return sweep_stretch(tia, stretch, row, true, false);
    return sweep_stretch(tia, stretch, row, true, true);
}
