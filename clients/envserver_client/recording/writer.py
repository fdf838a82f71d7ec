"""Notes every order that a pool takes, whichever call or adapter it came from."""

import os
import secrets
import weakref
import zlib
from time import monotonic
from typing import TYPE_CHECKING, Any

import gymnasium.vector
import numpy as np

from envserver_client import table as t
from envserver_client.errors import ArgumentError, CallOrderError
from envserver_client.options.settings import LIVE_SWITCHES
from envserver_client.pool.base import Pool
from envserver_client.pool.guard import guarded
from envserver_client.pool.moves import Move, Reset, Restore
from envserver_client.recording.checks import Rewards, consoles_digest, started_envs
from envserver_client.recording.files import Appender, Kind
from envserver_client.system.whole_files import read_path
from envserver_client.table import Ints
from envserver_client.vector_env import RemoteVectorEnv, pool_in

ALL, OTHER = -1, -2
"""In place of an order's count of envs: a step of them all, and an order that is no step."""
_FLUSH_SECONDS = 1.0
_MOST_ACTIONS = 1 << 20  # in a block
_KEYFRAME_STEPS = 10_000  # of each env. At a few kB a state, they then cost less than the actions


def action_dtype(settings: dict[str, Any]) -> str:
    return "<f4" if settings["continuous"] else "u1"


def _listed(ids: Ints | None) -> list[int] | None:
    return None if ids is None else list(map(int, ids))


