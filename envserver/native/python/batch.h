/* The engine as Python sees it. */
#ifndef ENVSERVER_PYTHON_BATCH_H
#define ENVSERVER_PYTHON_BATCH_H

#include "checks.h"

#include "../console/batch.h"

enum { STATUS_ARRAY, RAM_ARRAY, FRAMES_ARRAY, LIMITS_ARRAY, BATCH_ARRAYS };

typedef struct {
    PyObject ob_base;
    Batch batch;
    Py_buffer arrays[BATCH_ARRAYS];
    PyObject *kernels; /* keeps the painters alive */
    bool busy;         /* a call is under way, perhaps in another thread */
} BatchObject;

/* Adds `Batch` and `STATUS_COLUMNS` to the module. Returns -1, with an exception set, on failure.
 */
int bind_batch(PyObject *module);

/* Each of these sets an exception when it returns false or NULL. */
bool is_batch(PyObject *object);
bool run_options_fit(int frames, int life_stop);
bool is_idle(const BatchObject *self);
bool passed_menus(const Console *console, bool passed);
Console *console_at(BatchObject *self, Py_ssize_t index);

/* Between these two the GIL is released, and the batch refuses other calls. */
PyThreadState *begin_work(BatchObject *self);
void end_work(BatchObject *self, PyThreadState *thread);

#endif
