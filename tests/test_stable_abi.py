"""A wheel is right on every Python that its tag allows, whichever Python has built it."""

import re
import runpy
import shlex
import subprocess
import sys
import sysconfig
from collections import namedtuple
from pathlib import Path

import pytest
import setuptools

ROOT = Path(__file__).parents[1]
FOLDERS = ROOT / "envserver/native", ROOT / "clients/envserver_client/frames"
SOURCES = {path: path.read_text() for folder in FOLDERS for path in folder.rglob("*.[ch]")}

# Python 3.10 has each of these, and the headers of 3.11 to 3.14 make of it code that is right
# there. Read those headers before you add a name.
CHECKED = """
PyArg_Parse PyArg_ParseTuple PyArg_UnpackTuple PyBUF_ND PyBUF_SIMPLE PyBUF_STRIDES PyBUF_WRITABLE
PyBool_FromLong PyBuffer_Release PyByteArray_AsString PyByteArray_FromStringAndSize PyBytes_AsString
PyBytes_AsStringAndSize PyBytes_Check PyBytes_FromStringAndSize PyBytes_Size PyCFunction
PyCapsule_GetPointer PyCapsule_IsValid PyCapsule_New PyDict_GetItem PyDict_SetItem PyDict_Type
PyErr_Clear PyErr_ExceptionMatches PyErr_Format PyErr_NoMemory PyErr_Occurred PyErr_SetFromErrno
PyErr_SetInterrupt PyErr_SetObject PyErr_SetString PyEval_RestoreThread PyEval_SaveThread
PyExc_IndexError PyExc_KeyboardInterrupt PyExc_OSError PyExc_RuntimeError PyExc_TypeError
PyExc_ValueError PyGILState_Ensure PyGILState_Release PyGILState_STATE PyList_Append PyList_GetItem
PyList_New PyList_SetItem PyList_Size PyList_Type PyLong_AsSsize_t PyLong_FromLong
PyLong_FromLongLong PyLong_FromUnsignedLongLong PyLong_FromVoidPtr PyMODINIT_FUNC PyMem_Calloc
PyMem_Free PyMem_Malloc PyMemoryView_FromObject PyMethodDef PyModuleDef PyModuleDef_HEAD_INIT
PyModuleDef_Init PyModuleDef_Slot PyModule_AddFunctions PyModule_AddObjectRef PyModule_Create
PyObject PyObject_CallFunctionObjArgs PyObject_CallObject PyObject_Free PyObject_GetBuffer
PyObject_SetItem PyObject_Size PySequence_Tuple PyThreadState PyTuple_GetItem PyTuple_New
PyTuple_SetItem PyTuple_Size PyTuple_Type PyTypeObject PyType_FromSpec PyType_GenericAlloc
PyType_GetSlot PyType_Slot PyType_Spec PyUnicode_FromFormat Py_BuildValue Py_CLEAR Py_DECREF
Py_NewRef Py_None Py_TPFLAGS_DEFAULT Py_TPFLAGS_DISALLOW_INSTANTIATION Py_TYPE Py_True Py_UNUSED
Py_XDECREF Py_buffer Py_mod_exec Py_ssize_t Py_tp_dealloc Py_tp_doc Py_tp_methods Py_tp_new
_PyArg_ParseTuple_SizeT _PyArg_Parse_SizeT _Py_BuildValue_SizeT
"""
# What the headers of 3.12 and 3.13 do, on top of any Python's.
NEWER_HEADER = """
#undef PY_SSIZE_T_CLEAN
#include_next <Python.h>
#undef Py_RETURN_NONE
#define Py_RETURN_NONE return Py_None
#undef Py_None
#define Py_None NONE
"""
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)


def code_of(text):
    return COMMENT_OR_STRING.sub("", text)


def test_the_extensions_use_only_names_that_have_been_checked():
    code = "".join(map(code_of, SOURCES.values()))
    assert set(re.findall(r"\b_?Py(?!thon|Init_)\w+", code)) == set(CHECKED.split())


def test_newer_headers_keep_the_references_and_the_sizes(tmp_path):
    (tmp_path / "Python.h").write_text(NEWER_HEADER)
    compiler = shlex.split(sysconfig.get_config_var("CC"))
    flags = "-E", "-DPy_LIMITED_API=0x030b0000", "-I", tmp_path, "-I", sysconfig.get_path("include")
    bindings = [
        path for path, text in SOURCES.items() if path.suffix == ".c" and "PyObject" in text
    ]
    code = subprocess.check_output([*compiler, *flags, *bindings], text=True)
    assert "return NONE" not in code
    takes_a_size = re.findall(r'(\w+)\((?:\w+, )?"[^"\n]*[sy]#', code)
    assert {name[-6:] for name in takes_a_size} == {"_SizeT"}


@pytest.mark.parametrize("project", [ROOT, ROOT / "clients"], ids=["server", "client"])
@pytest.mark.parametrize(
    ("minor", "tag"), [(10, None), (11, "cp310"), (14, "cp310"), (15, "cp315")]
)
def test_a_tag_allows_older_pythons_only_for_checked_headers(project, minor, tag, monkeypatch):
    given = {}
    with monkeypatch.context() as patch:
        patch.chdir(project)
        patch.setattr(setuptools, "setup", given.update)
        patch.setattr(sys, "version_info", namedtuple("Version", "major minor")(3, minor))
        runpy.run_path("setup.py")
    assert given["options"].get("bdist_wheel", {}).get("py_limited_api") == tag
    assert {each.py_limited_api for each in given["ext_modules"]} == {tag is not None}
