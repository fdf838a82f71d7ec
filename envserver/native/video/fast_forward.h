/* Takes the TIA through a whole line without drawing it or looking it up. */
#ifndef ENVSERVER_FAST_FORWARD_H
#define ENVSERVER_FAST_FORWARD_H

#include "line_cache.h"

/* Each returns a bit for each object that may be enabled: now, or by these writes. The second adds
 * CHANGED_COLLISIONS if they clear the collisions. */
unsigned active_objects(const TiaRegisters *registers);
unsigned activated_objects(const Write *writes, const Write *end);

/* The collisions that may happen among such objects. */
uint32_t possible_collisions(unsigned active);

/* `start` is the line's first cycle, shifted as in a Write. Returns the first write after it. */
const Write *fast_forward_line(const LineCache *cache, Tia *tia, const Write *log, Write start);

/* Fills a table. Call it once, before anything else here. */
void fast_forward_prepare(void);

#endif
