"""What a broker knows of a pool that it hosts. The time is always an argument."""

from dataclasses import dataclass

from envserver.broker.requests import PoolRequest
from envserver.broker.supervisor import WorkerProcess
from envserver.monitoring import meter as m
from envserver.monitoring.figures import CpuUsage, History, Rate, seconds_left
from envserver.monitoring.meter import Meter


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


class HostedPool:
    """The part of a client's pool that runs on this machine."""

    def __init__(self, number: int, request: PoolRequest, client: str, now: float) -> None:
        self.number, self.request, self.opened = number, request, now
        self.client = client
        """Its key, or on a broker without keys what its program calls itself."""
        self.shards: dict[int, HostedShard] = {}
        """By the index of their first env."""
        self.rate, self.history = Rate(now), History(now)
        self._waited = 0.0

    def total(self, figure: int) -> float:
        """One figure of the shards' meters, summed."""
        return sum(shard.meter.values[figure] for shard in self.shards.values())

    @property
    def share_of_steps(self) -> int | None:
        """The part of `total_steps` that falls to this machine."""
        envs = sum(len(shard.envs) for shard in self.shards.values())
        total_steps = self.request.total_steps
        return total_steps and max(1, total_steps * envs // self.request.num_envs)

    @property
    def seconds_left(self) -> float | None:
        return seconds_left(self.total(m.STEPS), self.share_of_steps, self.rate.per_second)

    def seconds_waited(self, now: float) -> float:
        """The time that the workers have spent waiting for the learner, summed.

        A step counts as work only once it has ended, so the plain difference can fall. The result
        is exported as a counter, which must not.
        """
        elapsed = sum(now - shard.opened for shard in self.shards.values())
        working = self.total(m.EMULATING) + self.total(m.ENCODING)
        self._waited = max(self._waited, elapsed - working)
        return self._waited

    def tick(self, now: float) -> None:
        """Update the rate and the history, and give the workers the figures for their titles."""
        self.rate.update(now, self.total(m.STEPS))
        self.history.update(now, *map(self.total, (m.STEPS, m.GAMES, m.SCORE_SUM)))
        rate, left = self.rate.per_second, self.seconds_left or 0.0
        for shard in self.shards.values():
            shard.meter.values[m.RATE], shard.meter.values[m.SECONDS_LEFT] = rate, left
