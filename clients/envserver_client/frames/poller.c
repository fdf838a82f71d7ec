#include "poller.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <time.h>

enum { READABLE = 1, WRITABLE = 2, LONGEST_SECONDS = 3600 };
static const double SPIN_SECONDS = 0.0005;

typedef struct {
    PyObject ob_base;
    int may_spin;
    bool spins;
} Poller;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static int milliseconds(double seconds) {
    return seconds <= 0
               ? 0
               : (int)((seconds < LONGEST_SECONDS ? seconds : LONGEST_SECONDS) * 1e3 + 0.999);
}

static int wait_for_any(Poller *self, struct pollfd *watched, size_t count, double seconds) {
    double spin_end = now() + SPIN_SECONDS;
    int found = 0;
    while (self->spins && !(found = poll(watched, count, 0)) && now() < spin_end)
        sched_yield();
    if (!found) {
        found = poll(watched, count, milliseconds(seconds));
        self->spins = self->may_spin && now() < spin_end;
    }
    return found;
}

static PyObject *list_ready(const struct pollfd *watched, size_t count) {
    PyObject *ready = PyList_New(0);
    for (size_t index = 0; ready && index < count; index++) {
        PyObject *fd = watched[index].revents ? PyLong_FromLong(watched[index].fd) : NULL;
        if (watched[index].revents && (!fd || PyList_Append(ready, fd) < 0))
            Py_CLEAR(ready);
        Py_XDECREF(fd);
    }
    return ready;
}

static PyObject *poll_sockets(Poller *self, PyObject *args) {
    PyObject *given, *ready = NULL;
    double seconds;
    if (!PyArg_ParseTuple(args, "O!d", &PyList_Type, &given, &seconds))
        return NULL;
    size_t count = PyList_Size(given), read = 0;
    struct pollfd *watched = PyMem_Calloc(count + 1, sizeof *watched);
    if (!watched)
        return PyErr_NoMemory();
    for (int wanted; read < count; read++) {
        PyObject *pair = PyList_GetItem(given, read);
        if (!pair || !PyArg_ParseTuple(pair, "ii", &watched[read].fd, &wanted))
            break;
        watched[read].events = (wanted & READABLE ? POLLIN : 0) | (wanted & WRITABLE ? POLLOUT : 0);
    }
    if (read == count) {
        PyThreadState *thread = PyEval_SaveThread();
        int found =
            seconds > 0 ? wait_for_any(self, watched, count, seconds) : poll(watched, count, 0);
        PyEval_RestoreThread(thread); /* which keeps errno */
        ready = found < 0 && errno != EINTR ? PyErr_SetFromErrno(PyExc_OSError)
                                            : list_ready(watched, count);
    }
    PyMem_Free(watched);
    return ready;
}

static PyObject *new_poller(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !PyArg_ParseTuple(args, "p", &((Poller *)self)->may_spin))
        Py_CLEAR(self);
    return self;
}

bool bind_poller(PyObject *module) {
    static PyMethodDef methods[] = {{"poll", (PyCFunction)poll_sockets, METH_VARARGS, NULL}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_doc, "Waits for plain sockets. _stream.pyi specifies it."},
        {Py_tp_new, new_poller},
        {Py_tp_dealloc, free_object},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"envserver_client.frames._stream.Poller", sizeof(Poller), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    return add_type(module, &spec);
}
