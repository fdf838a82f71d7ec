/* _core.pyi specifies each method. */
#include "pool.h"

#include "../state/little_endian.h"
#include "pool_object.h"

enum { SEED_RECORD = 1 + sizeof(Seed) }; /* whether there is a seed, and its bytes */
/* More threads finish a copy as soon without the caller, whose time is the scarcer. */
enum { MOST_THREADS_HELPED_TO_COPY = 4 };
enum { SENT_WHOLE, SENT_TO_COLLECT, SENT_AND_AWAITED, SENT_AND_FINISHED };

/* The envs of a call. It is a copy, since another thread may change the caller's array. */

typedef struct {
    size_t count;
    uint32_t *listed; /* NULL for all of them */
} Envs;

static size_t env_at(Envs envs, size_t turn) {
    return envs.listed ? envs.listed[turn] : turn;
}

/* The caller frees `listed`, whatever this returns. With `idle`, none may have an order. */
static bool read_envs(PoolObject *self, PyObject *ids, Envs *envs, bool idle) {
    Pool *pool = &self->pool;
    Py_buffer given;
    *envs = (Envs){pool->count, NULL};
    if (!require(!self->busy, PyExc_RuntimeError, "the pool is in use by another thread") ||
        !require(!pool->threads.closed, PyExc_RuntimeError, "the pool is closed") ||
        !optional_buffer(ids, &given, PyBUF_SIMPLE))
        return false;
    bool valid = true;
    if (given.obj) {
        envs->count = given.len / sizeof(int64_t);
        valid = indices_fit(&given, envs->count, pool->count) &&
                allocated(envs->listed = PyMem_Malloc((envs->count + 1) * sizeof(uint32_t)));
        for (size_t turn = 0; valid && turn < envs->count; turn++)
            envs->listed[turn] = index_at(&given, turn);
        PyBuffer_Release(&given);
    }
    self->calls++;
    pool_reap(pool);
    for (size_t turn = 0; valid && idle && turn < envs->count; turn++) {
        size_t env = env_at(*envs, turn);
        valid = require(self->named[env] != self->calls && !pool->tickets[env].busy,
                        PyExc_ValueError, "an env is named twice, or has an order under way");
        self->named[env] = self->calls;
    }
    return valid;
}

static PyObject *leave(Envs envs, PyObject *result) {
    PyMem_Free(envs.listed);
    return result;
}

/* Waiting */

/* None, or the error of an env's latest step or reset. */
static PyObject *fault_of(const PoolObject *self, size_t env) {
    const Slot *slot = &self->pool.slots[env];
    if (!self->pool.has_faults || !slot->fault)
        return Py_NewRef(Py_None);
    const char *game = slot->env.console->context->id;
    PyObject *text = PyUnicode_FromFormat("%s %s", game, slot->fault);
    PyObject *error = text ? PyObject_CallFunctionObjArgs(self->error, text, NULL) : NULL;
    Py_XDECREF(text);
    return error;
}

/* Moves the envs that have been reaped to the host's `ready`. */
static bool collect(PoolObject *self) {
    Pool *pool = &self->pool;
    bool set = true;
    for (size_t turn = 0; set && self->ready != Py_None && turn < pool->finished_count; turn++) {
        size_t env = pool->finished[turn];
        PyObject *key = PyLong_FromLongLong(env), *fault = fault_of(self, env);
        set = key && fault && PyObject_SetItem(self->ready, key, fault) == 0;
        Py_XDECREF(key);
        Py_XDECREF(fault);
    }
    if (set)
        pool->finished_count = 0;
    return set;
}

static size_t count_busy(Pool *pool, Envs envs) {
    pool_reap(pool);
    size_t busy = envs.listed ? 0 : pool->busy_count;
    for (size_t turn = 0; envs.listed && turn < envs.count; turn++)
        busy += pool->tickets[envs.listed[turn]].busy;
    return busy;
}

/* What the caller's thread does until some envs have finished. */
typedef enum { CALLER_HELPS, CALLER_SPINS, CALLER_SLEEPS } Waiting;

