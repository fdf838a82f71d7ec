#include "threads.h"

#include "../pool/threads.h"
#include "step.h"

typedef struct {
    PyObject ob_base;
    Threads *threads;
    PyObject *kept;    /* the steppers and arrays, for as long as the threads */
    PyObject *outputs; /* for each shard, a list of the arrays that its latest jobs write to */
    bool busy;         /* a learner's call is under way, perhaps in another thread */
} ThreadsObject;

/* A view keeps an array from being freed or resized, so `bytes` stays good for as long as it lives.
 */
static PyObject *view_of(PyObject *array, Py_buffer *bytes) {
    PyObject *view = PyMemoryView_FromObject(array);
    if (view && PyObject_GetBuffer(view, bytes, PyBUF_WRITABLE) == 0) {
        PyBuffer_Release(bytes);
        return view;
    }
    if (view)
        PyErr_SetString(PyExc_ValueError, "an array must be writable and contiguous");
    Py_XDECREF(view);
    return NULL;
}

/* Returns the bytes of an array of exactly this size, and keeps it for as long as the threads. */
static void *keep_array(ThreadsObject *self, PyObject *array, size_t size) {
    Py_buffer bytes;
    PyObject *view = view_of(array, &bytes);
    bool kept = view && PyList_Append(self->kept, view) == 0;
    Py_XDECREF(view);
    if (!kept ||
        !require((size_t)bytes.len == size, PyExc_ValueError, "an array does not fit its envs"))
        return NULL;
    return bytes.buf;
}

static bool add_shard(ThreadsObject *self, PyObject *entry, Stacks stacks, size_t *envs) {
    PyObject *object, *frames, *oldest;
    Stepper *stepper;
    if (!PyArg_Parse(entry, "(OOO)", &object, &frames, &oldest) ||
        !(stepper = stepper_of(object)) || PyList_Append(self->kept, object) < 0)
        return false;
    size_t count = stepper->batch->count, first = *envs;
    const ShardQueue *others = self->threads->shards;
    stacks.frame_size = stepper->frame_size;
    *envs += count;
    if (!require(!first || (stacks.frame_size == others->stacks.frame_size &&
                            stepper->action_count == others->stepper->action_count),
                 PyExc_ValueError, "the shards differ in their frames or actions") ||
        !(stacks.frames =
              keep_array(self, frames, count * (stacks.depth + 1) * stacks.frame_size)) ||
        !(stacks.oldest = keep_array(self, oldest, count * sizeof(uint64_t))))
        return false;
    PyObject *outputs = PyList_New(0);
    bool added = outputs && PyList_Append(self->outputs, outputs) == 0;
    Py_XDECREF(outputs);
    return added && (threads_add_shard(self->threads, stepper, stacks, first) || PyErr_NoMemory());
}

static bool fill_threads(ThreadsObject *self, PyObject *args) {
    PyObject *shards, *table, *ram;
    int count, depth, autoreset, past_cache;
    if (!PyArg_ParseTuple(args, "O!iiOOpp", &PyTuple_Type, &shards, &count, &depth, &table, &ram,
                          &autoreset, &past_cache) ||
        !require(count > 0 && depth > 0 && PyTuple_Size(shards) > 0, PyExc_ValueError,
                 "a pool needs a shard, an env and a frame") ||
        !(self->kept = PyList_New(0)) || !(self->outputs = PyList_New(0)))
        return false;
    size_t envs = 0;
    void *ram_rows = NULL, *cells = keep_array(self, table, sizeof(int64_t) * TABLE_FIELDS * count);
    if (!cells || (ram != Py_None && !(ram_rows = keep_array(self, ram, (size_t)count * RAM_SIZE))))
        return false;
    self->threads = threads_new(PyTuple_Size(shards), (Table){cells, count}, ram_rows, autoreset);
    if (!allocated(self->threads))
        return false;
    Stacks stacks = {.depth = depth, .past_cache = past_cache};
    for (Py_ssize_t shard = 0; shard < PyTuple_Size(shards); shard++)
        if (!add_shard(self, PyTuple_GetItem(shards, shard), stacks, &envs))
            return false;
    return require(envs == (size_t)count, PyExc_ValueError, "the shards do not add up to the pool");
}

static PyObject *new_threads(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !fill_threads((ThreadsObject *)self, args))
        Py_CLEAR(self);
    return self;
}

/* Whoever is inside a method holds a reference, so by now no thread is. */
static void free_threads(ThreadsObject *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    threads_free(self->threads);
    Py_XDECREF(self->kept);
    Py_XDECREF(self->outputs);
    PyObject_Free(self);
    Py_DECREF(type);
}

static ShardQueue *shard_at(ThreadsObject *self, PyObject *number) {
    size_t index = PyLong_AsSize_t(number);
    if (PyErr_Occurred() ||
        !require(index < self->threads->shard_count, PyExc_IndexError, "no such shard"))
        return NULL;
    return &self->threads->shards[index];
}

