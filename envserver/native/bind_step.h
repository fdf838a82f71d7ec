/* The ordinary step as Python sees it. */
#ifndef ENVSERVER_BIND_STEP_H
#define ENVSERVER_BIND_STEP_H

#include "bind_checks.h"
#include "pool/step.h"

/* Adds `Stepper` and `TABLE_FIELDS` to the module. Returns -1, with an exception, on failure. */
int bind_step(PyObject *module);

/* The stepper inside a `Stepper`, or NULL with an exception set. */
Stepper *stepper_of(PyObject *object);

#endif
