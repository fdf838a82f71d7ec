/* Turns a shard's deltas into its table and stacks. decoder.py specifies each method. */
#ifndef ENVSERVER_FRAMES_DECODER_H
#define ENVSERVER_FRAMES_DECODER_H

#include "rings.h"

typedef struct Target Target;

extern PyTypeObject *target_type;
bool bind_decoder(PyObject *module);

/* Any thread may call these two, without the GIL. */
void target_prepare(Target *target);

/* Returns false, with no stack changed, if the delta does not fit. */
bool target_apply(Target *target, const uint8_t *delta, size_t size);

#endif
