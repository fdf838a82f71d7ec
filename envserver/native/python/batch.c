#include "batch.h"

#include <pthread.h>

#include "../console/reset.h"
#include "../state/console_file.h"
#include "../video/fast_forward.h"
#include "pixels.h"

bool is_idle(const BatchObject *self) {
    return require(!self->busy, PyExc_RuntimeError, "the engine is in use by another thread");
}

static bool has_console(const BatchObject *self, int64_t index) {
    return require((uint64_t)index < self->batch.count, PyExc_IndexError, "no such console");
}

Console *console_at(BatchObject *self, Py_ssize_t index) {
    return is_idle(self) && has_console(self, index) ? &self->batch.consoles[index] : NULL;
}

static bool is_slot(int slot) {
    return require(slot >= 0 && slot < PICTURE_SLOTS, PyExc_ValueError, "no such picture");
}

PyThreadState *begin_work(BatchObject *self) {
    self->busy = true;
    return PyEval_SaveThread();
}

void end_work(BatchObject *self, PyThreadState *thread) {
    PyEval_RestoreThread(thread);
    self->busy = false;
}

static bool add_console(BatchObject *self, GameContext *context, PyObject *spec) {
    Py_ssize_t index, count = self->batch.count;
    PyObject *mode, *kernel;
    int difficulty;
    if (!PyArg_Parse(spec, "(nOiO)", &index, &mode, &difficulty, &kernel))
        return false;
    Console *console = console_at(self, index);
    if (!console || !require(!console->context, PyExc_ValueError, "a console has two games"))
        return false;
    console_init(console, context);
    console->difficulty = difficulty;
    console->mode = context->game.default_mode;
    if (mode != Py_None && !PyArg_Parse(mode, "i", &console->mode))
        return false;
    if (kernel == Py_None)
        return true;
    if (!(console->painter = painter_of(kernel)) || PyList_Append(self->kernels, kernel) < 0)
        return false;
    Py_ssize_t size = painter_frame_size(console->painter);
    console->frame = (uint8_t *)self->arrays[FRAMES_ARRAY].buf + index * size;
    return require(size * count == self->arrays[FRAMES_ARRAY].len &&
                       painter_rows(console->painter) <= context->game.cartridge.height,
                   PyExc_ValueError, "a painter does not fit its console or the frames");
}

static bool add_game(BatchObject *self, PyObject *entry) {
    const char *id, *image;
    Py_ssize_t size;
    PyObject *specs;
    GameSpec game;
    if (!PyArg_Parse(entry, "(sy#O!)", &id, &image, &size, &PyTuple_Type, &specs) ||
        !require(game_find(id, &game), PyExc_ValueError, "the native engine has no such game") ||
        !require(rom_fits(game.cartridge.banking, size), PyExc_ValueError,
                 "the ROM has the wrong size for its game"))
        return false;
    GameContext *context = context_new(id, &game, (const uint8_t *)image, size, self->batch.shards);
    if (!allocated(context))
        return false;
    self->batch.contexts[self->batch.context_count++] = context;
    for (Py_ssize_t index = 0; index < PyTuple_Size(specs); index++)
        if (!add_console(self, context, PyTuple_GetItem(specs, index)))
            return false;
    return true;
}

