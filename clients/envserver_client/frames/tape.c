#include "tape.h"

#include "stacks.h"

enum { CHUNK = 24, WORD = 8, WHOLE = 0, CHANGES = 1, CACHE_BYTES = 1 << 19 };

typedef struct {
    int64_t frames, used; /* on the tape, and of the open chunk's bytes */
} Head;

/* The arrays of a `Tapes`. */
typedef struct {
    Py_buffer latest, open, heads;
    PyObject *chunks;
    size_t envs, depth, size, room, mask_bytes;
} Tapes;

static void release(Py_buffer *const *buffers) {
    while (*buffers)
        PyBuffer_Release(*buffers++);
}

static bool measure(Tapes *tapes, Py_ssize_t depth, Py_ssize_t size) {
    tapes->envs = tapes->heads.len / sizeof(Head);
    tapes->depth = depth, tapes->size = size, tapes->room = CHUNK * (tapes->size + 1);
    tapes->mask_bytes = (tapes->size / WORD + 7) / 8;
    return holds(depth > 0 && size > 0 &&
                     (size_t)tapes->latest.len == tapes->envs * tapes->depth * tapes->size &&
                     (size_t)tapes->open.len == tapes->envs * tapes->room,
                 "The tapes' arrays do not fit each other.");
}

static bool are_envs(const Tapes *tapes, const Py_buffer *ids) {
    for (size_t row = 0; row < ids->len / sizeof(uint64_t); row++) {
        uint64_t env = ((const uint64_t *)ids->buf)[row];
        const Head *heads = tapes->heads.buf;
        if (!holds(env < tapes->envs && heads[env].frames >= 0 && heads[env].used >= 0 &&
                       (size_t)heads[env].used <= heads[env].frames % CHUNK * (tapes->size + 1),
                   "There is no such tape."))
            return false;
    }
    return true;
}

static PyObject *key_of(const Tapes *tapes, size_t env, uint64_t chunk) {
    return PyLong_FromUnsignedLongLong(chunk * tapes->envs + env);
}

/* Writing */

static uint8_t *latest_frame(const Tapes *tapes, size_t env, uint64_t number) {
    return (uint8_t *)tapes->latest.buf +
           (env * tapes->depth + number % tapes->depth) * tapes->size;
}

static size_t new_frames(const Tapes *tapes, size_t env, uint64_t frames, const uint8_t *stack) {
    size_t depth = tapes->depth, size = tapes->size;
    for (size_t shift = 0; frames >= depth && shift < depth; shift++) {
        size_t kept = depth - shift;
        while (kept && !memcmp(stack + (kept - 1) * size,
                               latest_frame(tapes, env, frames + shift + kept - 1), size))
            kept--;
        if (!kept)
            return shift;
    }
    return depth;
}

static uint64_t word_at(const uint8_t *frame, size_t index) {
    uint64_t word;
    memcpy(&word, frame + index * WORD, WORD);
    return word;
}

/* Returns the end of what it wrote, or NULL if that would be no smaller than the frame. */
static uint8_t *write_changes(const Tapes *tapes, const uint8_t *before, const uint8_t *frame,
                              uint8_t *mask) {
    size_t words = tapes->size / WORD, rest = tapes->size % WORD;
    uint8_t *out = mask + tapes->mask_bytes, *limit = mask + tapes->size - rest;
    for (size_t first = 0; first < words; first += 8) {
        size_t count = words - first < 8 ? words - first : 8;
        uint64_t differs = count < 8;
        if (!differs)
            for (size_t index = first; index < first + 8; index++)
                differs |= word_at(before, index) ^ word_at(frame, index);
        mask[first / 8] = 0;
        for (size_t index = first; differs && index < first + count; index++)
            if (word_at(before, index) != word_at(frame, index)) {
                if (out + WORD >= limit)
                    return NULL;
                memcpy(out, frame + index * WORD, WORD);
                out += WORD, mask[first / 8] |= 1 << (index - first);
            }
    }
    memcpy(out, frame + words * WORD, rest);
    return out < limit ? out + rest : NULL;
}

static bool append(const Tapes *tapes, size_t env, const uint8_t *frame, PyObject *closed) {
    Head *head = (Head *)tapes->heads.buf + env;
    uint8_t *start = (uint8_t *)tapes->open.buf + env * tapes->room, *tag = start + head->used;
    uint8_t *end = NULL;
    if (head->frames % CHUNK)
        end = write_changes(tapes, latest_frame(tapes, env, head->frames - 1), frame, tag + 1);
    *tag = end ? CHANGES : WHOLE;
    if (!end)
        end = (uint8_t *)memcpy(tag + 1, frame, tapes->size) + tapes->size;
    if (head->frames % CHUNK == CHUNK - 1) {
        PyObject *key = key_of(tapes, env, head->frames / CHUNK);
        PyObject *chunk = key ? PyBytes_FromStringAndSize((char *)start, end - start) : NULL;
        bool kept =
            chunk && !PyDict_SetItem(tapes->chunks, key, chunk) && !PyList_Append(closed, key);
        Py_XDECREF(key);
        Py_XDECREF(chunk);
        if (!kept)
            return false;
        end = start;
    }
    memcpy(latest_frame(tapes, env, head->frames++), frame, tapes->size);
    head->used = end - start;
    return true;
}

