/* The ordinary step as Python sees it. */
#ifndef ENVSERVER_PYTHON_STEP_H
#define ENVSERVER_PYTHON_STEP_H

#include "../pool/step.h"
#include "checks.h"

/* Adds `Stepper` and `TABLE_FIELDS` to the module. Returns -1, with an exception, on failure. */
int bind_step(PyObject *module);

/* The stepper inside a `Stepper`, or NULL with an exception set. */
Stepper *stepper_of(PyObject *object);

#endif
