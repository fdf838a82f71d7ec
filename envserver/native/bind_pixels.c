#include "bind_pixels.h"

#include "cpu_features.h"

static const char CAPSULE_NAME[] = "envserver.native._core.painter";
static const char *const ORDER_NAMES[] = {
    [PIXELS_GRAY_FIRST] = "gray_first",
    [PIXELS_POOL_FIRST] = "pool_first",
    [PIXELS_RESIZE_FIRST] = "resize_first",
};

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

static int find_order(const char *name) {
    for (size_t order = 0; order < Py_ARRAY_LENGTH(ORDER_NAMES); order++)
        if (strcmp(name, ORDER_NAMES[order]) == 0)
            return (int)order;
    return -1;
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
    const char *name;
    Py_buffer colours, grays;
    int rows, width, height;
    if (!PyArg_ParseTuple(args, "sy*y*iii", &name, &colours, &grays, &rows, &width, &height))
        return NULL;
    int order = find_order(name);
    PyObject *kernel = NULL;
    if (require(order >= 0, "unknown pixel order") &&
        require(colours.len == 3 * PIXELS_PALETTE_SIZE && grays.len == PIXELS_PALETTE_SIZE,
                "a palette has 256 colours and 256 grays") &&
        require(rows <= PIXELS_MAX_ROWS, "a picture has at most 256 rows") &&
        require(width >= 1 && width <= PIXELS_WIDTH && height >= 1 && height <= rows,
                "a frame must be at least 1 by 1, and no larger than the picture"))
        kernel = wrap_painter(painter_new(order, colours.buf, grays.buf, rows, width, height));
    PyBuffer_Release(&colours);
    PyBuffer_Release(&grays);
    return kernel;
}

static bool paint_buffers(const Painter *painter, const Py_buffer *first, const Py_buffer *second,
                          const Py_buffer *out, const Py_buffer *changed) {
    Py_ssize_t picture_size = (Py_ssize_t)painter_rows(painter) * PIXELS_WIDTH;
    uint64_t mask[PIXELS_MASK_WORDS];
    if (!require(first->len >= picture_size && second->len >= picture_size, "a picture is short") ||
        !require((size_t)out->len == painter_frame_size(painter), "the frame has the wrong size") ||
        !require(!changed->buf || changed->len == sizeof mask, "a row mask has four 64-bit words"))
        return false;
    if (changed->buf)
        memcpy(mask, changed->buf, sizeof mask);
    painter_paint(painter, first->buf, second->buf, changed->buf ? mask : NULL, out->buf);
    return true;
}

static PyObject *paint(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *kernel;
    Py_buffer first, second, out, changed = {0};
    if (!PyArg_ParseTuple(args, "Oy*y*w*|y*", &kernel, &first, &second, &out, &changed))
        return NULL;
    const Painter *painter = painter_of(kernel);
    bool painted = painter && paint_buffers(painter, &first, &second, &out, &changed);
    PyBuffer_Release(&first);
    PyBuffer_Release(&second);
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
        {"paint", paint, METH_VARARGS, "Paint two pictures into a frame."},
        {"uses_avx2", uses_avx2, METH_NOARGS, "Whether objects made now may use AVX2."},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
