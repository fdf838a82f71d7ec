"""Stable-Baselines3's `make_atari_env` and `VecFrameStack`, as one `VecEnv`."""

import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.monitor import Monitor, ResultsWriter
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from envserver_client.adapters.forms import planes, split
from envserver_client.connecting import Addresses, connect_or_make
from envserver_client.protocol.deltas import Bytes
from envserver_client.protocol.errors import ArgumentError, ArgumentTypeError, nearest
from envserver_client.protocol.settings import SAME_STEP, check_seed, flag
from envserver_client.vector_env import RemoteVectorEnv

__all__ = ["make_atari_vec_env"]

# Our name for each keyword of `AtariWrapper`, and of ale-py's env.
_WRAPPER_KEYWORDS = {
    "noop_max": "noop_max",
    "frame_skip": "frame_skip",
    "screen_size": "screen_size",
    "terminal_on_life_loss": "episodic_life",
    "clip_reward": "clip_rewards",
}
_ENV_KEYWORDS = {
    "repeat_action_probability": "repeat_action_probability",
    "full_action_space": "full_action_space",
    "mode": "mode",
    "difficulty": "difficulty",
    "render_mode": "render_mode",
    "max_num_frames_per_episode": "max_episode_frames",
}


class AtariVecEnv(VecEnv):
    """A same-step pool that reports as if each env were inside a `Monitor`."""

    def __init__(self, pool: RemoteVectorEnv, channels_first: bool) -> None:
        self.pool, self._channels_first = pool, channels_first
        self._start = time.time()
        self._logs: list[ResultsWriter] = []
        blank = np.zeros((1, *(pool.single_observation_space.shape or ())), np.uint8)
        space = spaces.Box(0, 255, self._arranged(blank).shape[1:], np.uint8)
        super().__init__(pool.num_envs, space, pool.single_action_space)

    def log_games(self, folder: str | os.PathLike[str], env_id: str) -> None:
        """Write each env's games to a file, as `Monitor` does."""
        header: dict[str, float | str] = {"t_start": self._start, "env_id": env_id}
        for env in range(self.num_envs):
            self._logs.append(ResultsWriter(os.path.join(folder, str(env)), header))

    def _arranged(self, stacks: Bytes) -> Bytes:
        """Stacks with their frames joined along one channel axis, as `VecFrameStack` has them."""
        if stacks.ndim == 3:  # RAM
            return stacks.reshape(len(stacks), -1)
        stacks = planes(stacks)
        if self._channels_first:
            return stacks
        # A view would do, but PyTorch picks its convolution by strides, and they round unalike.
        return np.stack(list(stacks.swapaxes(0, 1)), axis=-1)

    def reset(self) -> Bytes:
        stacks, infos = self.pool.reset(seed=self._seeds)
        self.reset_infos = split(infos, self.num_envs)
        self._reset_seeds()
        self._reset_options()  # ALE takes none
        return self._arranged(stacks)

    def step_async(self, actions: Any) -> None:
        self.pool.send(actions)

    def step_wait(self) -> VecEnvStepReturn:
        stacks, rewards, terminated, truncated, batched = self.pool.recv()
        dones, infos = terminated | truncated, split(batched, self.num_envs)
        if "final_info" in batched:
            lasts = split(batched["final_info"], self.num_envs)
            for env in np.flatnonzero(dones).tolist():
                self.reset_infos[env], infos[env] = infos[env], lasts[env]
                self._note_ending(env, infos[env], batched["final_obs"][env])
        for info, cut in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = cut
        return self._arranged(stacks), rewards.astype(np.float32), dones, infos

    def _note_ending(self, env: int, info: dict[str, Any], stack: Bytes) -> None:
        info["terminal_observation"] = self._arranged(stack[None])[0]
        if "game_score" in info:
            info["episode"] = {
                "r": float(info["game_score"]),
                "l": self.pool.get_attr("last_game_frames", env)[0],
                "t": round(time.time() - self._start, 6),
            }
            if self._logs:
                self._logs[env].write_row(info["episode"])

    def close(self) -> None:
        self.pool.close()
        for log in self._logs:
            log.close()

    def get_images(self) -> Sequence[Bytes | None]:
        return list(self.pool.render())

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self.env_method(attr_name, indices=indices)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if ids := list(self._get_indices(indices)):
            self.pool.set_attr(attr_name, [value] * len(ids), ids)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        ids = list(self._get_indices(indices))
        return list(self.pool.call(method_name, *args, env_ids=ids, **kwargs)) if ids else []

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """`evaluate_policy` asks about `Monitor`, and then reports the scores of whole games."""
        return [wrapper_class in (Monitor, AtariWrapper) for _ in self._get_indices(indices)]


def make_atari_vec_env(
    env_id: str,
    n_envs: int = 1,
    seed: int | None = None,
    address: Addresses = None,
    *,
    monitor_dir: str | os.PathLike[str] | None = None,
    wrapper_kwargs: Mapping[str, Any] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    channels_first: bool = False,
    **options: Any,
) -> AtariVecEnv:
    """Stands in for `VecFrameStack(make_atari_env(env_id, n_envs, seed, ...), 4)`.

    The three keywords that `make_atari_env` also has mean the same here. `channels_first` saves a
    copy of each observation. The other options are those of `connect`.
    """
    if fixed := sorted({"autoreset_mode", "batch_size"} & set(options)):
        raise ArgumentError(f"A VecEnv steps all envs and resets at once: drop {fixed[0]}.")
    seed, channels_first = check_seed(seed), flag("channels_first", channels_first)
    options = {
        "profile": "sb3",
        "autoreset_mode": SAME_STEP,
        **_translated(dict(wrapper_kwargs or {}), dict(env_kwargs or {})),
        **options,
    }
    envs = AtariVecEnv(connect_or_make(address, env_id, n_envs, **options), channels_first)
    if monitor_dir is not None:
        envs.log_games(monitor_dir, str(env_id))
    envs.action_space.seed(seed)
    envs.seed(seed)
    return envs


def _translated(wrapper_kwargs: dict[str, Any], env_kwargs: dict[str, Any]) -> dict[str, Any]:
    if wrapper_kwargs.pop("action_repeat_probability", 0):
        raise ArgumentError(
            "SB3's own sticky wrapper is not offered. repeat_action_probability gives ALE's sticky "
            "actions, which follow the same law with other random numbers."
        )
    if env_kwargs.pop("frameskip", 1) != 1:
        raise ArgumentError("frameskip must be 1 in env_kwargs: frame_skip is the only skip.")
    options = {}
    for where, given, names in (
        ("wrapper_kwargs", wrapper_kwargs, _WRAPPER_KEYWORDS),
        ("env_kwargs", env_kwargs, _ENV_KEYWORDS),
    ):
        for name, value in given.items():
            if name not in names:
                raise ArgumentTypeError(f"{where} cannot have {name!r}.{nearest(name, names)}")
            options[names[name]] = value
    return options
