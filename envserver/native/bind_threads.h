/* The threads of an in-process pool as Python sees them. */
#ifndef ENVSERVER_BIND_THREADS_H
#define ENVSERVER_BIND_THREADS_H

#include "bind_checks.h"

/* Adds `Threads` and its constants to the module. Returns -1, with an exception, on failure. */
int bind_threads(PyObject *module);

#endif
