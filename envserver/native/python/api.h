/* Python's API, in a form that is right on Python 3.10 whichever Python's headers are used.
 *
 * Newer headers assume their own runtime even under Py_LIMITED_API. So use only the names that
 * tests/test_stable_abi.py lists. From 3.12 on, for example, the macros that return None, True or
 * False take no reference. */
#ifndef ENVSERVER_PYTHON_API_H
#define ENVSERVER_PYTHON_API_H

/* Before 3.13, only these forms take a format with "#". From 3.13 on, the headers do not choose
 * them, but they remain in the stable ABI. */
#define PyArg_Parse _PyArg_Parse_SizeT
#define PyArg_ParseTuple _PyArg_ParseTuple_SizeT
#define Py_BuildValue _Py_BuildValue_SizeT

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#endif
