/* The object that holds a pool for Python: how it is made from its arguments, and freed. */
#ifndef ENVSERVER_PYTHON_POOL_OBJECT_H
#define ENVSERVER_PYTHON_POOL_OBJECT_H

#include "checks.h"

#include "../pool/pool.h"

typedef struct {
    PyObject ob_base;
    Pool pool;
    PyObject *kept;  /* the batches, the painters and views of the arrays */
    PyObject *ready; /* the host's mapping of collected envs, or None */
    PyObject *error; /* makes the error for a fault, from its text */
    PyObject **outs; /* for each env, a view of the array that it may be writing, or NULL */
    uint64_t *named; /* for each env, the latest call that named it */
    uint64_t calls, steps, last_move;
    bool has_threads;
    bool busy; /* a call is under way, perhaps in another thread */
} PoolObject;

PyObject *new_pool(PyTypeObject *type, PyObject *args, PyObject *keywords);
void free_pool(PoolObject *self);
void drop_outs(PoolObject *self);

/* A view keeps an array from being freed or resized, so `bytes` is good for as long as it lives. */
PyObject *view_of(PyObject *array, size_t size, uint8_t **bytes);

#endif
