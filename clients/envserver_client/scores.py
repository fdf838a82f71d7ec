"""The result of an evaluation: its scores by game, normalised, and as a file."""

import json
import logging
import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver_client.catalogue.baselines import RANDOM_AND_HUMAN
from envserver_client.errors import ArgumentError, EnvServerError
from envserver_client.system.whole_files import read_path, write_whole

Scores = NDArray[np.float64]

_FORMAT_1, _FORMAT = "envserver evaluation 1", "envserver evaluation 2"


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

    @property
    def per_game(self) -> dict[str, "Evaluation"]:
        """In the order in which the games first appear in the pool."""
        return {game: self._only(game) for game in dict.fromkeys(self.games)}

    def _only(self, game: str) -> "Evaluation":
        envs, reasons = np.flatnonzero(np.array(self.games) == game).tolist(), self._unlike_baseline
        unlike = {row: reasons[env] for row, env in enumerate(envs) if env in reasons}
        return summarise(self.scores[envs], (game,) * len(envs), self.settings, unlike)

    def _normalized(self) -> dict[str, float]:
        """Each game's mean score, if it has a baseline: 0 is random play, and 1 is human."""
        normalized, missing = {}, self._without_baseline()
        for game, result in self.per_game.items():
            if game not in missing:
                random, human = RANDOM_AND_HUMAN[game]
                normalized[game] = (result.mean - random) / (human - random)
        return normalized

    def _without_baseline(self) -> dict[str, str]:
        """For each game that has no normalized score, its name with the reason."""
        missing = {game: game for game in set(self.games) - RANDOM_AND_HUMAN.keys()}
        for env, reason in self._unlike_baseline.items():
            missing.setdefault(self.games[env], f"{self.games[env]} {reason}")
        return dict(sorted(missing.items()))

    @property
    def human_normalized(self) -> dict[str, Any]:
        """The `mean`, `median` and `iqm` over games. `without_baseline` names any left out."""
        if missing := self._without_baseline():
            logging.getLogger("envserver").warning(
                "The human-normalized scores leave out %s, for which no baseline is published.",
                ", ".join(missing.values()),
            )
        return self._aggregates()

    def _aggregates(self) -> dict[str, Any]:
        ordered = np.sort(list(self._normalized().values()) or [math.nan])
        cut = len(ordered) // 4  # as in rliable
        middle = ordered[cut : len(ordered) - cut]
        figures = {"mean": ordered.mean(), "median": np.median(ordered), "iqm": middle.mean()}
        aggregates: dict[str, Any] = {name: float(figure) for name, figure in figures.items()}
        if missing := self._without_baseline():
            aggregates["without_baseline"] = list(missing)
        return aggregates

    def to_rliable(self) -> Scores:
        """The normalized scores as one run: `(1, games)`, with the games in alphabetical order."""
        if missing := self._without_baseline():
            raise ArgumentError(
                f"No baseline is published for {', '.join(missing.values())}. Evaluate without "
                "them, or normalize the means in per_game yourself."
            )
        return np.array([[score for _, score in sorted(self._normalized().items())]])

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a JSON file, and return its path."""
        file = read_path(path)
        document = {
            "format": _FORMAT,
            "human_normalized": self._aggregates() if self._normalized() else None,
            "per_game": {game: result.mean for game, result in self.per_game.items()},
            "games": self.games,
            "scores": self.scores.tolist(),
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
            return summarise(scores, games, dict(document["settings"]), unlike)
        except OSError as error:
            raise ArgumentError(f"Cannot load {file}: {error.strerror}.") from error
        except (ValueError, TypeError, KeyError) as error:
            raise ArgumentError(f"{file} is not a saved evaluation: {error!r}") from None


def summarise(
    scores: Scores,
    games: tuple[str, ...],
    settings: dict[str, Any],
    unlike_baseline: dict[int, str] | None = None,
) -> Evaluation:
    low, high, mean, std = map(float, (scores.min(), scores.max(), scores.mean(), scores.std()))
    return Evaluation(
        scores.size, low, high, mean, std, scores, games, settings, unlike_baseline or {}
    )


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else repr(value)
