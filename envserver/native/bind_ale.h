/* `AleConsole` as Python sees it. */
#ifndef ENVSERVER_BIND_ALE_H
#define ENVSERVER_BIND_ALE_H

#include "bind_checks.h"

/* Adds `AleConsole` to the module. Returns -1, with an exception set, on failure. */
int bind_ale(PyObject *module);

#endif
