#include "bind_batch.h"

#include <pthread.h>

#include "batch.h"
#include "bind_pixels.h"
#include "snapshot.h"

enum { STATUS_ARRAY, RAM_ARRAY, FRAMES_ARRAY, LIMITS_ARRAY, ARRAYS };

typedef struct {
    PyObject ob_base;
    Batch batch;
    Py_buffer arrays[ARRAYS];
    PyObject *kernels; /* keeps the painters alive */
    bool busy;         /* a call is under way, perhaps in another thread */
} BatchObject;

/* Raises `error` unless `holds`, which it returns. */
static bool require(bool holds, PyObject *error, const char *message) {
    if (!holds)
        PyErr_SetString(error, message);
    return holds;
}

static bool allocated(const void *memory) {
    return memory || PyErr_NoMemory();
}

static bool is_idle(const BatchObject *self) {
    return require(!self->busy, PyExc_RuntimeError, "the engine is in use by another thread");
}

static bool has_console(const BatchObject *self, int64_t index) {
    return require((uint64_t)index < self->batch.count, PyExc_IndexError, "no such console");
}

static Console *console_at(BatchObject *self, Py_ssize_t index) {
    return is_idle(self) && has_console(self, index) ? &self->batch.consoles[index] : NULL;
}

static bool is_slot(int slot) {
    return require(slot >= 0 && slot < SLOTS, PyExc_ValueError, "no such picture");
}

static PyThreadState *begin_work(BatchObject *self) {
    self->busy = true;
    return PyEval_SaveThread();
}

static void end_work(BatchObject *self, PyThreadState *thread) {
    PyEval_RestoreThread(thread);
    self->busy = false;
}

static bool seat_console(BatchObject *self, Title *title, PyObject *seat) {
    Py_ssize_t index, count = self->batch.count;
    PyObject *mode, *kernel;
    int difficulty;
    if (!PyArg_Parse(seat, "(nOiO)", &index, &mode, &difficulty, &kernel))
        return false;
    Console *console = console_at(self, index);
    if (!console || !require(!console->title, PyExc_ValueError, "a console has two games"))
        return false;
    title_adopt(title, console);
    console->difficulty = difficulty;
    console->mode = title->game.default_mode;
    if (mode != Py_None && !PyArg_Parse(mode, "i", &console->mode))
        return false;
    if (kernel == Py_None)
        return true;
    if (!(console->painter = painter_of(kernel)) || PyList_Append(self->kernels, kernel) < 0)
        return false;
    Py_ssize_t size = painter_frame_size(console->painter);
    console->frame = (uint8_t *)self->arrays[FRAMES_ARRAY].buf + index * size;
    return require(size * count == self->arrays[FRAMES_ARRAY].len &&
                       painter_rows(console->painter) <= title->game.cartridge.height,
                   PyExc_ValueError, "a painter does not fit its console or the frames");
}

static bool add_title(BatchObject *self, PyObject *entry, size_t titles) {
    const char *id, *image;
    Py_ssize_t size;
    PyObject *seats;
    GameFacts game;
    if (!PyArg_Parse(entry, "(sy#O!)", &id, &image, &size, &PyTuple_Type, &seats) ||
        !require(game_find(id, &game), PyExc_ValueError, "the native engine has no such game") ||
        !require(rom_fits(game.cartridge.banking, size), PyExc_ValueError,
                 "the ROM has the wrong size for its game"))
        return false;
    Title *title =
        title_new(id, &game, (const uint8_t *)image, size, PyTuple_GET_SIZE(seats), titles);
    if (!allocated(title))
        return false;
    self->batch.titles[self->batch.title_count++] = title;
    for (Py_ssize_t seat = 0; seat < PyTuple_GET_SIZE(seats); seat++)
        if (!seat_console(self, title, PyTuple_GET_ITEM(seats, seat)))
            return false;
    return true;
}

static bool fill_batch(BatchObject *self, PyObject *args) {
    Batch *batch = &self->batch;
    Py_buffer *arrays = self->arrays;
    PyObject *titles;
    unsigned long long sticks_below;
    if (!PyArg_ParseTuple(args, "O!Kw*w*w*w*", &PyTuple_Type, &titles, &sticks_below, &arrays[0],
                          &arrays[1], &arrays[2], &arrays[3]))
        return false;
    size_t count = batch->count = arrays[LIMITS_ARRAY].len / sizeof(int64_t);
    batch->status = arrays[STATUS_ARRAY].buf;
    batch->ram = arrays[RAM_ARRAY].buf;
    batch->frame_limits = arrays[LIMITS_ARRAY].buf;
    if (!require((size_t)arrays[STATUS_ARRAY].len == count * sizeof(Status) &&
                     (size_t)arrays[RAM_ARRAY].len == count * RAM_SIZE,
                 PyExc_ValueError, "each array needs a row for each console") ||
        !allocated(batch->consoles = calloc(count + 1, sizeof(Console))) ||
        !allocated(batch->titles = calloc(PyTuple_GET_SIZE(titles) + 1, sizeof(Title *))) ||
        !(self->kernels = PyList_New(0)))
        return false;
    for (Py_ssize_t title = 0; title < PyTuple_GET_SIZE(titles); title++)
        if (!add_title(self, PyTuple_GET_ITEM(titles, title), PyTuple_GET_SIZE(titles)))
            return false;
    for (size_t index = 0; index < count; index++) {
        batch->consoles[index].sticks_below = sticks_below;
        if (!require(batch->consoles[index].title, PyExc_ValueError, "a console has no game"))
            return false;
    }
    return true;
}

