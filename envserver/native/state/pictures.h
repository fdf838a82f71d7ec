/* A console's pictures, packed. Equal pictures give equal bytes. docs/formats.md has the
 * format. */
#ifndef ENVSERVER_STATE_PICTURES_H
#define ENVSERVER_STATE_PICTURES_H

#include "../video/line_cache.h"
#include "bytes.h"

enum { MOST_PICTURES = 4 };

/* The second and third are described against the first, and the fourth against the second. */
typedef struct {
    LineCache *cache;
    uint32_t height;
    int count;
    Picture *pictures[MOST_PICTURES];
} PictureList;

static inline size_t pictures_most_bytes(size_t count) {
    return count * PICTURE_ROWS * (2 * LINE_PIXELS + 2);
}

/* Returns where it stopped writing. */
uint8_t *pictures_write(uint8_t *out, PictureList list);

/* The line cache must not be full. Malformed bytes give some wrong picture. */
void pictures_read(Reader *in, PictureList list);

#endif
