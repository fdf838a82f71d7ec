/* The handlers that XLA calls from a compiled program. _stream.pyi specifies them. */
#ifndef ENVSERVER_FRAMES_XLA_H
#define ENVSERVER_FRAMES_XLA_H

#include "binding.h"

extern PyMethodDef xla_functions[];

#endif
