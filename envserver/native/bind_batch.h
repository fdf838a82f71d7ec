/* The engine as Python sees it. */
#ifndef ENVSERVER_BIND_BATCH_H
#define ENVSERVER_BIND_BATCH_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Adds `Batch` and `STATUS_COLUMNS` to the module. Returns -1, with an exception set, on failure.
 */
int bind_batch(PyObject *module);

#endif
