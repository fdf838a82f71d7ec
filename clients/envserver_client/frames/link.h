/* A connection after its handshake, as Python sees it. _stream.pyi specifies each method. */
#ifndef ENVSERVER_FRAMES_LINK_H
#define ENVSERVER_FRAMES_LINK_H

#include "binding.h"

bool bind_link(PyObject *module);

#endif
