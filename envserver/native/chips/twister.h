/* The Mersenne Twister, MT19937. ALE has one for sticky actions, and one for the random state of a
 * console at power-on. */
#ifndef ENVSERVER_TWISTER_H
#define ENVSERVER_TWISTER_H

#include <stdbool.h>
#include <stdint.h>

/* Past MOST_TWISTS, which is a billion frames, making the words from the seed would take too long.
 */
enum { TWISTER_WORDS = 624, MOST_TWISTS = 1 << 22 };

typedef struct {
    uint32_t used;         /* at most TWISTER_WORDS */
    uint32_t seed, twists; /* with `has_seed`, these two say what the words are */
    bool has_seed;
    bool stale; /* the words are yet to be made from the seed */
    uint32_t words[TWISTER_WORDS];
} Twister;

void twister_seed(Twister *twister, uint32_t seed);
uint32_t twister_draw(Twister *twister);

/* A draw whose number is not wanted. A stale stream stays so. */
void twister_skip(Twister *twister);

/* Goes to a place in a seed's stream, and leaves the words until they are needed. */
void twister_seek(Twister *twister, uint32_t seed, uint32_t twists, uint32_t used);

/* Makes the words of a stale stream. */
void twister_refresh(Twister *twister);

#endif
