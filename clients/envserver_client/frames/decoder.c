#include "decoder.h"

#include <pthread.h>

#include "deltas.h"

typedef struct {
    PyObject ob_base;
    Rings *rings;
    Py_buffer table, final_table, final_stacks;
    int non_temporal;
} Decoder;

struct Target {
    PyObject ob_base;
    Decoder *decoder;
    pthread_mutex_t lock; /* guards the rest */
    Selection envs;
    bool prepared, applied, closed;
};

PyTypeObject *target_type;

/* Decoding */

static void repeat_newest(const Stacks *stacks, size_t row) {
    copy_frame(stacks_frame(stacks, row, stacks->depth),
               stacks_frame(stacks, row, stacks->depth - 1), stacks->frame_size);
}

/* Writes the spare frame and `out` as they will be if the next frame equals the newest. */
static void prepare_env(const Target *target, size_t turn) {
    const Stacks *stacks = &target->decoder->rings->stacks;
    size_t row = selection_row(&target->envs, turn), size = stacks->frame_size;
    bool non_temporal = target->decoder->non_temporal;
    const uint8_t *newest = stacks_frame(stacks, row, stacks->depth - 1);
    uint8_t *out = selection_out(&target->envs, stacks, turn);
    for (size_t age = stacks->depth + 1 - target->envs.frames; out && age <= stacks->depth;
         age++, out += size)
        copy_out(out, age < stacks->depth ? stacks_frame(stacks, row, age) : newest, size,
                 non_temporal);
    copy_out(stacks_frame(stacks, row, stacks->depth), newest, size, non_temporal);
}

void target_prepare(Target *target) {
    pthread_mutex_lock(&target->lock);
    if (!target->prepared && !target->applied && !target->closed)
        for (size_t turn = 0; turn < target->envs.count; turn++)
            prepare_env(target, turn);
    finish_copies(target->decoder->non_temporal);
    target->prepared = true;
    pthread_mutex_unlock(&target->lock);
}

/* Where the entries of same-step resets start, which is `end` if there are none. NULL for a misfit.
 */
static const uint8_t *find_restarts(const Target *target, const uint8_t *at, const uint8_t *end) {
    size_t size = target->decoder->rings->stacks.frame_size, ended = 0;
    Entry entry;
    for (size_t turn = 0; turn < target->envs.count; turn++, at = entry.end) {
        if (!entry_find(&entry, at, end, size))
            return NULL;
        ended += entry_ends_episode(&entry);
    }
    const uint8_t *restarts = at;
    if (at == end || !target->decoder->final_stacks.shape[0])
        return at == end ? end : NULL;
    for (; ended; ended--, at = entry.end)
        if (!entry_find(&entry, at, end, size))
            return NULL;
    return at == end ? restarts : NULL;
}

/* The spare frame must repeat the newest. So must `copy`, if there is one. */
static void push_entry(const Decoder *decoder, const Entry *entry, size_t row, uint8_t *copy) {
    const Stacks *stacks = &decoder->rings->stacks;
    int64_t *record = ((Record *)decoder->table.buf)[row];
    uint8_t *spare = stacks_frame(stacks, row, stacks->depth);
    entry_read(entry, record, spare, copy ? copy : spare, stacks->frame_size);
    stacks_rotate(stacks, row, record[FIELD_PADDING]);
}

static void keep_ending(const Decoder *decoder, size_t row) {
    const Stacks *stacks = &decoder->rings->stacks;
    uint8_t *final_stacks = decoder->final_stacks.buf;
    memcpy((Record *)decoder->final_table.buf + row, (Record *)decoder->table.buf + row,
           RECORD_BYTES);
    stacks_read(stacks, row, final_stacks + row * stacks->depth * stacks->frame_size, false);
}

static void apply_entries(const Target *target, const uint8_t *at, const uint8_t *restarts,
                          const uint8_t *end) {
    const Decoder *decoder = target->decoder;
    const Stacks *stacks = &decoder->rings->stacks;
    size_t frames = target->envs.frames;
    for (size_t turn = 0; turn < target->envs.count; turn++) {
        size_t row = selection_row(&target->envs, turn);
        uint8_t *out = selection_out(&target->envs, stacks, turn);
        Entry entry;
        entry_find(&entry, at, end, stacks->frame_size);
        at = entry.end;
        if (!target->prepared)
            repeat_newest(stacks, row);
        push_entry(decoder, &entry, row,
                   target->prepared && out ? out + (frames - 1) * stacks->frame_size : NULL);
        bool written = target->prepared && !((Record *)decoder->table.buf)[row][FIELD_PADDING];
        if (restarts != end && entry_ends_episode(&entry)) {
            keep_ending(decoder, row);
            entry_find(&entry, restarts, end, stacks->frame_size);
            restarts = entry.end;
            repeat_newest(stacks, row);
            push_entry(decoder, &entry, row, NULL);
            written = false;
        }
        if (out && !written)
            stacks_read_last(stacks, row, frames, out, decoder->non_temporal);
    }
}

