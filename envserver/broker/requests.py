"""Reading and checking the content of an `open` request."""

from typing import NamedTuple

from envserver.broker.config import THREAD_BYTES, WORKER_BYTES
from envserver_client import limits
from envserver_client.errors import LimitError, ProtocolError
from envserver_client.options.settings import whole
from envserver_client.protocol.messages import field


class PoolRequest(NamedTuple):
    """What a client says about its whole pool, which may span several machines."""

    env_id: str
    name: str
    num_envs: int
    total_steps: int | None
    owner: str | None = None
    """The name of its key. Without keys, it is the name that its client gives for its user."""

    def __str__(self) -> str:
        named = f" {self.name!r}" if self.name else ""
        return f"The pool{named} of {self.owner!r} ({self.num_envs} envs of {self.env_id!r})"


class Share(NamedTuple):
    """The part of a pool that is on this machine, of which a request may name only one shard."""

    workers: int
    envs: int
    pin_workers: bool
    pool_steps: int
    """Those that the whole pool has taken so far."""
    threads: int = 1
    """Of each worker."""

    @property
    def workers_bytes(self) -> int:
        return self.workers * (WORKER_BYTES + (self.threads - 1) * THREAD_BYTES)


class ShardRequest(NamedTuple):
    """A shard that needs a worker on this machine."""

    envs: range
    worker_id: str
    generation: int
    """How many times the client has replaced this shard's worker."""
    slot: int
    """Its place among the pool's shards on this machine."""


def read_pool(content: object, owner: str = "") -> PoolRequest:
    env_id, name = _read_text(content, "env_id"), _read_text(content, "name")
    num_envs = whole(1, limits.ENVS)("num_envs", field(content, "num_envs", int))
    total_steps = whole(0)("total_steps", field(content, "total_steps", int, 0))
    return PoolRequest(
        env_id, name, num_envs, total_steps or None, owner[: limits.NAME_LENGTH] or None
    )


def read_shards(content: object, num_envs: int) -> list[ShardRequest]:
    shards = [_read_shard(shard, num_envs) for shard in field(content, "shards", list)]
    firsts, ids = {shard.envs.start for shard in shards}, {shard.worker_id for shard in shards}
    if not 0 < len(shards) == len(firsts) == len(ids):
        raise ProtocolError("An open needs shards, each with its own first env and worker id.")
    return shards


def read_share(content: object, num_envs: int, shards: list[ShardRequest]) -> Share:
    workers = whole(len(shards), limits.WORKERS)("slots", field(content, "slots", int))
    envs = whole(1, num_envs)("hosted_envs", field(content, "hosted_envs", int))
    whole(0, workers - 1)("slot", max(shard.slot for shard in shards))
    steps = whole(0, 2**53)("steps", field(content, "steps", int))
    threads = whole(1, limits.WORKERS)("threads", field(content, "threads", int, 1))
    return Share(workers, envs, field(content, "pin_workers", bool, True), steps, threads)


def _read_shard(shard: object, num_envs: int) -> ShardRequest:
    first = whole(0, num_envs - 1)("first", field(shard, "first", int, 0))
    size = whole(1, num_envs - first)("count", field(shard, "count", int, num_envs - first))
    worker_id = field(shard, "worker", str)
    if not 16 <= len(worker_id) <= 64:
        raise ProtocolError("A worker id is a secret of 16 to 64 characters.")
    generation = whole(0)("generation", field(shard, "generation", int, 0))
    slot = whole(0)("slot", field(shard, "slot", int))
    return ShardRequest(range(first, first + size), worker_id, generation, slot)


def _read_text(content: object, name: str) -> str:
    text = field(content, name, str, "")
    if len(text) > limits.NAME_LENGTH:
        raise LimitError(f"{name} is past the limit of {limits.NAME_LENGTH} characters.")
    return text
