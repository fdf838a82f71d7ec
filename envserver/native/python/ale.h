/* `AleConsole` as Python sees it. */
#ifndef ENVSERVER_PYTHON_ALE_H
#define ENVSERVER_PYTHON_ALE_H

#include "checks.h"

/* Adds `AleConsole` to the module. Returns -1, with an exception set, on failure. */
int bind_ale(PyObject *module);

#endif
