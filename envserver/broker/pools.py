"""What a broker knows of a pool that it hosts. The time is always an argument."""

from collections import deque
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

from envserver.broker.requests import PoolRequest
from envserver.broker.supervisor import WorkerProcess
from envserver.monitoring import meter as m
from envserver.monitoring.charts import Charts
from envserver.monitoring.figures import CpuUsage, Pace, Rate, seconds_left
from envserver.monitoring.meter import Meter, Reading, Tally
from envserver.monitoring.saved_run import SavedRun

_MOST_EVENTS = 20
_RECENT_SECONDS = 60
_ACTIVITIES = "emulating", "encoding", "waiting"


@dataclass
class HostedShard:
    """A shard on this machine. A replacement worker takes over its meter, start time and core."""

    envs: range
    meter: Meter
    opened: float
    core: int | None
    worker: WorkerProcess
    generation: int
    cpu: CpuUsage
    threads: int


class Place(NamedTuple):
    """What a run has of a daemon."""

    threads: int = 0
    envs: int = 0


class HostedPool:
    """The part of a client's pool that runs on this machine.

    A *run* is that over the pool's whole life, which may outlast a broker.
    """

    def __init__(
        self, number: int, run: str, request: PoolRequest, client: str, now: float, date: float
    ) -> None:
        """`now` is monotonic, and `date` is the same moment in seconds since the epoch."""
        self.number, self.run, self.request = number, run, request
        self.client = client
        """A digest of its key, or on a broker without keys of what its program calls itself."""
        self.shards: dict[int, HostedShard] = {}
        """By the index of their first env."""
        self.started_at, self._epoch = date, date - now
        self.rate, self.pace, self.charts = Rate(now), Pace(now, 0), Charts(date)
        self.last_active = now
        """When the client last stepped, or renewed its lease."""
        self.events: deque[dict[str, Any]] = deque(maxlen=_MOST_EVENTS)
        self.hosted_envs = 0
        self.last_step = now
        self.key: str | None = None
        """The public key that its client has proved."""
        self.kept = Place()
        """What is held for it after a restart, until it has started its workers again."""
        self._earlier_steps, self._steps_seen, self._waited = 0, 0.0, 0.0
        self._earlier_seconds = dict.fromkeys(_ACTIVITIES, 0.0)
        self._earlier_tallies: dict[str, Tally] = {}
        self._earlier_meters: dict[str, Reading] = {}
        """These are what the run did before the present meters began to count."""
        self._recent = deque([(now, self._earlier_seconds)])

    def date(self, now: float) -> float:
        return self._epoch + now

    def note(self, text: str, now: float) -> None:
        self.events.append({"time": self.date(now), "text": text})

    def resume(self, saved: SavedRun, now: float) -> None:
        summary, state = saved
        self.started_at, self._earlier_steps = summary["started_at"], summary["steps"]
        self._earlier_seconds = summary["seconds"]
        self._earlier_tallies = {name: Tally(0, *t[1:]) for name, t in state["tallies"].items()}
        self._earlier_meters = state.get("meters", {})
        self._recent = deque([(now, self._earlier_seconds)])
        self.charts = Charts(self.date(now), state["charts"])
        self.events.extend(summary["events"])
        self.note(f"The run went on. It had been lost: {summary['error']}", now)

    def state(self) -> dict[str, Any]:
        """Each meter is read once, since its worker may be counting."""
        tallies, counted = self._earlier_tallies, dict(self._earlier_meters)
        for meter in self._meters():
            reading = meter.reading()
            tallies = _sum(tallies, reading.tallies)
            if meter.file_name:
                counted[meter.file_name] = reading
        return {"tallies": tallies, "charts": self.charts.save(), "meters": counted}

    def retire(self, meter: Meter) -> None:
        """Keep the counts of a meter that has no shard any more, and close it."""
        reading = meter.reading()
        self._earlier_steps += int(reading.steps)
        self._earlier_tallies = _sum(self._earlier_tallies, reading.tallies)
        if meter.file_name:
            self._earlier_meters[meter.file_name] = reading
        meter.close()

    def host(self, envs: int, pool_steps: int) -> None:
        """The client knows best how far its pool has got, whenever envs of it arrive here."""
        if envs > self.hosted_envs and pool_steps:
            share = pool_steps * envs // self.request.num_envs
            self._earlier_steps = max(0, share - int(self.total(m.STEPS)))
        self.hosted_envs = envs

    def total(self, figure: int) -> float:
        """One figure of the shards' meters, summed."""
        return sum(shard.meter.values[figure] for shard in self.shards.values())

    @property
    def steps(self) -> int:
        return self._earlier_steps + int(self.total(m.STEPS))

    def tallies(self) -> dict[str, Tally]:
        """By game."""
        return reduce(_sum, (meter.tallies() for meter in self._meters()), self._earlier_tallies)

    def _meters(self) -> list[Meter]:
        return [self.shards[first].meter for first in sorted(self.shards)]

    @property
    def place(self) -> Place:
        threads = sum(shard.threads for shard in self.shards.values())
        envs = sum(len(shard.envs) for shard in self.shards.values())
        return max(Place(threads, envs), self.kept)

    @property
    def share_of_steps(self) -> int | None:
        """The part of `total_steps` that falls to this machine."""
        envs, total_steps = self.place.envs, self.request.total_steps
        return total_steps and max(1, total_steps * envs // self.request.num_envs)

    @property
    def seconds_left(self) -> float | None:
        return seconds_left(self.steps, self.share_of_steps, self.pace.per_second)

    def seconds(self, now: float) -> dict[str, float]:
        """How the workers have spent their time, summed.

        A step counts as work only once it has ended, so the plain difference can fall. The time
        spent waiting is exported as a counter, which must not.
        """
        elapsed = sum(now - shard.opened for shard in self.shards.values())
        working = self.total(m.EMULATING), self.total(m.ENCODING)
        self._waited = max(self._waited, elapsed - sum(working))
        spent = zip(_ACTIVITIES, (*working, self._waited), strict=True)
        return {name: self._earlier_seconds[name] + seconds for name, seconds in spent}

    def recent_seconds(self, now: float) -> dict[str, float]:
        return {name: each - self._recent[0][1][name] for name, each in self.seconds(now).items()}

    def tick(self, now: float) -> None:
        """Update the rates and the charts, and give the workers the figures for their titles."""
        if (steps := self.total(m.STEPS)) > self._steps_seen:
            self._steps_seen, self.last_active, self.last_step = steps, now, now
        self.rate.update(now, steps)
        self.pace.update(now, steps)
        self.charts.update(self.date(now), self.steps, self.tallies())
        self._recent.append((now, self.seconds(now)))
        while self._recent[1][0] < now - _RECENT_SECONDS:
            self._recent.popleft()
        rate, left = self.rate.per_second, self.seconds_left or 0.0
        for shard in self.shards.values():
            shard.meter.values[m.RATE], shard.meter.values[m.SECONDS_LEFT] = rate, left


def _sum(ours: dict[str, Tally], theirs: dict[str, Tally]) -> dict[str, Tally]:
    return ours | {name: ours.get(name, Tally()).plus(tally) for name, tally in theirs.items()}