/* Starts what has been added, and waits for a short while or `to_the_end`. */
static bool run(PoolObject *self, Envs envs, Waiting how, bool to_the_end) {
    Pool *pool = &self->pool;
    size_t busy;
    self->busy = true;
    PyThreadState *thread = PyEval_SaveThread();
    do {
        threads_post(&pool->threads, how == CALLER_HELPS || !self->has_threads);
        int64_t deadline = threads_deadline();
        while ((busy = count_busy(pool, envs)) && self->has_threads &&
               threads_wait(&pool->threads, busy, busy == pool->busy_count, how != CALLER_SLEEPS,
                            deadline))
            ;
    } while (busy && to_the_end);
    PyEval_RestoreThread(thread);
    self->busy = false;
    return !busy;
}

/* True, or the first error of these finished envs. Their arrays are let go. */
static PyObject *outcome(PoolObject *self, Envs envs) {
    PyObject *fault = Py_NewRef(Py_None);
    for (size_t turn = 0; turn < envs.count; turn++) {
        Py_CLEAR(self->outs[env_at(envs, turn)]);
        if (fault == Py_None && self->pool.has_faults) {
            Py_DECREF(fault);
            fault = fault_of(self, env_at(envs, turn));
        }
    }
    if (fault != Py_None)
        return fault;
    Py_DECREF(fault);
    return PyBool_FromLong(true);
}

static PyObject *wait_for(PoolObject *self, PyObject *ids) {
    Envs envs;
    if (!read_envs(self, ids, &envs, false))
        return leave(envs, NULL);
    if (count_busy(&self->pool, envs) && !run(self, envs, CALLER_SPINS, false))
        return leave(envs, PyBool_FromLong(false));
    return leave(envs, collect(self) ? outcome(self, envs) : NULL);
}

