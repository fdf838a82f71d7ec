#include "pool_object.h"

#include "batch.h"
#include "pixels.h"

PyObject *view_of(PyObject *array, size_t size, uint8_t **bytes) {
    Py_buffer buffer;
    PyObject *view = PyMemoryView_FromObject(array);
    if (view && PyObject_GetBuffer(view, &buffer, PyBUF_WRITABLE) == 0) {
        *bytes = buffer.buf;
        PyBuffer_Release(&buffer);
        if (require((size_t)buffer.len == size, PyExc_ValueError, "an array does not fit its envs"))
            return view;
    }
    Py_XDECREF(view);
    return NULL;
}

/* An array may be None only if it is `optional`. */
static bool keep(PoolObject *self, PyObject *array, size_t size, bool optional, void *pointer) {
    uint8_t *bytes = NULL;
    PyObject *view = optional && array == Py_None ? Py_NewRef(array) : view_of(array, size, &bytes);
    bool kept = view && PyList_Append(self->kept, view) == 0;
    Py_XDECREF(view);
    memcpy(pointer, &bytes, sizeof bytes);
    return kept;
}

/* A table has a row for each field and a column for each env, and each column is a `Record`. */
static bool keep_table(PoolObject *self, PyObject *array, size_t count, Record **table) {
    Py_buffer buffer = {0};
    PyObject *view = PyMemoryView_FromObject(array);
    bool kept = view && PyObject_GetBuffer(view, &buffer, PyBUF_STRIDES | PyBUF_WRITABLE) == 0 &&
                require(buffer.ndim == 2 && buffer.itemsize == sizeof(int64_t) &&
                            is_table(buffer.buf, buffer.shape, buffer.strides, count),
                        PyExc_ValueError, "a table does not fit its envs") &&
                PyList_Append(self->kept, view) == 0;
    *table = buffer.buf;
    PyBuffer_Release(&buffer);
    Py_XDECREF(view);
    return kept;
}

static bool keep_outputs(PoolObject *self, PyObject *arrays, size_t count, Outputs *outputs) {
    const Pool *pool = &self->pool;
    size_t stack_size = pool->stacks.depth * pool->stacks.frame_size;
    PyObject *table, *ram, *rgb, *stacks;
    return PyArg_Parse(arrays, "(OOOO)", &table, &ram, &rgb, &stacks) &&
           keep_table(self, table, count, &outputs->table) &&
           keep(self, ram, count * RAM_SIZE, true, &outputs->ram) &&
           keep(self, rgb, count * pool->rgb_size, true, &outputs->rgb) &&
           keep(self, stacks, count * stack_size, true, &outputs->stacks);
}

static bool read_rules(PyObject *given, Rules *r) {
    return PyArg_Parse(given, "(iiiiiiiiiiiiiiiiiiiiiL)", &r->fewest_noops, &r->fire,
                       &r->continuation, &r->padding, &r->continuation_padding, &r->life_stop,
                       &r->last_picture, &r->limit_counts, &r->on_tie, &r->hashed_seeds,
                       &r->skips_in_ale, &r->frame_skip, &r->noop_max, &r->fire_reset,
                       &r->max_pooling, &r->continues, &r->autoreset, &r->episodic_life,
                       &r->clip_rewards, &r->least_env_skip, &r->env_skip_choices,
                       &r->max_frames) &&
           require(r->frame_skip > 0 && r->noop_max >= 0 && r->least_env_skip > 0, PyExc_ValueError,
                   "the rules are out of range");
}

static bool open_batch(PoolObject *self, PyObject *given, bool with_deltas) {
    Batch *batch = &((BatchObject *)given)->batch;
    return is_batch(given) && require(batch->count, PyExc_ValueError, "a pool needs an env") &&
           PyList_Append(self->kept, given) == 0 &&
           (pool_open(&self->pool, batch, with_deltas) || PyErr_NoMemory());
}

