#include "rings.h"

#include <pthread.h>

#include "deltas.h"

/* One thread copies this much in the time that it takes to start several. */
enum { PIECE_BYTES = 2 << 20, MOST_PIECES = 16 };

PyTypeObject *rings_type;

bool fits(bool condition) {
    return holds(condition, "the rows, frames, delta or stacks differ in shape");
}

/* Copies a list of int64 that are below `limit`, and sets `count`. For None it does neither. */
static bool copy_list(PyObject *given, size_t limit, uint32_t **list, size_t *count) {
    Py_buffer buffer;
    if (given == Py_None)
        return true;
    if (PyObject_GetBuffer(given, &buffer, PyBUF_SIMPLE) < 0)
        return false;
    *count = buffer.len / sizeof(uint64_t);
    bool valid = (*list = PyMem_Malloc((*count + 1) * sizeof **list)) || PyErr_NoMemory();
    for (size_t turn = 0; valid && turn < *count; turn++) {
        uint64_t index;
        memcpy(&index, (const char *)buffer.buf + turn * sizeof index, sizeof index);
        valid = fits(index < limit);
        (*list)[turn] = (uint32_t)index;
    }
    PyBuffer_Release(&buffer);
    return valid;
}

bool selection_open(Selection *selection, const Rings *rings, PyObject *rows, PyObject *out,
                    PyObject *places) {
    size_t size = rings->stacks.frame_size;
    selection->count = rings->count;
    if (!copy_list(rows, rings->count, &selection->rows, &selection->count))
        return false;
    if (out == Py_None || !size)
        return true;
    if (PyObject_GetBuffer(out, &selection->out, PyBUF_ND | PyBUF_WRITABLE) < 0)
        return false;
    size_t bytes = selection->out.len;
    bool newest = selection->out.ndim && bytes == selection->out.shape[0] * size;
    selection->frames = newest ? 1 : rings->stacks.depth;
    size_t room = bytes / selection->frames / size, count = selection->count;
    return copy_list(places, room, &selection->places, &count) &&
           fits(count == selection->count && (selection->places || count <= room));
}

void selection_close(Selection *selection) {
    PyMem_Free(selection->rows);
    PyMem_Free(selection->places);
    PyBuffer_Release(&selection->out);
    *selection = (Selection){0};
}

/* `table` has a row for each field. */
static PyObject *push_frames(const Stacks *stacks, const Selection *envs, const uint8_t *frames,
                             const char *table) {
    size_t size = stacks->frame_size;
    uint8_t *start = PyMem_Malloc(envs->count * entry_most_bytes(size) + 1), *end = start;
    if (!start)
        return PyErr_NoMemory();
    for (size_t turn = 0; turn < envs->count; turn++, frames += size) {
        size_t row = selection_row(envs, turn);
        Record record;
        for (size_t field = 0; field < FIELDS; field++)
            memcpy(&record[field], table + (field * envs->count + turn) * sizeof *record,
                   sizeof *record);
        end = entry_write(end, record, stacks_frame(stacks, row, stacks->depth - 1), frames, size);
        copy_frame(stacks_frame(stacks, row, stacks->depth), frames, size);
        stacks_rotate(stacks, row, record[FIELD_PADDING]);
    }
    PyObject *delta = PyBytes_FromStringAndSize((char *)start, end - start);
    PyMem_Free(start);
    return delta;
}

static PyObject *push(Rings *rings, PyObject *args) {
    PyObject *rows, *delta = NULL;
    Py_buffer frames, table;
    Selection envs = {0};
    if (!PyArg_ParseTuple(args, "Oy*y*", &rows, &frames, &table))
        return NULL;
    if (selection_open(&envs, rings, rows, Py_None, Py_None) &&
        fits((size_t)frames.len == envs.count * rings->stacks.frame_size &&
             (size_t)table.len == envs.count * RECORD_BYTES))
        delta = push_frames(&rings->stacks, &envs, frames.buf, table.buf);
    selection_close(&envs);
    PyBuffer_Release(&frames);
    PyBuffer_Release(&table);
    return delta;
}

