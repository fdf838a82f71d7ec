"""Results in the forms that other interfaces give them."""

from typing import Any

from envserver_client.pool.results import Infos
from envserver_client.protocol.deltas import Bytes


def planes(stacks: Bytes) -> Bytes:
    """`(envs, planes, height, width)`: a colour frame becomes three planes of its stack."""
    if stacks.ndim == 4:
        return stacks
    return stacks.transpose(0, 1, 4, 2, 3).reshape(len(stacks), -1, *stacks.shape[2:4])


def split(infos: Infos, count: int) -> list[dict[str, Any]]:
    """A dict for each Atari env, less the `final_` keys. Numbers become Python's own."""
    each: list[dict[str, Any]] = [{} for _ in range(count)]
    for name, column in infos.items():
        if name.startswith("_") or name in ("final_obs", "final_info"):
            continue
        entries = column.tolist() if column.ndim == 1 else column
        for info, entry, real in zip(each, entries, infos[f"_{name}"].tolist(), strict=True):
            if real:
                info[name] = entry
    return each
