"""The `reset` and `step` that a pool's `xla()` gives."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from envserver_client.errors import ArgumentError
from envserver_client.options.settings import SAME_STEP, check_seed
from envserver_client.pool.results import Infos
from envserver_client.xla.arguments import as_array, as_indices
from envserver_client.xla.host import HostFunction

_COUNTERS = "lives", "frame_number", "episode_frame_number", "raw_reward", "game_score"
_NO_SEED = -1


class PoolFunctions:
    """A compiled program needs results of one structure, so every info is there in every result."""

    def __init__(self, envs: Any) -> None:
        self._envs, self._rows, settings = envs, envs.batch_size, envs.settings
        space, rows = envs.single_observation_space, self._rows
        if not (_has_fixed_shape(space) and _has_fixed_shape(envs.single_action_space)):
            raise ArgumentError(
                "xla() needs spaces of arrays with fixed shapes, and these envs have "
                f"{space} and {envs.single_action_space}."
            )
        atari = settings["engine"] != "gymnasium"
        never = np.zeros(rows, bool)
        self._blank: Any = create_empty_array(space, rows)
        self._blank_infos: Infos = {"env_id": np.arange(rows, dtype=np.int32)}
        if atari:
            counters = (*_COUNTERS, *settings["ram_labels"])
            self._blank_infos.update(dict.fromkeys(counters, np.zeros(rows, np.int32)))
            self._blank_infos.update(game_over=never, life_lost=never, _game_score=never)
            if settings["info_ram"]:
                self._blank_infos["ram"] = np.zeros((rows, 128), np.uint8)
        self._no_endings: Infos = {}
        if settings["autoreset_mode"] == SAME_STEP:
            self._no_endings = {"final_obs": self._blank, "_final_obs": never}
            self._no_endings["final_info"] = self._blank_infos
        infos = self._infos({})
        rewards = np.zeros(rows, np.int32 if atari else np.float32)
        outcome = self._blank, rewards, never, never, infos
        self._reset = HostFunction(envs, self._reset_on_host, (self._blank, infos))
        self._step = HostFunction(envs, self._step_on_host, outcome, self._blank)

    def reset(self, handle: Any, seed: Any = None, reset_mask: Any = None) -> Any:
        count = self._envs.num_envs
        if reset_mask is not None:
            if self._rows < count:
                raise ArgumentError("A pool with a batch_size cannot be reset with a reset_mask.")
            reset_mask = as_array("reset_mask", reset_mask, (count,), "b")
        if isinstance(seed, int | np.integer) and check_seed(seed) >= 2**64:  # type: ignore[operator]
            raise ArgumentError(f"JAX cannot hold the seed {seed}. Use one below 2**64.")
        if seed is not None:
            seed = as_array("seed", seed, None, "iu")
        return self._reset(seed, reset_mask)

    def step(self, handle: Any, actions: Any) -> Any:
        space = self._envs.single_action_space
        if isinstance(space, spaces.Discrete):
            actions = as_indices("The actions", actions, (self._rows,))
        elif isinstance(space, spaces.Box):
            actions = as_array("The actions", actions, (self._rows, *space.shape), "iufb")
        return self._step(actions)

    def _reset_on_host(self, seed: Any, mask: Any) -> Any:
        envs, seed = self._envs, None if seed is None else seed.tolist()
        if isinstance(seed, list):
            if mask is not None and len(seed) == mask.sum():  # one for each env that resets
                given = iter(seed)
                seed = [next(given) if resets else _NO_SEED for resets in mask]
            seed = [None if each == _NO_SEED else each for each in seed]
        if self._rows < envs.num_envs:
            envs.async_reset(seed=seed)
            observations, *_, infos = envs.recv()
        else:
            options = None if mask is None else {"reset_mask": mask}
            observations, infos = envs.reset(seed=seed, options=options)
            if mask is not None:  # which would hide the other envs' infos
                observations, infos = envs._operations.observe(None)
        return observations, self._infos(infos)

    def _step_on_host(self, actions: Any) -> Any:
        *outcome, infos = self._envs.step(actions)
        return (*outcome, self._infos(infos))

    def _infos(self, infos: Infos) -> Infos:
        if "final_obs" not in infos:
            return {**self._fixed(infos), **self._no_endings}
        space, ended = self._envs.single_observation_space, infos["_final_obs"]
        blanks = iterate(self._envs.observation_space, self._blank)
        lasts = [
            b if last is None else last for last, b in zip(infos["final_obs"], blanks, strict=True)
        ]
        out: Any = create_empty_array(space, self._rows)
        return {
            **self._fixed(infos),
            "final_obs": concatenate(space, lasts, out),
            "_final_obs": ended,
            "final_info": self._fixed(
                {**infos["final_info"], "env_id": self._fixed(infos)["env_id"]}
            ),
        }

    def _fixed(self, infos: Infos) -> Infos:
        return {name: infos.get(name, blank) for name, blank in self._blank_infos.items()}


def _has_fixed_shape(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Dict):
        return all(map(_has_fixed_shape, space.values()))
    if isinstance(space, spaces.Tuple):
        return all(map(_has_fixed_shape, space))
    return space.shape is not None
