"""What EnvPool's three flavours share: all but the shape of a result."""

import warnings
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from envserver_client.adapters.envpool.config import read_config, read_seeds
from envserver_client.adapters.envpool.spec import EnvSpec
from envserver_client.adapters.forms import open_atari, planes
from envserver_client.arguments import read_env_ids
from envserver_client.games import find_game
from envserver_client.pool.results import Flags, Infos
from envserver_client.protocol.deltas import Bytes
from envserver_client.protocol.errors import ArgumentTypeError, CallOrderError
from envserver_client.protocol.keywords import no_attribute
from envserver_client.window import Window, require_pygame

_SCREEN_ROWS = 210  # EnvPool keeps no more of a taller screen
_Self = TypeVar("_Self", bound="EnvPool")


class Result(NamedTuple):
    obs: Bytes
    reward: Any
    terminated: Flags
    truncated: Flags
    info: Infos
    first: Flags
    """Which rows begin an episode."""
    lives_changed: Flags


class EnvPool:
    def __init__(self, task_id: str, config: dict[str, Any]) -> None:
        self.config, options = read_config(config)
        self._seeds = read_seeds(self.config)
        """None for each env that has had its first reset, which takes the seed."""
        if windowed := self.config["render_mode"] == "human":
            require_pygame()
        self.pool = pool = open_atari(task_id, **options)
        self._window = Window(pool._pool) if windowed else None
        self.num_envs = count = pool.num_envs
        self.all_env_ids = np.arange(count, dtype=np.int32)
        self.is_async, self.is_vector_env = pool.batch_size < count, True
        self.render_mode = self.config["render_mode"]
        self._unstarted = count
        self._starting = np.ones(count, bool)
        self._new_game = np.ones(count, bool)
        self._elapsed, self._lives = np.zeros((2, count), np.int32)
        actions: Any = pool.single_action_space
        if isinstance(game := pool.settings["game"], str):
            self.config["task"] = find_game(game).rom_id
        self.spec: Any = EnvSpec(task_id, dict(self.config), int(actions.n))

    def _shaped(self, result: Result) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return self.pool.num_envs

    def __repr__(self) -> str:
        return repr(self.spec).replace("EnvSpec", type(self).__name__, 1)

    def _reseed(self, seed: Any) -> None:
        """For `evaluate`: give the next reset a seed, as `make` does."""
        self._seeds, self._unstarted = (
            read_seeds({**self.config, "seed": seed, "env_seed": []}),
            len(self),
        )

    def async_reset(self) -> None:
        self._start(None)

    def _start(self, ids: Any) -> None:
        self.pool.async_reset(seed=self._seeds, env_ids=ids)
        self._note_reset(ids)

    def _reset(self, env_id: Any) -> Result:
        """New games, whatever the batch size, and only their rows."""
        ids = read_env_ids(env_id, len(self))
        obs, infos = self.pool.reset(seed=self._seeds, env_ids=ids)
        self._note_reset(ids)
        never = np.zeros((2, len(obs)), bool)
        return self._result(obs, np.zeros(len(obs)), never[0], never[1], infos)

    def _note_reset(self, ids: Any) -> None:
        ids = self.all_env_ids if ids is None else ids
        self._starting[ids] = self._new_game[ids] = True
        if self._unstarted:
            for env in ids.tolist():
                self._seeds[env] = None
            self._unstarted = len(self) - self._seeds.count(None)

    def send(self, action: Any, env_id: Any = None) -> None:
        """Start a step. An env that has never been reset is reset instead."""
        action, env_id = _unpack(action, env_id)
        ids = read_env_ids(env_id, len(self))
        chosen = self.all_env_ids if ids is None else ids
        if (
            self._unstarted
            and len(chosen)
            and all(self._seeds[env] is not None for env in chosen.tolist())
        ):
            self._start(ids)
            return
        self.pool.send(action, chosen if self.is_async else ids)

    def recv(self) -> Any:
        return self._shaped(self._result(*self.pool.recv()))

    def step(self, action: Any, env_id: Any = None) -> Any:
        action, env_id = _unpack(action, env_id)
        if env_id is None and not (self._unstarted or self.is_async):
            with suppress(CallOrderError):  # the pool's short path is not open while a result waits
                return self._shaped(self._result(*self.pool.step(action)))
        self.send(action, env_id)
        return self.recv()

    def _result(
        self, obs: Bytes, rewards: Any, terminated: Flags, truncated: Flags, infos: Infos
    ) -> Result:
        ids = infos.get("env_id", self.all_env_ids)
        first = self._starting[ids]
        elapsed = np.where(self._new_game[ids], np.int32(0), self._elapsed[ids] + ~first)
        self._elapsed[ids] = elapsed
        self._starting[ids] = terminated | truncated
        self._new_game[ids] = infos.get("_game_score", False)
        info = _info(ids, infos, elapsed)
        lives_changed = info["lives"] != self._lives[ids]
        self._lives[ids] = info["lives"]
        rewards = rewards.astype(np.float32)
        return Result(planes(obs), rewards, terminated, truncated, info, first, lives_changed)

    def xla(self) -> tuple[Any, ...]:
        """A handle, and `recv`, `send` and `step` as functions for JAX's compiled programs."""
        from envserver_client.adapters.envpool.xla import make_functions
        from envserver_client.xla.host import new_handle

        return new_handle(self.pool._pool), *make_functions(self, self._example(), _unpack)

    def _example(self) -> Any:
        """A result that has only the right shapes and dtypes."""
        rows = self.pool.batch_size
        numbers, flags = np.zeros(rows, np.int32), np.zeros(rows, bool)
        infos = dict.fromkeys(("lives", "raw_reward", "game_over"), numbers)
        if self.pool.settings["info_ram"]:
            infos["ram"] = np.zeros((rows, 128), np.uint8)
        obs = np.zeros((rows, *self.spec.observation_space.shape), np.uint8)
        info = _info(numbers, infos, numbers)
        return self._shaped(
            Result(obs, np.zeros(rows, np.float32), flags, flags, info, flags, flags)
        )

    def render(self, env_ids: Any = None, camera_id: int | None = None) -> Any:
        ids = self.config["render_env_id"] if env_ids is None else env_ids
        pictures = np.stack(self.pool.call("render", env_ids=ids))[:, :_SCREEN_ROWS]
        return self._window.show(list(pictures)) if self._window else pictures

    def seed(self, seed: Any = None) -> None:
        warnings.warn("As in EnvPool, only the seed given to make() counts.", stacklevel=2)

    def close(self, **kwargs: Any) -> None:
        if pool := vars(self).get("pool"):  # Gymnasium 0.29 closes an env that failed to open
            pool.close()
            if self._window:
                self._window.close()
        self.closed = True

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute(self, name, "This env's `pool`")

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, kind: object, *rest: Any) -> None:
        self.pool.__exit__(kind, *rest)
        self.close()


def _unpack(action: Any, env_id: Any) -> tuple[Any, Any]:
    """EnvPool also takes both in a dict, and rounds float actions towards zero."""
    if isinstance(action, dict):
        if "action" not in action:
            raise ArgumentTypeError(f"A dict of actions needs 'action', and has {list(action)}.")
        action, env_id = action["action"], action.get("env_id") if env_id is None else env_id
    if isinstance(action, np.ndarray) and action.dtype.kind == "f":
        action = action.astype(np.int32)
    return action, env_id


def _info(ids: Any, infos: Infos, elapsed: Any) -> Infos:
    info = {
        "env_id": ids.astype(np.int32),
        "players": {"env_id": ids.astype(np.int32)},
        "lives": infos["lives"].astype(np.int32),
        "reward": infos["raw_reward"].astype(np.float32),
        "terminated": infos["game_over"].astype(np.int32),
        "elapsed_step": elapsed,
    }
    if "ram" in infos:
        info["ram"] = infos["ram"]
    return info
