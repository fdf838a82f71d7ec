"""What EnvPool's three flavours share: all but the shape of a result."""

import warnings
from contextlib import closing, nullcontext, suppress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from envserver_client import table as t
from envserver_client.adapters.envpool.config import read_config, read_seeds
from envserver_client.adapters.envpool.spec import EnvSpec
from envserver_client.adapters.forms import open_atari, planes, table_of, unstarted
from envserver_client.catalogue.games import find_game
from envserver_client.errors import ArgumentTypeError, CallOrderError
from envserver_client.frames.deltas import Bytes
from envserver_client.options.arguments import read_env_ids
from envserver_client.options.keywords import no_attribute
from envserver_client.pool.guard import guarded
from envserver_client.pool.results import Infos
from envserver_client.table import Flags, Ints
from envserver_client.window import Window, require_pygame

_SCREEN_ROWS = 210  # EnvPool keeps no more of a taller screen
_Self = TypeVar("_Self", bound="EnvPool")


class Result(NamedTuple):
    obs: Bytes
    reward: Any
    terminated: Flags
    truncated: Flags
    info: Infos


class EnvPool:
    def __init__(self, task_id: str, config: dict[str, Any]) -> None:
        self.config, options = read_config(config)
        self._seeds = read_seeds(self.config)
        """For envs that have never started. One that was loaded has its own random streams."""
        self._next_seeds: list[int | None] | None = None
        if windowed := self.config["render_mode"] == "human":
            require_pygame()
        self.pool = pool = open_atari(task_id, **options)
        self._guard, self._operations = pool._guard, pool._operations
        self._window = Window(pool._pool) if windowed else None
        self.num_envs = count = pool.num_envs
        self.all_env_ids = np.arange(count, dtype=np.int32)
        self.is_async, self.is_vector_env = pool.batch_size < count, True
        self.render_mode = self.config["render_mode"]
        actions: Any = pool.single_action_space
        if isinstance(game := pool.settings["game"], str):
            self.config["task"] = find_game(game).rom_id
        self.spec: Any = EnvSpec(task_id, dict(self.config), int(actions.n))

    def _shaped(self, result: Result) -> Any:
        raise NotImplementedError

    def __len__(self) -> int:
        return self.pool.num_envs

    def __repr__(self) -> str:
        return type(self).__name__ + repr(self.spec).removeprefix(type(self.spec).__name__)

    __str__ = __repr__

    def _start_anew(self, seed: Any) -> None:
        """For `evaluate`: give the next reset this seed, if any. Every reset starts new games."""
        if seed is not None:
            self._next_seeds = read_seeds({**self.config, "seed": seed, "env_seed": []})

    def _take_seeds(self) -> list[int | None]:
        given, self._next_seeds = self._next_seeds, None
        pairs = zip(self._seeds, unstarted(self.pool).tolist(), strict=True)
        return given or [seed if is_new else None for seed, is_new in pairs]

    @guarded
    def async_reset(self) -> None:
        self._operations.async_reset(seed=self._take_seeds())

    def _reset(self, env_id: Any) -> Result:
        """New games, whatever the batch size, and only their rows."""
        ids = read_env_ids(env_id, len(self))
        obs, infos = self._operations.reset(seed=self._take_seeds(), env_ids=ids)
        never = np.zeros((2, len(obs)), bool)
        return self._result(obs, np.zeros(len(obs)), never[0], never[1], infos)

    def _before_step(self, ids: Ints | None) -> None:
        """For a flavour whose results depend on what the envs were before."""

    @guarded
    def send(self, action: Any, env_id: Any = None) -> None:
        """Start a step. Envs that have never started are reset instead."""
        self._send(action, env_id)

    def _send(self, action: Any, env_id: Any) -> None:
        action, env_id = _unpack(action, env_id)
        ids = read_env_ids(env_id, len(self))
        self._before_step(ids)
        try:
            self._operations.send(
                action, self.all_env_ids if ids is None and self.is_async else ids
            )
            return
        except CallOrderError:
            if not unstarted(self.pool)[t.select(ids)].all():
                raise
        self._operations.async_reset(seed=self._take_seeds(), env_ids=ids)

    @guarded
    def recv(self) -> Any:
        return self._receive()

    def _receive(self) -> Any:
        return self._shaped(self._result(*self._operations.recv()))

    @guarded
    def step(self, action: Any, env_id: Any = None) -> Any:
        action, env_id = _unpack(action, env_id)
        if env_id is None and not self.is_async:
            with suppress(CallOrderError):  # a result is waiting, or the envs have never started
                self._before_step(None)
                return self._shaped(self._result(*self._operations.step(action)))
        self._send(action, env_id)
        return self._receive()

    def _result(
        self, obs: Bytes, rewards: Any, terminated: Flags, truncated: Flags, infos: Infos
    ) -> Result:
        ids = infos.get("env_id", self.all_env_ids)
        info = _info(ids, infos, table_of(self.pool)[t.GAME_STEPS, ids].astype(np.int32))
        return Result(planes(obs), rewards.astype(np.float32), terminated, truncated, info)

    def xla(self) -> tuple[Any, ...]:
        """A handle, and `recv`, `send` and `step` as functions for JAX's compiled programs."""
        from envserver_client.adapters.envpool.xla import make_functions
        from envserver_client.xla.host import new_handle

        example = self._example()
        functions = make_functions(self, self._shaped(example), example.obs, _unpack)
        return new_handle(self.pool._pool), *functions

    def _example(self) -> Result:
        """A result that has only the right shapes and dtypes."""
        rows = self.pool.batch_size
        numbers, flags = np.zeros(rows, np.int32), np.zeros(rows, bool)
        infos = dict.fromkeys(("lives", "raw_reward", "game_over"), numbers)
        if self.pool.settings["info_ram"]:
            infos["ram"] = np.zeros((rows, 128), np.uint8)
        obs = np.zeros((rows, *self.spec.observation_space.shape), np.uint8)
        info = _info(numbers, infos, numbers)
        return Result(obs, np.zeros(rows, np.float32), flags, flags, info)

    def render(self, env_ids: Any = None, camera_id: int | None = None) -> Any:
        ids = self.config["render_env_id"] if env_ids is None else env_ids
        pictures = np.stack(self.pool.call("render", env_ids=ids))[:, :_SCREEN_ROWS]
        return self._window.show(list(pictures)) if self._window else pictures

    def seed(self, seed: Any = None) -> None:
        warnings.warn("As in EnvPool, only the seed given to make() counts.", stacklevel=2)

    def close(self, **kwargs: Any) -> None:
        self.closed = True
        if pool := vars(self).get("pool"):  # Gymnasium 0.29 closes an env that failed to open
            with closing(self._window) if self._window else nullcontext():
                pool.close()

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute(self, name, "This env's `pool`")

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _unpack(action: Any, env_id: Any) -> tuple[Any, Any]:
    """EnvPool also takes both in a dict, takes bools, and rounds float actions towards zero."""
    if isinstance(action, dict):
        if "action" not in action:
            raise ArgumentTypeError(f"A dict of actions needs 'action', and has {list(action)}.")
        action, env_id = action["action"], action.get("env_id") if env_id is None else env_id
    if isinstance(action, np.ndarray) and action.dtype.kind in "fb":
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