static bool fill_batch(BatchObject *self, PyObject *args) {
    Batch *batch = &self->batch;
    Py_buffer *arrays = self->arrays;
    PyObject *games;
    unsigned long long sticky_threshold;
    Py_ssize_t shards = 1;
    if (!PyArg_ParseTuple(args, "O!Kw*w*w*w*|n", &PyTuple_Type, &games, &sticky_threshold,
                          &arrays[0], &arrays[1], &arrays[2], &arrays[3], &shards))
        return false;
    size_t count = batch->count = arrays[LIMITS_ARRAY].len / sizeof(int64_t);
    if (!require(shards == 1 || (size_t)shards - 1 < count, PyExc_ValueError,
                 "a shard needs a console"))
        return false;
    batch->shards = shards;
    batch->status = arrays[STATUS_ARRAY].buf;
    batch->ram = arrays[RAM_ARRAY].buf;
    batch->frame_limits = arrays[LIMITS_ARRAY].buf;
    if (!require((size_t)arrays[STATUS_ARRAY].len == count * sizeof(Status) &&
                     (size_t)arrays[RAM_ARRAY].len == count * RAM_SIZE,
                 PyExc_ValueError, "each array needs a row for each console") ||
        !allocated(batch->consoles = calloc(count + 1, sizeof(Console))) ||
        !allocated(batch->contexts = calloc(PyTuple_Size(games) + 1, sizeof(GameContext *))) ||
        !(self->kernels = PyList_New(0)))
        return false;
    for (Py_ssize_t game = 0; game < PyTuple_Size(games); game++)
        if (!add_game(self, PyTuple_GetItem(games, game)))
            return false;
    for (size_t index = 0; index < count; index++) {
        batch->consoles[index].sticky_threshold = sticky_threshold;
        if (!require(batch->consoles[index].context, PyExc_ValueError, "a console has no game"))
            return false;
    }
    return batch_open(batch) || PyErr_NoMemory();
}

static PyObject *new_batch(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !fill_batch((BatchObject *)self, args))
        Py_CLEAR(self);
    return self;
}

bool is_batch(PyObject *object) {
    return require(PyType_GetSlot(Py_TYPE(object), Py_tp_new) == new_batch, PyExc_TypeError,
                   "expected a Batch");
}

static void free_batch(BatchObject *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    batch_close(&self->batch);
    for (int array = 0; array < BATCH_ARRAYS; array++)
        PyBuffer_Release(&self->arrays[array]);
    Py_XDECREF(self->kernels);
    PyObject_Free(self);
    Py_DECREF(type);
}

bool passed_menus(const Console *console, bool passed) {
    if (!passed)
        PyErr_Format(PyExc_ValueError,
                     "%s cannot get through its menus: it lacks that mode, or too many "
                     "actions stick (lower repeat_action_probability)",
                     console->context->id);
    return passed;
}

