"""Saving and loading the states of a shard's envs. docs/checkpoints.md gives the formats."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np

from envserver import native
from envserver.envs.episode_state import NUMBERS, EpisodeState, Rarities
from envserver_client.errors import ArgumentError, EnvServerError, SnapshotError
from envserver_client.frames.stacks import Stacks
from envserver_client.protocol import values
from envserver_client.protocol.messages import Part
from envserver_client.protocol.states import pack_state, unpack_state
from envserver_client.table import Ints

if native.AVAILABLE:
    from envserver.native import _core

UNFIT = (ValueError, TypeError, LookupError, OverflowError)
"""What reading a state's plain data may raise."""


class Saveable(Protocol):
    def save(self, row: int) -> dict[str, Any]: ...

    def load(self, row: int, state: dict[str, Any]) -> None: ...


class CoreEnvs(NamedTuple):
    """The parts of a batch on the native engine."""

    batch: Any
    episodes: EpisodeState
    after_load: Callable[[], None]
    games: Sequence[str]


def unfit(game: str, reason: object) -> SnapshotError:
    return SnapshotError(f"The state does not fit an env of {game}: {reason}")


class DocumentStates:
    """Format 1, one env at a time. It suits any batch."""

    def __init__(self, envs: Saveable, stacks: Stacks) -> None:
        self._envs, self._stacks = envs, stacks
        self.on_progress: Callable[[], None] = lambda: None

    def save(self, rows: Ints) -> list[bytes]:
        states = []
        for place, row in enumerate(rows.tolist()):
            stack = self._stacks.read(rows[place : place + 1])[0]
            states.append(pack_state(self._envs.save(row), stack))
            self.on_progress()
        return states

    def load(self, rows: Ints, states: Sequence[Part], trial: bool = False) -> None:
        """Load all of the states, or raise and change nothing. A trial never changes anything."""
        with self.undone(rows, always=trial):
            self.overwrite(rows, states)

    def overwrite(self, rows: Ints, states: Sequence[Part], pickles: values.Load = None) -> None:
        """`load` for envs that have nothing to go back to."""
        _check_count(rows, states)
        depth, size = self._stacks.depth, self._stacks.size
        for place, (row, state) in enumerate(zip(rows.tolist(), states, strict=True)):
            env, stack = unpack_state(state, depth, size, pickles)
            self._envs.load(row, env)
            self._stacks.write(rows[place : place + 1], stack[None])
            self.on_progress()

    @contextmanager
    def undone(self, rows: Ints, always: bool) -> Iterator[None]:
        undo, failed = self._undoer(rows), True
        try:
            yield
            failed = False
        finally:
            if always or failed:
                undo()

    def _undoer(self, rows: Ints) -> Callable[[], None]:
        before, stacks = (
            {row: self._envs.save(row) for row in rows.tolist()},
            self._stacks.read(rows),
        )

        def undo() -> None:
            for row, state in before.items():
                self._envs.load(row, state)
            self._stacks.write(rows, stacks)

        return undo


class PackedStates(DocumentStates):
    """Format 2, for all envs at once in the core. It reads format 1 too."""

    def __init__(self, envs: Saveable, stacks: Stacks, core: CoreEnvs) -> None:
        super().__init__(envs, stacks)
        self._core, self._episodes = core, core.episodes
        self._arrays = core.batch, stacks.frames, stacks.oldest

    def save(self, rows: Ints) -> list[bytes]:
        rarities = [b""] * len(rows)
        if rare := self._episodes.rows_with_rarities():
            for place in np.flatnonzero(np.isin(rows, list(rare))).tolist():
                rarities[place] = values.pack(self._episodes.rarities(int(rows[place])))
        self._stacks.rings.finish()
        return _core.save_states(*self._arrays, rows, self._episodes.numbers(rows), rarities)

    def load(self, rows: Ints, states: Sequence[Part], trial: bool = False) -> None:
        _check_count(rows, states)
        states, numbers = list(states), np.zeros((len(rows), NUMBERS), np.int64)
        rarities, older = self._check(rows, states, numbers)
        if older:  # these can only be checked by loading them
            with self.undone(rows[older], always=trial):
                super().overwrite(rows[older], [states[place] for place in older])
        if trial:
            return
        self._stacks.rings.finish()
        _core.read_states(*self._arrays, rows, numbers, states, True)
        if older:
            rows, numbers = np.delete(rows, older), np.delete(numbers, older, axis=0)
        self._episodes.load_numbers(rows, numbers)
        for row, theirs in rarities.items():
            self._episodes.load_rarities(row, theirs)
        self._core.after_load()

    def _check(
        self, rows: Ints, states: list[Part], numbers: Ints
    ) -> tuple[dict[int, Rarities], list[int]]:
        """Fill in `numbers`. Returns the rarities by row, and the places of format 1's states."""
        try:
            unusual = _core.read_states(*self._arrays, rows, numbers, states, False)
        except ValueError as error:
            reason, row = error.args
            raise unfit(self._core.games[row], reason) from None
        try:
            self._episodes.check_numbers(numbers)
            rarities = {
                int(rows[place]): self._episodes.read_rarities(values.unpack(data))
                for place, data in unusual
                if data is not None
            }
        except (*UNFIT, EnvServerError) as error:
            raise SnapshotError(f"An env's state is malformed: {error}") from None
        return rarities, [place for place, data in unusual if data is None]

    def overwrite(self, rows: Ints, states: Sequence[Part], pickles: values.Load = None) -> None:
        self.load(rows, states)

    def _undoer(self, rows: Ints) -> Callable[[], None]:
        before = self.save(rows)
        return lambda: self.load(rows, before)


def _check_count(rows: Ints, states: Sequence[Part]) -> None:
    if len(states) != len(rows):
        raise ArgumentError(f"There are {len(states)} states for {len(rows)} envs.")
