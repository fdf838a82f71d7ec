"""The Gymnasium vector env."""

import os
import sys
import weakref
from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias, cast

import gymnasium.vector
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from envserver_client import checkpoint
from envserver_client.errors import ArgumentTypeError, DeadlineError, SnapshotError
from envserver_client.operations import Operations
from envserver_client.options.keywords import no_attribute
from envserver_client.options.settings import DISABLED, NEXT_STEP, SAME_STEP
from envserver_client.pool.base import Pool, PoolStats
from envserver_client.pool.guard import Guard, guarded
from envserver_client.pool.results import Infos, Observations, Step
from envserver_client.protocol.spaces import batch_observations
from envserver_client.snapshots import Snapshot
from envserver_client.system.whole_files import read_path
from envserver_client.vector_base import VectorEnv

if TYPE_CHECKING:
    from gymnasium.vector import AutoresetMode
else:
    _MODES = {"NEXT_STEP": NEXT_STEP, "SAME_STEP": SAME_STEP, "DISABLED": DISABLED}
    # Gymnasium 0.29 has no such enum.
    AutoresetMode = getattr(gymnasium.vector, "AutoresetMode", None) or Enum(
        "AutoresetMode", _MODES
    )

EnvIds: TypeAlias = "ArrayLike | None"
Seed: TypeAlias = "SupportsIndex | Sequence[int | None] | NDArray[Any] | None"

_SHOWN = "profile", "engine"


