"""Snapshots: taking them from a pool, and checking and restoring them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from envserver_client.pool.base import Pool
from envserver_client.protocol.errors import ArgumentError, ArgumentTypeError, SnapshotError
from envserver_client.protocol.settings import LIVE_SWITCHES
from envserver_client.protocol.table import Ints

_PER_ENV = ("game", "rom_md5", "mode", "difficulty")
# A state carries the switches itself, and the others do not change how an env plays.
_FREE = {*LIVE_SWITCHES, "versions", "c_extension", "render_mode", "autoreset_mode"}
_FREE |= {"info_ram", "info_rgb", "ram_labels", "executable_memory"}


# Pickles name this module, this class and its three fields, so none of them may be renamed.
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
    return Snapshot(tuple(pool.layout.listed(ids).tolist()), pool.snapshot(ids), pool.spec.settings)


def destination(pool: Pool, snapshot: object) -> Ints | None:
    """Where a snapshot goes when no envs are named: back to where it came from.

    A list of snapshots goes to the first envs.
    """
    parts, num_envs = _parts(snapshot), pool.layout.num_envs
    env_ids = snapshot.env_ids if isinstance(snapshot, Snapshot) else range(sum(map(len, parts)))
    if max(env_ids, default=0) >= num_envs:
        raise SnapshotError(f"The snapshot holds env {max(env_ids)}; the pool has {num_envs}.")
    return None if tuple(env_ids) == tuple(range(num_envs)) else np.array(env_ids, np.int64)


def restore(pool: Pool, snapshot: object, ids: Ints | None) -> bool:
    """Restore every one of the envs, or raise and change none. True if all were this pool's own."""
    parts, targets = _parts(snapshot), pool.layout.listed(ids).tolist()
    if (count := sum(map(len, parts))) == 1:
        parts = [
            Snapshot(p.env_ids * len(targets), p._states * len(targets), p._settings) for p in parts
        ]
    elif count != len(targets):
        raise ArgumentError(f"A snapshot of {count} envs cannot go into {len(targets)}.")
    states: list[bytes] = []
    for part in parts:
        theirs = targets[len(states) : len(states) + len(part)]
        _check_fit(pool, part._settings, list(part.env_ids), theirs)
        states += part._states
    own = all(part._settings is pool.spec.settings for part in parts)
    pool.restore(ids, states, known_to_fit=own)
    return own


def _parts(snapshot: object) -> Sequence[Snapshot]:
    parts: Sequence[Any] = snapshot if isinstance(snapshot, list | tuple) else [snapshot]
    for part in parts:
        if not isinstance(part, Snapshot):
            raise ArgumentTypeError(f"Expected a Snapshot, not {type(part).__name__}.")
    return parts


def _check_fit(pool: Pool, theirs: dict[str, Any], sources: list[int], targets: list[int]) -> None:
    ours = pool.spec.settings
    if not pool.spec.supports_snapshots:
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
