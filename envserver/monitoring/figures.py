"""A pool's figures, from the meters of its shards."""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from envserver.monitoring import meter as m

_SMOOTHING_SECONDS = 3.0
_IDLE_RATE = 0.01
_LONGEST_WAIT = 1e9
_POINTS = 120
_SHORTEST_CPU_INTERVAL = 0.5  # in seconds; the kernel counts CPU time only in hundredths


class Rate:
    """How fast a total grows, smoothed over the last few seconds."""

    def __init__(self, now: float) -> None:
        self._time, self._total = now, 0.0
        self._sum = self._weight = 0.0

    def update(self, now: float, total: float) -> None:
        if total and now > self._time:  # the time before the first step does not count
            share = -math.expm1((self._time - now) / _SMOOTHING_SECONDS)
            self._sum += share * ((total - self._total) / (now - self._time) - self._sum)
            self._weight += share * (1 - self._weight)
        self._time, self._total = now, total

    @property
    def per_second(self) -> float:
        rate = self._sum / self._weight if self._weight else 0.0
        return rate if rate >= _IDLE_RATE else 0.0


class CpuUsage:
    """The share of a core that a process used between the last two readings of its CPU time."""

    def __init__(self, now: float) -> None:
        self._time, self._cpu_seconds = now, 0.0
        self.share = 0.0

    def update(self, now: float, cpu_seconds: float) -> None:
        if now - self._time >= _SHORTEST_CPU_INTERVAL:
            self.share = max(0.0, cpu_seconds - self._cpu_seconds) / (now - self._time)
            self._time, self._cpu_seconds = now, cpu_seconds


class History:
    """A pool's past, in bounded memory: its latest rates, and its scores since it opened."""

    def __init__(self, now: float) -> None:
        self._rates: deque[int] = deque(maxlen=_POINTS)
        self._last_reading = now, 0.0
        self._totals = [(0.0, 0.0, 0.0)]
        """Steps, games and their summed score, at times further apart as the run gets longer."""
        self._interval, self._next_total = 1.0, now

    def update(self, now: float, steps: float, games: float, score_sum: float) -> None:
        then, steps_then = self._last_reading
        if now - then >= 1:
            if steps_then:
                self._rates.append(round((steps - steps_then) / (now - then)))
            self._last_reading = now, steps
        if now >= self._next_total and games > self._totals[-1][1]:
            self._totals.append((steps, games, score_sum))
            if len(self._totals) > _POINTS:
                del self._totals[1::2]
                self._interval *= 2
            self._next_total = now + self._interval

    def report(self) -> dict[str, Any]:
        """The history as the status document gives it.

        `rates` are about a second apart. Each of `scores` is a step count, and the mean score of
        the games that ended since the entry before.
        """
        means = [[int(b[0]), (b[2] - a[2]) / (b[1] - a[1])] for a, b in pairwise(self._totals)]
        return {"rates": list(self._rates), "scores": means}


def seconds_left(steps: float, total_steps: int | None, rate: float) -> float | None:
    if total_steps is None or (steps < total_steps and not rate):
        return None
    return 0.0 if steps >= total_steps else min((total_steps - steps) / rate, _LONGEST_WAIT)


def scores(meters: Sequence[Sequence[float]]) -> dict[str, Any] | None:
    """Statistics of the scores of all finished games, or None if there are none yet."""
    played = [values for values in meters if values[m.GAMES]]
    if not played:
        return None
    games = sum(values[m.GAMES] for values in played)
    mean = sum(values[m.SCORE_SUM] for values in played) / games
    squares = sum(values[m.SCORE_SQUARES] for values in played) / games
    return {
        "min": min(values[m.SCORE_MIN] for values in played),
        "max": max(values[m.SCORE_MAX] for values in played),
        "mean": mean,
        "std": math.sqrt(max(0.0, squares - mean * mean)),
    }


def format_duration(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}"


def format_speed(rate: float, left: float | None) -> str:
    return f"{rate:,.0f} steps/s" + ("" if left is None else f", {format_duration(left)} left")


def printable(text: str) -> str:
    """Users' text, safe for a terminal or a process title."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
