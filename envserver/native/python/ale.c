/* No method here releases the GIL. So, as with ALE's own, the consoles of one batch may be used
 * from any threads, though they share its caches. */
#include "ale.h"

#include "../console/ale_console.h"
#include "../console/reset.h"
#include "../state/format1.h"
#include "batch.h"

enum { PALETTE_SIZE = 256 };

typedef struct {
    PyObject ob_base;
    AleConsole ale;
    BatchObject *engine;
} AleObject;

static bool load_rom(AleObject *self, PyObject *args) {
    AleConsole *ale = &self->ale;
    PyObject *engine;
    Py_ssize_t index;
    unsigned seed;
    int limit;
    if (!PyArg_ParseTuple(args, "OnIiiii", &engine, &index, &seed, &ale->frame_skip, &limit,
                          &ale->reward_min, &ale->reward_max) ||
        !is_batch(engine) || !run_options_fit(ale->frame_skip, STOP_NEVER))
        return false;
    self->engine = (BatchObject *)Py_NewRef(engine);
    if (!(ale->console = console_at(self->engine, index)))
        return false;
    ale->frame_limit = limit > 0 ? limit : INT64_MAX;
    ale->console->mode = ale->console->context->game.default_mode;
    ale->console->difficulty = 0;
    return passed_menus(ale->console, console_seed(ale->console, seed));
}

static PyObject *new_ale(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !load_rom((AleObject *)self, args))
        Py_CLEAR(self);
    return self;
}

