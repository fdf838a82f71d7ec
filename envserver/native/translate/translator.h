/* Runs a game's ROM as translated code, which is made when the ROM's code is first reached.
 *
 * Translated code handles the common cases of the common instructions. In any other case it returns
 * with the machine as it was before that instruction, and the interpreter takes one step. So the
 * two always agree between instructions, and the interpreter alone gives the same results.
 *
 * Threads share a translator. Its memory is never writable and executable at once, so while one of
 * them translates, the others use the interpreter.
 *
 * analysis/ understands the 6507 and knows no host. A back end, behind backend.h, emits the code.
 */
#ifndef ENVSERVER_TRANSLATOR_H
#define ENVSERVER_TRANSLATOR_H

#include "../board/interpreter.h"

typedef struct Translator Translator;

/* For boards with this ROM; one with another `overtime` is interpreted. Returns NULL when out of
 * memory, or with ENVSERVER_NO_TRANSLATOR=1, which lets tests compare. */
Translator *translator_new(Rom *rom, uint32_t overtime, size_t threads);
void translator_free(Translator *translator);

/* Whether the system's refusal of executable memory is all that prevents machine code. */
bool translator_refused(void);
bool translator_emits_machine_code(const Translator *translator);

/* Does what `cpu_run` does. Each thread that calls this at one time has another number. */
void translator_run(Translator *translator, size_t thread, Board *board);

#endif
