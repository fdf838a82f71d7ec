"""One line on a terminal, for an evaluation that takes a while."""

import sys
import time

_FIRST_SECONDS, _EVERY_SECONDS = 2.0, 0.5


class Progress:
    def __init__(self, games: int) -> None:
        self._games, self._steps, self._width, self._started = games, 0, 0, time.monotonic()
        on_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._due = _FIRST_SECONDS if on_terminal else float("inf")

    def show(self, games: int, more_steps: int) -> None:
        self._steps += more_steps
        if (seconds := time.monotonic() - self._started) >= self._due:
            self._due = seconds + _EVERY_SECONDS
            done = f"{games:,} of {self._games:,} games"
            line = f"Evaluating: {done}, {self._steps:,} steps, {seconds:.0f} s"
            self._width = len(line)
            print("\r" + line, end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._width:
            print("\r" + " " * self._width, end="\r", file=sys.stderr, flush=True)