static bool fill_slot(Pool *pool, size_t env, PyObject *given) {
    Slot *slot = &pool->slots[env];
    const Console *console = slot->env.console;
    const char *actions;
    Py_ssize_t count;
    PyObject *kernel;
    if (!PyArg_Parse(given, "(y#O)", &actions, &count, &kernel) ||
        (pool->rgb_size && !(slot->rgb_painter = painter_of(kernel))))
        return false;
    const Painter *own = console->painter, *rgb = slot->rgb_painter;
    bool fits = count > 2 && count <= ACTIONS &&
                (own ? painter_frame_size(own) : RAM_SIZE) == pool->stacks.frame_size &&
                (!own || !pool->rules.max_pooling || painter_takes_three(own)) &&
                (!rgb || (painter_frame_size(rgb) == pool->rgb_size &&
                          painter_rows(rgb) <= console->context->game.cartridge.height));
    pool->tickets[env].actions = (uint8_t)count;
    memset(slot->env.actions, NO_ACTION, ACTIONS);
    for (Py_ssize_t index = 0; fits && index < count; index++)
        fits = (slot->env.actions[index] = actions[index]) < ACTIONS;
    return require(fits, PyExc_ValueError, "an env's actions or painters do not fit it");
}

static bool fill_pool(PoolObject *self, PyObject *args) {
    Pool *pool = &self->pool;
    PyObject *batch, *rules, *envs, *frames, *oldest, *latest, *final, *ready, *error;
    Py_ssize_t depth, frame_size, rgb_size;
    int non_temporal;
    if (!PyArg_ParseTuple(args, "OOO!(OOnnp)OOnOO", &batch, &rules, &PyTuple_Type, &envs, &frames,
                          &oldest, &depth, &frame_size, &non_temporal, &latest, &final, &rgb_size,
                          &ready, &error) ||
        !require(depth > 0 && depth <= INT16_MAX && frame_size > 0 && frame_size <= INT32_MAX,
                 PyExc_ValueError, "a stack needs a frame") ||
        !(self->kept = PyList_New(0)) || PyList_Append(self->kept, envs) < 0)
        return false;
    self->ready = Py_NewRef(ready);
    self->error = Py_NewRef(error);
    pool->stacks = (Stacks){.depth = depth, .frame_size = frame_size};
    pool->non_temporal = non_temporal;
    pool->rgb_size = rgb_size;
    if (!read_rules(rules, &pool->rules) || !open_batch(self, batch, ready == Py_None))
        return false;
    self->has_threads = ready != Py_None || pool->threads.count > 1;
    size_t count = pool->count;
    bool valid =
        allocated(self->outs = PyMem_Calloc(count, sizeof *self->outs)) &&
        allocated(self->named = PyMem_Calloc(count, sizeof *self->named)) &&
        keep(self, frames, count * (depth + 1) * frame_size, false, &pool->stacks.frames) &&
        keep(self, oldest, count * sizeof(Oldest), false, &pool->stacks.oldest) &&
        keep_outputs(self, latest, count, &pool->latest) &&
        keep_outputs(self, final, count, &pool->final) &&
        require(rgb_size || !(pool->latest.rgb || pool->final.rgb), PyExc_ValueError,
                "an array does not fit its envs");
    for (size_t env = 0; valid && env < count; env++) {
        PyObject *given = PyTuple_GetItem(envs, env);
        valid = given && fill_slot(pool, env, given);
    }
    return valid;
}

PyObject *new_pool(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !fill_pool((PoolObject *)self, args))
        Py_CLEAR(self);
    return self;
}

void drop_outs(PoolObject *self) {
    for (size_t env = 0; self->outs && env < self->pool.count; env++)
        Py_CLEAR(self->outs[env]);
}

/* Whoever is inside a method holds a reference, so by now no thread is. */
void free_pool(PoolObject *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    drop_outs(self);
    pool_free(&self->pool);
    PyMem_Free(self->outs);
    PyMem_Free(self->named);
    Py_XDECREF(self->kept);
    Py_XDECREF(self->ready);
    Py_XDECREF(self->error);
    PyObject_Free(self);
    Py_DECREF(type);
}