class _Tap:
    """It stands between the pool and its steps, and holds no reference to the vector env."""

    def __init__(self, pool: Pool, path: Any) -> None:
        self._pool, self._rewards = pool, Rewards(pool)
        self._continuous, self._num_envs = pool.spec.settings["continuous"], pool.layout.num_envs
        header = {"num_envs": self._num_envs, "settings": pool.spec.settings}
        self.file = Appender(read_path(path), header)
        self._orders: dict[int, tuple[Ints | None, Any, bytes]] = {}
        """Not yet written. Each has its envs, its actions or its move, and its `Rewards`."""
        self._open: tuple[int, Move, Ints | None, bytes] | None = None
        """An order that the pool may have taken."""
        self._written_size, self._since_keyframe = self.file.size, 0
        self._most = max(1, _MOST_ACTIONS // self._num_envs)
        self._due = monotonic() + _FLUSH_SECONDS

    def start(self, move: Move) -> None:
        if self._open or len(self._orders) >= self._most or monotonic() > self._due:
            self.flush()
        if type(order := move.order) is Reset:  # an env's first seed must be known
            phases = self._pool.observations.table[t.PHASE, t.select(move.ids)].tolist()
            seeds = [
                secrets.randbits(30) if seed is None and phase == t.UNSTARTED else seed
                for seed, phase in zip(order.seeds, phases, strict=True)
            ]
            move.order = order._replace(seeds=seeds)
        ids = move.ids
        self._open = (
            len(self._orders),
            move,
            ids if ids is None else ids.copy(),
            self._rewards.before(ids),
        )
        self._pool.start(move)
        self._keep(*self._open)

    def _keep(self, place: int, move: Move, ids: Ints | None, rewards: bytes) -> None:
        if type(order := move.order) is Reset or type(order) is Restore:
            self._orders[place] = ids, move, rewards
        else:
            self._orders[place] = ids, np.asarray(order).copy(), rewards
        self._open = None

    def set_attr(self, ids: Ints | None, name: str, values: list[Any]) -> None:
        if self._open or monotonic() > self._due:
            self.flush()
        self._pool.set_attr(ids, name, values)
        event = {"op": "set", "ids": _listed(ids), "name": name, "values": np.array(values)}
        self._orders[len(self._orders)] = None, event, b""

    def _resolve(self) -> None:
        """After a call that was refused or interrupted."""
        if self._open and not self._pool.closed and self._pool.has_started(self._open[1]):
            self._keep(*self._open)
        self._open = None

    def flush(self, checked: bool = True) -> None:
        self._due = 0  # if this is interrupted, it is made again before the next order
        self._resolve()
        if self._orders and self.file.size == self._written_size:
            self._write_orders(consoles_digest(self._pool) if checked else None)
        self._orders, self._written_size = {}, self.file.size  # nothing is called between these
        if checked and self._since_keyframe >= _KEYFRAME_STEPS * self._num_envs:
            self.write_keyframe()
        self._due = monotonic() + _FLUSH_SECONDS

    def _write_orders(self, consoles: int | None) -> None:
        sizes, others, named, actions, rewards = [], [], [], [], []
        for ids, order, before in self._orders.values():
            if type(order) is np.ndarray:
                sizes.append(ALL if ids is None else len(ids))
                actions.append(order)
                rewards.append(before)
                if ids is not None:
                    named.append(ids)
            elif type(order) is dict or not order.error:
                sizes.append(OTHER)
                rewards.append(before)
                others.append(order if type(order) is dict else _described(ids, order.order))
        joined = np.concatenate(actions or [np.empty(0)]).astype(
            action_dtype(self._pool.spec.settings)
        )
        document = {
            "sizes": np.array(sizes, "<i4").tobytes(),
            "ids": np.concatenate(named or [np.arange(0)]).astype("<u2").tobytes(),
            "actions": joined.tobytes(),
            "others": others,
            "rewards": zlib.crc32(b"".join(rewards)),
            "consoles": consoles,
        }
        self.file.append(Kind.ORDERS, len(actions), document)
        self._since_keyframe += len(joined)

    def write_keyframe(self) -> None:
        pool, ids = self._pool, started_envs(self._pool)
        document = {name: list(pool.call(None, name, (), {})) for name in LIVE_SWITCHES}
        document.update(ids=ids.tolist(), states=list(pool.snapshot(ids)) if len(ids) else [])
        self.file.append(Kind.KEYFRAME, 0, document)
        self._written_size, self._since_keyframe = self.file.size, 0

    def finish(self, checked: bool) -> None:
        if self._pool.is_inherited():
            return
        try:
            self.flush(checked and not self._pool.closed)
            self.file.append(Kind.END, 0, None)
            self.file.sync()
        finally:
            self.file.close()


def _described(ids: Ints | None, order: Reset | Restore) -> dict[str, Any]:
    seeds = [None if seed is None else hex(seed) for seed in order.seeds or ()] or None
    if isinstance(order, Reset):
        return {"op": "reset", "ids": _listed(ids), "seeds": seeds, "rule": int(order.rule)}
    return {"op": "restore", "ids": _listed(ids), "seeds": seeds, "states": order.states}


class Writer:
    """Records a pool until either is closed."""

    def __init__(self, envs: RemoteVectorEnv, path: Any) -> None:
        self._guard, self._operations, self._pool = envs._guard, envs._operations, envs._pool
        self._begin(path)
        self._finalizer = weakref.finalize(envs, self._tap.finish, False)

    @guarded
    def _begin(self, path: Any) -> None:
        operations = self._operations
        if not self._pool.spec.is_atari:
            raise ArgumentError(
                "Only Atari pools can be recorded: other envs cannot be played again."
            )
        if operations.stop_recording:
            raise CallOrderError("This pool is being recorded already.")
        self._tap = tap = _Tap(self._pool, path)
        tap.write_keyframe()
        operations.steps.start, operations.write_attr = tap.start, tap.set_attr
        operations.stop_recording = self.close

    @guarded
    def flush(self) -> None:
        if self._finalizer.alive:
            self._tap.flush()
            self._tap.file.sync()

    def close(self) -> None:
        if not self._finalizer.alive:
            return
        try:
            if not (self._pool.closed or self._guard.active):
                self.flush()
        finally:
            operations = self._operations
            operations.steps.start, operations.write_attr = self._pool.start, self._pool.set_attr
            operations.stop_recording = None
            self._finalizer()


if TYPE_CHECKING:
    _Wrapper = gymnasium.vector.VectorWrapper[Any, Any, Any]
else:
    _Wrapper = getattr(gymnasium.vector, "VectorWrapper", None) or gymnasium.vector.VectorEnvWrapper


class Recorder(_Wrapper):
    """Writes what `Recording` needs to play this pool's run again. It changes no result.

    It has all the methods of the envs that it wraps, and replaces any file at `path`.
    """

    def __init__(self, envs: Any, path: str | os.PathLike[str]) -> None:
        if isinstance(envs, gymnasium.vector.VectorEnv):  # some adapters are not
            super().__init__(envs)
        self.env, self._writer = envs, Writer(pool_in(envs, "Recorder"), path)

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        return self.env.reset(*args, **kwargs)

    def step(self, actions: Any, *args: Any, **kwargs: Any) -> Any:
        return self.env.step(actions, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.env, name)

    def flush(self) -> None:
        """Put everything so far on the disk. It is written each second in any case."""
        self._writer.flush()

    def stop(self) -> None:
        """End the recording, and leave the envs open."""
        self._writer.close()

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()  # type: ignore[no-untyped-call, unused-ignore]
