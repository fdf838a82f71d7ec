/* The inner loops of the frame stream. They are optional: deltas.py has the format, and does the
 * same with NumPy. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { BLOCK = 16, GROUP_BLOCKS = 8, GROUP = GROUP_BLOCKS * BLOCK };

typedef uint64_t Block __attribute__((vector_size(BLOCK), aligned(1), may_alias));

static size_t groups_in(size_t size) {
    return (size + GROUP - 1) / GROUP;
}

static bool is_zero(Block block) {
    return !(block[0] | block[1]);
}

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

/* What is left to read of a delta. */
typedef struct {
    const uint8_t *maps;
    const Block *blocks, *end;
} Reader;

static bool open_reader(Reader *reader, const Py_buffer *delta, size_t count, size_t size) {
    size_t map_bytes = count * groups_in(size);
    if ((size_t)delta->len < map_bytes)
        return false;
    reader->maps = delta->buf;
    reader->blocks = (const Block *)(reader->maps + map_bytes);
    reader->end = reader->blocks + (delta->len - map_bytes) / BLOCK;
    return true;
}

static void patch_frame(uint8_t *frame, size_t size, Reader *reader) {
    const Block *block = reader->blocks;
    for (size_t group = 0; group < size; group += GROUP)
        for (unsigned map = *reader->maps++; map && block < reader->end; map &= map - 1, block++) {
            size_t at = group + __builtin_ctz(map) * BLOCK;
            if (at + BLOCK <= size)
                *(Block *)(frame + at) ^= *block;
            else
                for (size_t byte = at; byte < size; byte++)
                    frame[byte] ^= ((const uint8_t *)block)[byte - at];
        }
    reader->blocks = block;
}

typedef struct {
    uint8_t *frames; /* by layer, then by env */
    size_t depth, count, size;
    size_t oldest; /* the layer that takes the new frames */
} Ring;

static uint8_t *frame_at(const Ring *ring, size_t layer, size_t env) {
    return ring->frames + (layer % ring->depth * ring->count + env) * ring->size;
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

static void rebuild(const Ring *ring, Reader *reader, uint8_t *out, bool past_cache) {
    for (size_t env = 0; env < ring->count; env++) {
        uint8_t *newest = frame_at(ring, ring->oldest, env);
        copy_frame(newest, frame_at(ring, ring->oldest + ring->depth - 1, env), ring->size);
        patch_frame(newest, ring->size, reader);
        for (size_t age = 1; age <= ring->depth; age++, out += ring->size)
            (past_cache ? copy_past_cache
                        : copy_frame)(out, frame_at(ring, ring->oldest + age, env), ring->size);
    }
#ifdef __SSE2__
    _mm_sfence();
#endif
}

static PyObject *misfit(void) {
    return PyErr_Format(PyExc_ValueError, "the frames, the delta or the stacks differ in shape");
}

static PyObject *compare_all(const uint8_t *last, const uint8_t *next, size_t count, size_t size) {
    size_t groups = groups_in(size);
    uint8_t *maps = PyMem_Malloc(count * groups * (1 + GROUP) + BLOCK);
    if (!maps)
        return PyErr_NoMemory();
    Block *end = (Block *)(maps + count * groups);
    for (size_t env = 0; env < count; env++)
        end = compare_frame(last + env * size, next + env * size, size, maps + env * groups, end);
    PyObject *delta = PyBytes_FromStringAndSize((char *)maps, (uint8_t *)end - maps);
    PyMem_Free(maps);
    return delta;
}

static PyObject *compare(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer last, next;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "y*y*n", &last, &next, &count))
        return NULL;
    bool fits = count > 0 && last.len == next.len && last.len % count == 0;
    PyObject *delta = fits ? compare_all(last.buf, next.buf, count, last.len / count) : misfit();
    PyBuffer_Release(&last);
    PyBuffer_Release(&next);
    return delta;
}

static PyObject *advance(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer frames, delta, out;
    Py_ssize_t depth, count, oldest;
    int past_cache;
    if (!PyArg_ParseTuple(args, "w*nnny*w*p", &frames, &depth, &count, &oldest, &delta, &out,
                          &past_cache))
        return NULL;
    Reader reader;
    bool fits = depth > 0 && count > 0 && oldest >= 0 && out.len == frames.len &&
                open_reader(&reader, &delta, count, frames.len / depth / count);
    if (fits) {
        Ring ring = {frames.buf, depth, count, frames.len / depth / count, oldest};
        rebuild(&ring, &reader, out.buf, past_cache);
    }
    PyBuffer_Release(&frames);
    PyBuffer_Release(&delta);
    PyBuffer_Release(&out);
    return fits ? Py_NewRef(Py_None) : misfit();
}

static PyMethodDef methods[] = {
    {"compare", compare, METH_VARARGS, "The delta from some frames to the next."},
    {"advance", advance, METH_VARARGS, "Push a delta of every env, and write out the stacks."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_stream", .m_methods = methods};

PyMODINIT_FUNC PyInit__stream(void) {
    return PyModule_Create(&definition);
}