static bool may_post(const ThreadsObject *self, const ShardQueue *shard, size_t entries) {
    return require(!self->busy, PyExc_RuntimeError, "the pool is in use by another thread") &&
           require(entries > 0 && entries <= threads_room(shard), PyExc_RuntimeError,
                   "the job is empty, or its envs have a step under way");
}

/* Holds on to the array of a job that is about to be posted, and lets go of those of finished ones.
 */
static bool keep_output(ThreadsObject *self, const ShardQueue *shard, PyObject *view) {
    PyObject *outputs = PyList_GetItem(self->outputs, shard - self->threads->shards);
    Py_ssize_t stale = PyList_Size(outputs) - (shard->jobs_added - shard->jobs_done);
    return (stale <= 0 || PyList_SetSlice(outputs, 0, stale, NULL) == 0) &&
           PyList_Append(outputs, view) == 0;
}

static size_t stack_size(const ShardQueue *shard) {
    return shard->stacks.depth * shard->stacks.frame_size;
}

/* Steps of every env */

static bool read_action(const Py_buffer *actions, size_t env, size_t limit, uint8_t *action) {
    uint64_t value;
    memcpy(&value, (const char *)actions->buf + (Py_ssize_t)env * actions->strides[0],
           sizeof value);
    *action = (uint8_t)value;
    return value < limit;
}

static bool can_step_all(const ThreadsObject *self, const Py_buffer *actions,
                         const Py_buffer *out) {
    const Threads *threads = self->threads;
    size_t envs = threads->table.envs;
    bool fits = !self->busy && actions->ndim == 1 && actions->itemsize == sizeof(int64_t) &&
                (size_t)actions->shape[0] == envs &&
                (size_t)out->len == envs * stack_size(threads->shards);
    uint8_t action;
    for (size_t env = 0; fits && env < envs; env++)
        fits = read_action(actions, env, threads->shards->stepper->action_count, &action);
    return fits && threads_can_step_all(threads);
}

static void add_all(Threads *threads, const Py_buffer *actions, uint8_t *out) {
    for (size_t index = 0; index < threads->shard_count; index++) {
        ShardQueue *shard = &threads->shards[index];
        for (size_t row = 0; row < shard->stepper->batch->count; row++, out += stack_size(shard)) {
            uint8_t action;
            bool valid =
                read_action(actions, shard->first_env + row, shard->stepper->action_count, &action);
            threads_add(shard, row, valid ? action : 0, out);
        }
    }
}

/* The step goes on after the call, so its array must be held. Failing that, it is waited for. */
static void hold_unfinished(ThreadsObject *self, PyObject *array) {
    Threads *threads = self->threads;
    Py_buffer bytes;
    PyObject *view = view_of(array, &bytes);
    bool held = view;
    for (size_t index = 0; held && index < threads->shard_count; index++)
        held = keep_output(self, &threads->shards[index], view);
    Py_XDECREF(view);
    PyErr_Clear();
    PyThreadState *thread = PyEval_SaveThread();
    while (!held && !threads->closed)
        held = threads_wait(threads, threads->jobs_added);
    PyEval_RestoreThread(thread);
}

static PyObject *step_all(ThreadsObject *self, PyObject *const *args, Py_ssize_t count) {
    Py_buffer actions, out;
    if (!require(count == 2, PyExc_TypeError, "step_all takes the actions and the stacks") ||
        PyObject_GetBuffer(args[0], &actions, PyBUF_STRIDES) < 0)
        return NULL;
    if (PyObject_GetBuffer(args[1], &out, PyBUF_WRITABLE) < 0) {
        PyBuffer_Release(&actions);
        return NULL;
    }
    bool done = false;
    if (can_step_all(self, &actions, &out)) {
        add_all(self->threads, &actions, out.buf);
        self->busy = true;
        PyThreadState *thread = PyEval_SaveThread();
        done = threads_step_all(self->threads);
        PyEval_RestoreThread(thread);
        if (!done)
            hold_unfinished(self, args[1]);
        self->busy = false;
    }
    PyBuffer_Release(&actions);
    PyBuffer_Release(&out);
    return PyBool_FromLong(done);
}

/* Jobs of one shard */

enum { ROWS, ACTIONS_GIVEN, PLACES, LISTS };

static bool post_steps(ThreadsObject *self, ShardQueue *shard, const Py_buffer *lists,
                       PyObject *view, const Py_buffer *bytes) {
    size_t envs = shard->stepper->batch->count;
    size_t count = lists[ROWS].obj ? lists[ROWS].len / sizeof(int64_t) : envs;
    const Py_buffer *out = view == Py_None ? NULL : bytes;
    if (!may_post(self, shard, count) || !indices_fit(&lists[ROWS], count, envs) ||
        !indices_fit(&lists[ACTIONS_GIVEN], count, shard->stepper->action_count) ||
        (out && !indices_fit(&lists[PLACES], count, out->len / stack_size(shard))) ||
        !keep_output(self, shard, view))
        return false;
    for (size_t turn = 0; turn < count; turn++) {
        uint8_t *stack = NULL;
        if (out)
            stack = (uint8_t *)out->buf + index_at(&lists[PLACES], turn) * stack_size(shard);
        threads_add(shard, index_at(&lists[ROWS], turn), index_at(&lists[ACTIONS_GIVEN], turn),
                    stack);
    }
    threads_post(self->threads, shard);
    return true;
}

