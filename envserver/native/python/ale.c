/* No method here releases the GIL. So, as with ALE's own, the consoles of one batch may be used
 * from any threads, though they share its caches. */
#include "ale.h"

#include "../console/reset.h"
#include "../state/ale_format.h"
#include "../state/console_file.h"
#include "../state/format1.h"
#include "../state/little_endian.h"
#include "batch.h"

enum { PALETTE_SIZE = 256 };

typedef struct {
    PyObject ob_base;
    AleConsole ale;
    BatchObject *engine;
    char md5[MD5_DIGITS];
} AleObject;

static bool load_rom(AleObject *self, PyObject *args) {
    AleConsole *ale = &self->ale;
    PyObject *engine;
    Py_ssize_t index, digits;
    const char *md5;
    unsigned seed;
    int limit;
    if (!PyArg_ParseTuple(args, "Ons#Iiiii", &engine, &index, &md5, &digits, &seed,
                          &ale->frame_skip, &limit, &ale->reward_min, &ale->reward_max) ||
        !require(digits == MD5_DIGITS, PyExc_ValueError, "that is no MD5") || !is_batch(engine) ||
        !run_options_fit(ale->frame_skip, STOP_NEVER))
        return false;
    self->engine = (BatchObject *)Py_NewRef(engine);
    if (!(ale->console = console_at(self->engine, index)))
        return false;
    ale->frame_limit = limit > 0 ? limit : INT64_MAX;
    memcpy(self->md5, md5, MD5_DIGITS);
    return passed_menus(ale->console, ale_load_rom(ale, seed));
}

static PyObject *new_ale(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !load_rom((AleObject *)self, args))
        Py_CLEAR(self);
    return self;
}

static void free_ale(AleObject *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    Py_XDECREF((PyObject *)self->engine);
    PyObject_Free(self);
    Py_DECREF(type);
}

static bool can_act(AleObject *self, int action) {
    return is_idle(self->engine) && require(action >= 0 && action < ACTIONS, PyExc_ValueError,
                                            "an action must be from 0 to 17");
}

static PyObject *act(AleObject *self, PyObject *args) {
    int action, never_sticks = false;
    float strength;
    if (!PyArg_ParseTuple(args, "if|p", &action, &strength, &never_sticks) ||
        !can_act(self, action))
        return NULL;
    if (never_sticks) {
        self->ale.console->state.action = action;
        self->ale.console->state.strength = strength;
    }
    return PyLong_FromLong(ale_act(&self->ale, action, strength));
}

