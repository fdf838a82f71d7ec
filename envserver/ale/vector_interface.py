"""What ale-py's vector env calls in place of its C++: a pool with the `ale` profile."""

import operator
from typing import Any

import numpy as np

from envserver.ale import arguments as a
from envserver.ale.interface import warn_of_ale_py
from envserver.ale.roms import read_rom
from envserver.atari.stick import Presses
from envserver.engines.alepy.original import Action
from envserver.engines.alepy.original import ALEVectorInterface as Original
from envserver.engines.choice import why_not_native
from envserver_client.connecting import connect_or_make
from envserver_client.errors import ArgumentError
from envserver_client.options.settings import NEXT_STEP, SAME_STEP
from envserver_client.pool.guard import guarded
from envserver_client.pool.results import Infos, Step
from envserver_client.system.machine import usable_cores
from envserver_client.vector_env import RemoteVectorEnv

COUNTERS = "lives", "frame_number", "episode_frame_number"
_DEFAULTS: dict[str, Any] = {
    "frame_skip": 4,
    "stack_num": 4,
    "img_height": 84,
    "img_width": 84,
    "grayscale": True,
    "maxpool": True,
    "noop_max": 30,
    "use_fire_reset": True,
    "episodic_life": False,
    "life_loss_info": False,
    "reward_clipping": True,
    "max_episode_steps": 108_000,
    "repeat_action_probability": 0.0,
    "full_action_space": False,
    "batch_size": 0,
    "num_threads": 0,
    "thread_affinity_offset": -1,
    "autoreset_mode": NEXT_STEP,
}
_NAMES = "rom_path", "num_envs", *_DEFAULTS
_A_DAY = 86_400  # ale-py has no timeout


