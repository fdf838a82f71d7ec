/* Lowers one 6507 instruction to the intermediate representation. */
#ifndef ENVSERVER_LOWER_H
#define ENVSERVER_LOWER_H

#include "fetch.h"

/* Fills in all that does not depend on the trace: not `before`, `pending`, `next_view` or `blocks`.
 * A jump or a call has its `target` set, although the back end does nothing with it. */
Instruction lower_instruction(const Fetched *fetched);

#endif
