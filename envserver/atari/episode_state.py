"""What Python's episode rules keep of each env, and its form in a state of format 1.

The keys and the order of the numbers are part of the checkpoint format.
"""

from typing import Any, NamedTuple

import numpy as np

from envserver.atari.noops import NoopStream, make_stream, read_stream
from envserver_client import table as t
from envserver_client.options.settings import check_seed
from envserver_client.protocol.messages import field
from envserver_client.table import Ints

_LENGTHS = "opening_frames", "last_game_frames", "earlier_frames"
_SWITCHES = "episodic_life", "clip_rewards"
_TABLE_FIELDS = t.PHASE + 1
NUMBERS = _TABLE_FIELDS + 1 + len(_LENGTHS) + len(_SWITCHES)


class SavedEpisode(NamedTuple):
    """An env's part of a state, read and checked."""

    results: list[int]
    numbers: list[int]
    """The frame limit, the lengths and the switches."""
    games_in_reset: list[list[int]]
    ended_in_reset: bool | None
    seed: int
    stream: NoopStream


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
        self.ended_in_reset: dict[int, bool | None] = {}
        """By row, `EpisodicLifeEnv.was_real_done` where those games have left it unusual."""
        self.seeding = seeding
        self.seeds: dict[int, int] = {}
        self.noops: dict[int, NoopStream] = {}

    def seed(self, row: int, seed: int) -> int:
        """Start an env's no-op stream anew, and return the seed for its console."""
        self.seeds[row], self.noops[row] = seed, make_stream(self.seeding, seed)
        return self.noops[row].console_seed

    def save(self, row: int) -> dict[str, Any]:
        return {
            "frame_limit": int(self._frame_limits[row]),
            "table": self.table[:_TABLE_FIELDS, row].astype("<i8").tobytes(),
            "life_lost": bool(self.table[t.LIFE_LOST, row]),
            **{name: getattr(self, name)[row].item() for name in _LENGTHS + _SWITCHES},
            "games_in_reset": self.games_in_reset.get(row, []),
            "ended_in_reset": self.ended_in_reset.get(row),
            "seed": hex(self.seeds[row]),
            "noop_stream": self.noops[row].bits.state,
        }

    def load(self, row: int, saved: SavedEpisode) -> None:
        self.table[:, row], self._frame_limits[row] = saved.results, saved.numbers[0]
        for name, number in zip(_LENGTHS + _SWITCHES, saved.numbers[1:], strict=True):
            getattr(self, name)[row] = number
        self.games_in_reset[row], self.ended_in_reset[row] = saved[2:4]
        self.seeds[row], self.noops[row] = saved.seed, saved.stream


def read_episode(saved: dict[str, Any], seeding: str) -> SavedEpisode:
    """Check what `EpisodeState.save` gave."""
    numbers = [
        *np.frombuffer(field(saved, "table", bytes), "<i8").reshape(_TABLE_FIELDS).tolist(),
        field(saved, "frame_limit", int),
        *(field(saved, name, int, 0) for name in _LENGTHS),
        *(field(saved, name, bool) for name in _SWITCHES),
    ]
    return read_rest(np.array(numbers, np.int64).tolist(), saved, seeding)


def read_rest(numbers: list[int], saved: dict[str, Any], seeding: str) -> SavedEpisode:
    """`numbers` are the table's column, and then those of a `SavedEpisode`."""
    games = np.array(field(saved, "games_in_reset", list, []), np.int64).reshape(-1, 2).tolist()
    ended = None if saved.get("ended_in_reset") is None else field(saved, "ended_in_reset", bool)
    check_seed(seed := int(field(saved, "seed", str), 16))
    results = [*numbers[:_TABLE_FIELDS], int(field(saved, "life_lost", bool, False))]
    stream = read_stream(seeding, field(saved, "noop_stream", dict))
    return SavedEpisode(results, numbers[_TABLE_FIELDS:], games, ended, seed, stream)