static PyObject *wait_for_ready(PoolObject *self, PyObject *number) {
    Pool *pool = &self->pool;
    Py_ssize_t wanted = PyLong_AsSsize_t(number), have;
    if (PyErr_Occurred() || !require(!self->busy, PyExc_RuntimeError, "the pool is in use"))
        return NULL;
    pool_reap(pool);
    if (!collect(self) || (have = PyObject_Size(self->ready)) < 0)
        return NULL;
    if (have < wanted) {
        size_t missing = wanted - have;
        self->busy = true;
        PyThreadState *thread = PyEval_SaveThread();
        threads_wait(&pool->threads, missing, missing >= pool->busy_count, true,
                     threads_deadline());
        pool_reap(pool);
        PyEval_RestoreThread(thread);
        self->busy = false;
    }
    return collect(self) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *is_busy(PoolObject *self, PyObject *Py_UNUSED(none)) {
    if (!self->busy)
        pool_reap(&self->pool);
    return PyBool_FromLong(self->busy || self->pool.busy_count);
}

/* Orders */

/* The caller's array, with a row for each env of a call. */
typedef struct {
    PyObject *view;
    uint8_t *bytes;
    size_t row_size;
} Out;

static bool take_out(const Pool *pool, PyObject *array, Envs envs, Out *out) {
    Py_buffer buffer;
    if (PyObject_GetBuffer(array, &buffer, PyBUF_SIMPLE) < 0)
        return false;
    size_t size = pool->stacks.frame_size;
    out->row_size = (size_t)buffer.len == envs.count * size ? size : pool->stacks.depth * size;
    PyBuffer_Release(&buffer);
    return (out->view = view_of(array, envs.count * out->row_size, &out->bytes));
}

static Order new_order(const Pool *pool, OrderKind kind, Envs envs, size_t turn, Out out) {
    return (Order){.out = out.bytes ? out.bytes + turn * out.row_size : NULL,
                   .env = (uint32_t)env_at(envs, turn),
                   .kind = kind,
                   .newest_only = out.row_size == pool->stacks.frame_size};
}

static uint64_t action_at(const Py_buffer *actions, size_t turn) {
    uint64_t action;
    memcpy(&action, (char *)actions->buf + (Py_ssize_t)turn * actions->strides[0], sizeof action);
    return action;
}

/* With strengths, each action has one in its upper half, as a float. */
static bool can_step(const Pool *pool, Envs envs, const Py_buffer *actions, bool strengths) {
    uint64_t mask = strengths ? UINT32_MAX : UINT64_MAX;
    bool fit = actions->obj && actions->ndim == 1 && actions->itemsize == sizeof(int64_t) &&
               (size_t)actions->shape[0] == envs.count;
    for (size_t turn = 0; fit && turn < envs.count; turn++)
        fit = pool_can_step(pool, env_at(envs, turn), action_at(actions, turn) & mask);
    return require(fit, PyExc_ValueError, "an action is out of range, or its env needs a reset");
}

static bool seeds_fit(Envs envs, const Py_buffer *seeds) {
    return require(!seeds->obj || (size_t)seeds->len == envs.count * SEED_RECORD, PyExc_ValueError,
                   "each env needs a seed or none");
}

/* Returns whether there is one. */
static bool give_seed(Slot *slot, const Py_buffer *seeds, size_t turn) {
    const uint8_t *record = seeds->obj ? (uint8_t *)seeds->buf + turn * SEED_RECORD : NULL;
    bool has_seed = record && *record++;
    for (int index = 0; has_seed && index < SEED_WORDS; index++)
        slot->seed.words[index] = read_le32(record + index * sizeof(uint32_t));
    return has_seed;
}

/* `kind` is ORDER_STEP, with actions, and a `rule` of 1 if they have strengths; or ORDER_RESET or
 * ORDER_OPEN, with seeds. */
static PyObject *send_orders(PoolObject *self, PyObject *args) {
    Pool *pool = &self->pool;
    PyObject *ids, *given, *array, *result = NULL;
    unsigned long long number;
    int kind, rule, how;
    Envs envs = {0};
    Py_buffer data = {0};
    Out out = {0};
    if (PyArg_ParseTuple(args, "KOiiOOi", &number, &ids, &kind, &rule, &given, &array, &how) &&
        require(kind >= 0 && kind <= ORDER_OPEN, PyExc_ValueError, "no such order") &&
        read_envs(self, ids, &envs, true) && collect(self) &&
        optional_buffer(given, &data, kind == ORDER_STEP ? PyBUF_STRIDES : PyBUF_SIMPLE) &&
        (kind == ORDER_STEP ? can_step(pool, envs, &data, rule) : seeds_fit(envs, &data)) &&
        (array == Py_None || take_out(pool, array, envs, &out))) {
        for (size_t turn = 0; turn < envs.count; turn++) {
            Order order = new_order(pool, kind, envs, turn, out);
            order.choice = kind == ORDER_STEP ? (uint8_t)action_at(&data, turn) : rule;
            order.has_seed = kind != ORDER_STEP && give_seed(&pool->slots[order.env], &data, turn);
            if ((order.has_strength = kind == ORDER_STEP && rule))
                memcpy(&pool->slots[order.env].strength, &(uint32_t){action_at(&data, turn) >> 32},
                       sizeof(float));
            pool_add(pool, order, how == SENT_TO_COLLECT);
        }
        self->last_move = number;
        self->steps += kind == ORDER_STEP ? envs.count : 0;
        if (how < SENT_AND_AWAITED)
            threads_post(&pool->threads, false);
        bool done =
            how >= SENT_AND_AWAITED && run(self, envs, CALLER_HELPS, how == SENT_AND_FINISHED);
        for (size_t turn = 0; out.view && !done && turn < envs.count; turn++) {
            Py_XDECREF(self->outs[env_at(envs, turn)]);
            self->outs[env_at(envs, turn)] = Py_NewRef(out.view);
        }
        result = done ? outcome(self, envs) : PyBool_FromLong(false);
    }
    PyBuffer_Release(&data);
    Py_XDECREF(out.view);
    return leave(envs, result);
}

/* Gives all of the envs this kind of order, and waits for them. On a fault it raises ValueError,
 * with the reason and the env. */
static bool run_all(PoolObject *self, Envs envs, OrderKind kind, Out out, const Py_buffer *seeds) {
    Pool *pool = &self->pool;
    if (!collect(self))
        return false;
    for (size_t turn = 0; turn < envs.count; turn++) {
        Order order = new_order(pool, kind, envs, turn, out);
        order.has_seed = seeds && give_seed(&pool->slots[order.env], seeds, turn);
        pool_add(pool, order, false);
    }
    bool helps = kind != ORDER_READ || pool->threads.count <= MOST_THREADS_HELPED_TO_COPY;
    run(self, envs, helps ? CALLER_HELPS : CALLER_SLEEPS, true);
    for (size_t turn = 0; pool->has_faults && turn < envs.count; turn++) {
        Py_ssize_t env = env_at(envs, turn);
        const char *fault = pool->slots[env].env.fault;
        PyObject *details = fault ? Py_BuildValue("(sn)", fault, env) : NULL;
        if (details)
            PyErr_SetObject(PyExc_ValueError, details);
        Py_XDECREF(details);
        if (fault)
            return false;
    }
    return true;
}

static PyObject *read_stacks(PoolObject *self, PyObject *args) {
    PyObject *ids, *array;
    Envs envs = {0};
    Out out = {0};
    bool done = PyArg_ParseTuple(args, "OO", &ids, &array) && read_envs(self, ids, &envs, true) &&
                take_out(&self->pool, array, envs, &out) &&
                run_all(self, envs, ORDER_READ, out, NULL);
    Py_XDECREF(out.view);
    return leave(envs, done ? Py_NewRef(Py_None) : NULL);
}

static PyObject *save(PoolObject *self, PyObject *ids) {
    Envs envs;
    if (!read_envs(self, ids, &envs, true))
        return leave(envs, NULL);
    for (size_t turn = 0; turn < envs.count; turn++)
        self->pool.slots[env_at(envs, turn)].state = NULL;
    PyObject *states =
        run_all(self, envs, ORDER_SAVE, (Out){0}, NULL) ? PyList_New(envs.count) : NULL;
    for (size_t turn = 0; turn < envs.count; turn++) {
        const Slot *slot = &self->pool.slots[env_at(envs, turn)];
        PyObject *state =
            states ? PyBytes_FromStringAndSize((char *)slot->state, slot->state_size) : NULL;
        if (!state || PyList_SetItem(states, turn, state) < 0)
            Py_CLEAR(states);
        free(slot->state);
    }
    return leave(envs, states);
}

static PyObject *load(PoolObject *self, PyObject *args) {
    PyObject *ids, *states, *given;
    unsigned long long number;
    int checks, loads;
    Envs envs = {0};
    Py_buffer seeds = {0};
    bool valid = PyArg_ParseTuple(args, "KOO!Opp", &number, &ids, &PyTuple_Type, &states, &given,
                                  &checks, &loads) &&
                 read_envs(self, ids, &envs, true) && collect(self) &&
                 optional_buffer(given, &seeds, PyBUF_SIMPLE) && seeds_fit(envs, &seeds);
    for (size_t turn = 0; valid && turn < envs.count; turn++) {
        Slot *slot = &self->pool.slots[env_at(envs, turn)];
        PyObject *state = PyTuple_GetItem(states, turn);
        Py_ssize_t size = 0;
        valid = state && PyBytes_AsStringAndSize(state, (char **)&slot->state, &size) == 0;
        slot->state_size = size;
    }
    valid = valid && (!checks || run_all(self, envs, ORDER_CHECK, (Out){0}, NULL)) &&
            (!loads || run_all(self, envs, ORDER_LOAD, (Out){0}, &seeds));
    if (valid && loads)
        self->last_move = number;
    PyBuffer_Release(&seeds);
    return leave(envs, valid ? Py_NewRef(Py_None) : NULL);
}

/* Outputs for the wire */

static PyObject *ended_among(const Pool *pool, Envs envs) {
    PyObject *found = PyList_New(0);
    for (size_t turn = 0; found && turn < envs.count; turn++) {
        const int64_t *record = pool->latest.table[env_at(envs, turn)];
        if (!record[FIELD_TERMINATED] && !record[FIELD_TRUNCATED])
            continue;
        PyObject *env = PyLong_FromLongLong(env_at(envs, turn));
        if (!env || PyList_Append(found, env) < 0)
            Py_CLEAR(found);
        Py_XDECREF(env);
    }
    return found;
}

static PyObject *delta(PoolObject *self, PyObject *ids) {
    const Pool *pool = &self->pool;
    Envs envs;
    if (!read_envs(self, ids, &envs, true) ||
        !require(pool->deltas, PyExc_ValueError, "this pool makes no deltas"))
        return leave(envs, NULL);
    size_t size = 0;
    for (size_t turn = 0; turn < envs.count; turn++) {
        const size_t *sizes = pool->slots[env_at(envs, turn)].entry_bytes;
        __builtin_prefetch(pool_entry(pool, env_at(envs, turn), 0));
        size += sizes[0] + sizes[1];
    }
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, size);
    if (!bytes)
        return leave(envs, NULL);
    char *at = PyBytes_AsString(bytes);
    for (int push = 0; push < MOST_PUSHES; push++)
        for (size_t turn = 0; turn < envs.count; turn++) {
            size_t env = env_at(envs, turn), length = pool->slots[env].entry_bytes[push];
            at = (char *)memcpy(at, pool_entry(pool, env, push), length) + length;
        }
    return leave(envs, Py_BuildValue("(NN)", bytes, ended_among(pool, envs)));
}

