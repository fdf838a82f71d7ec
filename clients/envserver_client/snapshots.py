"""Snapshots, and the checks that they fit a pool."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, cast

import numpy as np

from envserver_client.errors import ArgumentError, ArgumentTypeError, SnapshotError
from envserver_client.options.settings import LIVE_SWITCHES
from envserver_client.pool.base import Pool
from envserver_client.protocol.checkpoints import Content, pack, unpack
from envserver_client.protocol.states import REPAINT
from envserver_client.table import Ints

_PER_ENV = ("game", "rom_md5", "mode", "difficulty")
# A state carries the switches itself, and the others do not change how an env plays.
_FREE = {*LIVE_SWITCHES, "versions", "c_extension", "render_mode", "autoreset_mode"}
_FREE |= {"info_ram", "info_rgb", "ram_labels", "executable_memory", "action_counts"}
LOOK = "obs_type", "screen_size", "interpolation", "pooling", "frame_stack"
_FREE_IN_RESTORE = {*_FREE, *LOOK, "repeat_action_probability"}
_STATES, _SETTINGS = attrgetter("_states"), attrgetter("_settings")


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

    def __getitem__(self, index: Any) -> "Snapshot":
        """Select by position, as from an array: with an int, a slice, a list of ints or a mask."""
        if isinstance(index, int | np.integer):
            return Snapshot((self.env_ids[index],), (self._states[index],), self._settings)
        if isinstance(index, slice):
            return Snapshot(self.env_ids[index], self._states[index], self._settings)
        if isinstance(index, tuple) or (chosen := np.arange(len(self))[index]).ndim > 1:
            raise ArgumentTypeError("Select states with an int, a slice, a flat list or a mask.")
        places = chosen.reshape(-1).tolist()
        ids, states = (tuple(each[at] for at in places) for each in (self.env_ids, self._states))
        return Snapshot(cast(Any, ids), cast(Any, states), self._settings)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        """NumPy must hold it as one object, and not descend into a sequence that has no bottom."""
        holder = np.empty((), object)
        holder.reshape(1)[0] = self
        return holder

    def __iter__(self) -> Iterator["Snapshot"]:
        return map(Snapshot, zip(self.env_ids), zip(self._states), repeat(self._settings))

    def to_bytes(self) -> bytes:
        """Bytes that hold no pickle, and that every later release reads."""
        if not self._states:
            raise ArgumentError("A snapshot of no envs has no bytes.")
        return pack(Content(self.env_ids, self._states, self._settings))

    @staticmethod
    def from_bytes(data: bytes) -> "Snapshot":
        if not isinstance(data, bytes | bytearray | memoryview):
            raise ArgumentTypeError(f"Expected what to_bytes gave, not {type(data).__name__}.")
        content = unpack(bytes(data))
        return Snapshot(content.env_ids, content.states, content.settings)

    def __repr__(self) -> str:
        return f"<Snapshot of {len(self)} envs, {sum(map(len, self._states))} bytes>"


def of(pool: Pool, ids: Ints | None, states: tuple[bytes, ...]) -> Snapshot:
    return Snapshot(tuple(pool.layout.listed(ids).tolist()), states, pool.spec.settings)


def check(
    pool: Pool, snapshot: object, ids: Ints | None, strict: bool
) -> tuple[Ints | None, list[bytes], bool]:
    """The envs to restore, a state for each, and whether all of those are this pool's own.

    If it is `strict`, the pool must go on exactly as the one that saved them would have.
    """
    parts, ours = _parts(snapshot), pool.spec.settings
    if not pool.spec.is_atari:
        raise SnapshotError("Only Atari envs have snapshots.")
    states = list(chain.from_iterable(map(_STATES, parts)))
    if ids is None:
        whence = snapshot.env_ids if isinstance(snapshot, Snapshot) else range(len(states))
        ids = _destination(whence, pool.layout.num_envs)
    targets = pool.layout.listed(ids)
    if len(states) == 1:
        parts, states = [*parts] * len(targets), states * len(targets)
    elif len(states) != len(targets):
        raise ArgumentError(f"A snapshot of {len(states)} envs cannot go into {len(targets)}.")
    every = list(map(_SETTINGS, parts))
    distinct = dict(zip(map(id, every), every, strict=True))
    foreign = [theirs for theirs in distinct.values() if theirs is not ours and theirs != ours]
    other_games = any(theirs.get(name) != ours[name] for theirs in foreign for name in _PER_ENV)
    if other_games or any(isinstance(ours[name], list) for name in _PER_ENV):
        _check_games(parts, targets.tolist(), ours)
    for theirs in foreign:
        _check_settings(theirs, ours, _FREE if strict else _FREE_IN_RESTORE)
    if any(look_differs(theirs, ours) for theirs in foreign):
        states = [each for part in parts for each in for_look(part._states, part._settings, ours)]
    return ids, states, distinct.keys() <= {id(ours)}


def look_differs(theirs: dict[str, Any], ours: dict[str, Any]) -> bool:
    return any(theirs.get(name) != ours[name] for name in LOOK)


def for_look(states: Sequence[bytes], theirs: dict[str, Any], ours: dict[str, Any]) -> list[bytes]:
    if not look_differs(theirs, ours):
        return list(states)
    return [REPAINT + state.removeprefix(REPAINT) for state in states]


def are_alike(one: Snapshot, other: Snapshot) -> bool:
    """Whether the two fit the same pools."""
    names = (one._settings.keys() | other._settings.keys()) - _FREE
    same = all(one._settings.get(name) == other._settings.get(name) for name in names)
    return same and len(one) == len(other)


def _parts(snapshot: object) -> Sequence[Snapshot]:
    many = isinstance(snapshot, list | tuple | np.ndarray | deque)
    parts: list[Any] = list(cast(Any, snapshot)) if many else [snapshot]
    for kind in set(map(type, parts)):
        if not issubclass(kind, Snapshot):
            raise ArgumentTypeError(f"Expected a Snapshot, or a list of them, not {kind.__name__}.")
    return parts


def _destination(envs: Sequence[int], num_envs: int) -> Ints | None:
    if len(set(envs)) < len(envs):
        raise ArgumentError("The snapshot holds an env twice, so give restore the env_ids to fill.")
    if max(envs, default=0) >= num_envs:
        raise SnapshotError(f"The snapshot holds env {max(envs)}; the pool has {num_envs}.")
    return None if tuple(envs) == tuple(range(num_envs)) else np.array(envs, np.int64)


def _check_settings(theirs: dict[str, Any], ours: dict[str, Any], free: set[str]) -> None:
    theirs = {"env_frame_skip": 1, **theirs}  # which the snapshots of 0.1 do not name
    if theirs.get("continuous") and ours["engine"] == "native":  # which 0.1 could not play them on
        theirs["engine"] = "native"
    for name in sorted(theirs.keys() - free - set(_PER_ENV)):
        if theirs[name] != ours.get(name):
            raise SnapshotError(
                f"The snapshot has {name}={theirs[name]!r}, and this pool has {ours.get(name)!r}. "
                "Open the pool with the same setting."
            )


def _check_games(parts: Sequence[Snapshot], targets: list[int], ours: dict[str, Any]) -> None:
    sources = ((part._settings, env) for part in parts for env in part.env_ids)
    for (theirs, source), target in zip(sources, targets, strict=True):
        for name in _PER_ENV:
            was, now = _entry(theirs.get(name), source), _entry(ours[name], target)
            if was != now:
                raise SnapshotError(
                    f"The snapshot has {name}={was!r}, and env {target} has {now!r}."
                )


def _entry(setting: Any, env: int) -> Any:
    return setting[env] if isinstance(setting, list) and env < len(setting) else setting
