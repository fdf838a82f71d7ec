/* The inner loops of the frame stream. They are optional: rings.py specifies each method and
 * does the same with NumPy, and deltas.py gives the format. */
#include "parts.h"
#include "stacks.h"

/* Whether a delta has the maps of `count` frames, and then exactly the blocks that they name. */
static bool is_whole_delta(const uint8_t *delta, size_t length, size_t count, size_t size) {
    size_t map_bytes = count * groups_in(size), blocks = 0;
    if (length < map_bytes)
        return false;
    for (size_t at = 0; at < map_bytes; at += sizeof(uint64_t)) {
        uint64_t maps = 0;
        memcpy(&maps, delta + at, map_bytes - at < sizeof maps ? map_bytes - at : sizeof maps);
        blocks += __builtin_popcountll(maps);
    }
    return length == map_bytes + blocks * BLOCK;
}

/* XORs a frame's blocks into it, stores each result in `copy` too, and returns the next block. */
static const Block *patch_frame(uint8_t *frame, uint8_t *copy, size_t size, const uint8_t *maps,
                                const Block *block) {
    for (size_t group = 0; group < size; group += GROUP)
        for (unsigned map = *maps++; map; map &= map - 1, block++) {
            size_t at = group + __builtin_ctz(map) * BLOCK;
            if (at + BLOCK <= size) {
                Block patched = *(Block *)(frame + at) ^ *block;
                *(Block *)(frame + at) = *(Block *)(copy + at) = patched;
            } else {
                for (size_t byte = at; byte < size; byte++) {
                    frame[byte] ^= ((const uint8_t *)block)[byte - at];
                    copy[byte] = frame[byte];
                }
            }
        }
    return block;
}

/* The envs of a call, where their stacks go, and what they are given. `buf` is NULL for None. */
typedef struct {
    Py_buffer rows, out, places, data, paddings;
    size_t count;
} Call;

typedef struct {
    PyObject ob_base;
    Py_buffer frames, oldest;
    size_t count;
    Stacks stacks;
} Rings;

/* Arguments */

static bool fits(bool holds) {
    if (!holds)
        PyErr_SetString(PyExc_ValueError, "the rows, frames, delta or stacks differ in shape");
    return holds;
}

static bool take_buffer(PyObject *object, Py_buffer *buffer, int flags) {
    return object == Py_None || PyObject_GetBuffer(object, buffer, flags) == 0;
}

static int64_t int_at(const Py_buffer *ints, size_t index) {
    int64_t value;
    memcpy(&value, (const char *)ints->buf + index * sizeof value, sizeof value);
    return value;
}

/* Without a list, the nth of the call is the nth there is. */
static size_t index_at(const Py_buffer *list, size_t turn) {
    return list->obj ? (size_t)int_at(list, turn) : turn;
}

static bool all_below(const Py_buffer *list, size_t count, size_t limit) {
    if (list->obj && (size_t)list->len != count * sizeof(int64_t))
        return false;
    for (size_t turn = 0; turn < count; turn++)
        if (index_at(list, turn) >= limit)
            return false;
    return true;
}

static PyObject *close_call(Call *call, PyObject *result) {
    Py_buffer *buffers[] = {&call->rows, &call->out, &call->places, &call->data, &call->paddings};
    for (size_t index = 0; index < sizeof buffers / sizeof *buffers; index++)
        PyBuffer_Release(buffers[index]);
    return result;
}

static bool open_call(Call *call, Rings *rings, PyObject *rows, PyObject *out, PyObject *places) {
    if (!take_buffer(rows, &call->rows, PyBUF_SIMPLE) ||
        !take_buffer(out, &call->out, PyBUF_WRITABLE) ||
        !take_buffer(places, &call->places, PyBUF_SIMPLE))
        return false;
    call->count = call->rows.obj ? call->rows.len / sizeof(int64_t) : rings->count;
    size_t stack_bytes = rings->stacks.depth * rings->stacks.frame_size;
    return fits(all_below(&call->rows, call->count, rings->count)) &&
           fits(!call->out.obj ||
                all_below(&call->places, call->count, call->out.len / stack_bytes));
}

static bool take_data(Call *call, PyObject *data, PyObject *paddings) {
    return PyObject_GetBuffer(data, &call->data, PyBUF_SIMPLE) == 0 &&
           PyObject_GetBuffer(paddings, &call->paddings, PyBUF_SIMPLE) == 0 &&
           fits((size_t)call->paddings.len == call->count * sizeof(int64_t));
}

static uint8_t *stack_out(const Call *call, const Rings *rings, size_t turn) {
    return (uint8_t *)call->out.buf +
           index_at(&call->places, turn) * rings->stacks.depth * rings->stacks.frame_size;
}

/* Methods */

static PyObject *push_frames(const Rings *rings, const Call *call) {
    size_t size = rings->stacks.frame_size, groups = groups_in(size);
    uint8_t *maps = PyMem_Malloc(call->count * groups * (1 + GROUP) + BLOCK);
    if (!maps)
        return PyErr_NoMemory();
    Block *end = (Block *)(maps + call->count * groups);
    for (size_t turn = 0; turn < call->count; turn++) {
        size_t row = index_at(&call->rows, turn);
        const uint8_t *frame = (const uint8_t *)call->data.buf + turn * size;
        const uint8_t *last = stacks_frame(&rings->stacks, row, rings->stacks.depth - 1);
        end = compare_frame(last, frame, size, maps + turn * groups, end);
        copy_frame(stacks_frame(&rings->stacks, row, rings->stacks.depth), frame, size);
        stacks_rotate(&rings->stacks, row, int_at(&call->paddings, turn));
    }
    PyObject *delta = PyBytes_FromStringAndSize((char *)maps, (uint8_t *)end - maps);
    PyMem_Free(maps);
    return delta;
}

