/* What every part of the extension needs of Python. */
#ifndef ENVSERVER_FRAMES_BINDING_H
#define ENVSERVER_FRAMES_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Raises ValueError unless the condition holds, which it returns. */
static inline bool holds(bool condition, const char *otherwise) {
    if (!condition)
        PyErr_SetString(PyExc_ValueError, otherwise);
    return condition;
}

/* Returns the type, which lives for as long as the process, or NULL. */
static inline PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyObject *type = PyType_FromSpec(spec);
    bool added = PyModule_AddObjectRef(module, strrchr(spec->name, '.') + 1, type) == 0;
    return added ? (PyTypeObject *)type : NULL;
}

static inline void free_object(void *object) {
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    PyObject_Free(object);
    Py_DECREF(type);
}

#endif
