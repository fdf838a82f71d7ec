"""From an `init` request to a shard, within the server's limits."""

from dataclasses import dataclass
from math import prod
from typing import Any

from envserver.engines.base import SCREEN_WIDTH
from envserver.engines.choice import CONSOLE_BYTES
from envserver.envs.atari import AtariBatch
from envserver.envs.batch import EnvBatch
from envserver.envs.games import parse_id
from envserver.envs.general import GeneralBatch
from envserver.envs.plan import make_plan
from envserver.envs.shard import Shard
from envserver.system import pin_to_core
from envserver_client.protocol import limits
from envserver_client.protocol.errors import ArgumentError, LimitError
from envserver_client.protocol.messages import field
from envserver_client.protocol.settings import check_options, whole

_STACK_COPIES = 3  # the ring, a reply and a snapshot
_RGB_BYTES = 250 * SCREEN_WIDTH * 3
_GENERAL_ENV_BYTES = 10_000


@dataclass(frozen=True)
class WorkerLimits:
    """What a worker's client may ask for."""

    pickles: bool
    pool_bytes: int
    core: int | None = None
    """One that Atari envs may keep to. Other envs may have threads and processes of their own."""


def make_shard(request: Any, allowed: WorkerLimits) -> Shard:
    num_envs = whole(1, limits.ENVS)("num_envs", field(request, "num_envs", int))
    first = whole(0, num_envs - 1)("first", field(request, "first", int, 0))
    count = whole(1, num_envs - first)("count", field(request, "count", int, num_envs - first))
    envs = range(first, first + count)
    options = check_options(field(request, "options", dict, {}))
    entropy = whole(0, 2**256)("entropy", field(request, "entropy", int, 0))
    sources = field(request, "envs", list)
    if len(sources) == 1:
        sources = sources * num_envs
    if len(sources) != num_envs or not all(isinstance(s, str) or callable(s) for s in sources):
        raise ArgumentError(f"Expected one env id or factory, or one for each of {num_envs} envs.")

    def check_memory(env_bytes: int, frame_bytes: int) -> None:
        estimate = num_envs * (env_bytes + _STACK_COPIES * frame_bytes)
        if estimate > allowed.pool_bytes:
            raise LimitError(
                f"This pool would need about {estimate >> 20} MiB, past the server's limit of "
                f"{allowed.pool_bytes >> 20} MiB (--max-pool-memory)."
            )

    batch: EnvBatch
    if _is_atari(sources):
        plan = make_plan(sources, options)
        settings = plan.settings
        shown = settings["frame_stack"] * prod(plan.frame_shape) + settings["info_rgb"] * _RGB_BYTES
        check_memory(CONSOLE_BYTES[settings["engine"]], shown)
        if allowed.core is not None:
            pin_to_core(allowed.core)
        batch = AtariBatch(plan, envs, [entropy + env for env in envs])
    else:
        batch = GeneralBatch(
            sources[first : envs.stop],
            first,
            options,
            allowed.pickles,
            lambda stack_bytes: check_memory(_GENERAL_ENV_BYTES, stack_bytes),
        )
    return Shard(batch, envs)


def _is_atari(sources: list[Any]) -> bool:
    """Whether any id names a game. The plan then refuses those that do not."""
    if not all(isinstance(source, str) for source in sources):
        return False
    if max(map(len, sources)) > limits.NAME_LENGTH:
        raise LimitError(f"An env id is past the limit of {limits.NAME_LENGTH} characters.")
    return any(parse_id(env_id)[0] for env_id in set(sources))
