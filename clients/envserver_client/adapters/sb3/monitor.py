"""What SB3's `Monitor` keeps for each env, kept on the learner's machine."""

import os
import time
from collections.abc import Mapping
from typing import Any

from stable_baselines3.common.monitor import ResultsWriter

from envserver_client.errors import ArgumentError

LISTS = "episode_returns", "episode_lengths", "episode_times"
"""The attributes of a `Monitor` that have an entry for each game."""


class Monitors:
    def __init__(self, count: int, keywords: Mapping[str, Any]) -> None:
        rest = dict(keywords)
        self._info_keywords = tuple(rest.pop("info_keywords", ()))
        self._override = rest.pop("override_existing", True)
        for name, value in rest.items():
            if (name, bool(value)) not in (("allow_early_resets", True), ("reset_keywords", False)):
                raise ArgumentError(f"monitor_kwargs cannot have {name}={value!r}.")
        self._start = time.time()
        self._logs: list[ResultsWriter] = []
        self._games: list[dict[object, tuple[float, int, float]]] = [{} for _ in range(count)]
        """By env and by a key of each game's own: what `LISTS` name."""
        self._count = count

    def log_to(self, folder: str | os.PathLike[str], env_id: str, first: int) -> None:
        header: dict[str, float | str] = {"t_start": self._start, "env_id": env_id}
        for env in range(first, first + self._count):
            path = os.path.join(folder, str(env))
            self._logs.append(ResultsWriter(path, header, self._info_keywords, self._override))

    def listed(self, name: str, env: int) -> list[Any]:
        return [game[LISTS.index(name)] for game in self._games[env].values()]

    def note_game(
        self, env: int, key: object, score: float, length: int, info: dict[str, Any]
    ) -> None:
        """`info` is that of the game's last step, and gains its `episode`.

        After a Ctrl-C the game may be noted again, under the same key, and counts only once.
        """
        games, seconds = self._games[env], time.time() - self._start
        info["episode"] = {"r": score, "l": length, "t": round(seconds, 6)}
        info["episode"].update({name: info[name] for name in self._info_keywords})
        if key not in games:
            if self._logs:
                self._logs[env].write_row(info["episode"])
            games[key] = score, length, seconds

    def close(self) -> None:
        for log in self._logs:
            log.close()