class RemoteVectorEnv(VectorEnv):
    """A pool of envs, on one or more servers or in this process. `connect` and `make` return one.

    Wherever `env_ids` is given, the result has only those envs, in that order, and their ids are in
    `info["env_id"]`.
    """

    def __init__(self, pool: Pool, operations: type[Operations] = Operations) -> None:
        spec = pool.spec
        self._pool, self._guard = pool, Guard(pool)
        self._finalizer = weakref.finalize(self, self._guard.close, partial(pool.close, True))
        self._operations = operations(pool, self._guard)
        self._checkpoints = checkpoint.Checkpoints()
        self.closed = False
        self.num_envs = pool.layout.num_envs
        self.single_observation_space = spec.observation_space
        self.single_action_space = spec.action_space
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        if "action_counts" in spec.settings:
            self.action_space = gymnasium.spaces.MultiDiscrete(spec.settings["action_counts"])
        self.observation_space = batch_observations(self.single_observation_space, self.num_envs)
        self.settings = self._operations.settings
        self.autoreset_mode = AutoresetMode(self.settings["autoreset_mode"])
        self.metadata = {**spec.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = self.settings["render_mode"]
        self.is_vector_env = True
        self.batch_size = self._operations.steps.batch_size
        shards = len(pool.layout.shards)
        self.settings.update(num_envs=self.num_envs, num_workers=shards, num_threads=pool.threads)
        if pool.options.num_workers == 0:
            self.settings.update(num_workers=0, num_threads=shards)

    # Stepping

    @guarded
    def reset(
        self, *, seed: Seed = None, options: dict[str, Any] | None = None, env_ids: EnvIds = None
    ) -> tuple[Observations, Infos]:
        """Start new games. Env `i` gets `seed + i`, or `seed[i]` from a list for the whole pool."""
        return self._operations.reset(seed, options, env_ids)

    @guarded
    def step(
        self, actions: Any, env_ids: EnvIds = None, *, out: Observations | None = None
    ) -> Step:
        """Take an action in each env, and return `(obs, rewards, terminated, truncated, info)`.

        It is `send` followed by `recv`. The observations are written into `out`, if it is given.
        """
        return self._operations.step(actions, env_ids, out)

    @guarded
    def send(
        self, actions: Any, env_ids: EnvIds = None, *, out: Observations | None = None
    ) -> None:
        """Start a step and return at once.

        With a `batch_size` below `num_envs`, the default envs are those of the latest result.
        The observations are written into `out` as the envs finish, and `recv` returns it.
        """
        self._operations.send(actions, env_ids, out)

    @guarded
    def recv(self, *, out: Observations | None = None) -> Step:
        """The result of the oldest `send`; with a `batch_size`, of the first envs to be ready.

        The observations are written into `out`, if it is given, and it is returned in their place.
        """
        return self._operations.recv(out)

    @guarded
    def async_reset(self, *, seed: Seed = None, env_ids: EnvIds = None) -> None:
        """Start new games and return at once. Their first observations come from `recv`."""
        self._operations.async_reset(seed, env_ids)

    def xla(self) -> tuple[Any, Callable[..., Any], Callable[..., Any]]:
        """A handle, and `reset` and `step` as functions for JAX's compiled programs."""
        from envserver_client.xla.functions import PoolFunctions
        from envserver_client.xla.host import new_handle

        functions = PoolFunctions(self)
        return new_handle(self._pool), functions.reset, functions.step

    # Attributes

    def render(self) -> tuple[Any, ...]:
        """A full-size RGB frame of each env."""
        return self.call("render")

    @guarded
    def call(self, name: str, *args: Any, env_ids: EnvIds = None, **kwargs: Any) -> tuple[Any, ...]:
        """Each env's attribute, or its result if it can be called."""
        return self._operations.call(name, *args, env_ids=env_ids, **kwargs)

    def get_attr(self, name: str, env_ids: EnvIds = None) -> tuple[Any, ...]:
        """Each env's attribute."""
        return self.call(name, env_ids=env_ids)

    @guarded
    def set_attr(self, name: str, values: Any, env_ids: EnvIds = None) -> None:
        """A list or a tuple has a value for each env. Anything else goes to every env."""
        self._operations.set_attr(name, values, env_ids)

    @property
    def np_random_seed(self) -> Any:
        """Each env's seed, in a tuple, as in Gymnasium's own vector envs."""
        return self.get_attr("np_random_seed")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute(self, name)

    @guarded
    def lives(self) -> list[int]:
        """Each env's lives at its latest result, with no round trip."""
        return self._operations.steps.lives()

    def stats(self) -> PoolStats:
        """The counts of steps, bytes and faults, and where each worker is."""
        if self._pool.barrier:
            self._pool.barrier()
        return cast(PoolStats, {**vars(self._pool.stats()), "workers": self._pool.workers()})

    # Snapshots

    def snapshot(self, env_ids: EnvIds = None) -> Snapshot:
        """Save the states of these envs, after any step that is under way."""
        if self._guard.has_interrupted():
            return self._operations.peek(env_ids)
        return self._snapshot(env_ids)

    @guarded
    def _snapshot(self, env_ids: EnvIds) -> Snapshot:
        return self._operations.snapshot(env_ids)

    @guarded
    def restore(
        self, snapshot: Snapshot | Sequence[Snapshot], env_ids: EnvIds = None, seed: Seed = None
    ) -> tuple[Observations, Infos]:
        """Put the states into these envs, or back where they came from. One state may fill many.

        A list of snapshots goes to the envs 0, 1 and so on, unless `env_ids` is given. With a
        `seed`, env `i` gets new random streams from `seed + i`, as in `reset`.
        """
        return self._operations.restore(snapshot, env_ids, seed)

    def save(
        self, path: str | os.PathLike[str], keep: int | None = None, *, data: Any = None
    ) -> Path:
        """Write a checkpoint and return its path. A folder keeps this pool's newest `keep`, or 3.

        `data` is any plain data of your own, such as a step count. `load` gives it back.
        """
        return self._checkpoints.save(self.snapshot(), path, keep, data)

    @guarded
    def load(self, path: str | os.PathLike[str]) -> checkpoint.Loaded:
        """Restore a checkpoint, or the newest whole one in a folder.

        It returns `(obs, info)`. That pair also has the file's `path`, and the `data` saved in it.
        """
        file, (snapshot, data) = checkpoint.load(read_path(path))
        try:
            if len(snapshot) != self.num_envs:
                raise SnapshotError(f"It has {len(snapshot)} envs, and the pool {self.num_envs}.")
            loaded = checkpoint.Loaded(self._operations.restore(snapshot, strict=True))
        except SnapshotError as error:
            raise SnapshotError(f"Cannot load {file}. {error}") from None
        loaded.path, loaded.data = file, data
        self._checkpoints.resume(file, snapshot)
        return loaded

    # Closing

    def close_extras(self, **kwargs: Any) -> None:
        self._close(sys.exc_info()[1])  # a learner that raises may close its pool in a `finally`

    def _close(self, cause: BaseException | None) -> None:
        pool = self._pool
        try:
            if pool.barrier and not pool.closed:
                pool.barrier()
            if stop_recording := self._operations.stop_recording:
                stop_recording()
        finally:
            hurried = isinstance(cause, KeyboardInterrupt | DeadlineError)
            self._guard.close(partial(pool.close, hurried, cause))
        self.closed = True

    def __repr__(self) -> str:
        pool = self._pool
        named = [f"{name} {self.settings[name]}" for name in _SHOWN if name in self.settings]
        envs = f"{self.num_envs} env{'s' * (self.num_envs > 1)} of {pool.options.label}"
        return f"<Pool of {', '.join([envs, *named, 'closed' if pool.closed else pool.place()])}>"

    def __enter__(self) -> "RemoteVectorEnv":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        """The finalizer closes the pool."""

    def __reduce__(self) -> Any:
        raise ArgumentTypeError("A pool cannot be pickled or copied. Use snapshot() or save().")


def pool_in(envs: Any, user: str) -> RemoteVectorEnv:
    """The pool under any wrappers and adapter."""
    base = getattr(envs, "unwrapped", envs)
    pool = base if isinstance(base, RemoteVectorEnv) else getattr(base, "pool", None)
    if not isinstance(pool, RemoteVectorEnv):
        raise ArgumentTypeError(
            f"{user} needs a pool from make() or connect(), or an adapter, not {envs!r}."
        )
    return pool
