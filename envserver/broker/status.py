"""A pool's entry in the status document, which docs/monitoring.md describes."""

from typing import Any

from envserver.broker.pools import HostedPool, HostedShard
from envserver.monitoring import meter as m
from envserver.monitoring.figures import scores


def pool_status(pool: HostedPool, now: float, with_history: bool) -> dict[str, Any]:
    shards = [pool.shards[first] for first in sorted(pool.shards)]
    steps, share = int(pool.total(m.STEPS)), pool.share_of_steps
    return {
        "id": pool.number,
        "name": pool.request.name or None,
        "env_id": pool.request.env_id,
        "num_envs": pool.request.num_envs,
        "age": now - pool.opened,
        "steps": steps,
        "steps_per_second": pool.rate.per_second,
        "total_steps": pool.request.total_steps,
        "progress": share and min(1.0, steps / share),
        "seconds_left": pool.seconds_left,
        "games": int(pool.total(m.GAMES)),
        "score": scores([shard.meter.values for shard in shards]),
        "seconds": {
            "emulating": pool.total(m.EMULATING),
            "encoding": pool.total(m.ENCODING),
            "waiting": pool.seconds_waited(now),
        },
        "workers": [_worker_status(shard, now) for shard in shards],
        **({"history": pool.history.report()} if with_history else {}),
    }


def _worker_status(shard: HostedShard, now: float) -> dict[str, Any]:
    usage = shard.worker.usage()
    shard.cpu.update(now, usage["cpu_seconds"])
    return {
        "pid": shard.worker.pid,
        "port": shard.worker.port,
        "first_env": shard.envs.start,
        "num_envs": len(shard.envs),
        "alive": shard.worker.exit_reason is None,
        "restarts": shard.generation,
        "cpu": shard.cpu.share,
        "cpu_seconds": usage["cpu_seconds"],
        "memory": usage["memory"],
    }
