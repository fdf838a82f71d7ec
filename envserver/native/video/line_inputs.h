/* Works out which bytes of the ObjectState belong in a line's key.
 *
 * Most lines show few objects. Leaving the others out of the key lets one result serve wherever
 * those objects are, and whatever their colours. Leaving out too much would give wrong cache hits,
 * so this must agree with what the rules in chips/tia_rules.h read and set. */
#ifndef ENVSERVER_LINE_INPUTS_H
#define ENVSERVER_LINE_INPUTS_H

#include "line_records.h"

/* Sets `read`, `kept` and `kept_collisions` of a line that starts with these registers. */
void find_line_inputs(LineWrites *line, const TiaRegisters *registers, bool hmove_blanks);

#endif
