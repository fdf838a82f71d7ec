#include "step.h"

#include "batch.h"

enum { CODES_ARRAY, LIVES_ARRAY, CLIPS_ARRAY, TABLE_ARRAY, NEWEST_ARRAY, ARRAYS };

typedef struct {
    PyObject ob_base;
    Stepper stepper;
    BatchObject *engine;
    Py_buffer arrays[ARRAYS];
} StepperObject;

static bool arrays_fit(const Stepper *stepper, const Py_buffer *arrays) {
    size_t count = stepper->batch->count;
    bool fit = stepper->action_count > 0 && stepper->action_count <= ACTIONS &&
               stepper->frame_size > 0 && (size_t)arrays[LIVES_ARRAY].len == count &&
               (size_t)arrays[CLIPS_ARRAY].len == count &&
               (size_t)arrays[TABLE_ARRAY].len == count * TABLE_FIELDS * sizeof(int64_t);
    for (Py_ssize_t at = 0; fit && at < arrays[CODES_ARRAY].len; at++)
        fit = stepper->action_codes[at] < ACTIONS;
    return require(fit, PyExc_ValueError, "each array needs a valid row for each console");
}

static bool take_arrays(StepperObject *self, PyObject *tuple) {
    if (!require(PyTuple_Size(tuple) == ARRAYS, PyExc_TypeError, "a stepper has five arrays"))
        return false;
    for (int index = 0; index < ARRAYS; index++) {
        int flags = index == TABLE_ARRAY ? PyBUF_WRITABLE : PyBUF_SIMPLE;
        if (PyObject_GetBuffer(PyTuple_GetItem(tuple, index), &self->arrays[index], flags) < 0)
            return false;
    }
    return true;
}

static bool fill_stepper(StepperObject *self, PyObject *args) {
    PyObject *engine, *tuple;
    int frames, life_stop, capture;
    long long max_steps;
    if (!PyArg_ParseTuple(args, "OiipLO!", &engine, &frames, &life_stop, &capture, &max_steps,
                          &PyTuple_Type, &tuple) ||
        !is_batch(engine) || !run_options_fit(frames, life_stop) || !take_arrays(self, tuple))
        return false;
    self->engine = (BatchObject *)Py_NewRef(engine);
    const Py_buffer *arrays = self->arrays;
    size_t count = self->engine->batch.count;
    if (!require(count > 0, PyExc_ValueError, "a stepper needs a console"))
        return false;
    self->stepper = (Stepper){.batch = &self->engine->batch,
                              .options = {frames, life_stop, capture},
                              .max_steps = max_steps,
                              .action_count = arrays[CODES_ARRAY].len / count,
                              .action_codes = arrays[CODES_ARRAY].buf,
                              .episodic_life = arrays[LIVES_ARRAY].buf,
                              .clip_rewards = arrays[CLIPS_ARRAY].buf,
                              .table = {arrays[TABLE_ARRAY].buf, count},
                              .frames = arrays[NEWEST_ARRAY].buf,
                              .frame_size = arrays[NEWEST_ARRAY].len / count};
    return arrays_fit(&self->stepper, arrays);
}

static PyObject *new_stepper(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !fill_stepper((StepperObject *)self, args))
        Py_CLEAR(self);
    return self;
}

static void free_stepper(StepperObject *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    for (int array = 0; array < ARRAYS; array++)
        PyBuffer_Release(&self->arrays[array]);
    Py_XDECREF((PyObject *)self->engine);
    PyObject_Free(self);
    Py_DECREF(type);
}

Stepper *stepper_of(PyObject *object) {
    bool ours = PyType_GetSlot(Py_TYPE(object), Py_tp_new) == new_stepper;
    return require(ours, PyExc_TypeError, "expected a Stepper")
               ? &((StepperObject *)object)->stepper
               : NULL;
}

/* The arguments are copied first, since another thread may change them once the GIL is released. */
static PyObject *step_checked(StepperObject *self, const Py_buffer *rows, const Py_buffer *actions,
                              size_t count) {
    int64_t *listed = PyMem_Malloc(count * (sizeof(int64_t) + 1));
    if (!allocated(listed))
        return NULL;
    uint8_t *chosen = (uint8_t *)(listed + count);
    for (size_t turn = 0; turn < count; turn++) {
        listed[turn] = index_at(rows, turn);
        chosen[turn] = index_at(actions, turn);
    }
    size_t named = 0;
    PyThreadState *thread = begin_work(self->engine);
    for (size_t turn = 0; turn < count; turn++)
        if (!step_env(&self->stepper, listed[turn], chosen[turn]))
            listed[named++] = listed[turn];
    end_work(self->engine, thread);
    PyObject *list = list_of(listed, named);
    PyMem_Free(listed);
    return list;
}

static PyObject *step(StepperObject *self, PyObject *args) {
    const Stepper *stepper = &self->stepper;
    PyObject *given_rows, *named = NULL;
    Py_buffer rows, actions;
    if (!PyArg_ParseTuple(args, "Oy*", &given_rows, &actions))
        return NULL;
    if (optional_buffer(given_rows, &rows, PyBUF_SIMPLE)) {
        size_t count = rows.obj ? rows.len / sizeof(int64_t) : stepper->batch->count;
        if (is_idle(self->engine) && indices_fit(&rows, count, stepper->batch->count) &&
            indices_fit(&actions, count, stepper->action_count))
            named = step_checked(self, &rows, &actions, count);
        PyBuffer_Release(&rows);
    }
    PyBuffer_Release(&actions);
    return named;
}

/* Adds TABLE_FIELDS, so that a test can hold these numbers to those of table.py. */
static int add_table_fields(PyObject *module) {
#define FIELD(name) #name, FIELD_##name
    PyObject *fields = Py_BuildValue(
        "{si si si si si si si si si si si si si}", FIELD(REWARD), FIELD(TERMINATED),
        FIELD(TRUNCATED), FIELD(MARK), FIELD(GAME_ENDED), FIELD(RAW_REWARD), FIELD(LIVES),
        FIELD(GAME_OVER), FIELD(FRAME_NUMBER), FIELD(EPISODE_FRAME_NUMBER), FIELD(GAME_SCORE),
        FIELD(GAME_STEPS), FIELD(PHASE));
#undef FIELD
    int result = PyModule_AddObjectRef(module, "TABLE_FIELDS", fields);
    Py_XDECREF(fields);
    return result;
}

int bind_step(PyObject *module) {
    static PyMethodDef methods[] = {{"step", (PyCFunction)step, METH_VARARGS, NULL}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_doc, "Plays the ordinary steps of a batch. _core.pyi specifies it."},
        {Py_tp_new, new_stepper},
        {Py_tp_dealloc, free_stepper},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"envserver.native._core.Stepper", sizeof(StepperObject), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    return add_type(module, &spec, "Stepper") < 0 ? -1 : add_table_fields(module);
}
