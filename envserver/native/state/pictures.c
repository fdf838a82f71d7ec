#include "pictures.h"

#include "patch.h"

enum { NO_BASE = -1 };
static const int BASES[MOST_PICTURES] = {NO_BASE, 0, 0, 1};

/* A code is a byte with its kind in the top two bits, and a number below. */
typedef enum { AS_BASE, AS_ABOVE, AS_EARLIER, PATCHED } Kind;
enum { NUMBER_BITS = 6, MOST_NUMBER = (1 << NUMBER_BITS) - 1, INDEX_SLOTS = 1024 };

static const uint8_t BLACK[LINE_PIXELS];

typedef struct {
    const uint8_t *rows[MOST_PICTURES][PICTURE_ROWS];
} Rows;

static const uint8_t *base_row(const Rows *rows, int index, uint32_t y) {
    return BASES[index] == NO_BASE ? BLACK : rows->rows[BASES[index]][y];
}

/* What a new row is a patch of: the same row of the base, or else the row above. */
static const uint8_t *row_to_patch(const Rows *rows, int index, uint32_t y) {
    return BASES[index] == NO_BASE && y ? rows->rows[index][y - 1] : base_row(rows, index, y);
}

static bool same_row(const uint8_t *one, const uint8_t *other) {
    return one == other || !memcmp(one, other, LINE_PIXELS);
}

/* `known` finds the rows that have been written in full by their hash. Zero is none. */
static uint8_t *write_new_row(uint8_t *out, const Rows *rows, int index, uint32_t y,
                              uint16_t *known) {
    const uint8_t *row = rows->rows[index][y];
    uint16_t *slot = &known[hash_bytes(0, row, LINE_PIXELS) % INDEX_SLOTS];
    unsigned picture = (*slot - 1u) / PICTURE_ROWS, earlier = (*slot - 1u) % PICTURE_ROWS;
    if (*slot && same_row(row, rows->rows[picture][earlier])) {
        *out++ = (uint8_t)(AS_EARLIER << NUMBER_BITS | picture);
        *out++ = (uint8_t)earlier;
        return out;
    }
    *slot = (uint16_t)(index * PICTURE_ROWS + y + 1);
    *out++ = PATCHED << NUMBER_BITS;
    return patch_write(out, row_to_patch(rows, index, y), row, LINE_PIXELS, LINE_PIXELS);
}

uint8_t *pictures_write(uint8_t *out, PictureList list) {
    LineCache *cache = list.cache;
    uint32_t height = list.height;
    uint16_t known[INDEX_SLOTS] = {0};
    Rows rows;
    for (int index = 0; index < list.count; index++) {
        const Ref *lines = list.pictures[index]->lines;
        const Ref *base = BASES[index] == NO_BASE ? NULL : list.pictures[BASES[index]]->lines;
        for (uint32_t y = 0; y < height; y++)
            if (!base || lines[y] != base[y])
                __builtin_prefetch(line_cache_at(cache, lines[y]));
        for (uint32_t y = 0; y < height; y++) {
            bool shared = base && lines[y] == base[y];
            const uint8_t *row = rows.rows[index][y] =
                shared ? base_row(&rows, index, y) : line_cache_pixels(cache, lines[y]);
            for (int x = 0; !shared && x < LINE_PIXELS; x += CACHE_LINE)
                __builtin_prefetch(row + x);
        }
        uint8_t *run = NULL; /* the last code, if it may stand for more rows */
        for (uint32_t y = 0; y < height; y++) {
            prefetcher_step(&cache->prefetcher);
            const uint8_t *row = rows.rows[index][y];
            Kind kind = same_row(row, base_row(&rows, index, y))      ? AS_BASE
                        : y && same_row(row, rows.rows[index][y - 1]) ? AS_ABOVE
                                                                      : PATCHED;
            if (kind == PATCHED) {
                out = write_new_row(out, &rows, index, y, known);
                run = NULL;
            } else if (run && *run >> NUMBER_BITS == kind && (*run & MOST_NUMBER) < MOST_NUMBER) {
                ++*run;
            } else {
                *(run = out++) = (uint8_t)(kind << NUMBER_BITS);
            }
        }
    }
    return out;
}

/* A line of the cache is also the replay's guess for its row, and mere pixels are none. So a
 * console keeps each line that already shows the right pixels. */
static void keep_guesses(LineCache *cache, Picture *picture, const Picture *loaded,
                         uint32_t height) {
    for (uint32_t y = 0; y < height; y++)
        __builtin_prefetch(line_cache_at(cache, picture->lines[y]));
    for (uint32_t y = 0; y < height; y++) {
        Ref row = ((const LineResult *)line_cache_at(cache, picture->lines[y]))->row;
        if (row != line_cache_row(cache, loaded->lines[y]))
            picture->lines[y] = loaded->lines[y];
    }
}

static Ref read_row(Reader *in, uint8_t code, LineCache *cache, const Picture *loaded, int index,
                    uint32_t y) {
    Ref base = BASES[index] == NO_BASE ? 0 : loaded[BASES[index]].lines[y];
    Ref above = y ? loaded[index].lines[y - 1] : 0;
    switch ((Kind)(code >> NUMBER_BITS)) {
    case AS_BASE: return base;
    case AS_ABOVE: return above;
    case AS_EARLIER: return loaded[code % MOST_PICTURES].lines[read_byte(in)];
    default: break;
    }
    uint8_t pixels[LINE_PIXELS];
    memcpy(pixels, line_cache_pixels(cache, BASES[index] == NO_BASE ? above : base), LINE_PIXELS);
    patch_apply(in, pixels, LINE_PIXELS, LINE_PIXELS);
    return line_cache_store_pixels(cache, pixels);
}

void pictures_read(Reader *in, PictureList list) {
    static_assert(PICTURE_ROWS == UINT8_MAX + 1, "a byte names any row");
    LineCache *cache = list.cache;
    uint32_t height = list.height;
    Picture loaded[MOST_PICTURES] = {0};
    for (int index = 0; index < list.count; index++) {
        for (uint32_t y = 0; y < height;) {
            uint8_t code = read_byte(in);
            int count = 1 + (code >> NUMBER_BITS <= AS_ABOVE ? code & MOST_NUMBER : 0);
            for (; count && y < height; count--, y++) {
                prefetcher_step(&cache->prefetcher);
                loaded[index].lines[y] = read_row(in, code, cache, loaded, index, y);
            }
        }
        if (index < list.count - 2) /* the last two are the board's */
            *list.pictures[index] = loaded[index];
        else
            keep_guesses(cache, list.pictures[index], &loaded[index], height);
    }
}
