"""Snapshots: taking them from a pool, and checking and restoring them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from envserver_client.arguments import pick
from envserver_client.pool.remote import Pool
from envserver_client.protocol.errors import ArgumentError, ArgumentTypeError, SnapshotError
from envserver_client.protocol.messages import Message
from envserver_client.protocol.settings import LIVE_SWITCHES
from envserver_client.protocol.table import Ints
from envserver_client.protocol.updates import pack_rows
from envserver_client.shard.client import Request
from envserver_client.shard.journal import chunks

_PER_ENV = ("game", "rom_md5", "mode", "difficulty")
# A state carries the switches itself, and the others do not change how an env plays.
_FREE = {*LIVE_SWITCHES, "versions", "c_extension", "render_mode", "autoreset_mode"}
_FREE |= {"info_ram", "info_rgb", "ram_labels"}


@dataclass(frozen=True, repr=False)
class Snapshot:
    """The states of some envs. It is plain data, and `snapshot[i]` holds the i-th alone."""

    env_ids: tuple[int, ...]
    """The envs that it was taken from."""
    _states: tuple[bytes, ...]
    _settings: dict[str, Any] = field(compare=False)

    def __len__(self) -> int:
        return len(self._states)

    def __getitem__(self, index: int | slice) -> "Snapshot":
        if isinstance(index, slice):
            return Snapshot(self.env_ids[index], self._states[index], self._settings)
        return Snapshot((self.env_ids[index],), (self._states[index],), self._settings)

    def __repr__(self) -> str:
        return f"<Snapshot of {len(self)} envs, {sum(map(len, self._states))} bytes>"


def take(pool: Pool, ids: Ints | None) -> Snapshot:
    env_ids = np.arange(pool.num_envs) if ids is None else ids
    pieces = pool.split(ids)
    requests = [Request(k, Message({"op": "snapshot"}, [pack_rows(rows)])) for k, rows, _ in pieces]
    states = np.empty(len(env_ids), object)
    for (_, _, places), reply in zip(pieces, pool.run(requests), strict=True):
        states[places] = np.fromiter(map(bytes, reply.parts), object)
    return Snapshot(tuple(env_ids.tolist()), tuple(states), pool.facts["settings"])


def destination(pool: Pool, snapshot: object) -> Ints | None:
    """Where a snapshot goes when no envs are named: back to where it came from."""
    env_ids = _checked(snapshot).env_ids
    if max(env_ids) >= pool.num_envs:
        raise SnapshotError(f"The snapshot holds env {max(env_ids)}; the pool has {pool.num_envs}.")
    return None if env_ids == tuple(range(pool.num_envs)) else np.array(env_ids)


def restores(pool: Pool, snapshot: object, ids: Ints | None) -> list[Request]:
    """Requests that restore the snapshot. If any would fail, this raises, and nothing changes."""
    snapshot = _checked(snapshot)
    targets = list(range(pool.num_envs)) if ids is None else ids.tolist()
    if len(snapshot) not in (1, len(targets)):
        raise ArgumentError(f"A snapshot of {len(snapshot)} envs cannot go into {len(targets)}.")
    copies = len(targets) // len(snapshot)
    _check_fit(pool, snapshot._settings, list(snapshot.env_ids) * copies, targets)
    states = list(snapshot._states) * copies
    requests = []
    for shard, rows, places in pool.split(ids):
        rows, theirs = (
            np.arange(len(pool.shards[shard])) if rows is None else rows,
            pick(states, places),
        )
        for run in chunks(theirs):
            header = {"op": "restore"}
            requests.append(
                Request(shard, Message(header, [pack_rows(rows[run]), *theirs[run]]), rows[run])
            )
    # One request is all or nothing by itself, and this pool's own states are known to fit.
    if len(requests) > 1 and snapshot._settings is not pool.facts["settings"]:
        trial = {"op": "restore", "trial": True}
        pool.run([Request(each.shard, Message(trial, each.message.parts)) for each in requests])
    return requests


def _checked(snapshot: object) -> Snapshot:
    if not isinstance(snapshot, Snapshot):
        raise ArgumentTypeError(f"Expected a Snapshot, not {type(snapshot).__name__}.")
    if not len(snapshot):
        raise SnapshotError("The snapshot holds no envs.")
    return snapshot


def _check_fit(pool: Pool, theirs: dict[str, Any], sources: list[int], targets: list[int]) -> None:
    ours = pool.facts["settings"]
    if not pool.exact:
        raise SnapshotError("Only Atari envs have snapshots.")
    for name in _PER_ENV:
        for source, target in zip(sources, targets, strict=True):
            was, now = _entry(theirs.get(name), source), _entry(ours[name], target)
            if was != now:
                raise SnapshotError(
                    f"The snapshot has {name}={was!r}, and env {target} has {now!r}."
                )
    for name in sorted(theirs.keys() - _FREE - set(_PER_ENV)):
        if theirs[name] != ours.get(name):
            raise SnapshotError(
                f"The snapshot has {name}={theirs[name]!r}, and this pool has {ours.get(name)!r}. "
                "Open the pool with the same setting."
            )


def _entry(setting: Any, env: int) -> Any:
    return setting[env] if isinstance(setting, list) and env < len(setting) else setting
