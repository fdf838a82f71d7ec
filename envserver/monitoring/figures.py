"""A pool's figures, from the meters of its shards."""

import math
from collections import deque

from envserver.monitoring.meter import Tally

_SMOOTHING_SECONDS = 3.0
_IDLE_RATE = 0.01
IDLE_SECONDS = 5
"""After so long without a step, a run is shown as not stepping. The page has the same number."""
_LONGEST_WAIT = 1e9
_PACE_SECONDS, _MARK_SECONDS = 900.0, 5.0
_SHORTEST_PAUSE, _SHORTEST_INTERRUPTION = 0.7, 60.0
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


class Pace:
    """A run's steps a second in the long term, for its time left.

    Most learners step in bursts, and pause to train. So where there are bursts, this is measured
    from the start of one to the start of another, and is the same at any point of a cycle.
    """

    def __init__(self, now: float, steps: float) -> None:
        self._time, self._steps, self._clock = now, steps, 0.0
        """The clock stands still until the first step, and leaves out interruptions."""
        self._idle = self._last_pause = self._longest_pause = 0.0
        self._marks: deque[tuple[float, float]] = deque()
        self._bursts: deque[tuple[float, float]] = deque()
        """Both hold the clock and the steps: at regular times, and at the start of each burst."""

    @property
    def _interrupted(self) -> bool:
        return self._idle > max(_SHORTEST_INTERRUPTION, 3 * self._longest_pause)

    def update(self, now: float, steps: float) -> None:
        passed, self._time = now - self._time, now
        if steps <= self._steps:
            self._idle += passed if self._marks else 0.0
            return
        # An interruption counts as a usual pause. A second like it is part of the routine.
        pause = self._last_pause if self._interrupted else self._idle
        self._clock += pause
        self._longest_pause = max(self._longest_pause, min(self._idle, _PACE_SECONDS))
        if pause >= _SHORTEST_PAUSE or not self._marks:
            self._bursts.append((self._clock, self._steps))
            self._last_pause = pause
        if not self._marks or self._clock - self._marks[-1][0] >= _MARK_SECONDS:
            self._marks.append((self._clock, self._steps))
        self._clock, self._steps, self._idle = self._clock + passed, steps, 0.0
        for moments in (self._marks, self._bursts):
            while len(moments) > 3 and moments[1][0] < self._clock - _PACE_SECONDS:
                moments.popleft()

    @property
    def per_second(self) -> float:
        """0 before the first step, and during an interruption."""
        if not self._marks or self._interrupted:
            return 0.0
        first, last = self._marks[0], (self._clock + self._idle, self._steps)
        if len(bursts := self._bursts) > 1:
            cycles = bursts[-1][0] - bursts[0][0]
            if self._clock - bursts[-1][0] < min(2 * cycles / (len(bursts) - 1), _PACE_SECONDS / 3):
                first, last = bursts[0], bursts[-1]
        return (last[1] - first[1]) / (last[0] - first[0]) if last[0] > first[0] else 0.0


def seconds_left(steps: float, total_steps: int | None, rate: float) -> float | None:
    if total_steps is None or (steps < total_steps and not rate):
        return None
    return 0.0 if steps >= total_steps else min((total_steps - steps) / rate, _LONGEST_WAIT)


def statistics(tally: Tally) -> dict[str, float] | None:
    """Of the scores of all finished games, or None if there are none yet."""
    if not tally.games:
        return None
    mean = tally.total / tally.games
    deviation = math.sqrt(max(0.0, tally.squares / tally.games - mean * mean))
    return {"min": tally.low, "max": tally.high, "mean": mean, "std": deviation}


def format_duration(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}"


def format_speed(rate: float, left: float | None) -> str:
    return f"{rate:,.0f} steps/s" + ("" if left is None else f", {format_duration(left)} left")


def printable(text: str) -> str:
    """Users' text, safe for a terminal or a process title."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
