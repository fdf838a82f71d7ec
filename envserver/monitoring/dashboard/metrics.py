"""A broker's status as Prometheus metrics."""

from collections.abc import Iterator
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# Each row has a metric's kind, its name, its key in the status document and its help text.
MetricTable = list[tuple[type[Counter | Gauge], str, str, str]]
_DAEMON: MetricTable = [
    (Counter, "steps", "steps", "Agent steps of all pools, open and closed."),
    (Gauge, "uptime_seconds", "uptime", "Time since the daemon started."),
    (Gauge, "workers", "workers", "Workers in all pools."),
    (Gauge, "threads", "threads", "The threads of those workers."),
    (Gauge, "max_workers", "max_workers", "The most threads that the daemon's workers may have."),
]
_POOL: MetricTable = [
    (Counter, "pool_steps", "steps", "Agent steps."),
    (Counter, "pool_games", "games", "Whole games completed."),
    (Gauge, "pool_envs", "num_envs", "Envs, on all machines."),
    (Gauge, "pool_steps_per_second", "steps_per_second", "Agent steps a second, smoothed."),
    (Gauge, "pool_idle_seconds", "idle", "Time since its last step."),
    (Gauge, "pool_progress_ratio", "progress", "The share of total_steps that is done."),
    (Gauge, "pool_remaining_seconds", "seconds_left", "Time to total_steps at the recent pace."),
]
_GAME: MetricTable = [
    (Counter, "game_games", "games", "Whole games completed by the envs of one game."),
    (Gauge, "game_recent_score", "mean", "The mean score of about their last 100."),
]
_WORKER: MetricTable = [
    (Gauge, "worker_up", "alive", "Whether the worker is running."),
    (Counter, "worker_cpu_seconds", "cpu_seconds", "CPU time of the worker's process."),
    (Gauge, "worker_memory_bytes", "memory", "Resident memory of the worker's process."),
    (Counter, "worker_restarts", "restarts", "Times that the shard's worker was replaced."),
]
_LABELS = ["pool", "name", "env_id", "owner"]


def exposition(status: dict[str, Any]) -> bytes:
    return generate_latest(_Status(status))


class _Status(Collector):
    def __init__(self, status: dict[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        pools = [
            ([str(p["id"]), p["name"] or "", p["env_id"], p["owner"] or ""], p)
            for p in status["pools"]
        ]
        workers = [([*at, str(w["first_env"])], w) for at, pool in pools for w in pool["workers"]]
        yield Gauge("envserver_pools", "Open pools.", len(pools))
        yield Gauge("envserver_waiting", "Learners that wait for room.", len(status["waiting"]))
        yield from _families(_DAEMON, [], [([], status)])
        yield from _families(_POOL, _LABELS, pools)
        yield from _families(_WORKER, [*_LABELS, "first_env"], workers)
        scores = Gauge("envserver_pool_score", "Of whole games.", labels=[*_LABELS, "statistic"])
        times = Counter("envserver_pool_seconds", "Workers' time.", labels=[*_LABELS, "activity"])
        for family, key in ((scores, "score"), (times, "seconds")):
            for labels, pool in pools:
                for name, value in (pool[key] or {}).items():
                    family.add_metric([*labels, name], value)
            yield family
        yield from _families(
            _GAME,
            [*_LABELS, "game"],
            [
                ([*at, game], {**each, "mean": each["recent"] and each["recent"]["mean"]})
                for at, pool in pools
                for game, each in pool["per_game"].items()
            ],
        )


def _families(
    table: MetricTable, label_names: list[str], rows: list[tuple[list[str], dict[str, Any]]]
) -> Iterator[Metric]:
    for kind, name, key, text in table:
        family = kind(f"envserver_{name}", text, labels=label_names)
        for labels, row in rows:
            if row[key] is not None:
                family.add_metric(labels, float(row[key]))
        yield family
