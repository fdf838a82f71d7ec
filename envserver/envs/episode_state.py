"""What the episode rules keep of each env, and its forms in saved states.

The keys and the order of the numbers are part of the checkpoint format.
"""

from typing import Any, NamedTuple

import numpy as np

from envserver.envs.noops import NoopStream, NoopStreams
from envserver_client import table as t
from envserver_client.protocol.messages import field
from envserver_client.table import Ints

_LENGTHS = "opening_frames", "last_game_frames", "earlier_frames"
_SWITCHES = "episodic_life", "clip_rewards"
_STREAM_NUMBERS = 2
NUMBERS = t.FIELDS + 1 + len(_LENGTHS) + len(_SWITCHES) + _STREAM_NUMBERS


class Rarities(NamedTuple):
    """The parts of an env's state that numbers seldom fail to hold, read and checked."""

    games_in_reset: list[list[int]]
    ended_in_reset: bool | None
    stream: tuple[int, NoopStream] | None


class EpisodeState:
    def __init__(self, settings: dict[str, Any], seeding: str, frame_limits: Ints) -> None:
        count = len(frame_limits)
        self.table, self._frame_limits = t.new_table(count), frame_limits
        self.opening_frames = np.zeros(count, np.int64)
        """The frames that each game had run when it was handed over: menus and start buttons.

        With an `env_frame_skip`, also all frames but one of each of the env's steps since.
        """
        self.last_game_frames = np.zeros(count, np.int64)
        """The length of each env's last whole game, less those: what a wrapper would count."""
        self.earlier_frames = np.zeros(count, np.int64)
        """The lengths of all of each env's games before the present one."""
        self.episodic_life = np.full(count, settings["episodic_life"])
        self.clip_rewards = np.full(count, settings["clip_rewards"])
        self.games_in_reset: dict[int, list[list[int]]] = {}
        """By row, the score and the length of each game that ended within the latest reset."""
        self.ended_in_reset: dict[int, bool] = {}
        """By row, `EpisodicLifeEnv.was_real_done` where those games have left it unusual."""
        self.noops = NoopStreams(seeding, settings["noop_max"], count)
        self._singles = [frame_limits, *(getattr(self, name) for name in _LENGTHS + _SWITCHES)]

    # As numbers, for many envs at once, and rarities

    def numbers(self, rows: Ints) -> Ints:
        columns = [self.table.T, *self._singles, self.noops.numbers]
        return np.column_stack(columns).astype(np.int64, copy=False).take(rows, axis=0)

    def check_numbers(self, numbers: Ints) -> None:
        self.noops.check_numbers(numbers[:, -_STREAM_NUMBERS:])

    def load_numbers(self, rows: Ints, numbers: Ints) -> None:
        """This drops the envs' rarities."""
        self.table[:, rows] = numbers[:, : t.FIELDS].T
        for array, column in zip(self._singles, numbers.T[t.FIELDS :], strict=False):
            array[rows] = column
        self.noops.load_numbers(rows, numbers[:, -_STREAM_NUMBERS:])
        for by_row in (self.games_in_reset, self.ended_in_reset):
            for row in by_row.keys() & rows.tolist() if by_row else ():
                del by_row[row]

    def rows_with_rarities(self) -> set[int]:
        return {*self.games_in_reset, *self.ended_in_reset, *self.noops.uncounted}

    def rarities(self, row: int) -> dict[str, Any]:
        stream = self.noops.save(row) if row in self.noops.uncounted else {}
        return {**self._latest_reset(row), **stream}

    def _latest_reset(self, row: int) -> dict[str, Any]:
        saved: dict[str, Any] = {"games_in_reset": self.games_in_reset.get(row, [])}
        if row in self.ended_in_reset:
            saved["ended_in_reset"] = self.ended_in_reset[row]
        return saved

    def read_rarities(self, saved: dict[str, Any]) -> Rarities:
        games = field(saved, "games_in_reset", list, [])
        ended = field(saved, "ended_in_reset", bool) if "ended_in_reset" in saved else None
        return Rarities(games, ended, self.noops.read(saved) if "seed" in saved else None)

    def load_rarities(self, row: int, rarities: Rarities) -> None:
        if rarities.games_in_reset:
            self.games_in_reset[row] = rarities.games_in_reset
        if rarities.ended_in_reset is not None:
            self.ended_in_reset[row] = rarities.ended_in_reset
        if rarities.stream:
            self.noops.load(row, *rarities.stream)

    # As a map, for one env

    def save(self, row: int) -> dict[str, Any]:
        return {
            "frame_limit": int(self._frame_limits[row]),
            "table": self.table[:, row].astype("<i8").tobytes(),
            **{name: getattr(self, name)[row].item() for name in _LENGTHS + _SWITCHES},
            **self._latest_reset(row),
            **self.noops.save(row),
        }

    def read(self, saved: dict[str, Any]) -> tuple[Ints, Rarities]:
        """Check what `save` gave, and return it as one row of numbers and its rarities."""
        field(saved, "seed", str)
        numbers = [
            *np.frombuffer(field(saved, "table", bytes), "<i8").reshape(t.FIELDS).tolist(),
            field(saved, "frame_limit", int),
            *(field(saved, name, int, 0) for name in _LENGTHS),
            *(field(saved, name, bool) for name in _SWITCHES),
            *[0] * _STREAM_NUMBERS,
        ]
        return np.array([numbers], np.int64), self.read_rarities(saved)