static PyObject *push(Rings *rings, PyObject *args) {
    PyObject *rows, *frames, *paddings;
    Call call = {0};
    bool valid = PyArg_UnpackTuple(args, "push", 3, 3, &rows, &frames, &paddings) &&
                 open_call(&call, rings, rows, Py_None, Py_None) &&
                 take_data(&call, frames, paddings) &&
                 fits((size_t)call.data.len == call.count * rings->stacks.frame_size);
    return close_call(&call, valid ? push_frames(rings, &call) : NULL);
}

/* A `first_age` of 1 gives the stacks as they will be if the next frames equal the last. */
static PyObject *write_stacks(Rings *rings, PyObject *args, size_t first_age) {
    const Stacks *stacks = &rings->stacks;
    PyObject *rows, *out, *places;
    int non_temporal;
    Call call = {0};
    if (!PyArg_ParseTuple(args, "OOOp", &rows, &out, &places, &non_temporal) ||
        !open_call(&call, rings, rows, out, places))
        return close_call(&call, NULL);
    for (size_t turn = 0; turn < call.count; turn++) {
        size_t row = index_at(&call.rows, turn);
        if (first_age)
            copy_frame(stacks_frame(stacks, row, stacks->depth),
                       stacks_frame(stacks, row, stacks->depth - 1), stacks->frame_size);
        if (call.out.obj)
            stacks_read(stacks, row, first_age, stack_out(&call, rings, turn), non_temporal);
    }
    return close_call(&call, Py_NewRef(Py_None));
}

static PyObject *read_stacks(Rings *rings, PyObject *args) {
    return write_stacks(rings, args, 0);
}

static PyObject *prepare(Rings *rings, PyObject *args) {
    return write_stacks(rings, args, 1);
}

static void patch_frames(const Rings *rings, const Call *call) {
    size_t size = rings->stacks.frame_size, groups = groups_in(size);
    const uint8_t *maps = call->data.buf;
    const Block *block = (const Block *)(maps + call->count * groups);
    for (size_t turn = 0; turn < call->count; turn++) {
        size_t row = index_at(&call->rows, turn);
        int64_t padding = int_at(&call->paddings, turn);
        uint8_t *spare = stacks_frame(&rings->stacks, row, rings->stacks.depth);
        uint8_t *out = call->out.obj ? stack_out(call, rings, turn) : NULL;
        uint8_t *copy = out ? out + (rings->stacks.depth - 1) * size : spare;
        block = patch_frame(spare, copy, size, maps + turn * groups, block);
        stacks_rotate(&rings->stacks, row, padding);
        if (out && padding != PAD_NONE)
            stacks_read(&rings->stacks, row, 0, out, false);
    }
}

static PyObject *patch(Rings *rings, PyObject *args) {
    PyObject *rows, *delta, *paddings, *out, *places;
    Call call = {0};
    if (!PyArg_UnpackTuple(args, "patch", 5, 5, &rows, &delta, &paddings, &out, &places) ||
        !open_call(&call, rings, rows, out, places) || !take_data(&call, delta, paddings) ||
        !fits(is_whole_delta(call.data.buf, call.data.len, call.count, rings->stacks.frame_size)))
        return close_call(&call, NULL);
    patch_frames(rings, &call);
    return close_call(&call, Py_NewRef(Py_None));
}

static bool open_rings(Rings *rings, PyObject *args) {
    Py_ssize_t depth;
    if (!PyArg_ParseTuple(args, "w*w*n", &rings->frames, &rings->oldest, &depth))
        return false;
    rings->count = rings->oldest.len / sizeof(Oldest);
    if (!fits(depth > 0 && depth < rings->frames.len && rings->count > 0 &&
              (uintptr_t)rings->oldest.buf % sizeof(uint64_t) == 0))
        return false;
    size_t size = rings->frames.len / rings->count / (depth + 1);
    rings->stacks = (Stacks){rings->frames.buf, rings->oldest.buf, depth, size};
    return fits(rings->stacks.frame_size > 0);
}

static PyObject *new_rings(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !open_rings((Rings *)self, args))
        Py_CLEAR(self);
    return self;
}

static void free_rings(Rings *rings) {
    PyTypeObject *type = Py_TYPE((PyObject *)rings);
    PyBuffer_Release(&rings->frames);
    PyBuffer_Release(&rings->oldest);
    PyObject_Free(rings);
    Py_DECREF(type);
}

static PyMethodDef methods[] = {
    {"push", (PyCFunction)push, METH_VARARGS, NULL},
    {"read", (PyCFunction)read_stacks, METH_VARARGS, NULL},
    {"prepare", (PyCFunction)prepare, METH_VARARGS, NULL},
    {"patch", (PyCFunction)patch, METH_VARARGS, NULL},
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

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_stream",
                                 .m_methods = part_functions};

PyMODINIT_FUNC PyInit__stream(void) {
    PyObject *module = PyModule_Create(&definition), *type = PyType_FromSpec(&spec);
    if (module && PyModule_AddObjectRef(module, "Rings", type) < 0)
        Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
