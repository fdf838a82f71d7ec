/* The steps that playing and resetting a console have in common. */
#ifndef ENVSERVER_PLAY_H
#define ENVSERVER_PLAY_H

#include "title.h"

uint32_t console_draw(Console *console);
GameMemory console_memory(const Console *console);
void console_press(Console *console, int action);

/* Frames that are judged but not counted, and that do not stick. */
void console_play(Console *console, int action, int frames);
void console_count_frame(Console *console);

/* ALE's `act`. Returns the reward. */
int32_t console_act(Console *console, int action, bool may_play);

/* Copies the lives and the game's end from the tally to the status. */
void console_report(Console *console);

#endif