static PyObject *reset(AleObject *self, PyObject *Py_UNUSED(none)) {
    Console *console = self->ale.console;
    if (!is_idle(self->engine))
        return NULL;
    return passed_menus(console, console_new_game(console)) ? Py_NewRef(Py_None) : NULL;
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

static PyObject *serialized(const AleObject *self, AleState *saved) {
    uint8_t bytes[ALE_FORMAT_MOST_BYTES];
    size_t size = ale_format_write(saved, &self->ale.console->context->game, self->md5, bytes);
    return PyBytes_FromStringAndSize((char *)bytes, size);
}

static PyObject *clone_state(AleObject *self, PyObject *with_generator) {
    AleState saved;
    ale_copy(&self->ale, &saved);
    saved.with_generator = with_generator == Py_True;
    return serialized(self, &saved);
}

static PyObject *restore_state(AleObject *self, PyObject *args) {
    const uint8_t *bytes;
    Py_ssize_t size;
    int exactly = false;
    AleState saved;
    if (!PyArg_ParseTuple(args, "y#|p", &bytes, &size, &exactly) || !is_idle(self->engine))
        return NULL;
    ale_copy(&self->ale, &saved);
    const char *fault =
        ale_format_read(&saved, &self->ale.console->context->game, self->md5, bytes, size);
    if (!require(!fault, PyExc_ValueError, fault))
        return NULL;
    ale_restore(&self->ale, &saved, exactly);
    return Py_NewRef(Py_None);
}

/* The next two serve states that older releases saved. */

static PyObject *from_format1(AleObject *self, PyObject *args) {
    const uint8_t *bytes;
    Py_ssize_t size;
    int with_generator;
    AleState saved;
    ale_copy(&self->ale, &saved);
    if (!PyArg_ParseTuple(args, "y#pii", &bytes, &size, &with_generator, &saved.mode,
                          &saved.difficulty) ||
        !require(size == FORMAT1_STATE_BYTES, PyExc_ValueError, "it has the wrong size"))
        return NULL;
    format1_read_state(bytes, &saved.console);
    if (!require(console_state_valid(&saved.console), PyExc_ValueError, "it is malformed"))
        return NULL;
    ale_format_complete(&saved.console.board.machine);
    saved.with_generator = with_generator;
    return serialized(self, &saved);
}

static PyObject *console_file(AleObject *self, PyObject *args) {
    Console *console = self->ale.console;
    const uint8_t *numbers, *words, *pixels;
    Py_ssize_t number_bytes, word_bytes, pixel_bytes;
    int action;
    size_t height = console->state.board.video.height;
    if (!PyArg_ParseTuple(args, "iy#y#y#", &action, &numbers, &number_bytes, &words, &word_bytes,
                          &pixels, &pixel_bytes) ||
        !can_act(self, action) ||
        !require(word_bytes == (TWISTER_WORDS + 1) * sizeof(uint32_t) &&
                     read_le32(words + word_bytes - sizeof(uint32_t)) <= TWISTER_WORDS &&
                     number_bytes == sizeof(Status) &&
                     (size_t)pixel_bytes == 2 * height * LINE_PIXELS,
                 PyExc_ValueError, "a part does not fit"))
        return NULL;
    memcpy(&console->state.status, numbers, sizeof(Status));
    console->state.action = action;
    Twister *sticky = &console->state.sticky;
    *sticky = (Twister){.used = read_le32(words + word_bytes - sizeof(uint32_t))};
    for (int index = 0; index < TWISTER_WORDS; index++)
        sticky->words[index] = read_le32(words + index * sizeof(uint32_t));
    workspace_make_room(console->workspace);
    for (PictureSlot slot = SLOT_FIRST; slot <= SLOT_SECOND; slot++)
        for (size_t y = 0; y < height; y++, pixels += LINE_PIXELS)
            console_picture(console, slot)->lines[y] =
                line_cache_store_pixels(&console->workspace->line_cache, pixels);
    uint8_t *bytes = PyMem_Malloc(CONSOLE_FILE_MOST_BYTES);
    PyObject *file =
        allocated(bytes)
            ? PyBytes_FromStringAndSize((char *)bytes, console_file_write(console, bytes))
            : NULL;
    PyMem_Free(bytes);
    return file;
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
GETTER(has_paddles, PyBool_FromLong, ale->console->context->game.cartridge.left_paddles)
#undef GETTER

static PyMethodDef methods[] = {
    {"act", (PyCFunction)act, METH_VARARGS, NULL},
    {"reset", (PyCFunction)reset, METH_NOARGS, NULL},
    {"draw", (PyCFunction)draw, METH_VARARGS, NULL},
    {"ram", (PyCFunction)ram, METH_NOARGS, NULL},
    {"poke", (PyCFunction)poke, METH_VARARGS, NULL},
    {"switches", (PyCFunction)switches, METH_NOARGS, NULL},
    {"set_switches", (PyCFunction)set_switches, METH_VARARGS, NULL},
    {"clone", (PyCFunction)clone_state, METH_O, NULL},
    {"restore", (PyCFunction)restore_state, METH_VARARGS, NULL},
    {"from_format1", (PyCFunction)from_format1, METH_VARARGS, NULL},
    {"console_file", (PyCFunction)console_file, METH_VARARGS, NULL},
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