static PyObject *new_batch(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = type->tp_alloc(type, 0);
    if (self && !fill_batch((BatchObject *)self, args))
        Py_CLEAR(self);
    return self;
}

static void free_batch(BatchObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    batch_close(&self->batch);
    for (int array = 0; array < ARRAYS; array++)
        PyBuffer_Release(&self->arrays[array]);
    Py_XDECREF(self->kernels);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyObject *after_reset(BatchObject *self, Py_ssize_t index, bool through_menus) {
    batch_publish(&self->batch, index);
    if (through_menus)
        Py_RETURN_NONE;
    return PyErr_Format(PyExc_ValueError,
                        "%s cannot get through its menus: it lacks that mode, or too many "
                        "actions stick (lower repeat_action_probability)",
                        self->batch.consoles[index].title->id);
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

/* `indices` is a copy, and becomes the list of the eventful. */
static PyObject *run_checked(BatchObject *self, int64_t *indices, const uint8_t *actions,
                             size_t count, const RunOrder *order) {
    for (size_t turn = 0; turn < count; turn++)
        if (!has_console(self, indices[turn]) ||
            !require(actions[turn] < ACTIONS, PyExc_ValueError, "an action must be from 0 to 17"))
            return NULL;
    PyThreadState *thread = begin_work(self);
    size_t events = batch_run(&self->batch, indices, actions, count, order, indices);
    end_work(self, thread);
    return list_of(indices, events);
}

static PyObject *run(BatchObject *self, PyObject *args) {
    const char *indices, *actions;
    Py_ssize_t index_bytes, count;
    int frames, life_stop, capture;
    if (!PyArg_ParseTuple(args, "y#y#iip", &indices, &index_bytes, &actions, &count, &frames,
                          &life_stop, &capture) ||
        !is_idle(self) ||
        !require((size_t)index_bytes == count * sizeof(int64_t), PyExc_ValueError,
                 "each console needs one action") ||
        !require(frames > 0, PyExc_ValueError, "a run needs at least one frame") ||
        !require(life_stop >= 0 && life_stop < LIFE_STOPS, PyExc_ValueError, "no such life stop"))
        return NULL;
    int64_t *copy = PyMem_Malloc(index_bytes);
    if (!allocated(copy))
        return NULL;
    memcpy(copy, indices, index_bytes);
    RunOrder order = {frames, life_stop, capture};
    PyObject *eventful = run_checked(self, copy, (const uint8_t *)actions, count, &order);
    PyMem_Free(copy);
    return eventful;
}

static PyObject *use_pair(BatchObject *self, PyObject *args, void (*use)(Console *, Slot, Slot)) {
    Py_ssize_t index;
    int first, second;
    Console *console;
    if (!PyArg_ParseTuple(args, "nii", &index, &first, &second) ||
        !(console = console_at(self, index)) || !is_slot(first) || !is_slot(second))
        return NULL;
    use(console, first, second);
    Py_RETURN_NONE;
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
    const Video *video = &console->board.video;
    PyObject *pixels = PyByteArray_FromStringAndSize(NULL, video->height * LINE_PIXELS);
    for (uint32_t y = 0; pixels && y < video->height; y++)
        memcpy(PyByteArray_AS_STRING(pixels) + y * LINE_PIXELS,
               lines_pixels(video->cache, console_picture(console, slot)->lines[y]), LINE_PIXELS);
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
    Py_RETURN_NONE;
}

static PyObject *save(BatchObject *self, PyObject *args) {
    Py_ssize_t index;
    Console *console;
    uint8_t *bytes;
    if (!PyArg_ParseTuple(args, "n", &index) || !(console = console_at(self, index)) ||
        !allocated(bytes = PyMem_Malloc(SNAPSHOT_MOST_BYTES)))
        return NULL;
    PyObject *state = PyBytes_FromStringAndSize((char *)bytes, snapshot_save(console, bytes));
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
    const char *fault = snapshot_load(console, (const uint8_t *)bytes, size);
    if (!require(!fault, PyExc_ValueError, fault))
        return NULL;
    batch_publish(&self->batch, index);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"seed", (PyCFunction)seed, METH_VARARGS, NULL},
    {"new_game", (PyCFunction)new_game, METH_VARARGS, NULL},
    {"run", (PyCFunction)run, METH_VARARGS, NULL},
    {"hold", (PyCFunction)hold, METH_VARARGS, NULL},
    {"paint", (PyCFunction)paint, METH_VARARGS, NULL},
    {"picture", (PyCFunction)picture, METH_VARARGS, NULL},
    {"poke", (PyCFunction)poke, METH_VARARGS, NULL},
    {"save", (PyCFunction)save, METH_VARARGS, NULL},
    {"load", (PyCFunction)load, METH_VARARGS, NULL},
    {0},
};

int bind_batch(PyObject *module) {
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
    pthread_once(&prepared, sweep_prepare);
    PyObject *type = PyType_FromSpec(&spec);
    int result = PyModule_AddObjectRef(module, "Batch", type);
    Py_XDECREF(type);
    return result;
}
