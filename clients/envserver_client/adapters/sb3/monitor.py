"""What SB3's `Monitor` keeps for each env, kept on the learner's machine."""

import os
import time
from collections.abc import Mapping
from typing import Any

from stable_baselines3.common.monitor import ResultsWriter

from envserver_client.protocol.errors import ArgumentError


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
        self.lists: dict[str, list[list[Any]]] = {
            name: [[] for _ in range(count)]
            for name in ("episode_returns", "episode_lengths", "episode_times")
        }
        """By the name of `Monitor`'s attribute, and then by env."""
        self._count = count

    def log_to(self, folder: str | os.PathLike[str], env_id: str, first: int) -> None:
        header: dict[str, float | str] = {"t_start": self._start, "env_id": env_id}
        for env in range(first, first + self._count):
            path = os.path.join(folder, str(env))
            self._logs.append(ResultsWriter(path, header, self._info_keywords, self._override))

    def note_game(self, env: int, score: float, length: int, info: dict[str, Any]) -> None:
        """`info` is that of the game's last step, and gains its `episode`."""
        seconds = time.time() - self._start
        for kept, value in zip(self.lists.values(), (score, length, seconds), strict=True):
            kept[env].append(value)
        info["episode"] = {"r": score, "l": length, "t": round(seconds, 6)}
        info["episode"].update({name: info[name] for name in self._info_keywords})
        if self._logs:
            self._logs[env].write_row(info["episode"])

    def close(self) -> None:
        for log in self._logs:
            log.close()