bool target_apply(Target *target, const uint8_t *delta, size_t size) {
    pthread_mutex_lock(&target->lock);
    bool wanted = !target->applied && !target->closed;
    const uint8_t *restarts = wanted ? find_restarts(target, delta, delta + size) : NULL;
    if (restarts) {
        apply_entries(target, delta, restarts, delta + size);
        target->applied = true;
    }
    pthread_mutex_unlock(&target->lock);
    return !wanted || restarts;
}

/* Target */

static PyObject *prepare(Target *self, PyObject *Py_UNUSED(nothing)) {
    PyThreadState *thread = PyEval_SaveThread();
    target_prepare(self);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

static PyObject *close_target(Target *self, PyObject *Py_UNUSED(nothing)) {
    pthread_mutex_lock(&self->lock);
    self->closed = true;
    pthread_mutex_unlock(&self->lock);
    selection_close(&self->envs);
    return Py_NewRef(Py_None);
}

static PyObject *apply(Target *self, PyObject *delta) {
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(delta, &bytes, &size) < 0)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    bool done = target_apply(self, (uint8_t *)bytes, size);
    PyEval_RestoreThread(thread);
    return fits(done) ? close_target(self, NULL) : NULL;
}

static PyObject *is_applied(Target *self, PyObject *Py_UNUSED(nothing)) {
    pthread_mutex_lock(&self->lock);
    bool applied = self->applied;
    pthread_mutex_unlock(&self->lock);
    return PyBool_FromLong(applied);
}

static void free_target(Target *self) {
    selection_close(&self->envs);
    Py_XDECREF((PyObject *)self->decoder);
    free_object(self);
}

/* Decoder */

static PyObject *expect(Decoder *self, PyObject *args) {
    PyObject *rows, *out, *places;
    if (!PyArg_UnpackTuple(args, "expect", 3, 3, &rows, &out, &places))
        return NULL;
    Target *target = (Target *)PyType_GenericAlloc(target_type, 0);
    if (!target)
        return NULL;
    target->decoder = (Decoder *)Py_NewRef((PyObject *)self);
    target->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (!selection_open(&target->envs, self->rings, rows, out, places))
        Py_CLEAR(target);
    return (PyObject *)target;
}

static bool take_table(PyObject *array, Py_buffer *table, size_t count) {
    return PyObject_GetBuffer(array, table, PyBUF_STRIDES | PyBUF_WRITABLE) == 0 &&
           fits(table->ndim == 2 && table->itemsize == sizeof(int64_t) &&
                is_table(table->buf, table->shape, table->strides, count));
}

static bool open_decoder(Decoder *self, PyObject *args) {
    PyObject *given, *table, *final_table, *final_stacks;
    if (!PyArg_ParseTuple(args, "O!OOOp", rings_type, &given, &table, &final_table, &final_stacks,
                          &self->non_temporal))
        return false;
    const Rings *rings = self->rings = (Rings *)Py_NewRef(given);
    const Py_buffer *final = &self->final_stacks;
    return take_table(table, &self->table, rings->count) &&
           take_table(final_table, &self->final_table, rings->count) &&
           PyObject_GetBuffer(final_stacks, &self->final_stacks, PyBUF_ND | PyBUF_WRITABLE) == 0 &&
           fits(final->ndim &&
                (!final->shape[0] || (size_t) final->len == rings->count * rings->stacks.depth *
                                                                rings->stacks.frame_size));
}

static PyObject *new_decoder(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !open_decoder((Decoder *)self, args))
        Py_CLEAR(self);
    return self;
}

static void free_decoder(Decoder *self) {
    PyBuffer_Release(&self->table);
    PyBuffer_Release(&self->final_table);
    PyBuffer_Release(&self->final_stacks);
    Py_XDECREF((PyObject *)self->rings);
    free_object(self);
}

bool bind_decoder(PyObject *module) {
    static PyMethodDef target_methods[] = {
        {"prepare", (PyCFunction)prepare, METH_NOARGS, NULL},
        {"apply", (PyCFunction)apply, METH_O, NULL},
        {"is_applied", (PyCFunction)is_applied, METH_NOARGS, NULL},
        {"close", (PyCFunction)close_target, METH_NOARGS, NULL},
        {0},
    };
    static PyType_Slot target_slots[] = {
        {Py_tp_doc, "The compiled form of decoder.Target."},
        {Py_tp_dealloc, free_target},
        {Py_tp_methods, target_methods},
        {0},
    };
    static PyType_Spec target = {"envserver_client.frames._stream.Target", sizeof(Target), 0,
                                 Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                 target_slots};
    static PyMethodDef methods[] = {{"expect", (PyCFunction)expect, METH_VARARGS, NULL}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_doc, "The compiled form of decoder.Decoder."},
        {Py_tp_new, new_decoder},
        {Py_tp_dealloc, free_decoder},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec decoder = {"envserver_client.frames._stream.Decoder", sizeof(Decoder), 0,
                                  Py_TPFLAGS_DEFAULT, slots};
    return (target_type = add_type(module, &target)) && add_type(module, &decoder);
}
