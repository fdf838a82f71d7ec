/* The threads of an in-process pool as Python sees them. */
#ifndef ENVSERVER_PYTHON_THREADS_H
#define ENVSERVER_PYTHON_THREADS_H

#include "checks.h"

/* Adds `Threads` and its constants to the module. Returns -1, with an exception, on failure. */
int bind_threads(PyObject *module);

#endif
