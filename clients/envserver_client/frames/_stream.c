/* The inner loops of the frame stream. They are optional: rings.py specifies each method and
 * does the same with NumPy, and deltas.py gives the format. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "helper_thread.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { BLOCK = 16, GROUP_BLOCKS = 8, GROUP = GROUP_BLOCKS * BLOCK };
enum { MARK_PUSH, MARK_REFILL }; /* as in table.py */

/* Stacks of this many bytes take far longer to copy than a thread takes to wake. */
enum { HELPER_BYTES = 400000 };

typedef uint64_t Block __attribute__((vector_size(BLOCK), aligned(1), may_alias));

static size_t groups_in(size_t size) {
    return (size + GROUP - 1) / GROUP;
}

static bool is_zero(Block block) {
    return !(block[0] | block[1]);
}

/* A loop, since glibc's memcpy uses string instructions at this size, which are slow on AMD. */
static void copy_frame(uint8_t *out, const uint8_t *frame, size_t size) {
    size_t at = 0;
#pragma GCC unroll 4
    for (; at + BLOCK <= size; at += BLOCK)
        *(volatile Block *)(out + at) = *(const Block *)(frame + at);
    memmove(out + at, frame + at, size - at);
}

/* An ordinary store first reads the line that it overwrites, and evicts the ring from the cache. */
static void copy_past_cache(uint8_t *out, const uint8_t *frame, size_t size) {
#ifdef __SSE2__
    if (((uintptr_t)out | size) % sizeof(__m128i) == 0) {
#pragma GCC unroll 4
        for (size_t at = 0; at < size; at += sizeof(__m128i))
            _mm_stream_si128((__m128i *)(out + at), _mm_loadu_si128((const __m128i *)(frame + at)));
        return;
    }
#endif
    copy_frame(out, frame, size);
}

static void finish_copies(void) {
#ifdef __SSE2__
    _mm_sfence();
#endif
}

/* Deltas */

/* Appends the blocks that differ, and returns their map. It may write one block more. */
static inline uint8_t compare_group(const Block *last, const Block *next, Block **end) {
    Block any = {0};
#pragma GCC unroll 8
    for (int index = 0; index < GROUP_BLOCKS; index++)
        any |= last[index] ^ next[index];
    if (is_zero(any))
        return 0;
    unsigned map = 0;
    Block *out = *end;
#pragma GCC unroll 8
    for (int index = 0; index < GROUP_BLOCKS; index++) {
        Block difference = *out = last[index] ^ next[index];
        map |= !is_zero(difference) << index;
        out += !is_zero(difference);
    }
    *end = out;
    return (uint8_t)map;
}

static Block *compare_frame(const uint8_t *last, const uint8_t *next, size_t size, uint8_t *maps,
                            Block *end) {
    size_t at = 0;
    for (; at + GROUP <= size; at += GROUP)
        *maps++ = compare_group((const Block *)(last + at), (const Block *)(next + at), &end);
    if (at < size) {
        Block tails[2][GROUP_BLOCKS] = {0};
        memcpy(tails[0], last + at, size - at);
        memcpy(tails[1], next + at, size - at);
        *maps = compare_group(tails[0], tails[1], &end);
    }
    return end;
}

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

/* Rings. Each env has one of `depth` frames and a spare, which follows the newest. */

/* The envs of a call, where their stacks go, and what they are given. `buf` is NULL for None. */
typedef struct {
    Py_buffer rows, out, places, data, marks;
    size_t count;
    size_t first_age; /* 0 for the stacks as they are, and 1 for what they will be if nothing
                         changes */
    int past_cache;
} Call;

typedef struct {
    PyObject ob_base;
    Py_buffer frames, oldest;
    size_t count, depth, size;
    Helper helper;
    Call posted; /* the call that the helper has been given, if its `count` is not zero */
} Rings;

static uint8_t *frame_at(const Rings *rings, size_t row, size_t age) {
    size_t slots = rings->depth + 1, oldest = ((const uint64_t *)rings->oldest.buf)[row];
    return (uint8_t *)rings->frames.buf + (row * slots + (oldest + age) % slots) * rings->size;
}

