#include "xla.h"

/* The parts of XLA's foreign function interface that are used here. It is a stable C interface,
 * whose structs only grow at their ends. Declaring them spares the build any need of jaxlib. */

enum { MAJOR_VERSION = 0, MINOR_VERSION = 3 };
enum { EXTENSION_METADATA = 1, ERROR_INTERNAL = 13, DTYPE_TOKEN = 17 };

typedef struct Extension {
    size_t size;
    int type;
    struct Extension *next;
    struct Metadata *metadata; /* if that is its type */
} Extension;

typedef struct {
    size_t size;
    Extension *extension;
} Header;

typedef struct {
    Header header;
    int major, minor;
} Version;

struct Metadata {
    size_t size;
    Version version;
    uint32_t traits;
};

typedef struct {
    Header header;
    const char *message;
    int code;
} NewError;

typedef struct {
    Header header;
    void *context, *stream;
} StreamQuery;

typedef struct {
    Header header;
    Version version;
    const void *internals;
    void *(*new_error)(NewError *);
    void (*unused[3])(void);
    void *(*get_stream)(StreamQuery *);
} Api;

typedef struct {
    Header header;
    int dtype;
    void *data;
} Buffer;

typedef struct {
    Header header;
    int64_t count;
    int *types;
    Buffer **buffers;
} Buffers;

typedef struct {
    int dtype;
    int64_t *value;
} Scalar;

typedef struct {
    Header header;
    const Api *api;
    void *context;
    int stage;
    Buffers arguments, results;
    struct {
        Header header;
        int64_t count;
        int *types;
        void *names;
        Scalar **values;
    } attributes;
} CallFrame;

static PyObject *dispatch;

static PyObject *addresses(const Buffers *list) {
    Py_ssize_t first = list->count && list->buffers[0]->dtype == DTYPE_TOKEN;
    PyObject *tuple = PyTuple_New(list->count - first);
    for (Py_ssize_t index = first; tuple && index < list->count; index++) {
        PyObject *address = PyLong_FromVoidPtr(list->buffers[index]->data);
        if (!address || PyTuple_SetItem(tuple, index - first, address) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static void *new_error(const CallFrame *frame, const char *message) {
    return frame->api->new_error(&(NewError){{sizeof(NewError), NULL}, message, ERROR_INTERNAL});
}

static void *call_python(const CallFrame *frame, void *stream) {
    void *error = NULL;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *arguments = Py_BuildValue("(LNNN)", (long long)*frame->attributes.values[0]->value,
                                        PyLong_FromVoidPtr(stream), addresses(&frame->arguments),
                                        addresses(&frame->results));
    PyObject *failure = arguments ? PyObject_CallObject(dispatch, arguments) : NULL;
    const char *message = failure && failure != Py_None ? PyBytes_AsString(failure) : NULL;
    if (message)
        error = new_error(frame, message);
    else if (PyErr_Occurred()) {
        /* Ctrl-C is raised again once the program has ended, so that it reaches the caller. */
        bool interrupted = PyErr_ExceptionMatches(PyExc_KeyboardInterrupt);
        PyErr_Clear();
        error = new_error(frame, "A call to envserver was interrupted.");
        if (interrupted)
            PyErr_SetInterrupt();
    }
    Py_XDECREF(arguments);
    Py_XDECREF(failure);
    PyGILState_Release(state);
    return error;
}

/* XLA first calls a handler to ask for its version. It has no traits, so no graph records it. */
static bool answer_query(const CallFrame *frame) {
    const Extension *extension = frame->header.extension;
    if (!extension || extension->type != EXTENSION_METADATA)
        return false;
    extension->metadata->version = (Version){{sizeof(Version), NULL}, MAJOR_VERSION, MINOR_VERSION};
    extension->metadata->traits = 0;
    return true;
}

static void *on_host(CallFrame *frame) {
    return answer_query(frame) ? NULL : call_python(frame, NULL);
}

static void *on_gpu(CallFrame *frame) {
    if (answer_query(frame))
        return NULL;
    StreamQuery query = {{sizeof query, NULL}, frame->context, NULL};
    void *error = frame->api->get_stream(&query);
    return error ? error : call_python(frame, query.stream);
}

static PyObject *xla_handlers(PyObject *Py_UNUSED(module), PyObject *function) {
    Py_XDECREF(dispatch);
    dispatch = Py_NewRef(function);
    return Py_BuildValue("(NN)", PyCapsule_New(on_host, NULL, NULL),
                         PyCapsule_New(on_gpu, NULL, NULL));
}

PyMethodDef xla_functions[] = {{"xla_handlers", xla_handlers, METH_O, NULL}, {0}};
