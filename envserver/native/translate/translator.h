/* Runs a game's ROM as x86-64 code, translated when it is first reached.
 *
 * Translated code does the common cases of the common instructions. At anything else it returns, as
 * it stood before that instruction, and the interpreter takes one step. So the two always agree on
 * the machine's state between instructions, and the interpreter alone gives the same results. */
#ifndef ENVSERVER_TRANSLATOR_H
#define ENVSERVER_TRANSLATOR_H

#include "../chips/board.h"

typedef struct Translator Translator;

/* For boards with this ROM; one with another `overtime` is interpreted. Returns NULL where
 * translated code cannot run: on another processor, with ENVSERVER_PORTABLE=1, or if the system
 * refuses executable memory. */
Translator *translator_new(Rom *rom, uint32_t overtime);
void translator_free(Translator *translator);

/* Does what `cpu_run` does. */
void translator_run(Translator *translator, Board *board);

#endif
