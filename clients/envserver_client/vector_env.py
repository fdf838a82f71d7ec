"""The Gymnasium vector env."""

import os
import sys
import weakref
from collections.abc import Callable, Sequence
from copy import deepcopy
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium.vector
import numpy as np
from gymnasium.vector.utils import batch_space

from envserver_client import checkpoint, snapshots
from envserver_client.arguments import read_env_ids, read_reset_options, read_seeds
from envserver_client.pool.base import Pool
from envserver_client.pool.results import Infos, Results, Step
from envserver_client.pool.steps import StepQueue
from envserver_client.protocol import table as t
from envserver_client.protocol.errors import (
    ArgumentError,
    ArgumentTypeError,
    CallOrderError,
    SnapshotError,
)
from envserver_client.protocol.keywords import no_attribute
from envserver_client.protocol.limits import NAME_LENGTH
from envserver_client.protocol.settings import (
    DISABLED,
    LIVE_SWITCHES,
    NEXT_STEP,
    RANDOM_STREAMS,
    SAME_STEP,
    check_attribute,
)
from envserver_client.protocol.spaces import batch_observations
from envserver_client.protocol.table import Ints
from envserver_client.snapshots import Snapshot
from envserver_client.vector_base import VectorEnv

if TYPE_CHECKING:
    from gymnasium.vector import AutoresetMode
else:
    _MODES = {"NEXT_STEP": NEXT_STEP, "SAME_STEP": SAME_STEP, "DISABLED": DISABLED}
    # Gymnasium 0.29 has no such enum.
    AutoresetMode = getattr(gymnasium.vector, "AutoresetMode", None) or Enum(
        "AutoresetMode", _MODES
    )

_GRACE_SECONDS = 30.0
_HURRIED_SECONDS = 1.5


