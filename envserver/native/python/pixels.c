#include "pixels.h"

#include "../cpu_features.h"

static const char CAPSULE_NAME[] = "envserver.native._core.painter";
/* In the order of their enums. */
static const char *const ORDERS[] = {"gray_first", "pool_first", "resize_first", "colour", NULL};
static const char *const POOLINGS[] = {"max", "mean", "none", NULL};
static const char *const INTERPOLATIONS[] = {"area", "linear", NULL};

enum { MOST_PICTURES = 3 };

const Painter *painter_of(PyObject *kernel) {
    if (PyCapsule_IsValid(kernel, CAPSULE_NAME))
        return PyCapsule_GetPointer(kernel, CAPSULE_NAME);
    PyErr_SetString(PyExc_TypeError, "the kernel must come from new_painter");
    return NULL;
}

/* Raises ValueError unless `holds`, which it returns. */
static bool require(bool holds, const char *message) {
    if (!holds)
        PyErr_SetString(PyExc_ValueError, message);
    return holds;
}

static int find_name(const char *const *names, const char *name) {
    for (int index = 0; names[index]; index++)
        if (strcmp(name, names[index]) == 0)
            return index;
    return -1;
}

static bool within(int number, int most) {
    return number >= 1 && number <= most;
}

static void free_capsule(PyObject *capsule) {
    painter_free(PyCapsule_GetPointer(capsule, CAPSULE_NAME));
}

static PyObject *wrap_painter(Painter *painter) {
    if (!painter)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(painter, CAPSULE_NAME, free_capsule);
    if (!capsule)
        painter_free(painter);
    return capsule;
}

static PyObject *new_painter(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *names[3];
    Py_buffer colours, grays;
    int rows, width, height;
    if (!PyArg_ParseTuple(args, "(sss)y*y*iii", &names[0], &names[1], &names[2], &colours, &grays,
                          &rows, &width, &height))
        return NULL;
    int order = find_name(ORDERS, names[0]), pooling = find_name(POOLINGS, names[1]);
    int interpolation = find_name(INTERPOLATIONS, names[2]);
    FrameFormat format = {order, pooling, interpolation, rows, width, height};
    PyObject *kernel = NULL;
    if (require(order >= 0 && pooling >= 0 && interpolation >= 0,
                "unknown pixel order, pooling or interpolation") &&
        require(colours.len == 3 * PIXELS_PALETTE_SIZE && grays.len == PIXELS_PALETTE_SIZE,
                "a palette has 256 colours and 256 grays") &&
        require(within(rows, PIXELS_MAX_ROWS), "a picture has from 1 to 256 rows") &&
        require(within(width, PIXELS_MAX_SIDE) && within(height, PIXELS_MAX_SIDE),
                "a frame's sides must be from 1 to 1024"))
        kernel = wrap_painter(painter_new(format, colours.buf, grays.buf));
    PyBuffer_Release(&colours);
    PyBuffer_Release(&grays);
    return kernel;
}

/* The third picture's `buf`, and that of `changed`, may be NULL. */
static bool paint_buffers(const Painter *painter, const Py_buffer *pictures, const Py_buffer *out,
                          const Py_buffer *changed) {
    const uint8_t *rows[MOST_PICTURES][PIXELS_MAX_ROWS];
    int count = pictures[2].buf ? 3 : 2;
    for (int index = 0; index < count; index++) {
        if (!require(pictures[index].len >= painter_rows(painter) * PIXELS_WIDTH,
                     "a picture is short"))
            return false;
        for (int row = 0; row < painter_rows(painter); row++)
            rows[index][row] = (const uint8_t *)pictures[index].buf + row * PIXELS_WIDTH;
    }
    uint64_t mask[PIXELS_MASK_WORDS];
    if (!require(count == 2 || painter_takes_three(painter),
                 "only a maximum takes three pictures") ||
        !require((size_t)out->len == painter_frame_size(painter), "the frame has the wrong size") ||
        !require(!changed->buf || changed->len == sizeof mask, "a row mask has four 64-bit words"))
        return false;
    if (changed->buf)
        memcpy(mask, changed->buf, sizeof mask);
    Pictures given = {rows[0], rows[1], count == 3 ? rows[2] : NULL};
    painter_paint(painter, given, changed->buf ? mask : NULL, out->buf);
    return true;
}

static PyObject *paint(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *kernel;
    Py_buffer pictures[MOST_PICTURES] = {0}, out, changed = {0};
    if (!PyArg_ParseTuple(args, "Oy*y*w*|z*y*", &kernel, &pictures[0], &pictures[1], &out, &changed,
                          &pictures[2]))
        return NULL;
    const Painter *painter = painter_of(kernel);
    bool painted = painter && paint_buffers(painter, pictures, &out, &changed);
    for (int index = 0; index < MOST_PICTURES; index++)
        PyBuffer_Release(&pictures[index]);
    PyBuffer_Release(&out);
    PyBuffer_Release(&changed);
    return painted ? Py_NewRef(Py_None) : NULL;
}

static PyObject *uses_avx2(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return PyBool_FromLong(avx2_usable());
}

int bind_pixels(PyObject *module) {
    static PyMethodDef functions[] = {
        {"new_painter", new_painter, METH_VARARGS, "Plan a painter, and return it as a kernel."},
        {"paint", paint, METH_VARARGS, "Paint pictures into a frame."},
        {"uses_avx2", uses_avx2, METH_NOARGS, "Whether objects made now may use AVX2."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
