/* The Mersenne Twister, MT19937. ALE has one for sticky actions, and one for the random state of a
 * console at power-on. */
#ifndef ENVSERVER_TWISTER_H
#define ENVSERVER_TWISTER_H

#include <stdint.h>

enum { TWISTER_WORDS = 624 };

typedef struct {
    uint32_t used; /* at most TWISTER_WORDS */
    uint32_t words[TWISTER_WORDS];
} Twister;

void twister_seed(Twister *twister, uint32_t seed);
uint32_t twister_draw(Twister *twister);

#endif