/* One env that has no order */

static Env *idle_env(PoolObject *self, Py_ssize_t env) {
    if (!self->busy)
        pool_reap(&self->pool);
    bool idle = (size_t)env < self->pool.count && !self->busy && !self->pool.tickets[env].busy;
    return require(idle, PyExc_IndexError, "no such idle env") ? &self->pool.slots[env].env : NULL;
}

static PyObject *describe(PoolObject *self, PyObject *args) {
    Py_ssize_t index;
    Env *env;
    if (!PyArg_ParseTuple(args, "n", &index) || !(env = idle_env(self, index)))
        return NULL;
    const Episode *episode = &env->episode;
    const char *games = episode->game_count ? (char *)episode->games_in_reset : "";
    return Py_BuildValue("(LLLLy#y#)", (long long)episode->last_game_frames,
                         (long long)env_frames_played(env), (long long)episode->episodic_life,
                         (long long)episode->clip_rewards, &episode->seed, (Py_ssize_t)sizeof(Seed),
                         games, (Py_ssize_t)(episode->game_count * sizeof(EndedGame)));
}

static PyObject *get_ram(PoolObject *self, PyObject *args) {
    Py_ssize_t index;
    Env *env;
    if (!PyArg_ParseTuple(args, "n", &index) || !(env = idle_env(self, index)))
        return NULL;
    return PyByteArray_FromStringAndSize((char *)env->console->state.board.machine.ram, RAM_SIZE);
}

