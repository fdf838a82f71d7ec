"""The step queue: steps and resets that have been sent, and whose results are yet to be taken.

Each method's cost depends only on the envs that it names. Whatever is left as the guard's `cleanup`
may be interrupted, and run again.
"""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from envserver_client import table as t
from envserver_client.errors import (
    ArgumentError,
    CallOrderError,
    DeadlineError,
    EnvServerError,
    WorkerError,
)
from envserver_client.frames.rings import Out
from envserver_client.options.arguments import read_env_ids
from envserver_client.options.settings import ResetRule
from envserver_client.pool.base import NOT_BEGUN, RECEIVE, REPEAT, Pool
from envserver_client.pool.guard import Guard
from envserver_client.pool.moves import Move, Reset, Restore, Seeds
from envserver_client.pool.results import Results, Sink, Step
from envserver_client.table import Flags, Ints

Ready = dict[int, EnvServerError | None]
_ALL = -1
"""Stands for every env among the pending ones, so that a large pool's step costs no more."""


class StepQueue:
    def __init__(self, pool: Pool, results: Results, guard: Guard) -> None:
        self._pool, self._results, self._guard = pool, results, guard
        self.sink: Sink = results
        self.start: Callable[[Move], None] = pool.start
        """Every move goes through it, so a recorder or an evaluation may stand in between."""
        self._listed, self._cache = pool.layout.listed, pool.observations
        self.batch_size = pool.options.batch_size or pool.layout.num_envs
        self.first_ready = self.batch_size < pool.layout.num_envs
        """Whether a result has the first envs to be ready, and not those of the oldest step."""
        self.latest: Ints | None = None
        """With `first_ready`, the envs of the latest result."""
        self._pending: dict[int, Move] = {}
        """By env, the move whose result is yet to be taken."""
        self._whole: OrderedDict[Move, None] = OrderedDict()
        """Those of the moves that are returned whole, oldest first. The others are collected."""
        self._late_reset: Move | None = None
        """A reset whose call gave up waiting. `receive` can take its result, but need not."""
        self._lives = self._cache.table[t.LIVES]
        self._lives_when_sent = self._lives.copy()
        """A thread may be writing the table's own entry for an env that is pending."""
        self._caller_gives_out = False
        """Whether the last `receive` was given an array, so that `send` need not fill one."""
        pool.on_close += self._pending.clear, self._whole.clear

    def lives(self) -> list[int]:
        """Each env's lives in the last result that was taken."""
        lives: list[int] = np.where(self.pending(), self._lives_when_sent, self._lives).tolist()
        return lives

    def pending(self) -> Flags:
        """Which envs have a result that is yet to be taken."""
        pending = np.full(self._cache.num_envs, _ALL in self._pending)
        pending[list(self._pending)] = True
        return pending

    def check_not_pending(self, envs: Ints) -> None:
        listed = envs.tolist()
        if busy := listed if _ALL in self._pending else self._pending.keys() & listed:
            raise CallOrderError(f"Env {min(busy)} has a result waiting. Call recv() first.")

    def named(self, ids: Ints | None) -> Ints | None:
        """With `first_ready`, a result names its envs even if it has them all."""
        return self._listed(ids) if self.first_ready else ids

    # Steps

    def step(self, actions: Any, env_ids: Any = None, out: Any = None) -> Step:
        sink = self.sink
        if env_ids is not None or out is not None or self._whole or self.first_ready:
            ids = read_env_ids(env_ids, self._cache.num_envs)
            if self.first_ready:
                return self._step_first_ready(actions, ids, out)
            if self._whole:
                raise CallOrderError("An earlier step has a result waiting. Call recv() first.")
            count = len(listed := self._listed(ids))
            self._lives_when_sent[listed] = self._lives[listed]
            if out is None or (out := sink.check_out(out, count)) is None:
                out = sink.new_stacks(count)
            if not count:
                _check_no_actions(actions)
                return sink.step(ids, out)
        else:
            ids, out = None, sink.new_whole()
            self._lives_when_sent[...] = self._lives
        self._late_reset, move = None, Move(ids, actions, out, False, True, sink, sink.borrows)
        if move.borrowed and not self._pool.takes_borrowed:
            move.out = None
        self._guard.cleanup = partial(self._add_if_started, move)
        self.start(move)
        if not move.finished:
            self._pool.finish(move, RECEIVE)
        if move.error:
            self._results.forget()
            self._guard.cleanup = None
            raise move.error
        return sink.step(ids, self._pool.read(ids, out) if move.out is None else out)

    def _step_first_ready(self, actions: Any, ids: Ints | None, out: Out) -> Step:
        ids = self.latest if ids is None else ids
        if out is not None:
            self.sink.check_out(out, self._next_count(len(self._listed(ids))))
        self.send(actions, ids, None)
        return self.receive(out)

    def send(self, actions: Any, ids: Ints | None, out: Out) -> None:
        ids = self.latest if ids is None else ids
        listed = self._listed(ids)
        if self._pending:
            self.check_not_pending(listed)
        sink, collected = self.sink, self.first_ready and out is None
        if out is not None:
            if (out := sink.check_out(out, len(listed))) is None:
                out = sink.new_stacks(len(listed))
        elif not (collected or self._caller_gives_out or sink.borrows):
            out = sink.new_whole() if ids is None else sink.new_stacks(len(listed))
        self._late_reset, move = None, Move(ids, actions, out, collected, False, sink)
        if len(listed):
            chosen = ... if ids is None else ids
            self._lives_when_sent[chosen] = self._lives[chosen]
            self._guard.cleanup = partial(self._add_if_started, move)
            self.start(move)
        else:
            _check_no_actions(actions)
            move.finished = True
        self._add(move)

    def _add_if_started(self, move: Move) -> None:
        """A step whose call has ended in an exception is pending, if the pool has it."""
        if self._pool.has_started(move):
            self._results.forget()
            self._add(move)

    def _add(self, move: Move) -> None:
        envs = (
            [_ALL] if move.ids is None and not move.collected else self._listed(move.ids).tolist()
        )
        if self.first_ready and not self._pending:
            self._whole.clear()  # a step of no envs has a result only while there is no other
        if not move.collected if envs else not (self.first_ready and self._pending):
            self._whole[move] = None
        self._pending.update(dict.fromkeys(envs, move))

    # Resets and restores. They drop their envs' waiting results.

    def reset(
        self, ids: Ints | None, reset: Reset, shown: Ints | None, then: Callable[[], None]
    ) -> None:
        """`shown` are the envs that the call returns. `then` runs once the envs are reset."""
        self._pool.settle(ids)
        self._late_reset, move = None, Move(ids, reset, awaited=True)

        def once_reset() -> None:
            self._forget(ids, shown)
            if not move.error:
                then()

        try:
            self._run(move, once_reset, RECEIVE)
        except (DeadlineError, WorkerError):
            self._late_reset = move
            raise

    def restore(self, ids: Ints | None, restore: Restore, then: Callable[[], None]) -> None:
        self._pool.settle(ids)
        move = Move(ids, restore, awaited=True)

        def if_restored() -> None:
            if not move.error:
                self._late_reset = None
                self._forget(ids, ids)
                then()

        self._run(move, if_restored, REPEAT)

    def _run(self, move: Move, then: Callable[[], None], advice: str) -> None:
        """If this call does not get to `then`, and the pool has the move, the next call does."""
        move.finished = not len(self._listed(move.ids))

        def finish(advice: str = NOT_BEGUN) -> None:
            if not move.finished and self._pool.has_started(move):
                self._pool.finish(move, advice)
            if move.finished:
                then()

        self._guard.cleanup = finish
        if not move.finished:
            self.start(move)
        finish(advice)
        self._guard.cleanup = None
        if move.error:
            raise move.error

    def send_resets(self, ids: Ints | None, seeds: Seeds) -> None:
        pool, listed = self._pool, self._listed(ids)
        pool.settle(ids)
        move = Move(ids, Reset(seeds, None, ResetRule.NEW_GAME), None, self.first_ready)
        move.finished, self._late_reset = not len(listed), None
        dropped = {env: pool.ready[env] for env in listed.tolist() if env in pool.ready}

        def note() -> None:
            if move.finished or pool.has_started(move):
                self._drop(listed)
                self._add(move)
            else:
                pool.ready.update(dropped)

        self._lives_when_sent[listed] = self._lives[listed]
        self._guard.cleanup = note
        for env in dropped:
            del pool.ready[env]
        if not move.finished:
            self.start(move)
        note()

    def _forget(self, ids: Ints | None, shown: Ints | None) -> None:
        listed = self._listed(ids)
        self.sink.forget(ids)
        for env in listed.tolist() if self._pool.ready else ():
            self._pool.ready.pop(env, None)
        self._drop(listed)
        self.latest = self.named(shown) if self.first_ready else None

    def _drop(self, listed: Ints) -> None:
        if not self._pending:
            self._whole.clear()
            return
        if whole := self._pending.get(_ALL):
            self._pending.update(dict.fromkeys(range(self._cache.num_envs), whole))
            del self._pending[_ALL]
        envs = self._pending.keys() & listed.tolist()
        for move in {self._pending[env] for env in envs} & self._whole.keys():
            theirs = self._listed(move.ids)
            if len(rest := theirs[~np.isin(theirs, listed)]):
                move.ids, move.out = rest, None
            else:
                del self._whole[move]
        for env in envs:
            del self._pending[env]

    # Results

    def receive(self, out: Out) -> Step:
        if (late := self._late_reset) and not self._pending:
            if self.first_ready:
                late.collected = True
                self._pool.ready.update(dict.fromkeys(self._listed(late.ids).tolist(), late.error))
            self._guard.cleanup = partial(self._add, late)
            self._add(late)
        self._late_reset = self._guard.cleanup = None
        if not (self._whole or self._pending):
            raise CallOrderError("No result is waiting. Call send() before recv().")
        if out is not None:
            out = self.sink.check_out(out, self._next_count(0))
        self._caller_gives_out = out is not None or self.sink.borrows
        return self._receive_whole(out) if self._whole else self._receive_first_ready(out)

    def _next_count(self, more: int) -> int:
        """The envs in the next result, if so many more are sent first."""
        if self._whole and (self._pending or not more):
            return len(self._listed(next(iter(self._whole)).ids))
        return min(len(self._pending) + more, self.batch_size)

    def _receive_whole(self, out: Out) -> Step:
        move = next(iter(self._whole))
        if not move.finished:
            self._pool.finish(move, RECEIVE)
        if move.error:
            self._results.forget()
            self._take_whole(move)
            self._guard.cleanup = None
            raise move.error
        sink, stacks = self.sink, move.out
        if stacks is None or move.sink is not sink or (out is not None and out is not stacks):
            if out is None:
                out = sink.new_stacks(len(self._listed(move.ids)))
            stacks = self._pool.read(move.ids, out)
        self._guard.cleanup = self._results.forget
        result = sink.step(self.named(move.ids), stacks)
        self._take_whole(move)
        return result

    def _take_whole(self, move: Move) -> None:
        """A result that does not get as far as the learner becomes pending again."""
        self._guard.cleanup = partial(self._put_back_whole, move, self.latest)
        del self._whole[move]
        if (self._whole or self.first_ready) and self._pending.get(_ALL) is not move:
            for env in self._listed(move.ids).tolist():
                del self._pending[env]
        else:
            self._pending.clear()
        self.latest = self._listed(move.ids) if self.first_ready else None

    def _put_back_whole(self, move: Move, latest: Ints | None) -> None:
        self._results.forget()
        self._add(move)
        self._whole.move_to_end(move, last=False)
        self.latest = latest

    def _receive_first_ready(self, out: Out) -> Step:
        ready, count = self._pool.ready, min(self.batch_size, len(self._pending))
        self._pool.wait_for_ready(count)
        taken = dict(islice(ready.items(), count))
        if error := next(filter(None, taken.values()), None):
            self._results.forget()
            self._take_ready({env: error for env in ready if ready[env] is error})
            self._guard.cleanup = None
            raise error
        ids = np.fromiter(taken, np.int64, count)
        stacks = self._cache.read(ids, self.sink.new_stacks(count) if out is None else out)
        self._guard.cleanup = self._results.forget
        result = self.sink.step(ids, stacks)
        self._take_ready(taken)
        self.latest = ids
        return result

    def _take_ready(self, taken: Ready) -> None:
        pending, ready = self._pending, self._pool.ready
        moves = list(map(pending.__getitem__, taken))
        self._guard.cleanup = partial(self._put_back_ready, taken, moves, self.latest)
        for env in taken:
            del pending[env], ready[env]

    def _put_back_ready(self, taken: Ready, moves: list[Move], latest: Ints | None) -> None:
        self._results.forget()
        self._pending.update(zip(taken, moves, strict=True))
        self._pool.ready.update(taken)
        for env in reversed(taken):
            self._pool.ready.move_to_end(env, last=False)
        self.latest = latest


def _check_no_actions(actions: Any) -> None:
    if np.size(actions):
        raise ArgumentError("There are actions, and env_ids names no env for them.")
