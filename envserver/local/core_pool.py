"""The core's pool in the learner's process. A move is one C call, and so is the wait for it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from threading import Thread
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver.atari.core import (
    AWAITED,
    COLLECTED,
    FINISHED,
    OPEN,
    RESET,
    STEP,
    WHOLE,
    CoreEnvs,
    pack_seeds,
)
from envserver.atari.plan import Plan
from envserver.atari.stick import Presses
from envserver.envs.batch import spec_of
from envserver.local.copies import copy_of
from envserver.threads import join_threads, start_threads
from envserver_client.errors import EnvServerError
from envserver_client.frames.rings import Out
from envserver_client.pool.base import (
    NOT_BEGUN,
    OPEN_AGAIN,
    RECEIVE,
    ClientOptions,
    Pool,
    Stats,
    timed_out,
    warn_of,
)
from envserver_client.pool.layout import Layout
from envserver_client.pool.moves import Move, Reset, Restore
from envserver_client.system.clock import Deadline
from envserver_client.table import Ints

_INT = np.dtype(np.int64)
_SHARED_COPY_BYTES = 1 << 20


class CorePool(Pool):
    takes_borrowed = True

    def __init__(
        self, plan: Plan, seeds: list[int], layout: Layout, options: ClientOptions
    ) -> None:
        super().__init__(options)
        self._envs = envs = CoreEnvs(plan, 0, layout, self.ready)
        self._core = core = envs.pool
        self.layout, self.observations = layout, envs.cache
        self.spec = replace(spec_of(envs), settings=copy_of(envs.settings))
        self._numbers, self._continuous = count(1), plan.settings["continuous"]
        self._threads: list[Thread] = []
        try:
            self._threads = start_threads(len(layout.shards), core.serve)
            core.send(0, None, OPEN, 0, pack_seeds(seeds), None, WHOLE)
            if error := self._wait(None, OPEN_AGAIN):
                raise error
        except BaseException:
            self.close(True)
            raise
        warn_of([self.spec])

    # Moves

    def start(self, move: Move) -> None:
        move.ticket = number = next(self._numbers)
        ids, order, kind, rule = move.ids, move.order, STEP, 0
        if type(order) is not np.ndarray or order.dtype is not _INT or self._continuous:
            if isinstance(order, Restore):
                states, seeds, known_to_fit = order
                self._envs.load(number, ids, states, seeds, checks=not known_to_fit, loads=True)
                move.finished = True
                return
            if isinstance(order, Reset):
                kind, rule = RESET, order.rule
                order = pack_seeds(order.seeds)
            elif isinstance(order, Presses):
                order, rule = order.packed, 1
            elif self._continuous:
                order, rule = self._envs.presses(ids, self.check_step(ids, order)).packed, 1
            else:
                order = self.check_step(ids, order)
        if move.awaited:
            how = FINISHED if move.borrowed else AWAITED
        else:
            how = COLLECTED if move.collected else WHOLE
        try:
            outcome = self._core.send(number, ids, kind, rule, order, move.out, how)
        except ValueError:
            self.check_step(ids, order.astype(np.int32) if rule else order)  # which names the cause
            raise
        if outcome:
            move.error, move.finished = None if outcome is True else outcome, True

    def has_started(self, move: Move) -> bool:
        return bool(self._core.counts()[1] == move.ticket)

    def finish(self, move: Move, advice: str) -> None:
        move.error, move.finished = self._wait(move.ids, advice), True

    def settle(self, ids: Ints | None = None) -> None:
        self._wait(ids, NOT_BEGUN)

    def wait_for_ready(self, count: int) -> None:
        self._core.wait_for_ready(count)
        while len(self.ready) < count:
            self._check_time(self.deadline(), RECEIVE)
            self._core.wait_for_ready(count)

    def read(self, ids: Ints | None, out: Out) -> NDArray[Any]:
        """The threads share a large copy, unless it would wait behind other envs' steps."""
        if out is None or out.nbytes < _SHARED_COPY_BYTES or self._core.is_busy():
            return super().read(ids, out)
        self._core.read(ids, out)
        return out

    def _wait(self, ids: Ints | None, advice: str) -> EnvServerError | None:
        while not (outcome := self._core.wait(ids)):
            self._check_time(self.deadline(), advice)
        return None if outcome is True else outcome

    def _check_time(self, deadline: Deadline, advice: str) -> None:
        self.check_open()
        if not deadline.left():
            raise timed_out(deadline, "a thread of the envs is still working", advice)

    # Attributes and snapshots

    def _idle_rows(self, ids: Ints | None) -> list[int]:
        """A console shares its caches with the rest of its shard, so all must stand still."""
        if self._core.is_busy():
            self.settle()
        rows: list[int] = self.layout.listed(ids).tolist()
        return rows

    def call(
        self, ids: Ints | None, name: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Any, ...]:
        rows = self._idle_rows(ids)
        return tuple(copy_of([self._envs.call(row, name, list(args), kwargs) for row in rows]))

    def set_attr(self, ids: Ints | None, name: str, values: list[Any]) -> None:
        self._envs.set_attr(self._idle_rows(ids), name, values)

    def snapshot(self, ids: Ints | None) -> tuple[bytes, ...]:
        self.settle(ids)
        return tuple(self._core.save(ids))

    def peek(self, ids: Ints | None) -> tuple[bytes, ...]:
        deadline = Deadline(self.options.timeout)
        while not self._core.wait(ids):
            self._check_time(deadline, NOT_BEGUN)
        return tuple(self._core.save(ids))

    def stats(self) -> Stats:
        return Stats(steps=self._steps if self._released else self._core.counts()[0])

    def _close(self, hurried: bool) -> None:
        self._steps: int = self._core.counts()[0]
        self._core.close()
        join_threads(self._threads)

    def _after_closing(self) -> None:
        del self._envs, self._core  # and with them the consoles