static PyObject *set_switch(PoolObject *self, PyObject *args) {
    PyObject *ids;
    int clips;
    const char *values;
    Py_ssize_t count;
    Envs envs = {0};
    if (!PyArg_ParseTuple(args, "Opy#", &ids, &clips, &values, &count) ||
        !read_envs(self, ids, &envs, true) ||
        !require((size_t)count == envs.count, PyExc_ValueError, "each env needs a value"))
        return leave(envs, NULL);
    for (size_t turn = 0; turn < envs.count; turn++) {
        Episode *episode = &self->pool.slots[env_at(envs, turn)].env.episode;
        *(clips ? &episode->clip_rewards : &episode->episodic_life) = values[turn] != 0;
    }
    return leave(envs, Py_NewRef(Py_None));
}

static PyObject *set_ram(PoolObject *self, PyObject *args) {
    PyObject *ids;
    const uint8_t *ram;
    Py_ssize_t size;
    Envs envs = {0};
    if (!PyArg_ParseTuple(args, "Oy#", &ids, &ram, &size) || !read_envs(self, ids, &envs, true) ||
        !require((size_t)size == envs.count * RAM_SIZE, PyExc_ValueError, "each env needs its RAM"))
        return leave(envs, NULL);
    for (size_t turn = 0; turn < envs.count; turn++, ram += RAM_SIZE) {
        Console *console = self->pool.slots[env_at(envs, turn)].env.console;
        for (unsigned address = 0; address < RAM_SIZE; address++)
            if (ram[address] != console->state.board.machine.ram[address])
                console_poke(console, address, ram[address]);
    }
    return leave(envs, Py_NewRef(Py_None));
}

