"""What the adapters share: opening an Atari pool, and its results in other interfaces' forms."""

from typing import Any

from envserver_client import table as t
from envserver_client.connecting import connect_or_make
from envserver_client.errors import ArgumentError, NotAtariError
from envserver_client.pool.results import Infos
from envserver_client.table import Flags, Ints
from envserver_client.vector_env import RemoteVectorEnv


def open_atari(env_id: Any, **options: Any) -> RemoteVectorEnv:
    """The refusal of another env must not name an option that only the adapter has passed."""
    try:
        return connect_or_make(env_id=env_id, **options)
    except NotAtariError:
        raise ArgumentError(
            f"This adapter plays Atari games with a fixed frame skip, and {env_id!r} is not one. "
            "Use an id such as 'PongNoFrameskip-v4' or 'ALE/Pong-v5'."
        ) from None


def table_of(pool: RemoteVectorEnv) -> Ints:
    """The pool's own table, to be read only. The column of an env that is moving may be stale."""
    return pool._pool.observations.table


def unstarted(pool: RemoteVectorEnv) -> Flags:
    """Which envs have been neither reset nor restored, once all that is under way is done."""
    phases = table_of(pool)[t.PHASE]
    if t.UNSTARTED in phases:
        pool._pool.settle()
    flags: Flags = phases == t.UNSTARTED
    return flags


def planes(stacks: Any) -> Any:
    """`(envs, planes, height, width)`: a colour frame becomes three planes of its stack.

    The stacks may be a tensor.
    """
    if stacks.ndim == 4:
        return stacks
    return (
        stacks.swapaxes(3, 4)
        .swapaxes(2, 3)
        .reshape(len(stacks), 3 * stacks.shape[1], *stacks.shape[2:4])
    )


def split(infos: Infos, count: int) -> list[dict[str, Any]]:
    """A dict for each env, less the `final_` keys. Numbers become Python's own."""
    each: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, column in infos.items():
        if name.startswith("_") or name in ("final_obs", "final_info"):
            continue
        if isinstance(column, dict):
            entries = split(column, count)
        else:
            entries = column.tolist() if column.ndim == 1 else column
        for info, entry, real in zip(each, entries, infos[f"_{name}"].tolist(), strict=True):
            if real:
                info[name] = entry
    return each
