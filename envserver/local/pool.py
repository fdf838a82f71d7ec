"""A pool in the learner's process: the same shards that workers run, each on a thread."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from envserver import native
from envserver.engines.base import RAM_SIZE
from envserver.envs.shard import Shard
from envserver.factory import ShardFactory
from envserver.local.copies import copy_of, copy_of_extras
from envserver.local.threads import PythonThreads, Task
from envserver.system import usable_memory
from envserver_client.errors import EnvServerError, LimitError, RemoteError
from envserver_client.frames.rings import Out
from envserver_client.options.settings import DISABLED, ResetRule
from envserver_client.pool.base import (
    NOT_BEGUN,
    OPEN_AGAIN,
    ClientOptions,
    Job,
    Pool,
    PoolSpec,
    Stats,
    check_same_spaces,
    timed_out,
    warn_of,
)
from envserver_client.pool.layout import Layout, Piece, in_call_order
from envserver_client.pool.observations import ObservationCache
from envserver_client.protocol.updates import Update
from envserver_client.system.clock import Deadline
from envserver_client.system.machine import usable_cores
from envserver_client.table import Ints, Rows, divide

if TYPE_CHECKING or native.AVAILABLE:
    from envserver.local.core_threads import CoreThreads

_JOIN_SECONDS = 1.5


class LocalPool(Pool):
    def __init__(
        self,
        sources: list[Any],
        num_envs: int,
        env_options: dict[str, Any],
        options: ClientOptions,
    ) -> None:
        super().__init__(options)
        sources = sources * (num_envs // len(sources))
        factory = ShardFactory(
            sources, env_options, secrets.randbits(30), True, partial(_check_memory, num_envs)
        )
        # Users' envs may share state, such as NumPy's global generator, so their order is fixed.
        count = min(options.num_threads or (usable_cores() if factory.atari else 1), num_envs)
        self.layout = Layout(divide(num_envs, count))
        self._steps = [0] * count
        """Taken by each shard's tasks. The core counts its own."""
        self._core: CoreThreads | None = None
        self._threads: PythonThreads | CoreThreads = PythonThreads(count)
        try:
            with _engine_for(factory):
                self._make_shards(factory)
        except BaseException:
            self.close(True)
            raise

    def _make_shards(self, factory: ShardFactory) -> None:
        tasks = [Task(k, partial(factory.make, envs)) for k, envs in enumerate(self.layout.shards)]
        # Users' factories run one at a time, but each on the thread that will step its envs.
        for group in [tasks] if factory.atari else [[task] for task in tasks]:
            self.run(group, OPEN_AGAIN)
        self._shards: list[Shard] = [task.result for task in tasks]
        specs = [_spec_of(shard) for shard in self._shards]
        check_same_spaces(specs)
        self.spec = spec = specs[0]
        stacks = [shard.stacks for shard in self._shards]
        self.observations = cache = ObservationCache(self.layout, spec.observation_space, stacks)
        warn_of(specs)
        if all(shard.stepper for shard in self._shards) and not spec.settings["info_rgb"]:
            if spec.settings["info_ram"] or spec.settings["ram_labels"]:
                cache.extras["ram"] = np.zeros((cache.num_envs, RAM_SIZE), np.uint8)
            self._threads.close(_JOIN_SECONDS)
            core = CoreThreads(self._shards, cache, spec.settings["autoreset_mode"] != DISABLED)
            self._threads = self._core = self.direct = core

    # Steps and resets

    def step_job(self, piece: Piece, actions: Any, out: Out, places: Rows) -> Job:
        shard, rows = piece.shard, piece.rows
        if self._core:
            return self._core.step_job(shard, rows, actions, out, places)
        actions = deepcopy(actions)  # the learner may reuse its own before the thread reads them

        def step() -> None:
            self._keep(shard, self._shards[shard].step(rows, actions), out, places)
            self._steps[shard] += len(actions)

        return self._move(piece, step, out)

    def reset_job(
        self, piece: Piece, seeds: list[int | None], options: Any, rule: ResetRule
    ) -> Job:
        reset = partial(self._shards[piece.shard].reset, piece.rows, seeds, options, rule)
        return self._move(piece, lambda: self._keep(piece.shard, reset(), None, None), None)

    def _move(self, piece: Piece, work: Callable[[], None], out: Out) -> Task:
        """A task whose envs need a reset if it fails, since nobody has seen where they got to."""

        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                if isinstance(error, RemoteError) or not isinstance(error, EnvServerError):
                    self._shards[piece.shard].abandon(piece.rows)
                    self.observations.shards[piece.shard].abandon(piece.rows)
                raise

        return Task(piece.shard, guarded, piece.rows, out)

    def _keep(self, shard: int, updates: list[Update], out: Out, places: Rows) -> None:
        if not self.spec.supports_snapshots:
            updates = [update._replace(extras=copy_of_extras(update.extras)) for update in updates]
        self.observations.shards[shard].apply(updates, out, places, prepared=False)

    def submit(self, jobs: list[Any]) -> None:
        if self._core and isinstance(jobs[0], Task):
            self.settle()
        self._threads.submit(jobs)

    def _wait(self, enough: Callable[[], bool], deadline: Deadline, advice: str) -> None:
        while not enough():
            self._threads.wait_a_moment(enough)
            busy = self._threads.busy_shards() if not deadline.left() else None
            if busy is not None and not enough():
                envs = self.layout.shards[min(busy, default=0)]
                trouble = f"the thread of envs {envs[0]} to {envs[-1]} is still working"
                raise timed_out(deadline, trouble, advice)

    def settle(self) -> None:
        self.wait(lambda: not self._threads.busy_shards(), NOT_BEGUN)

    # Attributes and snapshots

    def _each(self, ids: Ints | None, work: Callable[[Shard, Piece], Any]) -> list[Any]:
        """Do this for each shard that has any of the envs, on its thread."""
        self.run(tasks := self._tasks(ids, work))
        return [task.result for task in tasks]

    def _tasks(self, ids: Ints | None, work: Callable[[Shard, Piece], Any]) -> list[Task]:
        pieces = self.layout.split(ids)
        return [Task(p.shard, partial(work, self._shards[p.shard], p)) for p in pieces]

    def _gather(self, ids: Ints | None, work: Callable[[Shard, Piece], Any]) -> tuple[Any, ...]:
        results = self._each(ids, work)
        return in_call_order(self.layout.split(ids), results, len(self.layout.listed(ids)))

    def call(
        self, ids: Ints | None, name: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Any, ...]:
        return self._gather(ids, lambda s, p: copy_of(s.call(p.rows, name, list(args), kwargs)))

    def set_attr(self, ids: Ints | None, name: str, values: list[Any]) -> None:
        self._each(ids, lambda s, p: s.batch.set_attr(s.listed(p.rows), name, p.pick(values)))

    def snapshot(self, ids: Ints | None) -> tuple[bytes, ...]:
        return self._gather(ids, lambda shard, piece: shard.snapshot(piece.rows))

    def peek(self, ids: Ints | None) -> tuple[bytes, ...]:
        """Only the call that stands still could give the threads more work, so they stay idle."""
        deadline = Deadline(self.options.timeout)
        self._wait(lambda: not self._threads.busy_shards(), deadline, NOT_BEGUN)
        pieces = self.layout.split(ids)
        states = [self._shards[piece.shard].snapshot(piece.rows) for piece in pieces]
        return in_call_order(pieces, states, len(self.layout.listed(ids)))

    def restore_jobs(
        self,
        ids: Ints | None,
        states: list[bytes],
        seeds: list[int | None] | None,
        known_to_fit: bool,
    ) -> list[Job]:
        if not known_to_fit and len(self.layout.split(ids)) > 1:
            self._each(
                ids, lambda shard, piece: shard.load(piece.rows, piece.pick(states), trial=True)
            )

        def restore(shard: Shard, piece: Piece) -> None:
            rows, cache = piece.rows, self.observations.shards[piece.shard]
            shard.load(rows, piece.pick(states))  # the cache has the very same stacks
            if seeds is not None:
                shard.reseed(rows, piece.pick(seeds))
            cache.drop_endings(rows)
            cache.take_results(rows, shard.results(rows), shard.batch.extras(rows))

        return [*self._tasks(ids, restore)]

    def stats(self) -> Stats:
        return Stats(steps=self._core.count() if self._core else sum(self._steps))

    def workers(self) -> list[dict[str, Any]]:
        return []

    def _close_jobs(self) -> list[Job]:
        return [*self._tasks(None, lambda shard, _: shard.batch.close())]

    def _unfinished(self) -> Sequence[Job]:
        assert isinstance(self._threads, PythonThreads)
        return self._threads.unfinished()

    def _release(self) -> None:
        self._threads.close(_JOIN_SECONDS)
        self._shards = []


def _engine_for(factory: ShardFactory) -> AbstractContextManager[None]:
    if (namespaces := factory.namespaces_to_patch) is None:
        return nullcontext()
    from envserver.ale.patch import patched

    return patched(namespaces)


def _spec_of(shard: Shard) -> PoolSpec:
    described = {field.name: getattr(shard.batch, field.name) for field in fields(PoolSpec)}
    for name in ("settings", "metadata"):
        described[name] = copy_of(described[name])
    return PoolSpec(**described)


def _check_memory(num_envs: int, env_bytes: int) -> None:
    if (estimate := num_envs * env_bytes) > (usable := usable_memory()):
        raise LimitError(
            f"This pool would need about {estimate >> 20} MiB, and this process can have "
            f"{usable >> 20} MiB."
        )