static PyObject *abandon(PoolObject *self, PyObject *ids) {
    Pool *pool = &self->pool;
    Envs envs;
    if (!read_envs(self, ids, &envs, true))
        return leave(envs, NULL);
    for (size_t turn = 0; turn < envs.count; turn++) {
        size_t env = env_at(envs, turn);
        pool->slots[env].env.episode.results[FIELD_PHASE] = PHASE_UNSTARTED;
        pool->latest.table[env][FIELD_PHASE] = PHASE_UNSTARTED;
    }
    return leave(envs, Py_NewRef(Py_None));
}

/* The whole pool */

static PyObject *serve(PoolObject *self, PyObject *args) {
    Threads *threads = &self->pool.threads;
    Py_ssize_t shard;
    if (!PyArg_ParseTuple(args, "n", &shard) ||
        !require((size_t)shard < threads->count, PyExc_IndexError, "no such shard"))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    threads_serve(threads, &threads->queues[shard]);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

static PyObject *counts(PoolObject *self, PyObject *Py_UNUSED(none)) {
    unsigned long long finished = 0;
    for (size_t shard = 0; shard < self->pool.threads.count; shard++)
        finished += self->pool.threads.queues[shard].finished;
    return Py_BuildValue("(KKK)", (unsigned long long)self->steps,
                         (unsigned long long)self->last_move, finished);
}

static PyObject *shard_sizes(PoolObject *self, PyObject *Py_UNUSED(none)) {
    const Threads *threads = &self->pool.threads;
    PyObject *sizes = PyList_New(threads->count);
    for (size_t shard = 0; sizes && shard < threads->count; shard++)
        if (PyList_SetItem(sizes, shard, PyLong_FromLongLong(threads->queues[shard].envs)) < 0)
            Py_CLEAR(sizes);
    return sizes;
}

static PyObject *close_pool(PoolObject *self, PyObject *Py_UNUSED(none)) {
    if (!require(!self->busy, PyExc_RuntimeError, "the pool is in use by another thread"))
        return NULL;
    threads_close(&self->pool.threads);
    drop_outs(self);
    return Py_NewRef(Py_None);
}

static PyObject *checksum(PyObject *Py_UNUSED(module), PyObject *args) {
    const uint8_t *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &bytes, &size) ||
        !require(size >= 4, PyExc_ValueError, "the state is cut short"))
        return NULL;
    return PyLong_FromLongLong(state_checksum(bytes, size));
}

static PyMethodDef methods[] = {
    {"send", (PyCFunction)send_orders, METH_VARARGS, NULL},
    {"wait", (PyCFunction)wait_for, METH_O, NULL},
    {"wait_for_ready", (PyCFunction)wait_for_ready, METH_O, NULL},
    {"is_busy", (PyCFunction)is_busy, METH_NOARGS, NULL},
    {"read", (PyCFunction)read_stacks, METH_VARARGS, NULL},
    {"save", (PyCFunction)save, METH_O, NULL},
    {"load", (PyCFunction)load, METH_VARARGS, NULL},
    {"delta", (PyCFunction)delta, METH_O, NULL},
    {"describe", (PyCFunction)describe, METH_VARARGS, NULL},
    {"ram", (PyCFunction)get_ram, METH_VARARGS, NULL},
    {"set_switch", (PyCFunction)set_switch, METH_VARARGS, NULL},
    {"set_ram", (PyCFunction)set_ram, METH_VARARGS, NULL},
    {"abandon", (PyCFunction)abandon, METH_O, NULL},
    {"serve", (PyCFunction)serve, METH_VARARGS, NULL},
    {"counts", (PyCFunction)counts, METH_NOARGS, NULL},
    {"shard_sizes", (PyCFunction)shard_sizes, METH_NOARGS, NULL},
    {"close", (PyCFunction)close_pool, METH_NOARGS, NULL},
    {0},
};

int bind_pool(PyObject *module) {
    static PyMethodDef functions[] = {{"state_checksum", checksum, METH_VARARGS, NULL}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_doc, "Atari envs with their rules, stacks and queues. _core.pyi specifies it."},
        {Py_tp_new, new_pool},
        {Py_tp_dealloc, free_pool},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"envserver.native._core.Pool", sizeof(PoolObject), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    return PyModule_AddFunctions(module, functions) < 0 ? -1 : add_type(module, &spec, "Pool");
}