static PyObject *after_reset(BatchObject *self, Py_ssize_t index, bool passed) {
    batch_publish(&self->batch, index);
    return passed_menus(&self->batch.consoles[index], passed) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *seed(BatchObject *self, PyObject *args) {
    Py_ssize_t index;
    unsigned number;
    Console *console;
    if (!PyArg_ParseTuple(args, "nI", &index, &number) || !(console = console_at(self, index)))
        return NULL;
    PyThreadState *thread = begin_work(self);
    bool through_menus = console_seed(console, number);
    end_work(self, thread);
    return after_reset(self, index, through_menus);
}

static PyObject *new_game(BatchObject *self, PyObject *args) {
    Py_ssize_t index;
    Console *console;
    if (!PyArg_ParseTuple(args, "n", &index) || !(console = console_at(self, index)))
        return NULL;
    PyThreadState *thread = begin_work(self);
    bool through_menus = console_new_game(console);
    end_work(self, thread);
    return after_reset(self, index, through_menus);
}

static PyObject *list_of(const int64_t *numbers, size_t count) {
    PyObject *list = PyList_New(count);
    for (size_t index = 0; list && index < count; index++)
        if (PyList_SetItem(list, index, PyLong_FromLongLong(numbers[index])) < 0 ||
            PyErr_Occurred())
            Py_CLEAR(list);
    return list;
}

/* `indices` is a copy, and is overwritten with the consoles that stopped or lost a life. */
static PyObject *run_checked(BatchObject *self, int64_t *indices, const uint8_t *actions,
                             const uint8_t *strengths, size_t count, const RunOptions *options) {
    for (size_t turn = 0; turn < count; turn++)
        if (!has_console(self, indices[turn]) ||
            !require(actions[turn] < ACTIONS, PyExc_ValueError, "an action must be from 0 to 17"))
            return NULL;
    PyThreadState *thread = begin_work(self);
    size_t flagged_count =
        batch_run(&self->batch, indices, actions, strengths, count, options, indices);
    end_work(self, thread);
    return list_of(indices, flagged_count);
}

bool run_options_fit(int frames, int life_stop) {
    return require(frames > 0, PyExc_ValueError, "a run needs at least one frame") &&
           require(life_stop >= 0 && life_stop < LIFE_STOPS, PyExc_ValueError, "no such life stop");
}

static PyObject *run(BatchObject *self, PyObject *args) {
    const char *indices, *actions, *strengths = NULL;
    Py_ssize_t index_bytes, count, strength_bytes = 0;
    int frames, life_stop, capture;
    if (!PyArg_ParseTuple(args, "y#y#iip|z#", &indices, &index_bytes, &actions, &count, &frames,
                          &life_stop, &capture, &strengths, &strength_bytes) ||
        !is_idle(self) ||
        !require((size_t)index_bytes == count * sizeof(int64_t) &&
                     (!strengths || (size_t)strength_bytes == count * sizeof(float)),
                 PyExc_ValueError, "each console needs one action") ||
        !run_options_fit(frames, life_stop))
        return NULL;
    int64_t *copy = PyMem_Malloc(index_bytes);
    if (!allocated(copy))
        return NULL;
    memcpy(copy, indices, index_bytes);
    RunOptions options = {frames, life_stop, capture};
    PyObject *flagged = run_checked(self, copy, (const uint8_t *)actions,
                                    (const uint8_t *)strengths, count, &options);
    PyMem_Free(copy);
    return flagged;
}

static PyObject *reseed(BatchObject *self, PyObject *args) {
    Py_ssize_t index;
    unsigned int seed;
    Console *console;
    if (!PyArg_ParseTuple(args, "nI", &index, &seed) || !(console = console_at(self, index)))
        return NULL;
    twister_seed(&console->state.sticky, seed);
    return Py_NewRef(Py_None);
}

static PyObject *use_pair(BatchObject *self, PyObject *args,
                          void (*use)(Console *, PictureSlot, PictureSlot)) {
    Py_ssize_t index;
    int first, second;
    Console *console;
    if (!PyArg_ParseTuple(args, "nii", &index, &first, &second) ||
        !(console = console_at(self, index)) || !is_slot(first) || !is_slot(second))
        return NULL;
    use(console, first, second);
    return Py_NewRef(Py_None);
}

static PyObject *hold(BatchObject *self, PyObject *args) {
    return use_pair(self, args, console_hold);
}

static PyObject *paint(BatchObject *self, PyObject *args) {
    return use_pair(self, args, console_paint);
}

static PyObject *picture(BatchObject *self, PyObject *args) {
    Py_ssize_t index;
    int slot;
    Console *console;
    if (!PyArg_ParseTuple(args, "ni", &index, &slot) || !(console = console_at(self, index)) ||
        !is_slot(slot))
        return NULL;
    const Video *video = &console->state.board.video;
    PyObject *pixels = PyByteArray_FromStringAndSize(NULL, video->height * LINE_PIXELS);
    for (uint32_t y = 0; pixels && y < video->height; y++)
        memcpy(PyByteArray_AsString(pixels) + y * LINE_PIXELS,
               line_cache_pixels(video->cache, console_picture(console, slot)->lines[y]),
               LINE_PIXELS);
    return pixels;
}

static PyObject *poke(BatchObject *self, PyObject *args) {
    Py_ssize_t index, address, value;
    Console *console;
    if (!PyArg_ParseTuple(args, "nnn", &index, &address, &value) ||
        !(console = console_at(self, index)) ||
        !require((size_t)address < RAM_SIZE && (size_t)value <= UINT8_MAX, PyExc_ValueError,
                 "a poke needs an address below 128, and a byte"))
        return NULL;
    console_poke(console, address, value);
    batch_publish(&self->batch, index);
    return Py_NewRef(Py_None);
}

static PyObject *save(BatchObject *self, PyObject *args) {
    Py_ssize_t index;
    Console *console;
    uint8_t *bytes;
    if (!PyArg_ParseTuple(args, "n", &index) || !(console = console_at(self, index)) ||
        !allocated(bytes = PyMem_Malloc(CONSOLE_FILE_MOST_BYTES)))
        return NULL;
    PyObject *state = PyBytes_FromStringAndSize((char *)bytes, console_file_write(console, bytes));
    PyMem_Free(bytes);
    return state;
}

static PyObject *load(BatchObject *self, PyObject *args) {
    Py_ssize_t index, size;
    const char *bytes;
    Console *console;
    if (!PyArg_ParseTuple(args, "ny#", &index, &bytes, &size) ||
        !(console = console_at(self, index)))
        return NULL;
    const char *fault = console_file_read(console, (const uint8_t *)bytes, size, true);
    if (!require(!fault, PyExc_ValueError, fault))
        return NULL;
    batch_publish(&self->batch, index);
    return Py_NewRef(Py_None);
}

/* Tests use this to make sure that they compare the paths that they mean to compare. */
static PyObject *fast_paths(BatchObject *self, PyObject *args) {
    Py_ssize_t index;
    Console *console;
    if (!PyArg_ParseTuple(args, "n", &index) || !(console = console_at(self, index)))
        return NULL;
    const GameContext *context = console->context;
    const LineCache *cache = &console->workspace->line_cache;
    return Py_BuildValue("{si si si si sK sK}", "translator", context->translator != NULL,
                         "machine_code", translator_emits_machine_code(context->translator),
                         "avx2_video", cache->avx2, "avx2_painter",
                         console->painter && painter_uses_avx2(console->painter), "cached_lines",
                         (unsigned long long)cache->results_made, "collections",
                         (unsigned long long)cache->generation - 1);
}

static PyMethodDef methods[] = {
    {"seed", (PyCFunction)seed, METH_VARARGS, NULL},
    {"reseed", (PyCFunction)reseed, METH_VARARGS, NULL},
    {"new_game", (PyCFunction)new_game, METH_VARARGS, NULL},
    {"run", (PyCFunction)run, METH_VARARGS, NULL},
    {"hold", (PyCFunction)hold, METH_VARARGS, NULL},
    {"paint", (PyCFunction)paint, METH_VARARGS, NULL},
    {"picture", (PyCFunction)picture, METH_VARARGS, NULL},
    {"poke", (PyCFunction)poke, METH_VARARGS, NULL},
    {"save", (PyCFunction)save, METH_VARARGS, NULL},
    {"load", (PyCFunction)load, METH_VARARGS, NULL},
    {"fast_paths", (PyCFunction)fast_paths, METH_VARARGS, NULL},
    {0},
};

/* Adds STATUS_COLUMNS, which maps the name of each field of Status to its column in the array. */
static int add_status_columns(PyObject *module) {
#define COLUMN(field) #field, (int)(offsetof(Status, field) / sizeof(int64_t))
    static_assert(sizeof(Status) == 8 * sizeof(int64_t), "every field of Status is listed here");
    PyObject *columns =
        Py_BuildValue("{si si si si si si si si}", COLUMN(reward), COLUMN(lives), COLUMN(game_over),
                      COLUMN(frame_number), COLUMN(episode_frame), COLUMN(score), COLUMN(played),
                      COLUMN(stopped));
#undef COLUMN
    int result = PyModule_AddObjectRef(module, "STATUS_COLUMNS", columns);
    Py_XDECREF(columns);
    return result;
}

static PyObject *translation_refused(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none)) {
    return PyBool_FromLong(translator_refused());
}

static void prepare_tables(void) {
    sweep_prepare();
    fast_forward_prepare();
}

int bind_batch(PyObject *module) {
    static PyMethodDef functions[] = {
        {"translation_refused", translation_refused, METH_NOARGS, NULL}, {0}};
    static pthread_once_t prepared = PTHREAD_ONCE_INIT;
    static PyType_Slot slots[] = {
        {Py_tp_doc, "Consoles behind NativeEngine, whose methods these are."},
        {Py_tp_new, new_batch},
        {Py_tp_dealloc, free_batch},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"envserver.native._core.Batch", sizeof(BatchObject), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    pthread_once(&prepared, prepare_tables);
    if (PyModule_AddFunctions(module, functions) < 0 || add_type(module, &spec, "Batch") < 0)
        return -1;
    return add_status_columns(module);
}
