"""From an `init` request to a shard, within the server's limits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from envserver.envs.shard import Shard
from envserver.factory import ShardFactory
from envserver.system import pin_to_core
from envserver.worker.registered import LearnersSpecs, import_modules
from envserver_client import limits
from envserver_client.errors import ArgumentError, LimitError
from envserver_client.options.reading import check_options
from envserver_client.options.settings import whole
from envserver_client.protocol.messages import field


@dataclass(frozen=True)
class WorkerLimits:
    """What a worker's client may ask for."""

    pickles: bool
    pool_bytes: int
    core: int | None = None
    """One that Atari envs may keep to. Other envs may have threads and processes of their own."""
    private: bool = False
    workers_bytes: int = 0
    """What the pool's workers on this machine take without their envs."""
    hosted_envs: int = limits.ENVS
    """The pool's envs on this machine."""
    threads: int = 1


def make_shard(request: Any, allowed: WorkerLimits, load: Callable[[bytes], Any]) -> Shard:
    """`load` loads a pickle, if the server allows it."""
    num_envs = whole(1, limits.ENVS)("num_envs", field(request, "num_envs", int))
    first = whole(0, num_envs - 1)("first", field(request, "first", int, 0))
    count = whole(1, num_envs - first)("count", field(request, "count", int, num_envs - first))
    options = check_options(field(request, "options", dict, {}))
    entropy = whole(0, 2**256)("entropy", field(request, "entropy", int, 0))
    sources = field(request, "envs", list)
    if len(sources) == 1:
        sources = sources * num_envs
    if len(sources) != num_envs or not all(isinstance(s, str) or callable(s) for s in sources):
        raise ArgumentError(f"Expected one env id or factory, or one for each of {num_envs} envs.")

    def check_memory(env_bytes: int) -> None:
        envs = max(count, min(num_envs, allowed.hosted_envs))
        estimate = allowed.workers_bytes + envs * env_bytes
        if estimate > allowed.pool_bytes:
            limit = f"{allowed.pool_bytes >> 20} MiB"
            whose = f"the server's limit of {limit} (--max-pool-memory)"
            if allowed.private:
                whose = f"the {limit} that this program may use"
            raise LimitError(
                f"This pool would need about {estimate >> 20} MiB, of which "
                f"{allowed.workers_bytes >> 20} for its workers. That is past {whose}."
            )

    factory = ShardFactory(sources, options, entropy, allowed.pickles, check_memory)
    if factory.atari and allowed.core is not None:
        pin_to_core(allowed.core)
    if not factory.atari:
        if allowed.pickles:
            import_modules(each for each in sources if isinstance(each, str))
        specs = LearnersSpecs(field(request, "registry", dict, {}), load, allowed.private)
        factory.restore_specs = specs.restore
    if (namespaces := factory.namespaces_to_patch) is not None:
        from envserver.ale.patch import patch_interface

        patch_interface(namespaces)
    return factory.make(range(first, first + count), allowed.threads)