/* Makes the spare frame the newest, and pads the stack as the mark says. */
static void rotate(const Rings *rings, size_t row, int64_t mark) {
    uint64_t *oldest = (uint64_t *)rings->oldest.buf + row;
    *oldest = (*oldest + 1) % (rings->depth + 1);
    for (size_t age = 0; mark != MARK_PUSH && age < rings->depth - 1; age++)
        if (mark == MARK_REFILL)
            copy_frame(frame_at(rings, row, age), frame_at(rings, row, rings->depth - 1),
                       rings->size);
        else
            memset(frame_at(rings, row, age), 0, rings->size);
}

static void write_stack(const Rings *rings, size_t row, size_t first_age, uint8_t *out,
                        bool past_cache) {
    for (size_t age = first_age; age < first_age + rings->depth; age++, out += rings->size)
        (past_cache ? copy_past_cache : copy_frame)(out, frame_at(rings, row, age), rings->size);
}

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
    Py_buffer *buffers[] = {&call->rows, &call->out, &call->places, &call->data, &call->marks};
    for (size_t index = 0; index < sizeof buffers / sizeof *buffers; index++)
        PyBuffer_Release(buffers[index]);
    return result;
}

static void finish_posted(Rings *rings) {
    if (!rings->posted.count)
        return;
    helper_finish(&rings->helper);
    rings->posted.count = 0;
    close_call(&rings->posted, NULL);
}

static bool open_call(Call *call, Rings *rings, PyObject *rows, PyObject *out, PyObject *places) {
    finish_posted(rings);
    if (!take_buffer(rows, &call->rows, PyBUF_SIMPLE) ||
        !take_buffer(out, &call->out, PyBUF_WRITABLE) ||
        !take_buffer(places, &call->places, PyBUF_SIMPLE))
        return false;
    call->count = call->rows.obj ? call->rows.len / sizeof(int64_t) : rings->count;
    size_t stack_bytes = rings->depth * rings->size;
    return fits(all_below(&call->rows, call->count, rings->count)) &&
           fits(!call->out.obj ||
                all_below(&call->places, call->count, call->out.len / stack_bytes));
}

static bool take_data(Call *call, PyObject *data, PyObject *marks) {
    return PyObject_GetBuffer(data, &call->data, PyBUF_SIMPLE) == 0 &&
           PyObject_GetBuffer(marks, &call->marks, PyBUF_SIMPLE) == 0 &&
           fits((size_t)call->marks.len == call->count * sizeof(int64_t));
}

static uint8_t *stack_out(const Call *call, const Rings *rings, size_t turn) {
    return (uint8_t *)call->out.buf + index_at(&call->places, turn) * rings->depth * rings->size;
}

/* Methods */

static PyObject *push_frames(const Rings *rings, const Call *call) {
    size_t size = rings->size, groups = groups_in(size);
    uint8_t *maps = PyMem_Malloc(call->count * groups * (1 + GROUP) + BLOCK);
    if (!maps)
        return PyErr_NoMemory();
    Block *end = (Block *)(maps + call->count * groups);
    for (size_t turn = 0; turn < call->count; turn++) {
        size_t row = index_at(&call->rows, turn);
        const uint8_t *frame = (const uint8_t *)call->data.buf + turn * size;
        const uint8_t *last = frame_at(rings, row, rings->depth - 1);
        end = compare_frame(last, frame, size, maps + turn * groups, end);
        copy_frame(frame_at(rings, row, rings->depth), frame, size);
        rotate(rings, row, int_at(&call->marks, turn));
    }
    PyObject *delta = PyBytes_FromStringAndSize((char *)maps, (uint8_t *)end - maps);
    PyMem_Free(maps);
    return delta;
}

static PyObject *push(Rings *rings, PyObject *args) {
    PyObject *rows, *frames, *marks;
    Call call = {0};
    bool valid = PyArg_UnpackTuple(args, "push", 3, 3, &rows, &frames, &marks) &&
                 open_call(&call, rings, rows, Py_None, Py_None) &&
                 take_data(&call, frames, marks) &&
                 fits((size_t)call.data.len == call.count * rings->size);
    return close_call(&call, valid ? push_frames(rings, &call) : NULL);
}

static void write_stacks(const Rings *rings, const Call *call) {
    for (size_t turn = 0; turn < call->count; turn++) {
        size_t row = index_at(&call->rows, turn);
        if (call->first_age)
            copy_frame(frame_at(rings, row, rings->depth), frame_at(rings, row, rings->depth - 1),
                       rings->size);
        if (call->out.obj)
            write_stack(rings, row, call->first_age, stack_out(call, rings, turn),
                        call->past_cache);
    }
    finish_copies();
}

