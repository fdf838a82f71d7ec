"""The step queue: steps and resets that have been sent, and whose results are yet to be taken."""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from envserver_client import table as t
from envserver_client.errors import (
    ArgumentError,
    CallOrderError,
    DeadlineError,
    WorkerError,
)
from envserver_client.frames.rings import Out
from envserver_client.options.actions import check_actions
from envserver_client.options.settings import DISABLED, ResetRule
from envserver_client.pool.base import (
    NOT_BEGUN,
    RECEIVE,
    REPEAT,
    DirectStepper,
    Job,
    Pool,
    raise_first_error,
)
from envserver_client.pool.guard import Guard
from envserver_client.pool.results import Results, Step, check_out
from envserver_client.table import Flags, Ints

_INT = np.dtype(np.int64)
_UNKNOWN = np.iinfo(np.int64).min
_DONE = methodcaller("done")


class PendingStep(NamedTuple):
    ids: Ints | None
    jobs: list[Job]
    stacks: Out = None
    """The observations of these envs, if the jobs write them as they go."""

    def done(self) -> bool:
        return all(map(_DONE, self.jobs))


class StepQueue:
    def __init__(self, pool: Pool, results: Results, guard: Guard) -> None:
        self._pool, self._results, self._layout = pool, results, pool.layout
        self._guard = guard
        self._space = pool.spec.action_space
        counts = pool.spec.settings.get("action_counts")
        self._counts = None if counts is None else np.array(counts)
        self._autoreset = pool.spec.settings["autoreset_mode"] != DISABLED
        self.batch_size = pool.options.batch_size or pool.layout.num_envs
        self.first_ready = self.batch_size < pool.layout.num_envs
        """Whether a result has the first envs to be ready, and not those of the oldest step."""
        self.latest: Ints | None = None
        """With `first_ready`, the envs of the latest result."""
        self._pending: list[PendingStep] = []
        """The list is replaced and never changed, so that an earlier one can be put back."""
        self._late_reset: PendingStep | None = None
        """A reset whose call gave up waiting. `receive` can take its result, but need not."""
        self._direct = None if self.first_ready else pool.direct
        self._cache = pool.observations
        self._lives_when_sent = np.full(pool.layout.num_envs, _UNKNOWN)
        """A thread may be writing the table's own entry for an env that is pending."""
        self._caller_gives_out = False
        """Whether the last `receive` was given an array, so that `send` need not fill one."""

    def lives(self) -> list[int]:
        """Each env's lives in the last result that was taken."""
        lives = np.full(self._layout.num_envs, _UNKNOWN)
        for step in self._pending:
            lives[t.select(step.ids)] = self._lives_when_sent[t.select(step.ids)]
        settled = np.flatnonzero(lives == _UNKNOWN)
        lives[settled] = self._cache.table[t.LIVES, settled]
        listed: list[int] = lives.tolist()
        return listed

    def pending(self) -> Flags:
        """Which envs have a result that is yet to be taken."""
        pending = np.zeros(self._layout.num_envs, bool)
        for step in self._pending:
            pending[t.select(step.ids)] = True
        return pending

    def check_not_pending(self, envs: Ints) -> None:
        pending = {env for step in self._pending for env in self._layout.listed(step.ids).tolist()}
        if busy := pending.intersection(envs.tolist()):
            raise CallOrderError(f"Env {min(busy)} has a result waiting. Call recv() first.")

    def step(self, actions: Any, ids: Ints | None, out: Out) -> Step:
        self._late_reset = None
        if self.first_ready:
            ids = self.latest if ids is None else ids
            if out is not None:
                count = len(self._layout.listed(ids)) + self._count_pending()
                check_out(out, self._cache, min(count, self.batch_size))
            self._send(actions, ids, None, fill=out is None)
            return self.receive(out)
        if self._pending:
            raise CallOrderError("An earlier step has a result waiting. Call recv() first.")
        count = self._cache.num_envs if ids is None else len(ids)
        stacks = (
            self._cache.new_stacks(count) if out is None else check_out(out, self._cache, count)
        )
        if ids is None and (direct := self._direct) is not None:
            if (
                type(actions) is not np.ndarray
                or actions.dtype is not _INT
                or self._counts is not None
            ):
                actions = check_actions(self._space, actions, count, self._counts)
            self._guard.cleanup = adopt = partial(self._adopt, direct, direct.count(), stacks)
            if direct.step(actions, stacks):
                return self._results.step(None, stacks)
            adopt()
            self._guard.cleanup = None
        if not self._pending:
            self._send(actions, ids, stacks, fill=True)
        return self._receive_oldest(None)

    def _adopt(self, direct: DirectStepper, before: int, stacks: Out) -> None:
        """Make a direct step pending, if the pool has taken it on."""
        if direct.count() != before:
            self._lives_when_sent[:] = _UNKNOWN
            self._pending = [PendingStep(None, direct.jobs(), stacks)]

    def send(self, actions: Any, ids: Ints | None) -> None:
        self._late_reset, ids = None, self.latest if ids is None else ids
        self._send(actions, ids, None, fill=not self._caller_gives_out)

    def _send(self, actions: Any, ids: Ints | None, stacks: Out, fill: bool) -> None:
        """With `fill`, the jobs write their stacks as they go: into `stacks`, or a new array."""
        pool, cache, listed = self._pool, self._cache, self._layout.listed(ids)
        if not len(listed):
            if np.size(actions):
                raise ArgumentError("There are actions, and env_ids names no env for them.")
            return self._start(PendingStep(listed, [], stacks), self._pending)
        if self._pending:
            self.check_not_pending(listed)
        counts = None if self._counts is None else self._counts[listed]
        actions = check_actions(self._space, actions, len(listed), counts)
        t.check_can_step(cache.table, ids, 0, self._autoreset)
        if fill and stacks is None and not self.first_ready:
            stacks = cache.new_stacks(len(listed))
        jobs = []
        for piece in self._layout.split(ids):
            theirs = piece.pick(actions)
            out, places = piece.destination(stacks)
            if fill and self.first_ready and len(theirs) == self.batch_size:
                out = cache.new_stacks(self.batch_size)
            jobs.append(pool.step_job(piece, theirs, out, places))
        self._start(PendingStep(ids, jobs, stacks), self._pending)

    def named(self, ids: Ints | None) -> Ints | None:
        """With `first_ready`, a result names its envs even if it has them all."""
        return self._layout.listed(ids) if self.first_ready else ids

    def reset(
        self,
        ids: Ints | None,
        seeds: list[int | None],
        options: Any,
        rule: ResetRule,
        shown: Ints | None,
        then: Callable[[], None],
    ) -> None:
        """Reset these envs, and drop their waiting results. `seeds` is for the whole pool.

        `shown` are the envs that the call returns. `then` runs once they are reset.
        """
        jobs = self._reset_jobs(ids, seeds, options, rule)

        def once_reset() -> None:
            self._forget(ids, shown)
            if not any(job.error() for job in jobs):
                then()

        try:
            self._run(jobs, once_reset, RECEIVE)
        except (DeadlineError, WorkerError):
            self._late_reset = PendingStep(ids, jobs)
            raise

    def restore(self, ids: Ints | None, jobs: list[Job], then: Callable[[], None]) -> None:
        """Run the jobs that restore these envs. If they succeed, drop the envs' waiting results."""

        def if_restored() -> None:
            if not any(job.error() for job in jobs):
                self._late_reset = None
                self._forget(ids, ids)
                then()

        self._run(jobs, if_restored, REPEAT)

    def _run(self, jobs: list[Job], then: Callable[[], None], advice: str) -> None:
        """If this call does not get to `then`, and the pool has the jobs, the next call does."""

        def finish(advice: str = NOT_BEGUN) -> None:
            if not jobs or jobs[0].submitted:
                self._pool.wait(PendingStep(None, jobs).done, advice)
                then()

        self._guard.cleanup = finish
        if jobs:
            self._pool.submit(jobs)
        finish(advice)
        self._guard.cleanup = None
        raise_first_error(jobs)

    def send_resets(self, ids: Ints | None, seeds: list[int | None]) -> None:
        jobs = self._reset_jobs(ids, seeds, None, ResetRule.NEW_GAME)
        self._start(PendingStep(ids, jobs), self._pending_without(ids))

    def _reset_jobs(
        self, ids: Ints | None, seeds: list[int | None], options: Any, rule: ResetRule
    ) -> list[Job]:
        chosen = [seeds[env] for env in self._layout.listed(ids).tolist()]
        jobs = [
            self._pool.reset_job(piece, piece.pick(chosen), options, rule)
            for piece in self._layout.split(ids)
        ]
        self._pool.settle()
        self._late_reset = None
        return jobs

    def _forget(self, ids: Ints | None, shown: Ints | None) -> None:
        self._pending = self._pending_without(ids)
        self.latest = self.named(shown) if self.first_ready else None

    def _pending_without(self, ids: Ints | None) -> list[PendingStep]:
        kept = []
        for step in self._pending:
            listed = self._layout.listed(step.ids)
            if len(rest := listed[~np.isin(listed, self._layout.listed(ids))]):
                kept.append(step if len(rest) == len(listed) else PendingStep(rest, step.jobs))
        return kept

    def _start(self, step: PendingStep, earlier: list[PendingStep]) -> None:
        """Submit a step, which is then pending behind the `earlier` ones."""
        if not step.jobs:  # it names no env
            self._pending = earlier if self.first_ready and earlier else [*earlier, step]
            return
        steps, envs = [step], t.select(step.ids)
        self._lives_when_sent[envs] = self._cache.table[t.LIVES, envs]
        if self.first_ready:  # each shard's results may be taken without the others'
            envs_of = self._layout.envs_of
            steps = [PendingStep(envs_of(j.shard, j.rows), [j], j.out) for j in step.jobs]
        try:
            self._pool.submit(step.jobs)
        finally:  # after a Ctrl-C too, a step is pending if and only if the pool has taken it on
            if step.jobs[0].submitted:
                self._pending = earlier + steps

    def receive(self, out: Out) -> Step:
        if self._late_reset and not self._pending:
            self._pending, self._late_reset = [self._late_reset], None
        if not self._pending:
            raise CallOrderError("No result is waiting. Call send() before recv().")
        if out is not None:
            oldest = len(self._layout.listed(self._pending[0].ids))
            count = min(self._count_pending(), self.batch_size) if self.first_ready else oldest
            check_out(out, self._cache, count)
        self._caller_gives_out = out is not None
        return self._receive_first_ready(out) if self.first_ready else self._receive_oldest(out)

    def _count_pending(self) -> int:
        return sum(len(self._layout.listed(step.ids)) for step in self._pending)

    def _receive_oldest(self, out: Out) -> Step:
        step = self._pending[0]
        self._pool.wait(step.done, RECEIVE)
        self._raise_errors(step)
        result = self._result(step.ids, step.stacks, out)
        self._take(self._pending[1:], None)
        return result

    def _take(self, left: list[PendingStep], latest: Ints | None) -> None:
        """A result that does not get as far as the learner becomes pending again."""
        self._guard.cleanup = partial(self._put_back, self._pending, self.latest)
        self._pending, self.latest = left, latest

    def _put_back(self, pending: list[PendingStep], latest: Ints | None) -> None:
        self._pending, self.latest = pending, latest

    def _result(self, ids: Ints | None, filled: Out, out: Out) -> Step:
        if filled is None or (out is not None and out is not filled):
            filled = self._cache.read(ids, out)
        return self._results.step(ids, filled)

    def _receive_first_ready(self, out: Out) -> Step:
        listed = self._layout.listed
        sizes = [len(listed(step.ids)) for step in self._pending]
        wanted = min(self.batch_size, sum(sizes))
        pairs = list(zip(sizes, self._pending, strict=True))
        self._pool.wait(lambda: sum(size for size, step in pairs if step.done()) >= wanted, RECEIVE)
        taken, left, stacks = [np.zeros(0, np.int64)], [], None
        for size, step in pairs:
            share = min(size, wanted) if step.done() else 0
            wanted -= share
            if not share:
                left += [step] if size else []
                continue
            self._raise_errors(step)
            taken.append(listed(step.ids)[:share])
            stacks = step.stacks if share == self.batch_size else None
            if share < size:
                left.append(PendingStep(listed(step.ids)[share:], step.jobs))
        ids = np.concatenate(taken)
        result = self._result(ids, stacks, out)
        self._take(left, ids)
        return result

    def _raise_errors(self, step: PendingStep) -> None:
        for job in step.jobs:
            if error := job.error():
                self._pending = [other for other in self._pending if other is not step]
                raise error
