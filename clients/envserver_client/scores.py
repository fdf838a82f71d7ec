"""The result of an evaluation: its scores by game, normalised, and as a file."""

import json
import logging
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver_client.catalogue.baselines import RANDOM_AND_HUMAN
from envserver_client.errors import ArgumentError, ArgumentTypeError, EnvServerError
from envserver_client.options import protocols
from envserver_client.options.declared import ENV_OPTIONS
from envserver_client.system.whole_files import read_path, unreadable, write_whole

Scores = NDArray[np.float64]

_FORMAT_1, _FORMAT = "envserver evaluation 1", "envserver evaluation 2"
_PER_ENV = "mode", "difficulty"
_FREE = {"engine", "autoreset_mode", "render_mode", "info_ram", "info_rgb", "ram_labels", *_PER_ENV}
_SHARED = [name for name in ENV_OPTIONS if name not in _FREE]
"""The settings in which merged evaluations must agree."""


@dataclass(frozen=True)
class Evaluation:
    count: int
    min: float
    max: float
    mean: float
    std: float
    """Of these games themselves: NumPy's `std`, which divides by `count`."""
    scores: Scores = field(repr=False, compare=False)
    """`(num_envs, games)`, in the order played."""
    games: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """What each env played."""
    settings: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """The pool's, with the evaluation's `seed`."""
    _unlike_baseline: dict[int, str] = field(default_factory=dict, repr=False, compare=False)
    """By env, why its scores are not those of the games that the baselines are for."""
    lengths: NDArray[np.int64] | None = field(default=None, repr=False, compare=False)
    """Each game's steps, laid out as `scores`. Files of envserver 0.1 have none."""
    _runs: tuple[int, ...] = field(default=(), repr=False, compare=False)
    """After a `merge`, the run of each row."""

    @property
    def protocol(self) -> str | None:
        """The protocol that the pool was opened with, or else one that its settings follow."""
        return protocols.followed(self.settings)

    @property
    def departures(self) -> dict[str, dict[str, Any]]:
        """For each setting that is not that protocol's, what was `used` and the `protocol`'s."""
        return protocols.departures(self.protocol, self.settings) if self.protocol else {}

    @property
    def per_game(self) -> dict[str, "Evaluation"]:
        """In the order in which the games first appear in the pool."""
        return {game: self._only(game) for game in dict.fromkeys(self.games)}

    def _only(self, game: str) -> "Evaluation":
        envs, reasons = np.flatnonzero(np.array(self.games) == game).tolist(), self._unlike_baseline
        unlike = {row: reasons[env] for row, env in enumerate(envs) if env in reasons}
        lengths = None if self.lengths is None else self.lengths[envs]
        settings = {name: _of_rows(self.settings, name, envs) for name in self.settings}
        result = summarise(self.scores[envs], (game,) * len(envs), settings, unlike, lengths)
        return replace(result, _runs=tuple(self._run_of_rows[envs].tolist()))

    @property
    def _run_of_rows(self) -> NDArray[np.int64]:
        return np.array(self._runs or [0] * len(self.games), np.int64)

    def _normalized(self) -> dict[str, Scores]:
        """For each game that has a baseline, its runs' means: 0 is random play, and 1 is human."""
        normalized, missing = {}, self._without_baseline()
        for game, result in sorted(self.per_game.items()):
            if game not in missing:
                (random, human), runs = RANDOM_AND_HUMAN[game], result._run_of_rows
                means = np.array([result.scores[runs == run].mean() for run in np.unique(runs)])
                normalized[game] = (means - random) / (human - random)
        return normalized

    def _without_baseline(self) -> dict[str, str]:
        """For each game that has no normalized score, its name with the reason."""
        missing = {game: game for game in set(self.games) - RANDOM_AND_HUMAN.keys()}
        for env, reason in self._unlike_baseline.items():
            missing.setdefault(self.games[env], f"{self.games[env]} {reason}")
        return dict(sorted(missing.items()))

    @property
    def human_normalized(self) -> dict[str, Any]:
        """The `mean`, `median` and `iqm`, as in rliable. `without_baseline` names any left out."""
        if missing := self._without_baseline():
            logging.getLogger("envserver").warning(
                "The human-normalized scores leave out %s, for which no baseline is published.",
                ", ".join(missing.values()),
            )
        return self._aggregates()

    def _aggregates(self) -> dict[str, Any]:
        games = list(self._normalized().values()) or [np.array([math.nan])]
        means, ordered = sorted(runs.mean() for runs in games), np.sort(np.concatenate(games))
        middle = ordered[len(ordered) // 4 : len(ordered) - len(ordered) // 4]
        figures = {"mean": np.mean(means), "median": np.median(means), "iqm": middle.mean()}
        aggregates: dict[str, Any] = {name: float(figure) for name, figure in figures.items()}
        if missing := self._without_baseline():
            aggregates["without_baseline"] = list(missing)
        return aggregates

    def to_rliable(self) -> Scores:
        """The normalized scores as `(runs, games)`, with the games in alphabetical order."""
        if missing := self._without_baseline():
            raise ArgumentError(
                f"No baseline is published for {', '.join(missing.values())}. Evaluate without "
                "them, or normalize the means in per_game yourself."
            )
        games = self._normalized()
        most = max(map(len, games.values()))
        if short := [f"{game} has {len(runs)}" for game, runs in games.items() if len(runs) < most]:
            raise ArgumentError(
                f"rliable needs equal numbers of runs. Some have {most}, but {', '.join(short)}."
            )
        return np.stack(list(games.values()), 1)

    @staticmethod
    def merge(evaluations: "Iterable[Evaluation | str | os.PathLike[str]]") -> "Evaluation":
        """Each evaluation, or saved file, counts as one run of each game that it has.

        A game's runs are in the order of their seeds, and otherwise as they are given.
        """
        if isinstance(evaluations, str | os.PathLike) or not isinstance(evaluations, Iterable):
            raise ArgumentTypeError("merge takes a list of evaluations, or of their paths.")
        parts = [
            each if isinstance(each, Evaluation) else Evaluation.load(each) for each in evaluations
        ]
        if not parts:
            raise ArgumentError("There are no evaluations to merge.")
        return _merged(parts)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a JSON file, and return its path."""
        file = read_path(path)
        document = {
            "format": _FORMAT,
            "human_normalized": self._aggregates() if self._normalized() else None,
            "protocol": self.protocol,
            "departures": self.departures,
            "per_game": {game: result.mean for game, result in self.per_game.items()},
            "games": self.games,
            "scores": self.scores.tolist(),
            "lengths": self.lengths,
            "runs": self._runs,
            "unlike_baseline": [self._unlike_baseline.get(env) for env in range(len(self.games))],
            "settings": self.settings,
        }
        try:
            write_whole(file, [json.dumps(document, indent=1, default=_plain).encode(), b"\n"])
        except OSError as error:
            raise EnvServerError(f"Cannot save to {file}: {error.strerror}.") from error
        return file

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Evaluation":
        file = read_path(path)
        try:
            document = json.loads(file.read_bytes())
            if document["format"] not in (_FORMAT_1, _FORMAT):
                raise ValueError(f"its format is {document['format']!r}")
            games = tuple(map(str, document["games"]))
            scores = np.array(document["scores"], np.float64)
            if scores.ndim != 2 or len(scores) != len(games):
                raise ValueError("it needs a list of scores for each game")
            reasons = document["unlike_baseline"] if document["format"] == _FORMAT else []
            if len(reasons) > len(games):
                raise ValueError("unlike_baseline has more entries than there are envs")
            unlike = {env: str(reason) for env, reason in enumerate(reasons) if reason}
            lengths, runs = document.get("lengths"), tuple(map(int, document.get("runs", ())))
            if len(runs) not in (0, len(games)):
                raise ValueError("it needs a run for each game")
            lengths = None if lengths is None else np.array(lengths, np.int64).reshape(scores.shape)
            result = summarise(scores, games, dict(document["settings"]), unlike, lengths)
            return replace(result, _runs=runs)
        except OSError as error:
            raise unreadable(file, error) from error
        except (ValueError, TypeError, KeyError, RecursionError, OverflowError) as error:
            raise ArgumentError(f"{file} is not a saved evaluation: {error!r}") from None


def summarise(
    scores: Scores,
    games: tuple[str, ...],
    settings: dict[str, Any],
    unlike_baseline: dict[int, str] | None = None,
    lengths: NDArray[np.int64] | None = None,
) -> Evaluation:
    low, high, mean, std = map(float, (scores.min(), scores.max(), scores.mean(), scores.std()))
    return Evaluation(
        scores.size, low, high, mean, std, scores, games, settings, unlike_baseline or {}, lengths
    )


def _of_rows(settings: dict[str, Any], name: str, rows: list[int]) -> Any:
    value = settings.get(name)
    return [value[row] for row in rows] if name in _PER_ENV and type(value) is list else value


def _merged(parts: list[Evaluation]) -> Evaluation:
    settings = _agreed(parts)
    seeds = {
        (place, run): part.settings["seeds"][run]
        if "seeds" in part.settings
        else part.settings.get("seed")
        for place, part in enumerate(parts)
        for run in np.unique(part._run_of_rows).tolist()
    }
    order = sorted(seeds, key=lambda run: [n for n in np.ravel([seeds[run]]) if n is not None])
    numbers = {run: number for number, run in enumerate(order)}
    width = math.gcd(*(part.scores.shape[1] for part in parts))
    rows = [
        (place, part, row)
        for place, part in enumerate(parts)
        for row in np.arange(len(part.games)).repeat(part.scores.shape[1] // width).tolist()
    ]
    variants: dict[tuple[str, str], Any] = {}
    for name in _PER_ENV:
        listed = [
            np.ravel(_of_rows(part.settings, name, [row])).tolist()[0] for _, part, row in rows
        ]
        for (place, part, row), value in zip(rows, listed, strict=True):
            first_place, first = variants.setdefault((name, part.games[row]), (place, value))
            if first != value and first_place != place:
                raise _differ(f"the {name} of {part.games[row]}", first, value)
        settings[name] = listed[0] if len(set(listed)) == 1 else listed
    lengths = [part.lengths.reshape(-1, width) for part in parts if part.lengths is not None]
    result = summarise(
        np.concatenate([part.scores.reshape(-1, width) for part in parts]),
        tuple(part.games[row] for _, part, row in rows),
        {**settings, "seeds": [seeds[run] for run in order]},
        {k: p._unlike_baseline[r] for k, (_, p, r) in enumerate(rows) if r in p._unlike_baseline},
        np.concatenate(lengths) if len(lengths) == len(parts) else None,
    )
    runs = (numbers[place, part._runs[row] if part._runs else 0] for place, part, row in rows)
    return replace(result, _runs=tuple(runs))


def _agreed(parts: list[Evaluation]) -> dict[str, Any]:
    """The settings that all have in common, as a file would hold them."""
    first, *others = (
        {"env_frame_skip": 1, **json.loads(json.dumps(part.settings, default=_plain))}
        for part in parts
    )
    for name, other in product(_SHARED, others):
        if first.get(name) != other.get(name):
            raise _differ(name, first.get(name), other.get(name))
    return {
        name: value for name, value in first.items() if all(o.get(name) == value for o in others)
    }


def _differ(what: str, one: object, other: object) -> ArgumentError:
    return ArgumentError(
        f"These evaluations cannot be merged: {what} is {one!r} in one, and {other!r} in another."
    )


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)
