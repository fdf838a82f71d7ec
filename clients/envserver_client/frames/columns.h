/* The compiled form of columns.py, which specifies both functions. */
#ifndef ENVSERVER_FRAMES_COLUMNS_H
#define ENVSERVER_FRAMES_COLUMNS_H

#include "binding.h"

extern PyMethodDef column_functions[];

#endif
