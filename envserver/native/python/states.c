#include "states.h"

#include "../state/state.h"
#include "batch.h"

enum { FRAMES, OLDEST, ROWS, NUMBERS, ARRAYS };

/* One env's part of a call. `given` is its rarities for a save, and its state for a read. */
typedef struct {
    size_t row;
    Py_buffer given;
    Episode episode;
    size_t end; /* of its state, among all that were saved */
} Turn;

typedef struct {
    BatchObject *engine;
    Py_buffer arrays[ARRAYS];
    Stacks stacks;
    Turn *turns;
    size_t count;
} Call;

static bool take_stacks(Call *call) {
    const Batch *batch = &call->engine->batch;
    const Py_buffer *arrays = call->arrays;
    const Painter *painter = batch->count ? batch->consoles->painter : NULL;
    size_t size = painter ? (size_t)painter_frame_size(painter) : RAM_SIZE;
    size_t slots = batch->count ? arrays[FRAMES].len / size / batch->count : 0;
    bool fit = slots > 1 && slots * size * batch->count == (size_t)arrays[FRAMES].len &&
               (size_t)arrays[OLDEST].len == batch->count * sizeof(uint64_t);
    for (size_t row = 0; fit && row < batch->count; row++)
        fit = !batch->consoles[row].painter == !painter;
    call->stacks = (Stacks){arrays[FRAMES].buf, arrays[OLDEST].buf, slots - 1, size, false};
    return require(fit, PyExc_ValueError, "the stacks do not fit the consoles");
}

static bool take_turns(Call *call, PyObject *list) {
    const Py_buffer *arrays = call->arrays;
    size_t count = PyList_Size(list),
           numbers = count ? arrays[NUMBERS].len / sizeof(int64_t) / count : 0;
    if (!indices_fit(&arrays[ROWS], count, call->engine->batch.count) ||
        !allocated(call->turns = PyMem_Calloc(count + 1, sizeof(Turn))))
        return false;
    for (; call->count < count; call->count++) {
        Turn *turn = &call->turns[call->count];
        PyObject *item = PyList_GetItem(list, call->count);
        if (!item || PyObject_GetBuffer(item, &turn->given, PyBUF_SIMPLE) < 0)
            return false;
        turn->row = index_at(&arrays[ROWS], call->count);
        turn->episode = (Episode){(int64_t *)arrays[NUMBERS].buf + call->count * numbers, numbers,
                                  turn->given.buf, turn->given.len};
    }
    return true;
}

/* Call `close_call` whatever this returns. */
static bool open_call(Call *call, PyObject *args, int *loads) {
    PyObject *engine, *list, *objects[ARRAYS];
    if (!PyArg_ParseTuple(args, "OOOOOO!|p", &engine, &objects[FRAMES], &objects[OLDEST],
                          &objects[ROWS], &objects[NUMBERS], &PyList_Type, &list, loads) ||
        !is_batch(engine))
        return false;
    call->engine = (BatchObject *)engine;
    for (int index = 0; index < ARRAYS; index++)
        if (PyObject_GetBuffer(objects[index], &call->arrays[index],
                               index == ROWS ? PyBUF_SIMPLE : PyBUF_WRITABLE) < 0)
            return false;
    return take_stacks(call) && take_turns(call, list) && is_idle(call->engine);
}

static void close_call(Call *call) {
    for (size_t index = 0; index < call->count; index++)
        PyBuffer_Release(&call->turns[index].given);
    for (int index = 0; index < ARRAYS; index++)
        PyBuffer_Release(&call->arrays[index]);
    PyMem_Free(call->turns);
}

/* Returns all of the states, one after another, or NULL when out of memory. */
static uint8_t *save_all(Call *call) {
    size_t used = 0, capacity = 1;
    uint8_t *bytes = malloc(capacity);
    for (Turn *turn = call->turns; bytes && turn < call->turns + call->count; turn++) {
        size_t needed = used + state_most_bytes(&call->stacks, &turn->episode);
        if (needed > capacity) {
            uint8_t *larger = realloc(bytes, capacity = 2 * needed);
            if (!larger)
                free(bytes);
            if (!(bytes = larger))
                break;
        }
        Console *console = &call->engine->batch.consoles[turn->row];
        turn->end = used +=
            state_save(bytes + used, console, &call->stacks, turn->row, &turn->episode);
    }
    return bytes;
}

static bool set_item(PyObject *list, size_t index, PyObject *item) {
    return item && PyList_SetItem(list, index, item) == 0;
}

static PyObject *save_states(PyObject *Py_UNUSED(module), PyObject *args) {
    Call call = {0};
    PyObject *states = NULL;
    int unused;
    if (open_call(&call, args, &unused)) {
        PyThreadState *thread = begin_work(call.engine);
        char *bytes = (char *)save_all(&call);
        end_work(call.engine, thread);
        states = allocated(bytes) ? PyList_New(call.count) : NULL;
        for (size_t index = 0, start = 0; states && index < call.count;
             start = call.turns[index++].end)
            if (!set_item(states, index,
                          PyBytes_FromStringAndSize(bytes + start, call.turns[index].end - start)))
                Py_CLEAR(states);
        free(bytes);
    }
    close_call(&call);
    return states;
}

static bool is_format1(const Turn *turn) {
    return state_is_format1(turn->given.buf, turn->given.len);
}

/* Returns the first turn whose state does not fit, if any. */
static const Turn *read_all(Call *call, bool loads, const char **fault) {
    Batch *batch = &call->engine->batch;
    for (Turn *turn = call->turns; turn < call->turns + call->count; turn++) {
        if (is_format1(turn))
            continue;
        if ((*fault = state_read(turn->given.buf, turn->given.len, &batch->consoles[turn->row],
                                 &call->stacks, turn->row, &turn->episode, loads)))
            return turn;
        if (loads)
            batch_publish(batch, turn->row);
    }
    return NULL;
}

static PyObject *unusual_states(const Call *call) {
    PyObject *found = PyList_New(0);
    for (size_t index = 0; found && index < call->count; index++) {
        const Turn *turn = &call->turns[index];
        if (!is_format1(turn) && !turn->episode.rarity_bytes)
            continue;
        PyObject *entry = Py_BuildValue("(ny#)", (Py_ssize_t)index,
                                        is_format1(turn) ? NULL : turn->episode.rarities,
                                        (Py_ssize_t)turn->episode.rarity_bytes);
        if (!entry || PyList_Append(found, entry) < 0)
            Py_CLEAR(found);
        Py_XDECREF(entry);
    }
    return found;
}

static PyObject *read_states(PyObject *Py_UNUSED(module), PyObject *args) {
    Call call = {0};
    PyObject *found = NULL;
    int loads = false;
    if (open_call(&call, args, &loads)) {
        const char *fault;
        PyThreadState *thread = begin_work(call.engine);
        const Turn *unfit = read_all(&call, loads, &fault);
        end_work(call.engine, thread);
        PyObject *details = unfit ? Py_BuildValue("(sn)", fault, (Py_ssize_t)unfit->row) : NULL;
        if (details)
            PyErr_SetObject(PyExc_ValueError, details);
        Py_XDECREF(details);
        found = unfit ? NULL : unusual_states(&call);
    }
    close_call(&call);
    return found;
}

int bind_states(PyObject *module) {
    static PyMethodDef functions[] = {
        {"save_states", save_states, METH_VARARGS, NULL},
        {"read_states", read_states, METH_VARARGS, NULL},
        {0},
    };
    return PyModule_AddFunctions(module, functions);
}
