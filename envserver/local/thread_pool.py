"""A pool that Python plays in the learner's process: a worker's shards, each on a thread."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from envserver.envs.batch import spec_of
from envserver.envs.shard import Moved, Shard
from envserver.factory import ShardFactory
from envserver.local.copies import copy_of, copy_of_aux
from envserver.local.tasks import PythonThreads, Task
from envserver_client.errors import EnvServerError, RemoteError
from envserver_client.frames.rings import Out
from envserver_client.pool.base import (
    NOT_BEGUN,
    OPEN_AGAIN,
    ClientOptions,
    Stats,
    check_same_spaces,
    timed_out,
    warn_of,
)
from envserver_client.pool.jobs import Job, JobPool
from envserver_client.pool.layout import Layout, Piece, in_call_order
from envserver_client.pool.moves import Reset, Restore
from envserver_client.system.clock import Deadline
from envserver_client.table import Ints, Rows, select


class ThreadPool(JobPool):
    def __init__(self, factory: ShardFactory, layout: Layout, options: ClientOptions) -> None:
        super().__init__(options)
        self.layout = layout
        self._steps = [0] * len(layout.shards)
        self._threads = PythonThreads(len(layout.shards))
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
            self._run(group, OPEN_AGAIN)
        self._shards: list[Shard] = [task.result for task in tasks]
        spec, *_ = specs = [spec_of(shard.batch) for shard in self._shards]
        check_same_spaces(specs)
        self.spec = replace(spec, settings=copy_of(spec.settings), metadata=copy_of(spec.metadata))
        self.observations = spec.new_cache(self.layout)
        for shard, cache in zip(self._shards, self.observations.shards, strict=True):
            shard.stacks = cache.stacks
        warn_of(specs)

    # Steps and resets

    def _step_job(
        self, shard: int, rows: Rows, actions: Any, out: Out, places: Rows, awaited: bool
    ) -> Job:
        actions = deepcopy(actions)  # the learner may reuse its own before the thread reads them

        def step(own: Shard) -> None:
            self._keep(shard, own.step(rows, actions))
            own.stacks.rings.read(rows, out, places, False)
            self._steps[shard] += len(actions)

        return self._move(shard, rows, step)

    def _reset_job(self, piece: Piece, reset: Reset) -> Job:
        shard, rows, _ = piece
        return self._move(shard, rows, lambda own: self._keep(shard, own.reset(rows, reset)))

    def _move(self, shard: int, rows: Rows, work: Callable[[Shard], None]) -> Task:
        """A task whose envs need a reset if it fails, since nobody has seen where they got to."""

        def guarded(own: Shard) -> None:
            try:
                work(own)
            except BaseException as error:
                if isinstance(error, RemoteError) or not isinstance(error, EnvServerError):
                    own.abandon(rows)
                    self.observations.shards[shard].abandon(rows)
                raise

        return Task(shard, partial(guarded, self._shards[shard]))

    def _keep(self, shard: int, moved: Moved) -> None:
        """The cache has the very same stacks as the shard, and so needs no pixels."""
        cache, own, (rows, _, auxes, ended) = (
            self.observations.shards[shard],
            self._shards[shard],
            moved,
        )
        cache.take_table(rows, own.batch.table[:, select(rows)])
        if ended is not None:
            cache.keep_endings(ended, own.final_table[:, ended], own.final_stacks[ended])
        for is_restart, aux in enumerate(auxes):
            copied = aux if self.spec.is_atari else copy_of_aux(aux)
            cache.take_aux(ended if is_restart else rows, copied, bool(is_restart))

    def _submit(self, jobs: list[Task]) -> None:
        self._threads.submit(jobs)

    def _wait(
        self, enough: Callable[[], bool], deadline: Callable[[], Deadline], advice: str
    ) -> None:
        while not enough():
            self._threads.wait_a_moment(enough)
            busy = self._unfinished() if not deadline().left() else None
            if busy is not None and not enough():
                envs = self.layout.shards[min((task.shard for task in busy), default=0)]
                trouble = f"the thread of envs {envs[0]} to {envs[-1]} is still working"
                raise timed_out(deadline(), trouble, advice)

    def _is_idle(self) -> bool:
        return self._threads.is_idle()

    # Attributes and snapshots

    def _each(self, ids: Ints | None, work: Callable[[Shard, Piece], Any]) -> list[Any]:
        """Do this for each shard that has any of the envs, on its thread."""
        self._run(tasks := self._tasks(ids, work))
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
        self._wait(lambda: not self._unfinished(), lambda: deadline, NOT_BEGUN)
        pieces = self.layout.split(ids)
        states = [self._shards[piece.shard].snapshot(piece.rows) for piece in pieces]
        return in_call_order(pieces, states, len(self.layout.listed(ids)))

    def _restore_jobs(self, ids: Ints | None, restore: Restore) -> list[Job]:
        states, seeds, known_to_fit = restore
        if not known_to_fit and len(self.layout.split(ids)) > 1:
            self._each(
                ids, lambda shard, piece: shard.load(piece.rows, piece.pick(states), trial=True)
            )

        def load(shard: Shard, piece: Piece) -> None:
            shard.load(piece.rows, piece.pick(states), None if seeds is None else piece.pick(seeds))
            self._keep(piece.shard, Moved(piece.rows, None, [shard.batch.aux(piece.rows)]))

        return [*self._tasks(ids, load)]

    def stats(self) -> Stats:
        return Stats(steps=sum(self._steps))

    def _close_jobs(self) -> list[Job]:
        return [*self._tasks(None, lambda shard, _: shard.batch.close())]

    def _unfinished(self) -> Sequence[Job]:
        return self._threads.unfinished()

    def _release(self) -> None:
        self._threads.close()
        self._shards = []


def _engine_for(factory: ShardFactory) -> AbstractContextManager[None]:
    if (namespaces := factory.namespaces_to_patch) is None:
        return nullcontext()
    from envserver.ale.patch import patched

    return patched(namespaces)