class ALEVectorInterface:
    """For what a pool cannot play, it is ale-py's own that is made."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        given = {**_DEFAULTS, **dict(zip(_NAMES, args, strict=False)), **kwargs}
        if len(args) > len(_NAMES) or given.keys() != set(_NAMES):
            return Original(*args, **kwargs)  # which says what is wrong
        if given["autoreset_mode"] not in (NEXT_STEP, SAME_STEP):
            raise ValueError(f"Invalid autoreset_mode: {given['autoreset_mode']}")
        game = read_rom(path := a.read_path(given["rom_path"], "__init__"))[1]
        try:
            if (reason := why_not_native()) or game is None:
                raise ArgumentError(reason or f"the native engine does not know the ROM {path!r}")
            pool = connect_or_make(None, game.name, **_options(given))
        except (ArgumentError, TypeError) as error:
            original = Original(*args, **kwargs)
            warn_of_ale_py(str(error).rstrip("."))
            return original
        self = super().__new__(cls)
        self._open(pool, game.legal_actions if given["full_action_space"] else game.actions, given)
        return self

    def _open(self, pool: RemoteVectorEnv, actions: tuple[int, ...], given: dict[str, Any]) -> None:
        self.pool, self._guard, self._operations = pool, pool._guard, pool._operations
        self._actions, self._ids = actions, np.arange(pool.num_envs, dtype=np.int32)
        self._reports_lives: bool = given["life_loss_info"] and not given["episodic_life"]
        self._is_same_step: bool = given["autoreset_mode"] == SAME_STEP
        self._was_reset = False
        self.waits = False
        """Whether `recv` follows `send` at once, so that the caller's thread can play too."""
        self._held: Presses | None = None

    def get_action_set(self) -> list[Action]:
        return list(map(Action, self._actions))

    def get_num_envs(self) -> int:
        return self.pool.num_envs

    def get_observation_shape(self) -> Any:
        return self.pool.single_observation_space.shape

    @guarded
    def reset(self, ids: Any, seeds: Any, /) -> tuple[Any, Infos]:
        pool, operations = self.pool, self._operations
        by_env = self._read_seeds(*(list(map(_read_int, each)) for each in (ids, seeds)))
        seeds, self._held = [by_env.get(env) for env in range(pool.num_envs)], None
        if pool.batch_size < pool.num_envs:
            operations.async_reset(seeds)
            obs, *_, infos = operations.recv()
        elif len(by_env) == pool.num_envs:
            obs, infos = operations.reset(seeds)
        else:
            operations.steps.check_not_pending(np.setdiff1d(self._ids, list(by_env)))
            operations.reset(seeds, None, list(by_env))
            obs, infos = operations.observe(None)
        self._was_reset = True
        return obs, self._infos(infos)

    def _read_seeds(self, ids: list[int], seeds: list[int]) -> dict[int, int | None]:
        count = self.pool.num_envs
        if len(ids) != len(seeds):
            raise ValueError("Each env that is reset needs a seed, or -1.")
        if wrong := [env for env in ids if not 0 <= env < count]:
            raise IndexError(f"The env_id {wrong[0]} is out of range for {count} envs.")
        if len(set(ids)) < len(ids):
            raise ValueError(f"There is a duplicate env_id in {ids}.")
        if len(ids) < count and not self._was_reset:
            raise RuntimeError("The first reset() must reset every environment.")
        if len(ids) < count > self.pool.batch_size:
            raise ValueError("With batch_size < num_envs, a reset must be of every env.")
        return {env: None if seed < 0 else seed for env, seed in zip(ids, seeds, strict=True)}

    def send(self, actions: Any, strengths: Any, /) -> None:
        if not self._was_reset:
            raise RuntimeError("send() was called before reset().")
        if not len(actions) == len(strengths) == self.pool.batch_size:
            raise ValueError(f"Expected {self.pool.batch_size} actions, each with a strength.")
        presses = Presses.of(_read_actions(actions), strengths)
        held, self._held = self._held, None
        if held is not None:  # its step was interrupted
            self.pool.send(held)
        if self.waits:
            self._held = presses
        else:
            self.pool.send(presses)

    @guarded
    def recv(self) -> Step:
        held, self._held, operations = self._held, None, self._operations
        obs, rewards, terminated, truncated, infos = (
            operations.recv() if held is None else operations.step(held)
        )
        ours = self._infos(infos)
        if self._reports_lives:
            terminated, truncated = self._with_lost_lives(terminated, truncated, infos)
        if self._is_same_step and ("final_obs" in infos or terminated.any()):
            ours["final_obs"] = np.zeros_like(obs)
            for place in np.flatnonzero(infos.get("_final_obs", ())):
                ours["final_obs"][place] = infos["final_obs"][place]
        return obs, rewards.astype(np.int32), terminated, truncated, ours

    def _with_lost_lives(self, terminated: Any, truncated: Any, infos: Infos) -> tuple[Any, Any]:
        lives = infos["lives"]
        if "final_info" in infos:
            lives = np.where(infos["_final_info"], infos["final_info"]["lives"], lives)
        terminated = terminated | (infos["life_lost"] & (lives > 0))
        return terminated, truncated & ~terminated

    def _infos(self, infos: Infos) -> Infos:
        ours = {"env_id": infos.get("env_id", self._ids).astype(np.int32)}
        for name in COUNTERS:
            ours[name] = infos[name].astype(np.int32)
        return ours


def _read_actions(actions: Any) -> Any:
    """The pool refuses what is out of range, if the 32 bits of a press do not hide it."""
    return np.maximum(np.minimum(actions, 2**31 - 1), -1)


def _read_int(value: Any) -> int:
    if not -(2**31) <= (number := operator.index(value)) < 2**31:
        raise a.refusal("reset", f"integers of 32 bits, which {number} is not")
    return number


def _options(given: dict[str, Any]) -> dict[str, Any]:
    same = "num_envs", "frame_skip", "noop_max", "episodic_life", "repeat_action_probability"
    if given["max_episode_steps"] < 1:
        raise ArgumentError("max_num_frames_per_episode is below 1")
    count = given["num_envs"]
    return {
        **{name: given[name] for name in (*same, "full_action_space", "autoreset_mode")},
        "profile": "ale",
        "engine": "native",
        "frame_stack": given["stack_num"],
        "screen_size": (given["img_width"], given["img_height"]),
        "obs_type": "grayscale" if given["grayscale"] else "rgb",
        "pooling": "max" if given["maxpool"] else "none",
        "fire_reset": given["use_fire_reset"],
        "clip_rewards": given["reward_clipping"],
        "max_episode_frames": given["max_episode_steps"],
        "batch_size": given["batch_size"] if given["batch_size"] > 0 else count,
        "num_workers": 0,
        "num_threads": min(given["num_threads"], usable_cores())
        if given["num_threads"] > 0
        else None,
        "timeout": _A_DAY,
    }
