/* The pool as Python sees it. */
#ifndef ENVSERVER_PYTHON_POOL_H
#define ENVSERVER_PYTHON_POOL_H

#include "checks.h"

/* Adds `Pool` and what goes with it. Returns -1, with an exception set, on failure. */
int bind_pool(PyObject *module);

#endif
