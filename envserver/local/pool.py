"""Opens a pool in the learner's process."""

import resource
import secrets
from functools import partial
from typing import Any

from envserver.factory import ShardFactory
from envserver.local.thread_pool import ThreadPool
from envserver.system import usable_memory
from envserver_client.errors import LimitError
from envserver_client.pool.base import ClientOptions, Pool
from envserver_client.pool.layout import Layout
from envserver_client.system.machine import usable_cores
from envserver_client.table import divide


def open_pool(
    sources: list[Any], num_envs: int, env_options: dict[str, Any], options: ClientOptions
) -> Pool:
    sources = sources * (num_envs // len(sources))
    factory = ShardFactory(
        sources, env_options, secrets.randbits(30), True, partial(_check_memory, num_envs)
    )
    # Users' envs may share state, such as NumPy's global generator, so their order is fixed.
    count = min(options.num_threads or (usable_cores() if factory.atari else 1), num_envs)
    layout = Layout(divide(num_envs, count))
    if (plan := factory.native_plan) is None:
        return ThreadPool(factory, layout, options)
    from envserver.local.core_pool import CorePool  # which needs the C extension

    try:
        return CorePool(plan, factory.seeds(range(num_envs)), layout, options)
    except MemoryError:
        limit = resource.getrlimit(resource.RLIMIT_AS)[0]
        cause = "" if limit == resource.RLIM_INFINITY else f" Its ulimit -v is {limit >> 10}."
        raise LimitError(f"This process has too little memory for the pool.{cause}") from None


def _check_memory(num_envs: int, env_bytes: int) -> None:
    if (estimate := num_envs * env_bytes) > (usable := usable_memory()):
        raise LimitError(
            f"This pool would need about {estimate >> 20} MiB, and this process can have "
            f"{usable >> 20} MiB."
        )
