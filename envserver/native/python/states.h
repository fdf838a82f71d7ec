/* Saving and loading the states of many envs, as Python sees it. */
#ifndef ENVSERVER_PYTHON_STATES_H
#define ENVSERVER_PYTHON_STATES_H

#include "checks.h"

/* Adds `save_states` and `read_states`. Returns -1, with an exception set, on failure. */
int bind_states(PyObject *module);

#endif
