"""The replay buffer: a ring of transitions, whose observations are in a `Store`."""

import os
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envserver_client import limits
from envserver_client.errors import ArgumentError, ArgumentTypeError, CallOrderError
from envserver_client.frames.deltas import Bytes
from envserver_client.options.arguments import read_env_ids
from envserver_client.options.settings import NEXT_STEP, SAME_STEP, check_seed, real, whole
from envserver_client.replay import files
from envserver_client.replay.priorities import SumTree
from envserver_client.replay.steps import Layout, column, five_parts, last_observations, layout_of
from envserver_client.replay.store import Store, as_array
from envserver_client.system.whole_files import read_path
from envserver_client.table import Flags, Ints
from envserver_client.vector_env import RemoteVectorEnv, pool_in

_SWEEP = 1024
"""Frames are let go each time that so many transitions have been."""
_PRIORITIES = 1e-12, 1e12
_MOST_STEPS = 1000


class Batch(NamedTuple):
    """The target for each row is `rewards + discounts * value(next_obs)`."""

    obs: Any
    actions: NDArray[Any]
    rewards: NDArray[np.float32]
    """The discounted sum over up to `n_step` steps."""
    next_obs: Any
    """The observation after those steps."""
    terminated: Flags
    discounts: NDArray[np.float32]
    """`gamma` to the power of the number of steps, or 0 where the episode has terminated."""
    weights: NDArray[np.float32]
    """Importance weights, of which the batch's largest is 1."""
    indices: Ints
    """For `update_priorities`. Each counts the transitions that were added before its own."""


