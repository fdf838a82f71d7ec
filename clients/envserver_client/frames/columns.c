#include "columns.h"

#include "records.h"
#include "rings.h"

/* Envs go so many at a time, since all rows of the copy may compete for one set of the cache. */
enum { TILE = 16 };

/* Sets `count` to how many envs are picked from so many, and returns whether all are among them. */
static bool take_ids(PyObject *given, Py_buffer *ids, size_t envs, size_t *count) {
    *count = envs;
    if (given == Py_None)
        return true;
    if (PyObject_GetBuffer(given, ids, PyBUF_SIMPLE) < 0 ||
        !fits((uintptr_t)ids->buf % sizeof(uint64_t) == 0))
        return false;
    *count = ids->len / sizeof(uint64_t);
    for (size_t turn = 0; turn < *count; turn++)
        if (!fits(((const uint64_t *)ids->buf)[turn] < envs))
            return false;
    return true;
}

static size_t env_at(const Py_buffer *ids, size_t turn) {
    return ids->obj ? ((const uint64_t *)ids->buf)[turn] : turn;
}

static long transpose(const Record *table, const Py_buffer *ids, size_t count, char *numbers,
                      bool *flags) {
    long seen = 0;
    for (size_t first = 0; first < count; first += TILE) {
        size_t end = first + TILE < count ? first + TILE : count;
        for (size_t turn = end; turn < end + TILE && turn < count; turn++) {
            __builtin_prefetch(table[env_at(ids, turn)]);
            __builtin_prefetch(table[env_at(ids, turn)] + FIELDS - 1);
        }
        const int64_t *records[TILE];
        for (size_t turn = first; turn < end; turn++)
            records[turn - first] = table[env_at(ids, turn)];
        for (size_t field = 0; field < FIELDS; field++) {
            int64_t any = 0;
            for (size_t turn = first, at = field * count + first; turn < end; turn++, at++) {
                int64_t number = records[turn - first][field];
                memcpy(numbers + at * sizeof number, &number, sizeof number);
                flags[at] = number;
                any |= number;
            }
            seen |= (long)(any != 0) << field;
        }
    }
    return seen;
}

static PyObject *copy_results(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *given_table, *given_ids, *seen = NULL;
    Py_buffer table = {0}, ids = {0}, numbers, flags, rewards;
    size_t count;
    if (!PyArg_ParseTuple(args, "OOw*w*w*", &given_table, &given_ids, &numbers, &flags, &rewards))
        return NULL;
    if (PyObject_GetBuffer(given_table, &table, PyBUF_STRIDES) == 0 &&
        fits(table.ndim == 2 && table.itemsize == sizeof(int64_t) &&
             is_table(table.buf, table.shape, table.strides, table.shape[1])) &&
        take_ids(given_ids, &ids, table.shape[1], &count) &&
        fits((size_t)numbers.len == count * RECORD_BYTES && (size_t)flags.len >= count * FIELDS &&
             (size_t)rewards.len == count * sizeof(double))) {
        seen = PyLong_FromLong(transpose(table.buf, &ids, count, numbers.buf, flags.buf));
        memset((bool *)flags.buf + count * FIELDS, true, flags.len - count * FIELDS);
        memcpy(rewards.buf, (char *)numbers.buf + FIELD_REWARD * rewards.len, rewards.len);
    }
    Py_buffer *buffers[] = {&table, &ids, &numbers, &flags, &rewards};
    for (size_t index = 0; index < sizeof buffers / sizeof *buffers; index++)
        PyBuffer_Release(buffers[index]);
    return seen;
}

static PyObject *all_within(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *given, *given_ids, *result = NULL;
    Py_buffer numbers = {0}, ids = {0};
    long long low, end;
    size_t count;
    if (PyArg_ParseTuple(args, "OOLL", &given, &given_ids, &low, &end) &&
        PyObject_GetBuffer(given, &numbers, PyBUF_STRIDES) == 0 &&
        fits(numbers.ndim == 1 && numbers.itemsize == sizeof(int64_t)) &&
        take_ids(given_ids, &ids, numbers.shape[0], &count)) {
        bool within = true;
        for (size_t turn = 0; turn < count; turn++) {
            int64_t number;
            memcpy(&number,
                   (char *)numbers.buf + (Py_ssize_t)env_at(&ids, turn) * numbers.strides[0],
                   sizeof number);
            within &= (number >= low) & (number < end);
        }
        result = PyBool_FromLong(within);
    }
    PyBuffer_Release(&numbers);
    PyBuffer_Release(&ids);
    return result;
}

PyMethodDef column_functions[] = {
    {"copy_results", copy_results, METH_VARARGS, NULL},
    {"all_within", all_within, METH_VARARGS, NULL},
    {0},
};
