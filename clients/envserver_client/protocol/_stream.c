/* Rebuilds a shard's stacks in one pass over memory. It is optional: frames.py does the same with
 * NumPy, in five passes. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

typedef struct {
    uint8_t *frames; /* by layer, then by env */
    size_t depth, count, size;
    size_t oldest; /* the layer that takes the new frames */
} Ring;

static uint8_t *frame_at(const Ring *ring, size_t layer, size_t env) {
    return ring->frames + (layer % ring->depth * ring->count + env) * ring->size;
}

/* `out` may be `last`. */
static void xor_frames(uint8_t *out, const uint8_t *last, const uint8_t *delta, size_t size) {
    typedef uint8_t Block __attribute__((vector_size(16), aligned(1), may_alias));
    size_t at = 0;
    for (; at + sizeof(Block) <= size; at += sizeof(Block)) {
        *(Block *)(out + at) = *(const Block *)(last + at) ^ *(const Block *)(delta + at);
    }
    for (; at < size; at++) {
        out[at] = last[at] ^ delta[at];
    }
}

/* An ordinary store first reads the line that it overwrites, and evicts the ring from the cache. */
static void copy_frame(uint8_t *out, const uint8_t *frame, size_t size, bool past_cache) {
#ifdef __SSE2__
    if (past_cache && ((uintptr_t)out | size) % sizeof(__m128i) == 0) {
        for (size_t at = 0; at < size; at += sizeof(__m128i)) {
            _mm_stream_si128((__m128i *)(out + at), _mm_loadu_si128((const __m128i *)(frame + at)));
        }
        return;
    }
#else
    (void)past_cache;
#endif
    memcpy(out, frame, size);
}

static void rebuild(const Ring *ring, const uint8_t *deltas, uint8_t *out, bool past_cache) {
    for (size_t env = 0; env < ring->count; env++) {
        const uint8_t *last = frame_at(ring, ring->oldest + ring->depth - 1, env);
        xor_frames(frame_at(ring, ring->oldest, env), last, deltas + env * ring->size, ring->size);
        for (size_t age = 1; age <= ring->depth; age++, out += ring->size) {
            copy_frame(out, frame_at(ring, ring->oldest + age, env), ring->size, past_cache);
        }
    }
#ifdef __SSE2__
    _mm_sfence();
#endif
}

static PyObject *advance(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer frames, deltas, out;
    Py_ssize_t count, oldest;
    int past_cache;
    if (!PyArg_ParseTuple(args, "w*nny*w*p", &frames, &count, &oldest, &deltas, &out,
                          &past_cache)) {
        return NULL;
    }
    bool fits = count > 0 && oldest >= 0 && deltas.len > 0 && deltas.len % count == 0 &&
                frames.len > 0 && frames.len % deltas.len == 0 && out.len == frames.len;
    if (fits) {
        Ring ring = {frames.buf, frames.len / deltas.len, count, deltas.len / count, oldest};
        rebuild(&ring, deltas.buf, out.buf, past_cache);
    } else {
        PyErr_SetString(PyExc_ValueError, "the ring, the deltas and the stacks differ in shape");
    }
    PyBuffer_Release(&frames);
    PyBuffer_Release(&deltas);
    PyBuffer_Release(&out);
    return fits ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    {"advance", advance, METH_VARARGS, "Push a delta for every env, and write out the stacks."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_stream", .m_methods = methods};

PyMODINIT_FUNC PyInit__stream(void) {
    return PyModule_Create(&definition);
}