static PyObject *send_steps(ThreadsObject *self, PyObject *args) {
    PyObject *number, *given[LISTS], *array, *view = NULL;
    Py_buffer lists[LISTS] = {0};
    ShardQueue *shard;
    Py_buffer bytes;
    bool valid = PyArg_UnpackTuple(args, "send", 5, 5, &number, &given[ROWS], &given[ACTIONS_GIVEN],
                                   &array, &given[PLACES]) &&
                 (shard = shard_at(self, number)) &&
                 (view = array == Py_None ? Py_NewRef(array) : view_of(array, &bytes));
    for (int list = 0; valid && list < LISTS; list++)
        valid = optional_buffer(given[list], &lists[list], PyBUF_SIMPLE);
    valid = valid && require(lists[ACTIONS_GIVEN].obj, PyExc_TypeError, "a step needs actions") &&
            post_steps(self, shard, lists, view, &bytes);
    for (int list = 0; list < LISTS; list++)
        PyBuffer_Release(&lists[list]);
    Py_XDECREF(view);
    return valid ? Py_NewRef(Py_None) : NULL;
}

static PyObject *send_task(ThreadsObject *self, PyObject *number) {
    ShardQueue *shard = shard_at(self, number);
    if (!shard || !may_post(self, shard, 1) || !keep_output(self, shard, Py_None))
        return NULL;
    threads_add(shard, SERVE_TASK, 0, NULL);
    threads_post(self->threads, shard);
    return Py_NewRef(Py_None);
}

static PyObject *jobs_sent(ThreadsObject *self, PyObject *number) {
    ShardQueue *shard = shard_at(self, number);
    return shard ? PyLong_FromUnsignedLongLong(shard->jobs_added) : NULL;
}

static PyObject *jobs_done(ThreadsObject *self, PyObject *number) {
    ShardQueue *shard = shard_at(self, number);
    return shard ? PyLong_FromUnsignedLongLong(shard->jobs_done) : NULL;
}

static PyObject *serve(ThreadsObject *self, PyObject *number) {
    ShardQueue *shard = shard_at(self, number);
    if (!shard)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    int32_t row = threads_serve(self->threads, shard);
    PyEval_RestoreThread(thread);
    return PyLong_FromLong(row);
}

/* The whole pool */

static PyObject *steps_sent(ThreadsObject *self, PyObject *Py_UNUSED(none)) {
    return PyLong_FromUnsignedLongLong(self->threads->steps);
}

static PyObject *progress(ThreadsObject *self, PyObject *Py_UNUSED(none)) {
    return PyLong_FromUnsignedLongLong(self->threads->jobs_done);
}

static PyObject *wait_past(ThreadsObject *self, PyObject *number) {
    uint64_t seen = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred())
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    threads_wait(self->threads, seen + 1);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

static PyObject *close_threads(ThreadsObject *self, PyObject *Py_UNUSED(none)) {
    threads_close(self->threads);
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"step_all", (PyCFunction)(void (*)(void))step_all, METH_FASTCALL, NULL},
    {"send_steps", (PyCFunction)send_steps, METH_VARARGS, NULL},
    {"send_task", (PyCFunction)send_task, METH_O, NULL},
    {"jobs_sent", (PyCFunction)jobs_sent, METH_O, NULL},
    {"jobs_done", (PyCFunction)jobs_done, METH_O, NULL},
    {"serve", (PyCFunction)serve, METH_O, NULL},
    {"steps_sent", (PyCFunction)steps_sent, METH_NOARGS, NULL},
    {"progress", (PyCFunction)progress, METH_NOARGS, NULL},
    {"wait_past", (PyCFunction)wait_past, METH_O, NULL},
    {"close", (PyCFunction)close_threads, METH_NOARGS, NULL},
    {0},
};

int bind_threads(PyObject *module) {
    static PyType_Slot slots[] = {
        {Py_tp_doc, "The queues of an in-process pool's threads. _core.pyi specifies it."},
        {Py_tp_new, new_threads},
        {Py_tp_dealloc, free_threads},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"envserver.native._core.Threads", sizeof(ThreadsObject), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    if (PyModule_AddIntMacro(module, SERVE_TASK) < 0 ||
        PyModule_AddIntMacro(module, SERVE_CLOSED) < 0)
        return -1;
    return add_type(module, &spec, "Threads");
}
