/* Starts a console's games. Both functions return false if the game cannot get through its menus.
 */
#ifndef ENVSERVER_CONSOLE_RESET_H
#define ENVSERVER_CONSOLE_RESET_H

#include "console.h"

/* Seeds the sticky stream, and does what ALE's `loadROM` does. */
bool console_seed(Console *console, uint32_t seed);

/* Does what ALE's `reset_game` does. */
bool console_new_game(Console *console);

#endif