class RemoteVectorEnv(VectorEnv):
    """A pool of envs, on one or more servers or in this process. `connect` and `make` return one.

    Wherever `env_ids` is given, the result has only those envs, in that order, and their ids are in
    `info["env_id"]`.
    """

    def __init__(self, pool: Pool) -> None:
        spec = pool.spec
        self._pool = pool
        self._finalizer = weakref.finalize(self, pool.close, _HURRIED_SECONDS)
        self.closed = False
        self.num_envs = pool.layout.num_envs
        self.single_observation_space = spec.observation_space
        self.single_action_space = spec.action_space
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        if "action_counts" in spec.settings:
            self.action_space = gymnasium.spaces.MultiDiscrete(spec.settings["action_counts"])
        self.observation_space = batch_observations(self.single_observation_space, self.num_envs)
        self.settings: dict[str, Any] = deepcopy(spec.settings)
        self.autoreset_mode = AutoresetMode(self.settings["autoreset_mode"])
        self.metadata = {**spec.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = self.settings["render_mode"]
        self.is_vector_env = True
        self._ever_switched = False
        """Whether any env may ever have had other `LIVE_SWITCHES` than the pool opened with."""
        self._results = Results(pool.observations, self.single_observation_space, spec.settings)
        self._steps = StepQueue(pool, self._results)
        self.batch_size = self._steps.batch_size
        shards = len(pool.layout.shards)
        self.settings.update(num_envs=self.num_envs, num_workers=shards)
        if pool.options.num_workers == 0:
            self.settings.update(num_workers=0, num_threads=shards)

    def _ids(self, env_ids: Any) -> Ints | None:
        self._pool.begin_call()
        return read_env_ids(env_ids, self.num_envs)

    # Stepping

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None, env_ids: Any = None
    ) -> tuple[Any, Infos]:
        """Start new games. Env `i` gets `seed + i`, or `seed[i]` from a list for the whole pool."""
        ids, seeds = self._ids(env_ids), read_seeds(seed, self.num_envs)
        mask, options = read_reset_options(options, self.num_envs)
        chosen = ids
        if mask is not None:
            if ids is not None:
                raise ArgumentError("Give env_ids or a reset_mask, not both.")
            self._check_left_out(np.flatnonzero(~mask))
            chosen = np.flatnonzero(mask)
        self._steps.reset(chosen, seeds, options, may_continue=mask is not None)
        return self._observe(ids, mask)

    def _check_left_out(self, envs: Ints) -> None:
        """A masked reset shows every env, so those that it leaves must have something to show."""
        self._steps.check_not_pending(envs)
        self._pool.settle()
        for env in envs.tolist():
            if self._pool.observations.table[t.PHASE, env] == t.UNSTARTED:
                raise CallOrderError(f"Env {env} has not been reset, and the mask leaves it out.")

    def _observe(self, ids: Ints | None, mask: Any = None) -> tuple[Any, Infos]:
        if self._steps.first_ready:
            ids = self._steps.latest = np.arange(self.num_envs) if ids is None else ids
        return self._results.observe(ids, mask)

    def step(self, actions: Any, env_ids: Any = None, *, out: Any = None) -> Step:
        """`send`, then `recv`."""
        self._pool.begin_call()
        ids = None if env_ids is None else read_env_ids(env_ids, self.num_envs)
        return self._steps.step(actions, ids, out)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Start a step and return at once.

        With a `batch_size` below `num_envs`, the default envs are those of the latest result.
        """
        self._steps.send(actions, self._ids(env_ids))

    def recv(self, *, out: Any = None) -> Step:
        """The result of the oldest `send`; with a `batch_size`, of the first envs to be ready.

        The observations are written into `out`, if it is given, and it is returned in their place.
        """
        self._pool.begin_call()
        return self._steps.receive(out)

    def async_reset(self, *, seed: Any = None, env_ids: Any = None) -> None:
        """Start new games and return at once. Their first observations come from `recv`."""
        self._steps.send_resets(self._ids(env_ids), read_seeds(seed, self.num_envs))

    def xla(self) -> tuple[Any, Callable[..., Any], Callable[..., Any]]:
        """A handle, and `reset` and `step` as functions for JAX's compiled programs."""
        from envserver_client.xla.functions import PoolFunctions
        from envserver_client.xla.host import new_handle

        functions = PoolFunctions(self)
        return new_handle(self._pool), functions.reset, functions.step

    # Attributes

    def render(self) -> tuple[Any, ...]:
        return self.call("render")

    def call(self, name: str, *args: Any, env_ids: Any = None, **kwargs: Any) -> tuple[Any, ...]:
        """Each env's attribute, or its result if it can be called."""
        ids = self._ids(env_ids)
        count = self.num_envs if ids is None else len(ids)
        if self._pool.spec.supports_snapshots and name == "clone_state":
            return tuple(self.snapshot(ids))
        if self._pool.spec.supports_snapshots and name == "restore_state" and len(args) == 1:
            self.restore(args[0], range(count) if ids is None else ids)
            return (None,) * count
        if name == "render_mode" and self._pool.options.window:
            return (self.render_mode,) * count
        return self._pool.call(ids, _name(name), args, kwargs)

    def get_attr(self, name: str, env_ids: Any = None) -> tuple[Any, ...]:
        return self.call(name, env_ids=env_ids)

    def set_attr(self, name: str, values: Any, env_ids: Any = None) -> None:
        """A list or a tuple has a value for each env. Anything else goes to every env."""
        ids = self._ids(env_ids)
        count = self.num_envs if ids is None else len(ids)
        values = list(values) if isinstance(values, list | tuple) else [values] * count
        if len(values) != count:
            raise ArgumentError(f"There are {len(values)} values for {count} envs.")
        switch = self._pool.spec.supports_snapshots and name in LIVE_SWITCHES
        if self._pool.spec.supports_snapshots:
            values = check_attribute(name, values)
        self._pool.set_attr(ids, _name(name), values)
        if switch:
            self._note_switch(name)

    def _note_switch(self, name: str) -> None:
        switches = list(self._pool.call(None, name, (), {}))
        self.settings[name] = switches[0] if len(set(switches)) == 1 else switches
        self._ever_switched |= self.settings[name] != self._pool.spec.settings[name]

    @property
    def np_random_seed(self) -> Any:
        """Each env's seed, in a tuple, as in Gymnasium's own vector envs."""
        return self.get_attr("np_random_seed")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute(self, name)

    def lives(self) -> list[int]:
        """Each env's lives at its latest result, with no round trip."""
        return self._steps.lives()

    def stats(self) -> dict[str, Any]:
        return {**vars(self._pool.stats()), "workers": self._pool.workers()}

    # Snapshots

    def snapshot(self, env_ids: Any = None) -> Snapshot:
        """All that these envs are, after any step that is under way."""
        return snapshots.take(self._pool, self._ids(env_ids))

    def restore(
        self, snapshot: Snapshot | Sequence[Snapshot], env_ids: Any = None, seed: Any = None
    ) -> tuple[Any, Infos]:
        """Put the states into these envs, or back where they came from. One state may fill many.

        A list of snapshots goes to the envs 0, 1 and so on, unless `env_ids` is given. With a
        `seed`, env `i` gets new random streams from `seed + i`, as in `reset`.
        """
        ids, seeds = self._ids(env_ids), None if seed is None else read_seeds(seed, self.num_envs)
        ids, own = snapshots.restore(self._pool, snapshot, ids)
        self._steps.forget(ids)
        if seeds is not None:
            listed = self._pool.layout.listed(ids).tolist()
            self._pool.set_attr(ids, RANDOM_STREAMS, [seeds[env] for env in listed])
        for name in LIVE_SWITCHES if self._ever_switched or not own else ():
            self._note_switch(name)
        return self._observe(ids)

    def save(self, path: str | os.PathLike[str], keep: int | None = None) -> Path:
        """Write a checkpoint and return its path. A folder keeps the newest `keep`, or 3."""
        return checkpoint.save(self.snapshot(), path, keep)

    def load(self, path: str | os.PathLike[str]) -> tuple[Any, Infos]:
        """Restore a checkpoint, or the newest whole one in a folder."""
        file, snapshot = checkpoint.load(checkpoint.read_path(path))
        try:
            if len(snapshot) != self.num_envs:
                raise SnapshotError(f"It has {len(snapshot)} envs, and the pool {self.num_envs}.")
            return self.restore(snapshot)
        except SnapshotError as error:
            raise SnapshotError(f"Cannot load {file}. {error}") from None

    # Closing

    def close_extras(self, **kwargs: Any) -> None:
        if self._pool.barrier:
            self._pool.barrier()
        # A learner that raises may close its pool in a `finally`.
        self._pool.close(min(_GRACE_SECONDS, self._pool.options.timeout), sys.exc_info()[1])
        self._finalizer.detach()

    def __enter__(self) -> "RemoteVectorEnv":
        return self

    def __exit__(self, kind: object, error: BaseException | None = None, *_: object) -> None:
        if kind is not None:
            self._pool.close(_HURRIED_SECONDS, error)
        self.close()

    def __del__(self) -> None:
        """The finalizer closes the pool, without the long wait of `close`."""

    def __reduce__(self) -> Any:
        raise ArgumentTypeError("A pool cannot be pickled or copied. Use snapshot() or save().")


def _name(name: object) -> str:
    if not isinstance(name, str) or len(name) > NAME_LENGTH:
        raise ArgumentTypeError(f"An attribute's name is a short string, not {name!r:.80}.")
    return str.__str__(name)  # the text of a subclass, such as an enum
