/* The extension module. Each part of the C core adds its own names. */
#include "ale.h"
#include "batch.h"
#include "pixels.h"
#include "pool.h"

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, bind_pixels},
    {Py_mod_exec, bind_batch},
    {Py_mod_exec, bind_pool},
    {Py_mod_exec, bind_ale},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "envserver.native._core",
    .m_doc = "The C core of envserver.",
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__core(void) {
    return PyModuleDef_Init(&definition);
}
