/* The pixel kernel as Python sees it. */
#ifndef ENVSERVER_PYTHON_PIXELS_H
#define ENVSERVER_PYTHON_PIXELS_H

#include "api.h"

#include "../painter/painter.h"

/* Adds the kernel's functions to the module. Returns -1, with an exception set, on failure. */
int bind_pixels(PyObject *module);

/* The painter inside a `kernel` object, for as long as that lives; or NULL and an exception. */
const Painter *painter_of(PyObject *kernel);

#endif
