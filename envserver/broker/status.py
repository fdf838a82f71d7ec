"""A pool's entry in the status document, which docs/monitoring.md describes."""

from typing import Any

from envserver.broker.pools import HostedPool, HostedShard
from envserver.monitoring.figures import IDLE_SECONDS
from envserver.monitoring.saved_run import LOST, score_figures


def pool_status(pool: HostedPool, now: float, with_history: bool) -> dict[str, Any]:
    shards = [pool.shards[first] for first in sorted(pool.shards)]
    steps, share = pool.steps, pool.share_of_steps
    return {
        "id": pool.number,
        "run": pool.run,
        "client": pool.client,
        "name": pool.request.name or None,
        "owner": pool.request.owner,
        "env_id": pool.request.env_id,
        "num_envs": pool.request.num_envs,
        "started_at": pool.started_at,
        "age": pool.date(now) - pool.started_at,
        "silent": now - pool.last_active,
        "steps": steps,
        "idle": now - pool.last_step,
        "steps_per_second": pool.rate.per_second * (now - pool.last_step < IDLE_SECONDS),
        "pace": pool.pace.per_second,
        "total_steps": pool.request.total_steps,
        "progress": share and min(1.0, steps / share),
        "seconds_left": pool.seconds_left,
        **score_figures(pool.tallies(), pool.charts),
        "seconds": pool.seconds(now),
        "recent_seconds": pool.recent_seconds(now),
        "events": list(pool.events),
        "workers": [_worker_status(shard, now) for shard in shards],
        **({"history": pool.charts.brief()} if with_history else {}),
    }


def ended_status(pool: HostedPool, now: float, reason: str, error: str | None) -> dict[str, Any]:
    """A run that is lost ended when its learner was last heard from."""
    status = pool_status(pool, now, with_history=False)
    ended_at = pool.date(pool.last_active if reason == LOST else now)
    age = ended_at - pool.started_at
    status.update(reason=reason, error=error, ended_at=ended_at, age=age, silent=0.0, idle=0.0)
    status.update(
        steps_per_second=0.0, seconds_left=None, pace=pool.steps / age if age > 0 else 0.0
    )
    for worker in status["workers"]:
        worker.update(alive=False, cpu=0.0)
    return status


def as_seen_by(status: dict[str, Any], client: str, is_operator: bool) -> dict[str, Any]:
    """Errors and events may quote a learner or its envs, so other clients get neither.

    The error of a lost run is the daemon's own words.
    """
    shown = {"owner": None, "idle": 0.0, **status}  # which the runs of 0.1 lack
    if shown.pop("client", None) != client and not is_operator:
        shown["events"] = []
        if shown.get("reason", LOST) != LOST:
            shown["error"] = None
    return shown


def _worker_status(shard: HostedShard, now: float) -> dict[str, Any]:
    usage = shard.worker.usage()
    shard.cpu.update(now, usage["cpu_seconds"])
    return {
        "pid": shard.worker.pid,
        "port": shard.worker.port,
        "first_env": shard.envs.start,
        "num_envs": len(shard.envs),
        "threads": shard.threads,
        "alive": shard.worker.exit_reason is None,
        "restarts": shard.generation,
        "cpu": shard.cpu.share,
        "cpu_seconds": usage["cpu_seconds"],
        "memory": usage["memory"],
    }
