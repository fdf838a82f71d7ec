#include "link.h"

#include <errno.h>

#include "receiver.h"

typedef struct {
    PyObject ob_base;
    Wire wire;
    Receiver receiver;
    size_t released; /* the expected targets that have been let go */
    bool has_receiver, closed;
} Link;

static bool went_well(int error) {
    if (!error)
        return true;
    errno = error;
    PyErr_SetFromErrno(PyExc_OSError);
    return false;
}

static bool is_open(const Link *self) {
    return went_well(self->closed ? EBADF : 0);
}

/* Sets `blocked` to the count of frames that the socket has not taken so far. */
static bool add_frame(Link *self, PyObject *given, uint8_t flags, size_t *blocked) {
    char *bytes;
    Py_ssize_t size;
    if (!is_open(self) || PyBytes_AsStringAndSize(given, &bytes, &size) < 0)
        return false;
    pthread_mutex_lock(&self->receiver.sending);
    int error = wire_add(&self->wire, flags, bytes, size);
    *blocked = self->receiver.blocked;
    pthread_mutex_unlock(&self->receiver.sending);
    return went_well(error);
}

static PyObject *flush(Link *self, PyObject *Py_UNUSED(nothing)) {
    size_t blocked;
    bool sent = is_open(self) && went_well(receiver_flush(&self->receiver, &self->wire, &blocked));
    return sent ? PyLong_FromLongLong(blocked) : NULL;
}

static PyObject *send_message(Link *self, PyObject *message) {
    return add_frame(self, message, 0, &(size_t){0}) ? flush(self, NULL) : NULL;
}

static PyObject *send_command(Link *self, PyObject *command) {
    return add_frame(self, command, FRAME_COMMAND, &(size_t){0}) ? flush(self, NULL) : NULL;
}

static void release_targets(Link *self, size_t end) {
    while (self->released < end)
        Py_DECREF((PyObject *)self->receiver.expected[self->released++ % MOST_EXPECTED].target);
}

static PyObject *receive(Link *self, PyObject *Py_UNUSED(nothing)) {
    Frames frames = {0};
    if (!is_open(self))
        return NULL;
    int error = self->has_receiver ? receiver_take(&self->receiver, &frames)
                                   : wire_read(&self->wire, &frames);
    PyObject *list = went_well(error) ? PyList_New(frames.count) : NULL;
    size_t index = 0;
    for (const Frame *frame = frames.first; list && frame; frame = frame->next) {
        PyObject *item = PyBytes_FromStringAndSize((char *)frame->start, frame->end - frame->start);
        if (frame->flags)
            item = Py_BuildValue("(iN)", frame->flags, item);
        if (!item || PyList_SetItem(list, index++, item) < 0)
            Py_CLEAR(list);
    }
    frames_free(&frames);
    return list;
}

static PyObject *hand_over(Link *self, PyObject *args) {
    Receiver *receiver = &self->receiver;
    if (!is_open(self) || !holds(!self->has_receiver, "the link has a receiver already") ||
        !PyArg_ParseTuple(args, "ii", &receiver->own_end, &receiver->learners_end))
        return NULL;
    self->has_receiver = true;
    return Py_NewRef(Py_None);
}

static PyObject *run(Link *self, PyObject *Py_UNUSED(nothing)) {
    if (!holds(self->has_receiver, "the link has no receiver"))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    receiver_run(&self->receiver, &self->wire);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

static PyObject *delegate(Link *self, PyObject *args) {
    PyObject *message, *mark, *target;
    size_t blocked;
    char *bytes;
    Py_ssize_t size;
    if (!is_open(self) || !PyArg_ParseTuple(args, "OOO!", &message, &mark, target_type, &target) ||
        PyBytes_AsStringAndSize(mark, &bytes, &size) < 0 ||
        !holds(self->has_receiver && size <= MOST_MARK_BYTES, "the link cannot expect this"))
        return NULL;
    release_targets(self, receiver_passed(&self->receiver));
    if (self->receiver.added - self->released < MOST_EXPECTED) {
        Expected expected = {(Target *)Py_NewRef(target), size, {0}};
        memcpy(expected.mark, bytes, size);
        receiver_expect(&self->receiver, &expected);
    }
    if (!add_frame(self, message, 0, &blocked))
        return NULL;
    receiver_wake(&self->receiver);
    return PyLong_FromLongLong(blocked);
}

static PyObject *close_link(Link *self, PyObject *Py_UNUSED(nothing)) {
    self->closed = true;
    if (self->has_receiver) {
        receiver_close(&self->receiver);
        release_targets(self, self->receiver.added);
    }
    return Py_NewRef(Py_None);
}

static bool read_cipher(PyObject *given, Cipher *cipher) {
    PyObject *key;
    char *bytes;
    Py_ssize_t size;
    unsigned long long seal, open, own_nonce, peer_nonce;
    int is_server;
    if (!PyArg_Parse(given, "(KKOpKK)", &seal, &open, &key, &is_server, &own_nonce, &peer_nonce) ||
        PyBytes_AsStringAndSize(key, &bytes, &size) < 0 ||
        !holds(size == KEY_BYTES && seal && open, "this is no cipher"))
        return false;
    *cipher = (Cipher){
        (Box *)(uintptr_t)seal, (Box *)(uintptr_t)open, {0}, is_server, own_nonce, peer_nonce};
    memcpy(cipher->key, bytes, size);
    return true;
}

static bool open_link(Link *self, PyObject *args) {
    Wire *wire = &self->wire;
    PyObject *unread, *cipher;
    char *bytes;
    Py_ssize_t largest, size;
    Receiver *receiver = &self->receiver;
    receiver->running = receiver->sending = receiver->lock =
        (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (!PyArg_ParseTuple(args, "inOO", &wire->fd, &largest, &unread, &cipher) ||
        PyBytes_AsStringAndSize(unread, &bytes, &size) < 0 ||
        (cipher != Py_None && !read_cipher(cipher, &wire->cipher)))
        return false;
    if (!(wire->unread = malloc(size + 1)))
        return PyErr_NoMemory();
    memcpy(wire->unread, bytes, size);
    wire->largest = largest;
    wire->filled = size;
    wire->room = size + 1;
    return true;
}

static PyObject *new_link(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !open_link((Link *)self, args))
        Py_CLEAR(self);
    return self;
}

/* A thread in `run` holds a reference, so by now there is none. In the child of a fork, it may have
 * left its side half changed, so that is not freed unless the link was closed. */
static void free_link(Link *self) {
    if (self->closed || !self->has_receiver) {
        frames_free(&self->receiver.inbox);
        wire_free(&self->wire);
    }
    free_object(self);
}

bool bind_link(PyObject *module) {
    static PyMethodDef methods[] = {
        {"send", (PyCFunction)send_message, METH_O, NULL},
        {"send_command", (PyCFunction)send_command, METH_O, NULL},
        {"flush", (PyCFunction)flush, METH_NOARGS, NULL},
        {"receive", (PyCFunction)receive, METH_NOARGS, NULL},
        {"hand_over", (PyCFunction)hand_over, METH_VARARGS, NULL},
        {"run", (PyCFunction)run, METH_NOARGS, NULL},
        {"delegate", (PyCFunction)delegate, METH_VARARGS, NULL},
        {"close", (PyCFunction)close_link, METH_NOARGS, NULL},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, "A connection after its handshake. _stream.pyi specifies it."},
        {Py_tp_new, new_link},
        {Py_tp_dealloc, free_link},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"envserver_client.frames._stream.Link", sizeof(Link), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    return add_type(module, &spec);
}