typedef struct {
    const Stacks *stacks;
    const Selection *envs;
    int non_temporal;
    size_t first, end, pieces;
} Copy;

static void *copy_stacks(void *given) {
    Copy copy = *(Copy *)given, other = copy;
    other.pieces = copy.pieces / 2;
    other.end = copy.first + (copy.end - copy.first) * other.pieces / copy.pieces;
    pthread_t thread;
    if (other.pieces && !pthread_create(&thread, NULL, copy_stacks, &other)) {
        copy.first = other.end;
        copy.pieces -= other.pieces;
        copy_stacks(&copy);
        pthread_join(thread, NULL);
        return NULL;
    }
    for (size_t turn = copy.first; turn < copy.end; turn++)
        stacks_read_last(copy.stacks, selection_row(copy.envs, turn), copy.envs->frames,
                         selection_out(copy.envs, copy.stacks, turn), copy.non_temporal);
    return NULL;
}

/* A large copy is left to threads of its own, so that the caller's time does not grow with it. */
static void copy_on_threads(Copy *copy) {
    size_t pieces = copy->end * copy->envs->frames * copy->stacks->frame_size / PIECE_BYTES;
    copy->pieces = pieces < 1 ? 1 : pieces < MOST_PIECES ? pieces : MOST_PIECES;
    PyThreadState *state = pieces ? PyEval_SaveThread() : NULL;
    pthread_t thread;
    if (pieces > 1 && !pthread_create(&thread, NULL, copy_stacks, copy))
        pthread_join(thread, NULL);
    else
        copy_stacks(copy);
    if (state)
        PyEval_RestoreThread(state);
}

static PyObject *read_stacks(Rings *rings, PyObject *args) {
    PyObject *rows, *out, *places;
    Selection envs = {0};
    Copy copy = {.stacks = &rings->stacks, .envs = &envs};
    bool valid = PyArg_ParseTuple(args, "OOOp", &rows, &out, &places, &copy.non_temporal) &&
                 selection_open(&envs, rings, rows, out, places);
    copy.end = valid && envs.out.buf ? envs.count : 0;
    copy_on_threads(&copy);
    selection_close(&envs);
    return valid ? Py_NewRef(Py_None) : NULL;
}

static bool open_rings(Rings *rings, PyObject *args) {
    Py_ssize_t depth;
    if (!PyArg_ParseTuple(args, "w*w*n", &rings->frames, &rings->oldest, &depth))
        return false;
    rings->count = rings->oldest.len / sizeof(Oldest);
    if (!fits(depth > 0 && depth <= INT16_MAX && rings->count > 0 &&
              (uintptr_t)rings->oldest.buf % sizeof(uint64_t) == 0))
        return false;
    size_t size = rings->frames.len / rings->count / (depth + 1);
    rings->stacks = (Stacks){rings->frames.buf, rings->oldest.buf, depth, size};
    return fits((size_t)rings->frames.len == rings->count * (depth + 1) * size);
}

static PyObject *new_rings(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !open_rings((Rings *)self, args))
        Py_CLEAR(self);
    return self;
}

static void free_rings(Rings *rings) {
    PyBuffer_Release(&rings->frames);
    PyBuffer_Release(&rings->oldest);
    free_object(rings);
}

bool bind_rings(PyObject *module) {
    static PyMethodDef methods[] = {
        {"push", (PyCFunction)push, METH_VARARGS, NULL},
        {"read", (PyCFunction)read_stacks, METH_VARARGS, NULL},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, "The compiled form of rings.Rings."},
        {Py_tp_new, new_rings},
        {Py_tp_dealloc, free_rings},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"envserver_client.frames._stream.Rings", sizeof(Rings), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    return (rings_type = add_type(module, &spec));
}
