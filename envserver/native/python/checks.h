/* The checks that every part of the binding makes. Each sets an exception when it fails. */
#ifndef ENVSERVER_PYTHON_CHECKS_H
#define ENVSERVER_PYTHON_CHECKS_H

#include "api.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Raises `error` unless `holds`, which it returns. */
static inline bool require(bool holds, PyObject *error, const char *message) {
    if (!holds)
        PyErr_SetString(error, message);
    return holds;
}

static inline bool allocated(const void *memory) {
    return memory || PyErr_NoMemory();
}

/* A contiguous buffer, or nothing for None. */
static inline bool optional_buffer(PyObject *object, Py_buffer *buffer, int flags) {
    *buffer = (Py_buffer){0};
    return object == Py_None || PyObject_GetBuffer(object, buffer, flags) == 0;
}

/* The nth of a buffer of int64, or n itself if there is no buffer. */
static inline uint64_t index_at(const Py_buffer *indices, size_t n) {
    uint64_t index = n;
    if (indices->obj)
        memcpy(&index, (const char *)indices->buf + n * sizeof index, sizeof index);
    return index;
}

/* Whether there are `count` indices, if any, and all are below `limit`. */
static inline bool indices_fit(const Py_buffer *indices, size_t count, size_t limit) {
    bool fit = !indices->obj || (size_t)indices->len == count * sizeof(int64_t);
    for (size_t n = 0; fit && n < count; n++)
        fit = index_at(indices, n) < limit;
    return require(fit, PyExc_ValueError, "a row, an action or a place is missing or out of range");
}

static inline int add_type(PyObject *module, PyType_Spec *spec, const char *name) {
    PyObject *type = PyType_FromSpec(spec);
    int result = PyModule_AddObjectRef(module, name, type);
    Py_XDECREF(type);
    return result;
}

#endif