static PyObject *push_stacks(PyObject *Py_UNUSED(module), PyObject *args) {
    Tapes tapes;
    Py_ssize_t depth, size;
    Py_buffer ids, ends, shifts, batches[2] = {0};
    if (!PyArg_ParseTuple(args, "w*w*w*O!nny*w*w*y*|y*", &tapes.latest, &tapes.open, &tapes.heads,
                          &PyDict_Type, &tapes.chunks, &depth, &size, &ids, &ends, &shifts, batches,
                          batches + 1))
        return NULL;
    size_t count = ids.len / sizeof(uint64_t), sides = batches[1].obj ? 2 : 1;
    bool fit = measure(&tapes, depth, size) && are_envs(&tapes, &ids) &&
               holds((size_t)batches[0].len == count * depth * size &&
                         batches[sides - 1].len == batches[0].len &&
                         (size_t)ends.len == sides * ids.len && (size_t)shifts.len == sides * count,
                     "There must be a stack for each env.");
    PyObject *closed = fit ? PyList_New(0) : NULL;
    for (size_t turn = 0; closed && turn < sides * count; turn++) {
        size_t row = turn / sides, side = turn % sides, env = ((uint64_t *)ids.buf)[row];
        const Head *head = (Head *)tapes.heads.buf + env;
        const uint8_t *end = (uint8_t *)batches[side].buf + (row + 1) * depth * size;
        size_t shift = new_frames(&tapes, env, head->frames, end - depth * size);
        for (size_t left = shift; closed && left; left--)
            if (!append(&tapes, env, end - left * size, closed))
                Py_CLEAR(closed);
        ((int64_t *)ends.buf)[side * count + row] = head->frames;
        ((uint8_t *)shifts.buf)[side * count + row] = (uint8_t)shift;
    }
    release((Py_buffer *[]){&tapes.latest, &tapes.open, &tapes.heads, &ids, &ends, &shifts, batches,
                            batches + 1, NULL});
    return closed;
}

/* Reading */

typedef struct {
    void *(*create)(void);
    size_t (*decompress)(void *context, void *out, size_t room, const void *in, size_t size);
    size_t (*free)(void *context);
} Zstd;

typedef struct {
    PyObject *owner; /* NULL for an open chunk */
    const uint8_t *start;
    size_t size;
} Chunk;

typedef struct {
    const Tapes *tapes;
    Zstd zstd;
    void *context;
    uint8_t *room, *frame;
    const uint8_t *source, *at,
        *end;     /* the chunk that is being read, and the rest of its records */
    size_t taken; /* how many of its frames have been read */
} Reader;

static bool find_chunk(const Tapes *tapes, size_t env, uint64_t number, Chunk *chunk) {
    const Head *head = (Head *)tapes->heads.buf + env;
    if (number == (uint64_t)head->frames / CHUNK) {
        *chunk = (Chunk){NULL, (uint8_t *)tapes->open.buf + env * tapes->room, head->used};
        return true;
    }
    PyObject *key = key_of(tapes, env, number);
    PyObject *found = key ? PyDict_GetItem(tapes->chunks, key) : NULL;
    Py_XDECREF(key);
    if (!holds(found && PyBytes_Check(found), "A frame is not on its tape."))
        return false;
    *chunk = (Chunk){Py_NewRef(found), (uint8_t *)PyBytes_AsString(found), PyBytes_Size(found)};
    return true;
}

static bool read_record(Reader *reader) {
    size_t size = reader->tapes->size, words = size / WORD, rest = size % WORD;
    const uint8_t *at = reader->at + 1, *mask = at, *end = reader->end;
    if (reader->at == end)
        return false;
    if (*reader->at == WHOLE)
        words = 0, rest = size;
    else if ((size_t)(end - at) < reader->tapes->mask_bytes)
        return false;
    else
        at += reader->tapes->mask_bytes;
    for (size_t first = 0; first < words; first += 64) {
        uint64_t bits = 0;
        if (words - first >= 64)
            bits = word_at(mask, first / 64);
        else
            memcpy(&bits, mask + first / 8, (words - first + 7) / 8);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
        bits = __builtin_bswap64(bits);
#endif
        for (; bits; bits &= bits - 1, at += WORD) {
            size_t index = first + __builtin_ctzll(bits);
            if (index >= words || end - at < WORD)
                return false;
            memcpy(reader->frame + index * WORD, at, WORD);
        }
    }
    if ((size_t)(end - at) < rest)
        return false;
    memcpy(reader->frame + size - rest, at, rest);
    reader->at = at + rest, reader->taken++;
    return true;
}

