/* The compiled form of parts.py, which specifies both functions. */
#ifndef ENVSERVER_FRAMES_PARTS_H
#define ENVSERVER_FRAMES_PARTS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

extern PyMethodDef part_functions[];

#endif