class ReplayBuffer:
    """The last `capacity` transitions of a vector env, with each frame kept once, compressed.

    `alpha` above 0 samples in proportion to priority to that power. Threads may share a buffer.
    """

    def __init__(
        self,
        envs: Any,
        capacity: int,
        *,
        n_step: int = 1,
        gamma: float = 0.99,
        alpha: float = 0,
        seed: int | None = None,
    ) -> None:
        self._set_up(layout_of(envs), capacity, n_step, gamma, alpha)
        self._rng = np.random.default_rng(check_seed(seed))
        self._follow(envs)

    def _set_up(
        self, layout: Layout, capacity: int, n_step: int, gamma: float, alpha: float
    ) -> None:
        num_envs = whole(1, limits.ENVS)("num_envs", layout.num_envs)
        self.capacity: int = whole(1, limits.TRANSITIONS)("capacity", capacity)
        self.n_step: int = whole(1, _MOST_STEPS)("n_step", n_step)
        self.gamma: float = real(0, 1)("gamma", gamma)
        self.alpha: float = real(0, 10)("alpha", alpha)
        self._layout, self._lock = layout, threading.RLock()
        self._store = Store(num_envs, layout.shape, layout.dtype)
        self._ring = _records(capacity, layout, n_step > 1)
        self._added: int = 0
        self._tree = SumTree(capacity) if alpha else None
        self._prioritised, self._top = 0, 1.0
        """The later transitions have yet to get the highest priority so far."""
        # For each env
        self._all = np.arange(num_envs)
        self._sent = _records(num_envs, layout, n_step > 1)
        self._sent["env"][:] = self._all
        self._awaited = np.zeros(num_envs, bool)
        """Whether its next result completes the transition in `_sent`."""
        self._ended = np.zeros(num_envs, bool)
        self._previous = np.full(num_envs, -1)
        """The index of the transition that its next one continues."""
        self._pool: weakref.ref[RemoteVectorEnv] | None = None
        self._latest: tuple[weakref.ref[Any], Ints] | None = None

    def _follow(self, envs: Any) -> None:
        with suppress(ArgumentTypeError):
            self._pool = weakref.ref(pool_in(envs, "It"))

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    @property
    def nbytes(self) -> int:
        """The memory that it has filled."""
        with self._lock:
            each: int = self._ring.itemsize + (9 if self._tree else 0)
            return self._store.nbytes + each * len(self)

    # Adding

    def add(self, obs: Any, actions: Any, result: Any, *, env_ids: Any = None) -> None:
        """`result` is what `step` returned for these observations and actions.

        With a `batch_size`, a result is for other envs than the ones that have just been sent their
        actions. Name those in `env_ids`, and their transitions are added when their results come.
        """
        layout, store = self._layout, self._store
        given, rewards, terminated, truncated, info = five_parts(result)
        named = info.get("env_id") if type(info) is dict or isinstance(info, Mapping) else None
        ids = self._ids(named)
        senders, shape = ids if env_ids is None else self._ids(env_ids), ids.shape
        if obs is given:
            raise ArgumentError(
                "obs is the result's own array. Pass the observations from before the step, and do "
                "not let the step write over them."
            )
        if named is not None and env_ids is None:
            self._check_same_envs(obs, ids)
        obs, next_obs = (
            store.checked("obs", obs, len(senders)),
            store.checked("The result", given, len(ids)),
        )
        actions = self._checked_actions(actions, len(senders))
        rewards, terminated = (
            column("The rewards", rewards, shape),
            column("terminated", terminated, shape),
        )
        ended = np.logical_or(terminated, column("truncated", truncated, shape))
        if layout.autoreset_mode == SAME_STEP and (count := int(np.count_nonzero(ended))):
            next_obs = next_obs.copy()
            next_obs[ended] = store.checked("final_obs", last_observations(info, ended), count)
        with self._lock:
            if senders is ids:
                ends, shifts = store.push(ids, obs, next_obs)
                next_shifts = shifts[1]
            else:
                (ends, shifts), next_shifts = (
                    store.push(senders, obs),
                    store.push(ids, next_obs)[1][0],
                )
            self._begin(senders, ends[0], shifts[0], actions)
            self._finish(ids, next_shifts, rewards, terminated, ended)
            if named is not None and hasattr(given, "shape"):
                self._latest = weakref.ref(given), ids

    def _ids(self, given: Any) -> Ints:
        ids = None if given is None else read_env_ids(as_array(given), len(self._all))
        return self._all if ids is None else ids

    def _check_same_envs(self, obs: Any, ids: Ints) -> None:
        if self._latest and self._latest[0]() is obs and not np.array_equal(self._latest[1], ids):
            raise ArgumentError(
                "obs is of other envs than the result, as happens with a batch_size. Pass the ids "
                "of its envs as env_ids."
            )

    def _checked_actions(self, given: Any, count: int) -> NDArray[Any]:
        actions = column("The actions", given, (count, *self._layout.action_shape))
        if count and (allowed := self._layout.action_range):
            listed = actions.tolist()
            is_whole = actions.dtype.kind != "f" or not (actions % 1).any()
            if not (is_whole and allowed[0] <= min(listed) and max(listed) <= allowed[1]):
                raise ArgumentError(
                    "The actions must be whole numbers from {} to {}.".format(*allowed)
                )
        return actions

    def _begin(self, ids: Ints, ends: Ints, shifts: Bytes, actions: NDArray[Any]) -> None:
        envs: Any = ... if ids is self._all else ids
        self._sent["end"][envs], self._sent["action"][envs] = ends, actions
        if np.count_nonzero(shifts):  # they have been reset or restored since their last results
            moved = ids[shifts > 0]
            pool = self._pool and self._pool()
            self._previous[moved] = -1
            self._ended[moved] = pool._operations.results.shown_ended[moved] if pool else False
        self._awaited[envs] = self._layout.autoreset_mode != NEXT_STEP or ~self._ended[envs]

    def _finish(
        self, ids: Ints, shifts: Bytes, rewards: Any, terminated: Any, ended: Flags
    ) -> None:
        envs: Any = ... if ids is self._all else ids
        new, real_steps = self._sent[envs], self._awaited[envs]
        new["shift"], new["reward"] = shifts, rewards
        new["terminated"] = terminated
        self._ended[envs] = ended
        if np.count_nonzero(real_steps) < len(ids):
            new, ids, ended = new[real_steps], ids[real_steps], ended[real_steps]
        self._awaited[envs] = False

        before, capacity = self._added, self.capacity
        start, after = before % capacity, before + len(new)
        if start + len(new) <= capacity:
            self._ring[start : start + len(new)] = new
        else:
            self._ring[np.arange(before, after)[-capacity:] % capacity] = new[-capacity:]
        self._added = after
        if self.n_step > 1:
            self._link(ids, np.arange(before, after), ended)
        if after > capacity and after // _SWEEP > before // _SWEEP:
            oldest = self._ring[(after + np.arange(min(_SWEEP + len(new), capacity))) % capacity]
            owners, firsts = np.unique(oldest["env"], return_index=True)
            self._store.forget_before(owners, oldest["end"][firsts])

    def _link(self, ids: Ints, indices: Ints, ended: Flags) -> None:
        previous = self._previous[ids]
        kept = previous >= self._added - len(self)
        self._ring["link"][previous[kept] % self.capacity] = (indices - previous)[kept]
        indices[ended] = -1
        self._previous[ids] = indices

    # Sampling

    def sample(self, batch_size: int, *, beta: float = 0.4, out: Any = None) -> Batch:
        """Transitions, drawn with replacement.

        `beta` is the power of the importance weights. `out` is a pair of arrays or CPU tensors,
        which become `obs` and `next_obs`.
        """
        count, beta = whole(1, limits.SAMPLES)("batch_size", batch_size), real(0, 1)("beta", beta)
        arrays = None if out is None else self._store.check_out(out, count)
        with self._lock:
            if not len(self):
                raise CallOrderError("The buffer is empty. Add some steps first.")
            places, weights = self._draw(count, beta)
            oldest, first = self._added - len(self), self._ring[places]
            indices = oldest + (places - oldest) % self.capacity
            last, rewards, discounts = (
                first,
                first["reward"].astype(float),
                np.full(count, self.gamma),
            )
            for _ in range(self.n_step - 1):
                if not (goes_on := last["link"] > 0).any():
                    break
                places = (places + last["link"]) % self.capacity
                last = self._ring[places]
                rewards[goes_on] += (discounts * last["reward"])[goes_on]
                discounts[goes_on] *= self.gamma
            ids, ends = first["env"].astype(np.int64), first["end"].copy()
            stacks = self._store.read(ids, ends, last["end"] + last["shift"], arrays)
        obs, next_obs = out or stacks
        terminated = last["terminated"].copy()
        return Batch(
            obs,
            first["action"].astype(self._layout.action_dtype),
            rewards.astype(np.float32),
            next_obs,
            terminated,
            (discounts * ~terminated).astype(np.float32),
            weights,
            indices,
        )

    def _draw(self, count: int, beta: float) -> tuple[Ints, NDArray[np.float32]]:
        if not (tree := self._current_tree()):
            return self._rng.integers(len(self), size=count), np.ones(count, np.float32)
        chances = tree.leaves[places := tree.draw(count, self._rng)]
        return places, ((chances.min() / chances) ** beta).astype(np.float32)

    def _current_tree(self) -> SumTree | None:
        if self._tree and self._prioritised < self._added:
            new = np.arange(max(self._prioritised, self._added - len(self)), self._added)
            self._tree.set(new % self.capacity, self._top)
            self._prioritised = self._added
        return self._tree

    def update_priorities(self, indices: Any, priorities: Any) -> None:
        """Transitions that have left the buffer since they were sampled are passed over."""
        indices = as_array(indices).reshape(-1)
        priorities = column("priorities", as_array(priorities).reshape(-1), indices.shape)
        if not ((priorities >= 0) & (priorities < np.inf)).all():
            raise ArgumentError("Priorities must be finite, and not negative. Pass abs(errors).")
        if not len(indices):
            return
        if indices.dtype.kind not in "iu":
            raise ArgumentTypeError(f"indices must be whole numbers, not {indices.dtype}.")
        with self._lock:
            if indices.min() < 0 or indices.max() >= self._added:
                raise ArgumentError("indices must be those that sample has returned.")
            if tree := self._current_tree():
                kept = (indices := indices.astype(np.int64)) >= self._added - len(self)
                powers = priorities[kept].astype(float).clip(*_PRIORITIES) ** self.alpha
                tree.set(indices[kept] % self.capacity, powers)
                self._top = float(powers.max(initial=self._top))

    # Files

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one file, wholly or not at all."""
        with self._lock:
            self._current_tree()
            settings = self._layout, self.capacity, self.n_step, self.gamma, self.alpha
            state = {"added": self._added, "top": self._top, "rng": self._rng.bit_generator.state}
            header = {"settings": settings, **state}
            files.write(path := read_path(path), header, self._arrays(), self._store)
        return path

    @classmethod
    def load(cls, path: str | os.PathLike[str], envs: Any = None) -> "ReplayBuffer":
        """The buffer that was saved. `envs`, if they are given, must be like those that it had."""
        self = cls.__new__(cls)
        with files.reading(read_path(path)) as (header, fill):
            layout, *settings = header["settings"]
            self._set_up(
                Layout._make(tuple(x) if type(x) is list else x for x in layout), *settings
            )
            self._added = self._prioritised = whole(0)("added", header["added"])
            self._top, self._rng = float(header["top"]), np.random.default_rng()
            self._rng.bit_generator.state = header["rng"]
            fill(self._arrays(), self._store)
        if self._tree:
            self._tree.set(np.arange(len(self)), self._tree.leaves[: len(self)])
        if envs is not None:
            for name, saved, now in zip(Layout._fields, self._layout, layout_of(envs), strict=True):
                if saved != now:
                    raise ArgumentError(
                        f"{path} was saved with {name} {saved}, and the envs have {now}."
                    )
            self._follow(envs)
        return self

    def _arrays(self) -> list[NDArray[Any]]:
        leaves = [self._tree.leaves[: len(self)]] if self._tree else []
        by_env = self._sent, self._awaited, self._ended, self._previous
        return [self._ring[: len(self)], *leaves, *by_env]

    def __reduce__(self) -> Any:
        raise ArgumentTypeError("A replay buffer cannot be pickled or copied. Use save().")


def _records(count: int, layout: Layout, linked: bool) -> Any:
    """`end` is that of its observation, and `shift` how much further the next one ends.

    `link` is how many places later its episode goes on, or 0.
    """
    small = layout.action_range and 0 <= layout.action_range[0] <= layout.action_range[1] <= 255
    fields: list[Any] = [("end", "<i8"), ("reward", "<f4"), ("env", "<u2"), ("shift", "u1")]
    fields += [
        ("terminated", "?"),
        ("action", "u1" if small else layout.action_dtype, layout.action_shape),
    ]
    return np.zeros(count, fields + [("link", "<u4")] * linked)