static bool read_frame(Reader *reader, const Chunk *chunk, size_t place) {
    if (reader->source != chunk->start || place + 1 < reader->taken) {
        size_t size = chunk->size, room = reader->tapes->room;
        reader->source = reader->at = chunk->start, reader->taken = 0;
        if (size && chunk->start[0] != WHOLE) {
            size = reader->zstd.decompress(reader->context, reader->room, room, chunk->start, size);
            reader->at = reader->room;
        }
        if (size > room) /* as all of zstd's errors are */
            return false;
        reader->end = reader->at + size;
    }
    while (reader->taken <= place)
        if (!read_record(reader))
            return false;
    return true;
}

/* `chunks` has `span` for each stack, and the two stacks of a pair lie side by side there. */
static bool read_pairs(Reader *reader, size_t count, const Chunk *chunks, size_t span,
                       const int64_t *const ends[2], uint8_t *const outs[2]) {
    size_t depth = reader->tapes->depth, size = reader->tapes->size;
    bool non_temporal = 2 * count * depth * size > CACHE_BYTES, whole = true;
    for (size_t row = 0; whole && row < count; row++, chunks += 2 * span) {
        uint64_t starts[2] = {ends[0][row] - depth, ends[1][row] - depth};
        for (size_t side = 0; side < 2; side++)
            for (uint64_t number = starts[side]; whole && number - starts[side] < depth; number++) {
                if (side && number - starts[0] < depth)
                    continue; /* it went into both stacks */
                size_t chunk = side * span + number / CHUNK - starts[side] / CHUNK;
                whole = read_frame(reader, chunks + chunk, number % CHUNK);
                for (size_t into = side; into < 2; into++)
                    if (number - starts[into] < depth)
                        copy_out(outs[into] + (row * depth + number - starts[into]) * size,
                                 reader->frame, size, non_temporal);
            }
    }
    finish_copies(non_temporal);
    return whole;
}

static bool read_all(const Tapes *tapes, Zstd zstd, size_t count, const uint64_t *ids,
                     const int64_t *const ends[2], uint8_t *const outs[2]) {
    size_t depth = tapes->depth, span = (depth - 1) / CHUNK + 2;
    Chunk *chunks = calloc(2 * count * span + 1, sizeof *chunks);
    Reader reader = {
        tapes, zstd, zstd.create(), malloc(tapes->room), calloc(1, tapes->size), .source = NULL};
    bool done = (chunks && reader.context && reader.room && reader.frame) || PyErr_NoMemory();
    for (size_t stack = 0; done && stack < 2 * count; stack++) {
        int64_t end = ends[stack % 2][stack / 2];
        done = holds(end >= (int64_t)depth, "A frame is not on its tape.");
        Chunk *chunk = chunks + stack * span;
        for (int64_t number = (end - depth) / CHUNK; done && number <= (end - 1) / CHUNK; number++)
            done = find_chunk(tapes, ids[stack / 2], number, chunk++);
    }
    if (done) {
        PyThreadState *thread = PyEval_SaveThread();
        done = read_pairs(&reader, count, chunks, span, ends, outs);
        PyEval_RestoreThread(thread);
        holds(done, "A chunk of frames is damaged.");
    }
    for (size_t index = 0; chunks && index < 2 * count * span; index++)
        Py_XDECREF(chunks[index].owner);
    zstd.free(reader.context);
    free(chunks), free(reader.room), free(reader.frame);
    return done;
}

static PyObject *read_stacks(PyObject *Py_UNUSED(module), PyObject *args) {
    Tapes tapes;
    Py_ssize_t depth, size, create, decompress, free_context;
    Py_buffer ids, ends[2], outs[2];
    if (!PyArg_ParseTuple(args, "y*y*y*O!nn(nnn)y*y*y*w*w*", &tapes.latest, &tapes.open,
                          &tapes.heads, &PyDict_Type, &tapes.chunks, &depth, &size, &create,
                          &decompress, &free_context, &ids, ends, ends + 1, outs, outs + 1))
        return NULL;
    size_t count = ids.len / sizeof(uint64_t);
    Zstd zstd = {(void *)create, (void *)decompress, (void *)free_context};
    bool done =
        measure(&tapes, depth, size) && are_envs(&tapes, &ids) &&
        holds(ends[0].len == ids.len && ends[1].len == ids.len &&
                  (size_t)outs[0].len == count * depth * size && outs[1].len == outs[0].len,
              "There must be two stacks for each env.") &&
        read_all(&tapes, zstd, count, ids.buf, (const int64_t *[]){ends[0].buf, ends[1].buf},
                 (uint8_t *[]){outs[0].buf, outs[1].buf});
    release((Py_buffer *[]){&tapes.latest, &tapes.open, &tapes.heads, &ids, ends, ends + 1, outs,
                            outs + 1, NULL});
    return done ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef tape_functions[] = {{"push_stacks", push_stacks, METH_VARARGS, NULL},
                                {"read_stacks", read_stacks, METH_VARARGS, NULL},
                                {0}};