static void write_posted_stacks(void *rings) {
    write_stacks(rings, &((Rings *)rings)->posted);
}

static PyObject *start_writing(Rings *rings, PyObject *args, size_t first_age) {
    PyObject *rows, *out, *places;
    Call call = {.first_age = first_age};
    if (!PyArg_ParseTuple(args, "OOOp", &rows, &out, &places, &call.past_cache) ||
        !open_call(&call, rings, rows, out, places))
        return close_call(&call, NULL);
    /* A list of rows or places could change under the helper, after it has been checked. */
    bool listed = call.rows.obj || call.places.obj;
    if (first_age && !listed && call.count * rings->depth * rings->size >= HELPER_BYTES) {
        rings->posted = call;
        helper_post(&rings->helper, write_posted_stacks, rings);
        return Py_NewRef(Py_None);
    }
    write_stacks(rings, &call);
    return close_call(&call, Py_NewRef(Py_None));
}

static PyObject *read_stacks(Rings *rings, PyObject *args) {
    return start_writing(rings, args, 0);
}

static PyObject *prepare(Rings *rings, PyObject *args) {
    return start_writing(rings, args, 1);
}

static PyObject *finish(Rings *rings, PyObject *Py_UNUSED(none)) {
    finish_posted(rings);
    return Py_NewRef(Py_None);
}

static PyObject *close_rings(Rings *rings, PyObject *Py_UNUSED(none)) {
    finish_posted(rings);
    helper_stop(&rings->helper);
    return Py_NewRef(Py_None);
}

static void patch_frames(const Rings *rings, const Call *call) {
    size_t size = rings->size, groups = groups_in(size);
    const uint8_t *maps = call->data.buf;
    const Block *block = (const Block *)(maps + call->count * groups);
    for (size_t turn = 0; turn < call->count; turn++) {
        size_t row = index_at(&call->rows, turn);
        int64_t mark = int_at(&call->marks, turn);
        uint8_t *spare = frame_at(rings, row, rings->depth);
        uint8_t *out = call->out.obj ? stack_out(call, rings, turn) : NULL;
        uint8_t *copy = out ? out + (rings->depth - 1) * size : spare;
        block = patch_frame(spare, copy, size, maps + turn * groups, block);
        rotate(rings, row, mark);
        if (out && mark != MARK_PUSH)
            write_stack(rings, row, 0, out, false);
    }
}

static PyObject *patch(Rings *rings, PyObject *args) {
    PyObject *rows, *delta, *marks, *out, *places;
    Call call = {0};
    if (!PyArg_UnpackTuple(args, "patch", 5, 5, &rows, &delta, &marks, &out, &places) ||
        !open_call(&call, rings, rows, out, places) || !take_data(&call, delta, marks) ||
        !fits(is_whole_delta(call.data.buf, call.data.len, call.count, rings->size)))
        return close_call(&call, NULL);
    patch_frames(rings, &call);
    return close_call(&call, Py_NewRef(Py_None));
}

static bool open_rings(Rings *rings, PyObject *args) {
    Py_ssize_t depth;
    if (!PyArg_ParseTuple(args, "w*w*n", &rings->frames, &rings->oldest, &depth))
        return false;
    rings->count = rings->oldest.len / sizeof(uint64_t);
    if (!fits(depth > 0 && depth < rings->frames.len && rings->count > 0 &&
              (uintptr_t)rings->oldest.buf % sizeof(uint64_t) == 0))
        return false;
    rings->depth = depth;
    rings->size = rings->frames.len / rings->count / (depth + 1);
    return fits(rings->size > 0);
}

static PyObject *new_rings(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self && !open_rings((Rings *)self, args))
        Py_CLEAR(self);
    return self;
}

static void free_rings(Rings *rings) {
    PyTypeObject *type = Py_TYPE((PyObject *)rings);
    finish_posted(rings);
    helper_stop(&rings->helper);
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
    {"finish", (PyCFunction)finish, METH_NOARGS, NULL},
    {"close", (PyCFunction)close_rings, METH_NOARGS, NULL},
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

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_stream"};

PyMODINIT_FUNC PyInit__stream(void) {
    PyObject *module = PyModule_Create(&definition), *type = PyType_FromSpec(&spec);
    if (module && PyModule_AddObjectRef(module, "Rings", type) < 0)
        Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
