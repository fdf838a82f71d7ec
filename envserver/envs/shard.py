"""A shard: some envs with their autoreset and frame stacks. It knows no socket or clock."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envserver.envs.batch import Envs
from envserver_client import table as t
from envserver_client.errors import ArgumentError
from envserver_client.options.actions import check_actions
from envserver_client.options.settings import DISABLED
from envserver_client.pool.moves import Reset, Seeds
from envserver_client.pool.observations import ObservationCache
from envserver_client.protocol.messages import Part
from envserver_client.protocol.updates import Aux, Update
from envserver_client.protocol.values import Load
from envserver_client.table import Ints, Rows, select

OnGame = Callable[[int, float], None] | None


class Moved(NamedTuple):
    """What a step, a reset or a restore has given, besides what the shard itself now holds."""

    rows: Rows
    delta: bytes | None
    """A restore has none."""
    aux: Sequence[Aux]
    """That of the rows, and then that of the restarted ones, if there are any."""
    restarted: Ints | None = None
    """The rows that were reset in the same step."""


class Shard(ABC):
    def __init__(self, batch: Envs, envs: range, cache: ObservationCache) -> None:
        self.batch, self.envs, self.stacks = batch, envs, cache.stacks
        self.final_table, self.final_stacks, _ = cache.endings
        """What each env showed before its latest same-step reset."""
        self.on_progress: Callable[[], None] = lambda: None
        """It is called now and then within work that may be long."""
        self._mode = batch.settings["autoreset_mode"]
        self._all = np.arange(len(envs))
        counts = batch.settings.get("action_counts")
        self._action_counts = None if counts is None else np.array(counts[envs.start : envs.stop])

    @abstractmethod
    def step(self, rows: Rows, actions: Any, on_game: OnGame = None) -> Moved:
        """`on_game` hears the row and score of each game that ends.

        Discrete actions may be out of range. Others have been checked.
        """

    @abstractmethod
    def reset(self, rows: Rows, reset: Reset) -> Moved: ...

    @abstractmethod
    def abandon(self, rows: Rows) -> None:
        """A move has failed, so the learner never sees where these got to. They need a reset."""

    @abstractmethod
    def snapshot(self, rows: Rows) -> list[bytes]: ...

    @abstractmethod
    def _load(
        self, rows: Ints, states: Sequence[Part], seeds: Seeds | None, trial: bool
    ) -> None: ...

    def load(
        self, rows: Rows, states: Sequence[Part], seeds: Seeds | None = None, trial: bool = False
    ) -> None:
        """Restore all of the envs, or raise and change none. A trial never changes any."""
        self._load(self._for_states(rows, states), states, seeds, trial)

    def rebuild(self, rows: Rows, states: Sequence[Part], pickles: Load) -> None:
        """Restore into a new worker, which has nothing to go back to.

        The last observation of an env that has no snapshots may be a pickle.
        """
        self.load(rows, states)

    def _for_states(self, rows: Rows, states: Sequence[Part]) -> Ints:
        listed = self._all[select(rows)]
        if len(states) != len(listed):
            raise ArgumentError(f"There are {len(states)} states for {len(listed)} envs.")
        return listed

    def _check_step(self, rows: Rows, actions: Any) -> None:
        if isinstance(space := self.batch.action_space, spaces.Discrete):
            counts = None if self._action_counts is None else self._action_counts[select(rows)]
            check_actions(space, actions, len(self._all if rows is None else rows), counts)
        t.check_can_step(self.batch.table, rows, self.envs.start, self._mode != DISABLED)

    def listed(self, rows: Rows) -> list[int]:
        listed: list[int] = self._all[select(rows)].tolist()
        return listed

    def updates(self, moved: Moved) -> list[Update]:
        """The tables and whole stacks of the latest move of these envs."""
        rows, restarted, table = moved.rows, moved.restarted, self.batch.table
        first = Update(rows, t.copy_columns(table, rows), self.stacks.read(rows))
        if restarted is None:
            return [first]
        places = np.searchsorted(self._all[select(rows)], restarted)
        first.table[:, places] = self.final_table[:, restarted]
        first.stacks[places] = self.final_stacks[restarted]
        return [first, Update(restarted, table[:, restarted], self.stacks.read(restarted))]

    def call(self, rows: Rows, name: str, args: list[Any], kwargs: dict[str, Any]) -> list[Any]:
        return [self.batch.call(row, name, args, kwargs) for row in self.listed(rows)]

    @contextmanager
    def rolled_back(self) -> Iterator[None]:
        """Afterwards, it is as if nothing had been done to the envs in between."""
        states = self.snapshot(None)
        try:
            yield
        finally:
            self.rebuild(None, states, None)
