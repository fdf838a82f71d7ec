"""A shard: a batch of envs with their autoreset and frame stacks. It knows no socket or clock."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from envserver.envs.batch import EnvBatch
from envserver.envs.states import DocumentStates, PackedStates
from envserver_client import table as t
from envserver_client.errors import (
    CallOrderError,
    EnvServerError,
    RemoteError,
    as_remote_error,
)
from envserver_client.frames.deltas import Bytes
from envserver_client.frames.stacks import Stacks
from envserver_client.options.actions import check_action_counts
from envserver_client.options.settings import DISABLED, RANDOM_STREAMS, SAME_STEP, ResetRule
from envserver_client.protocol.messages import Part
from envserver_client.protocol.updates import Update
from envserver_client.protocol.values import Load
from envserver_client.table import Ints, Rows, select

OnGame = Callable[[int, float], None] | None


class Shard:
    def __init__(self, batch: EnvBatch, envs: range) -> None:
        self.batch, self.envs = batch, envs
        self.stepper = batch.fast_path.stepper if batch.fast_path else None
        self.stacks = Stacks(len(envs), batch.depth, batch.frame_bytes)
        self._mode = batch.settings["autoreset_mode"]
        self._all = np.arange(len(envs))
        self._phases = batch.table[t.PHASE]
        self._all_running = np.full(len(envs), t.RUNNING, np.int64).tobytes()
        self._final_stacks: Bytes | None = None
        self._on_progress: Callable[[], None] = lambda: None
        parts = batch, self.stacks
        fast = batch.fast_path
        self._states = PackedStates(*parts, fast.core) if fast else DocumentStates(*parts)
        counts = batch.settings.get("action_counts")
        self._action_counts = None if counts is None else np.array(counts[envs.start : envs.stop])

    def report_progress_to(self, on_progress: Callable[[], None]) -> None:
        """It is called after each env's share of work that may be long for the whole shard."""
        self._on_progress = self._states.on_progress = on_progress

    def listed(self, rows: Rows) -> list[int]:
        listed: list[int] = self._all[select(rows)].tolist()
        return listed

    # A step or reset gives updates that hold frames, which must then be pushed onto the stacks.

    def step(self, rows: Rows, actions: Any, on_game: OnGame = None) -> list[Update]:
        """Step with checked actions. `on_game` hears the row and score of each game that ends."""
        table = self.batch.table
        t.check_can_step(table, rows, self.envs.start, self._mode != DISABLED)
        if self._action_counts is not None:
            check_action_counts(self._action_counts[select(rows)], actions)
        if self.stepper is not None:
            if named := self.stepper.step(rows, actions):
                return self.finish_steps(rows, named, on_game)
            return [self._report(rows)]
        stepping, waiting = rows, []
        phases = table[t.PHASE, select(rows)]
        if phases.tolist().count(t.RUNNING) != len(phases):
            running, chosen = phases == t.RUNNING, self._all[select(rows)]
            stepping, waiting = chosen[running], chosen[~running].tolist()
            if isinstance(actions, list):
                actions = [action for action, runs in zip(actions, running, strict=True) if runs]
            else:
                actions = actions[running]
        try:
            ended = self.batch.step(stepping, actions) if len(actions) else []
            return self._autoreset(rows, waiting, ended, on_game)
        except Exception as error:
            self._fail(rows, error)

    def try_step_all(self, actions: bytes, on_game: OnGame) -> list[Update] | None:
        """`step` for every env, with unchecked int64 actions. If that would refuse them, or if
        there is no stepper, this moves nothing and returns None.
        """
        if self.stepper is None:
            return None
        try:
            if self._phases.tobytes() != self._all_running:
                t.check_can_step(self.batch.table, None, self.envs.start, self._mode != DISABLED)
            if self._action_counts is not None:
                check_action_counts(self._action_counts, np.frombuffer(actions, np.int64))
            named = self.stepper.step(None, actions)
        except (ValueError, CallOrderError):
            return None
        return self.finish_steps(None, named, on_game) if named else [self._report(None)]

    def finish_steps(self, rows: Rows, named: list[int], on_game: OnGame = None) -> list[Update]:
        """The rest of a step of `rows`, of which the stepper has named these."""
        assert self.batch.fast_path is not None
        phases, finish = self._phases, self.batch.fast_path.finish
        waiting = [row for row in named if phases[row] != t.RUNNING]
        try:
            ended = [row for row in named if phases[row] == t.RUNNING and finish(row)]
            return self._autoreset(rows, waiting, ended, on_game)
        except Exception as error:
            self._fail(rows, error)

    def _autoreset(
        self, rows: Rows, waiting: list[int], ended: list[int], on_game: OnGame
    ) -> list[Update]:
        """`waiting` ended at their last step, and `ended` at this one."""
        batch = self.batch
        for row in waiting:
            self._reset(row, None, None, ResetRule.AFTER_LOST_LIFE)
        for row in ended:
            if on_game and (score := batch.final_score(row)) is not None:
                on_game(row, score)
        update = self._report(rows)
        if not ended or self._mode != SAME_STEP:
            return [update]
        update = update._replace(pixels=np.array(update.pixels))
        for row in ended:
            self._reset(row, None, None, ResetRule.AFTER_LOST_LIFE)
        return [update, self._report(np.array(ended))]

    def reset(
        self, rows: Rows, seeds: Sequence[int | None], options: Any, rule: ResetRule
    ) -> list[Update]:
        try:
            for row, seed in zip(self.listed(rows), seeds, strict=True):
                self._reset(row, seed, options, rule)
            return [self._report(rows)]
        except Exception as error:
            self._fail(rows, error)

    def _reset(self, row: int, seed: int | None, options: Any, rule: ResetRule) -> None:
        self.batch.reset(row, seed, options, rule)
        self._on_progress()

    def _fail(self, rows: Rows, error: Exception) -> NoReturn:
        if isinstance(error, RemoteError) or not isinstance(error, EnvServerError):
            self.abandon(rows)
        raise as_remote_error(error)

    def abandon(self, rows: Rows) -> None:
        """An env raised, so the learner never sees where these got to. They need a reset."""
        self.batch.table[t.PHASE, select(rows)] = t.UNSTARTED

    def results(self, rows: Rows) -> Ints:
        """A copy of these envs' columns of the table."""
        return self.batch.table.copy() if rows is None else self.batch.table.take(rows, axis=1)

    def _report(self, rows: Rows) -> Update:
        return Update(rows, self.results(rows), self.batch.frames(rows), self.batch.extras(rows))

    def stream(self, updates: list[Update]) -> list[Update]:
        """Push the frames of a move, and return its updates with deltas in their place."""
        streamed: list[Update] = []
        self._final_stacks = None
        for rows, table, frames, extras in updates:
            if streamed:
                self._final_stacks = self.stacks.read(rows)
            assert not isinstance(frames, bytes)
            delta = self.stacks.rings.push(rows, frames, table[t.MARK])
            streamed.append(Update(rows, table, delta, extras))
        return streamed

    def whole(self, updates: list[Update]) -> list[Update]:
        """The updates of the latest move, with whole stacks."""
        stacks = [self.stacks.read(update.rows) for update in updates]
        if len(updates) == 2 and self._final_stacks is not None:
            moved, restarted = (self._all[select(update.rows)] for update in updates)
            stacks[0][np.searchsorted(moved, restarted)] = self._final_stacks
        return [each._replace(pixels=pixels) for each, pixels in zip(updates, stacks, strict=True)]

    def call(self, rows: Rows, name: str, args: list[Any], kwargs: dict[str, Any]) -> list[Any]:
        return [self.batch.call(row, name, args, kwargs) for row in self.listed(rows)]

    def snapshot(self, rows: Rows) -> list[bytes]:
        return self._states.save(self._all[select(rows)])

    def load(self, rows: Rows, states: Sequence[Part], trial: bool = False) -> None:
        """Restore all of the envs, or raise and change none. A trial never changes any."""
        self._states.load(self._all[select(rows)], states, trial)

    def reseed(self, rows: Rows, seeds: list[int | None]) -> None:
        """Give Atari envs new random streams, in the middle of their games."""
        self.batch.set_attr(self.listed(rows), RANDOM_STREAMS, seeds)

    @contextmanager
    def rolled_back(self) -> Iterator[None]:
        """Afterwards, it is as if nothing had been done to the envs in between."""
        final_stacks = self._final_stacks
        try:
            with self._states.undone(self._all, always=True):
                yield
        finally:
            self._final_stacks = final_stacks

    def restore(self, rows: Rows, states: Sequence[Part]) -> list[Update]:
        """`load`, and an update with whole stacks."""
        self.load(rows, states)
        return [Update(rows, self.results(rows), self.stacks.read(rows), self.batch.extras(rows))]

    def rebuild(self, rows: Rows, states: Sequence[Part], pickles: Load) -> None:
        """Restore into a new worker, which has nothing to go back to.

        The last observation of an env that has no snapshots may be a pickle.
        """
        self._states.overwrite(self._all[select(rows)], states, pickles)
