/* The inner loops of the stream between a learner and its workers. They are optional: _stream.pyi
 * says what stands in for each. */
#include "decoder.h"
#include "link.h"
#include "parts.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_stream",
                                 .m_methods = part_functions};

PyMODINIT_FUNC PyInit__stream(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && !(bind_rings(module) && bind_decoder(module) && bind_link(module)))
        Py_CLEAR(module);
    return module;
}