static void free_ale(AleObject *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    free(self->ale.log);
    Py_XDECREF((PyObject *)self->engine);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *act(AleObject *self, PyObject *given) {
    size_t action = PyLong_AsSize_t(given);
    int32_t reward;
    if (PyErr_Occurred() || !is_idle(self->engine) ||
        !require(action < ACTIONS, PyExc_ValueError, "an action must be from 0 to 17"))
        return NULL;
    if (!ale_reserve_log(&self->ale))
        return PyErr_NoMemory();
    return ale_act(&self->ale, (int)action, &reward) ? PyLong_FromLong(reward) : Py_NewRef(Py_None);
}

static PyObject *reset(AleObject *self, PyObject *Py_UNUSED(none)) {
    Console *console = self->ale.console;
    if (!is_idle(self->engine))
        return NULL;
    self->ale.stale_masks = self->ale.logged = 0;
    return passed_menus(console, console_new_game(console)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *take_log(AleObject *self, PyObject *Py_UNUSED(none)) {
    PyObject *log = PyBytes_FromStringAndSize((char *)self->ale.log, self->ale.logged);
    if (log)
        self->ale.logged = 0;
    return log;
}

static PyObject *draw(AleObject *self, PyObject *args) {
    const char *table;
    Py_ssize_t table_bytes;
    Py_buffer out;
    if (!PyArg_ParseTuple(args, "y#w*", &table, &table_bytes, &out))
        return NULL;
    size_t channels = table_bytes / PALETTE_SIZE;
    size_t pixels = (size_t)self->ale.console->state.board.video.height * LINE_PIXELS;
    bool fits = (channels == 1 || channels == 3) && table_bytes % PALETTE_SIZE &&
                (size_t)out.len == pixels * channels;
    fits = is_idle(self->engine) &&
           require(fits, PyExc_ValueError, "the table or the array has the wrong size");
    if (fits)
        ale_draw(&self->ale, (const uint8_t *)table, channels, out.buf);
    PyBuffer_Release(&out);
    return fits ? Py_NewRef(Py_None) : NULL;
}

static PyObject *ram(AleObject *self, PyObject *Py_UNUSED(none)) {
    const uint8_t *bytes = self->ale.console->state.board.machine.ram;
    return PyByteArray_FromStringAndSize((const char *)bytes, RAM_SIZE);
}

static PyObject *poke(AleObject *self, PyObject *args) {
    uint8_t address, value;
    if (!PyArg_ParseTuple(args, "bb", &address, &value) || !is_idle(self->engine) ||
        !require(address < RAM_SIZE, PyExc_ValueError, "an address must be below 128"))
        return NULL;
    console_poke(self->ale.console, address, value);
    return Py_NewRef(Py_None);
}

static PyObject *switches(AleObject *self, PyObject *Py_UNUSED(none)) {
    return Py_BuildValue("ii", self->ale.console->mode, self->ale.console->difficulty);
}

static PyObject *set_switches(AleObject *self, PyObject *args) {
    int mode, difficulty;
    if (!PyArg_ParseTuple(args, "ii", &mode, &difficulty) || !is_idle(self->engine))
        return NULL;
    self->ale.console->mode = mode;
    self->ale.console->difficulty = difficulty;
    return Py_NewRef(Py_None);
}

static PyObject *clone_state(AleObject *self, PyObject *with_generator) {
    ConsoleState saved;
    uint8_t bytes[FORMAT1_STATE_BYTES];
    ale_clone(&self->ale, with_generator == Py_True, &saved);
    format1_write_state(bytes, &saved);
    return PyBytes_FromStringAndSize((char *)bytes, sizeof bytes);
}

static PyObject *restore_state(AleObject *self, PyObject *args) {
    const char *bytes;
    Py_ssize_t size;
    int with_generator;
    ConsoleState saved = {.board.rom = self->ale.console->state.board.rom};
    if (!PyArg_ParseTuple(args, "y#p", &bytes, &size, &with_generator) || !is_idle(self->engine) ||
        !require(size == FORMAT1_STATE_BYTES, PyExc_ValueError, "the state has the wrong size"))
        return NULL;
    format1_read_state((const uint8_t *)bytes, &saved);
    if (!require(console_state_valid(&saved), PyExc_ValueError, "the state is malformed"))
        return NULL;
    return PyBool_FromLong(ale_restore(&self->ale, &saved, with_generator));
}

static PyObject *game_over(AleObject *self, PyObject *with_truncation) {
    bool truncated = with_truncation == Py_True && ale_truncated(&self->ale);
    return PyBool_FromLong(truncated || self->ale.console->state.status.game_over);
}

#define GETTER(name, make, value)                                                                  \
    static PyObject *name(AleObject *self, PyObject *Py_UNUSED(none)) {                            \
        const AleConsole *ale = &self->ale;                                                        \
        return make(value);                                                                        \
    }
GETTER(game_truncated, PyBool_FromLong, ale_truncated(ale))
GETTER(lives, PyLong_FromLongLong, ale->console->state.status.lives)
GETTER(frame_number, PyLong_FromLongLong, ale->console->state.status.frame_number)
GETTER(episode_frame, PyLong_FromLongLong, ale->console->state.status.episode_frame)
GETTER(has_stale_masks, PyBool_FromLong, ale->stale_masks)
GETTER(in_frame, PyBool_FromLong, ale->console->state.board.machine.timing.in_frame)
GETTER(has_paddles, PyBool_FromLong, ale->console->context->game.cartridge.left_paddles)
#undef GETTER

static PyMethodDef methods[] = {
    {"act", (PyCFunction)act, METH_O, NULL},
    {"reset", (PyCFunction)reset, METH_NOARGS, NULL},
    {"take_log", (PyCFunction)take_log, METH_NOARGS, NULL},
    {"draw", (PyCFunction)draw, METH_VARARGS, NULL},
    {"ram", (PyCFunction)ram, METH_NOARGS, NULL},
    {"poke", (PyCFunction)poke, METH_VARARGS, NULL},
    {"switches", (PyCFunction)switches, METH_NOARGS, NULL},
    {"set_switches", (PyCFunction)set_switches, METH_VARARGS, NULL},
    {"clone", (PyCFunction)clone_state, METH_O, NULL},
    {"restore", (PyCFunction)restore_state, METH_VARARGS, NULL},
    {"has_stale_masks", (PyCFunction)has_stale_masks, METH_NOARGS, NULL},
    {"in_frame", (PyCFunction)in_frame, METH_NOARGS, NULL},
    {"has_paddles", (PyCFunction)has_paddles, METH_NOARGS, NULL},
    {"game_over", (PyCFunction)game_over, METH_O, NULL},
    {"game_truncated", (PyCFunction)game_truncated, METH_NOARGS, NULL},
    {"lives", (PyCFunction)lives, METH_NOARGS, NULL},
    {"getFrameNumber", (PyCFunction)frame_number, METH_NOARGS, NULL},
    {"getEpisodeFrameNumber", (PyCFunction)episode_frame, METH_NOARGS, NULL},
    {0},
};

int bind_ale(PyObject *module) {
    static PyType_Slot slots[] = {
        {Py_tp_doc, "One console of a batch, played as ALE is. _core.pyi specifies it."},
        {Py_tp_new, new_ale},
        {Py_tp_dealloc, free_ale},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"envserver.native._core.AleConsole", sizeof(AleObject), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    return add_type(module, &spec, "AleConsole");
}
