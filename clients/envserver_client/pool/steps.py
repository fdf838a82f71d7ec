"""The step queue: steps and resets that have been sent, and whose results are yet to be taken."""

from typing import Any, NamedTuple

import numpy as np

from envserver_client.pool.base import Job, Pool
from envserver_client.pool.results import Results, Step
from envserver_client.protocol import table as t
from envserver_client.protocol.actions import check_actions
from envserver_client.protocol.deltas import Bytes
from envserver_client.protocol.errors import CallOrderError
from envserver_client.protocol.settings import DISABLED
from envserver_client.protocol.table import Ints


class PendingStep(NamedTuple):
    ids: Ints | None
    jobs: list[Job]
    stacks: Bytes | None = None
    """The observations of these envs, if the jobs write them as they go."""

    def done(self) -> bool:
        return all(job.done() for job in self.jobs)


class StepQueue:
    def __init__(self, pool: Pool, results: Results) -> None:
        self._pool, self._results, self._layout = pool, results, pool.layout
        self._space = pool.spec.action_space
        self._autoreset = pool.spec.settings["autoreset_mode"] != DISABLED
        self.batch_size = pool.options.batch_size or pool.layout.num_envs
        self.first_ready = self.batch_size < pool.layout.num_envs
        """Whether a result has the first envs to be ready, and not those of the oldest step."""
        self.latest: Ints | None = None
        """With `first_ready`, the envs of the latest result."""
        self._pending: list[PendingStep] = []

    @property
    def outstanding(self) -> bool:
        return bool(self._pending)

    def check_not_pending(self, envs: Ints) -> None:
        pending = {env for step in self._pending for env in self._layout.listed(step.ids).tolist()}
        if busy := pending.intersection(envs.tolist()):
            raise CallOrderError(f"Env {min(busy)} has a result waiting. Call recv() first.")

    def send(self, actions: Any, ids: Ints | None) -> None:
        pool, listed = self._pool, self._layout.listed(ids)
        if self._pending:
            self.check_not_pending(listed)
        actions = check_actions(self._space, actions, len(listed))
        t.check_can_step(pool.observations.table, ids, 0, self._autoreset)
        together = ids is None and not self.first_ready
        stacks = pool.observations.new_stacks(len(listed)) if together else None
        jobs = []
        for piece in self._layout.split(ids):
            theirs = piece.pick(actions)
            out = None if stacks is None else stacks[piece.places]
            if self.first_ready and piece.rows is None and len(theirs) == self.batch_size:
                out = pool.observations.new_stacks(self.batch_size)
            jobs.append(pool.step_job(piece, theirs, out))
        self._start(PendingStep(ids, jobs, stacks))

    def reset(
        self, ids: Ints | None, seeds: list[int | None], options: Any, may_continue: bool
    ) -> None:
        """Reset these envs, and drop their waiting results. `seeds` is for the whole pool."""
        self._pool.run(self._reset_jobs(ids, seeds, options, may_continue))

    def send_resets(self, ids: Ints | None, seeds: list[int | None]) -> None:
        self._start(PendingStep(ids, self._reset_jobs(ids, seeds, None, may_continue=False)))

    def _reset_jobs(
        self, ids: Ints | None, seeds: list[int | None], options: Any, may_continue: bool
    ) -> list[Job]:
        chosen = [seeds[env] for env in self._layout.listed(ids).tolist()]
        jobs = [
            self._pool.reset_job(piece, piece.pick(chosen), options, may_continue)
            for piece in self._layout.split(ids)
        ]
        self.forget(ids)
        return jobs

    def forget(self, ids: Ints | None) -> None:
        """Wait for what is under way, and drop the results of these envs."""
        self._pool.settle()
        kept = []
        for step in self._pending:
            listed = self._layout.listed(step.ids)
            if len(rest := listed[~np.isin(listed, self._layout.listed(ids))]):
                kept.append(step if len(rest) == len(listed) else PendingStep(rest, step.jobs))
        self._pending = kept

    def _start(self, step: PendingStep) -> None:
        steps = [step]
        if self.first_ready:  # each shard's results may be taken without the others'
            envs_of = self._layout.envs_of
            steps = [PendingStep(envs_of(j.shard, j.rows), [j], j.out) for j in step.jobs]
        try:
            self._pool.submit(step.jobs)
        finally:  # after a Ctrl-C too, a step is pending if and only if the pool has taken it on
            if step.jobs[0].submitted:
                self._pending += steps

    def receive(self) -> Step:
        if not self._pending:
            raise CallOrderError("No result is waiting. Call send() before recv().")
        if self.first_ready:
            return self._receive_first_ready()
        step = self._pending[0]
        self._pool.wait(step.done)
        self._raise_errors(step)
        result = self._results.step(step.ids, step.stacks)
        del self._pending[0]
        return result

    def _receive_first_ready(self) -> Step:
        listed = self._layout.listed
        sizes = [len(listed(step.ids)) for step in self._pending]
        wanted = min(self.batch_size, sum(sizes))
        pairs = list(zip(sizes, self._pending, strict=True))
        self._pool.wait(lambda: sum(size for size, step in pairs if step.done()) >= wanted)
        taken, left, stacks = [], [], None
        for size, step in pairs:
            share = min(size, wanted) if step.done() else 0
            wanted -= share
            if not share:
                left.append(step)
                continue
            self._raise_errors(step)
            taken.append(listed(step.ids)[:share])
            stacks = step.stacks if share == self.batch_size else None
            if share < size:
                left.append(PendingStep(listed(step.ids)[share:], step.jobs))
        ids = np.concatenate(taken)
        result = self._results.step(ids, stacks)
        self._pending, self.latest = left, ids
        return result

    def _raise_errors(self, step: PendingStep) -> None:
        for job in step.jobs:
            if error := job.error():
                self._pending = [other for other in self._pending if other is not step]
                raise error
