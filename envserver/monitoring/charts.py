"""A run's past, in bounded memory. Times are seconds since the epoch, and always arguments."""

from collections import deque
from itertools import pairwise
from typing import Any

from envserver.monitoring.meter import Tally

_RECENT_RATES = 120
_POINTS, _FEWEST_POINTS, _POINTS_OF_ALL_GAMES = 240, 30, 2000
RECENT_GAMES = 100

Point = list[float]
"""A time, and the steps, games and summed score of the run by then."""


class Series:
    """Points that lie further apart as the run gets longer. The last is always the newest."""

    def __init__(self, points: list[Point], interval: float = 1.0) -> None:
        self.points, self.interval = points, interval

    def add(self, point: Point, most: int) -> None:
        points = self.points
        if len(points) > 2 and points[-1][0] - points[-2][0] < self.interval:
            points.pop()
        points.append(point)
        if len(points) > most:
            del points[1:-1:2]
            self.interval = max(self.interval, (points[-1][0] - points[0][0]) / len(points))

    def means(self) -> list[Point]:
        """Each is a time, the steps by then, and the count and mean score of the games since."""
        return [
            [b[0], b[1], b[2] - a[2], (b[3] - a[3]) / (b[2] - a[2])]
            for a, b in pairwise(self.points)
            if b[2] > a[2]
        ]


class Charts:
    def __init__(self, now: float, saved: dict[str, Any] | None = None) -> None:
        """`saved` is from `save`."""
        saved = saved or {"whole": [[]], "games": {}, "latest": {}, "rates": []}
        self._whole = Series(*saved["whole"])
        self._games = {name: Series(*each) for name, each in saved["games"].items()}
        self._latest = {name: deque(each) for name, each in saved["latest"].items()}
        """By game: its count and summed score at enough moments to span its recent games."""
        self._rates: deque[int] = deque(saved["rates"], _RECENT_RATES)
        self._opened, self._last_reading = now, (now, 0.0)

    def save(self) -> dict[str, Any]:
        return {
            "whole": [self._whole.points, self._whole.interval],
            "games": {name: [each.points, each.interval] for name, each in self._games.items()},
            "latest": {name: list(each) for name, each in self._latest.items()},
            "rates": list(self._rates),
        }

    @property
    def last_date(self) -> float:
        return self._whole.points[-1][0] if self._whole.points else self._opened

    def update(self, now: float, steps: float, tallies: dict[str, Tally]) -> None:
        then, steps_then = self._last_reading
        if now - then >= 1:
            if steps_then:
                self._rates.append(round(max(0.0, steps - steps_then) / (now - then)))
            self._last_reading = now, steps
        now, played = round(now, 2), tallies.values()
        if not steps:  # the chart starts with the first step
            self._whole.points.clear()
        totals = sum(each.games for each in played), sum(each.total for each in played)
        self._whole.add([now, steps, *totals], _POINTS)
        most = min(_POINTS, max(_FEWEST_POINTS, _POINTS_OF_ALL_GAMES // max(1, len(tallies))))
        for name, tally in tallies.items():
            if name not in self._games:
                self._games[name] = Series([[round(self._opened, 2), 0, 0, 0]])
                self._latest[name] = deque([[0, 0]])
            if tally.games > (latest := self._latest[name])[-1][0]:
                self._games[name].add([now, steps, tally.games, tally.total], most)
                latest.append([tally.games, tally.total])
                while tally.games - latest[1][0] >= RECENT_GAMES:
                    latest.popleft()

    def recent(self, name: str) -> dict[str, float] | None:
        """The mean of about the last RECENT_GAMES games, and how many it is of."""
        if len(latest := self._latest.get(name, deque())) < 2:
            return None
        games = latest[-1][0] - latest[0][0]
        return {"games": int(games), "mean": (latest[-1][1] - latest[0][1]) / games}

    def brief(self) -> dict[str, Any]:
        """The `history` of the status document."""
        points = self._whole.points
        firsts = [b for a, b in pairwise(points) if b[2] > a[2]]
        means = Series([[0, 0, 0, 0], *firsts]).means()
        return {"rates": list(self._rates), "scores": [[int(each[1]), each[3]] for each in means]}

    def report(self) -> dict[str, Any]:
        """For each point of `rates`: its time, the steps by then, and the seconds and the steps a
        second since the one before. For those of `scores`, see `Series.means`."""
        rates = [
            [b[0], b[1], b[0] - a[0], max(0.0, b[1] - a[1]) / (b[0] - a[0])]
            for a, b in pairwise(self._whole.points)
            if b[0] > a[0]
        ]
        return {"rates": rates, "scores": {name: s.means() for name, s in self._games.items()}}
