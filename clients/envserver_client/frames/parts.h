/* The compiled form of parts.py, which specifies both functions. */
#ifndef ENVSERVER_FRAMES_PARTS_H
#define ENVSERVER_FRAMES_PARTS_H

#include "binding.h"

extern PyMethodDef part_functions[];

typedef struct {
    const char *start;
    size_t size;
} Span;

/* False unless the message is whole, and has a part. It needs no GIL. */
bool first_part(Span message, Span *header, Span *part);

#endif
