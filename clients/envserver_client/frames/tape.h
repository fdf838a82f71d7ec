/* The compiled form of tape.py, which specifies both functions and the format. */
#ifndef ENVSERVER_FRAMES_TAPE_H
#define ENVSERVER_FRAMES_TAPE_H

#include "binding.h"

extern PyMethodDef tape_functions[];

#endif
