/* The inner loops of the stream between a learner and its workers and of replay memory, and the
 * handlers for XLA. They are optional: _stream.pyi says what stands in for each. */
#include "columns.h"
#include "decoder.h"
#include "link.h"
#include "parts.h"
#include "poller.h"
#include "tape.h"
#include "xla.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_stream",
                                 .m_methods = part_functions};

PyMODINIT_FUNC PyInit__stream(void) {
    PyObject *module = PyModule_Create(&definition);
    if (module && !(PyModule_AddFunctions(module, column_functions) == 0 &&
                    PyModule_AddFunctions(module, xla_functions) == 0 &&
                    PyModule_AddFunctions(module, tape_functions) == 0 && bind_rings(module) &&
                    bind_decoder(module) && bind_link(module) && bind_poller(module)))
        Py_CLEAR(module);
    return module;
}
