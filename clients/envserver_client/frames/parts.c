#include "parts.h"

enum { PREFIX_BYTES = 4, SIZE_BYTES = 4, START_BYTES = PREFIX_BYTES + 2 * SIZE_BYTES };

static uint64_t size_at(const char *at) {
    const uint8_t *bytes = (const uint8_t *)at;
    return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint64_t)bytes[3] << 24;
}

static char *put_size(char *at, size_t size) {
    for (int byte = 0; byte < SIZE_BYTES; byte++)
        *at++ = (char)(size >> 8 * byte);
    return at;
}

static bool read_prefix(PyObject *given, char **prefix) {
    Py_ssize_t size;
    return PyBytes_AsStringAndSize(given, prefix, &size) == 0 &&
           holds(size == PREFIX_BYTES, "a prefix has four bytes");
}

/* `pieces` are the header and then the parts. */
static PyObject *joined(const char *prefix, const Py_buffer *pieces, size_t parts) {
    size_t total = START_BYTES + parts * SIZE_BYTES;
    for (size_t index = 0; index <= parts; index++) {
        if (!holds((uint64_t)pieces[index].len <= UINT32_MAX, "a part is past 4 GiB"))
            return NULL;
        total += pieces[index].len;
    }
    PyObject *message = PyBytes_FromStringAndSize(NULL, total);
    if (!message)
        return NULL;
    char *at = (char *)memcpy(PyBytes_AsString(message), prefix, PREFIX_BYTES) + PREFIX_BYTES;
    at = put_size(put_size(at, pieces->len), parts);
    char *sizes = (char *)memcpy(at, pieces->buf, pieces->len) + pieces->len;
    at = sizes + parts * SIZE_BYTES;
    for (const Py_buffer *part = pieces + 1; part <= pieces + parts; at += part++->len) {
        sizes = put_size(sizes, part->len);
        memcpy(at, part->buf, part->len);
    }
    return message;
}

static PyObject *join(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *start, *header, *given, *parts, *message = NULL;
    char *prefix;
    if (!PyArg_UnpackTuple(args, "join", 3, 3, &start, &header, &given) ||
        !read_prefix(start, &prefix) || !(parts = PySequence_Tuple(given)))
        return NULL;
    size_t count = PyTuple_Size(parts), taken = 0;
    Py_buffer *pieces = PyMem_Calloc(count + 1, sizeof *pieces);
    while (pieces && taken <= count &&
           PyObject_GetBuffer(taken ? PyTuple_GetItem(parts, taken - 1) : header, &pieces[taken],
                              PyBUF_SIMPLE) == 0)
        taken++;
    if (!pieces || taken > count)
        message = pieces ? joined(prefix, pieces, count) : PyErr_NoMemory();
    while (taken--)
        PyBuffer_Release(&pieces[taken]);
    PyMem_Free(pieces);
    Py_DECREF(parts);
    return message;
}

static bool is_whole(const char *data, uint64_t size, const char *prefix, uint64_t most_header,
                     uint64_t most_parts) {
    if (size < START_BYTES || memcmp(data, prefix, PREFIX_BYTES))
        return false;
    uint64_t header = size_at(data + PREFIX_BYTES),
             count = size_at(data + START_BYTES - SIZE_BYTES);
    uint64_t described = START_BYTES + header + count * SIZE_BYTES;
    if (header > most_header || count > most_parts)
        return false;
    for (uint64_t part = 0; part < count && described <= size; part++)
        described += size_at(data + START_BYTES + header + part * SIZE_BYTES);
    return described == size;
}

bool first_part(Span message, Span *header, Span *part) {
    const char *data = message.start;
    if (!is_whole(data, message.size, data, UINT32_MAX, UINT32_MAX))
        return false;
    size_t count = size_at(data + START_BYTES - SIZE_BYTES);
    *header = (Span){data + START_BYTES, size_at(data + PREFIX_BYTES)};
    const char *sizes = header->start + header->size;
    if (count)
        *part = (Span){sizes + count * SIZE_BYTES, size_at(sizes)};
    return count;
}

static PyObject *split(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *message, *start;
    Py_ssize_t size, most_header, most_parts;
    char *data, *prefix;
    if (!PyArg_ParseTuple(args, "OOnn", &message, &start, &most_header, &most_parts) ||
        PyBytes_AsStringAndSize(message, &data, &size) < 0 || !read_prefix(start, &prefix))
        return NULL;
    if (!is_whole(data, size, prefix, most_header, most_parts))
        return Py_BuildValue("");
    size_t header = size_at(data + PREFIX_BYTES), count = size_at(data + START_BYTES - SIZE_BYTES);
    const char *sizes = data + START_BYTES + header, *at = sizes + count * SIZE_BYTES;
    PyObject *parts = PyList_New(count);
    for (size_t index = 0; parts && index < count; index++, sizes += SIZE_BYTES) {
        PyObject *part = PyBytes_FromStringAndSize(at, size_at(sizes));
        if (!part || PyList_SetItem(parts, index, part) < 0)
            Py_CLEAR(parts);
        at += size_at(sizes);
    }
    return Py_BuildValue("(NN)", PyBytes_FromStringAndSize(data + START_BYTES, header), parts);
}

PyMethodDef part_functions[] = {
    {"join", join, METH_VARARGS, NULL},
    {"split", split, METH_VARARGS, NULL},
    {0},
};
