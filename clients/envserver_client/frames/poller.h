/* Waiting for plain sockets. _stream.pyi specifies it. */
#ifndef ENVSERVER_FRAMES_POLLER_H
#define ENVSERVER_FRAMES_POLLER_H

#include "binding.h"

bool bind_poller(PyObject *module);

#endif
