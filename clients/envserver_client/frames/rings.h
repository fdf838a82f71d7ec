/* A shard's frame stacks. rings.py specifies each method. */
#ifndef ENVSERVER_FRAMES_RINGS_H
#define ENVSERVER_FRAMES_RINGS_H

#include "binding.h"
#include "stacks.h"

typedef struct {
    PyObject ob_base;
    Py_buffer frames, oldest;
    size_t count;
    Stacks stacks;
} Rings;

/* Some envs, and where their stacks go. The lists are copies, so they stay in range. */
typedef struct {
    size_t count;
    uint32_t *rows, *places; /* NULL if the nth is n */
    Py_buffer out;           /* all zeros if there is none */
    size_t frames;           /* in a row of `out` */
} Selection;

extern PyTypeObject *rings_type;
bool bind_rings(PyObject *module);

/* Raises ValueError unless the condition holds, which it returns. */
bool fits(bool condition);

/* `selection` starts as zeros, and needs `selection_close` whatever this returns. */
bool selection_open(Selection *selection, const Rings *rings, PyObject *rows, PyObject *out,
                    PyObject *places);
void selection_close(Selection *selection);

static inline size_t selection_row(const Selection *selection, size_t turn) {
    return selection->rows ? selection->rows[turn] : turn;
}

/* NULL if there is no `out`. */
static inline uint8_t *selection_out(const Selection *selection, const Stacks *stacks,
                                     size_t turn) {
    size_t place = selection->places ? selection->places[turn] : turn;
    uint8_t *out = selection->out.buf;
    return out ? out + place * selection->frames * stacks->frame_size : NULL;
}

#endif
