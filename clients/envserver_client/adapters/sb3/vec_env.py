"""A same-step pool as SB3's `VecEnv`, which reports as if each env were inside a `Monitor`."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import Space, Wrapper
from stable_baselines3.common import atari_wrappers as wrappers
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from envserver_client.adapters.forms import planes, split, unstarted
from envserver_client.adapters.sb3.monitor import LISTS, Monitors
from envserver_client.frames.deltas import Bytes
from envserver_client.options.arguments import read_seeds
from envserver_client.options.keywords import no_attribute
from envserver_client.options.settings import ResetRule
from envserver_client.pool.guard import guarded
from envserver_client.pool.results import Step
from envserver_client.protocol.spaces import make_box
from envserver_client.vector_env import RemoteVectorEnv

_MONITOR_METHODS = {
    "get_episode_rewards": "episode_returns",
    "get_episode_lengths": "episode_lengths",
    "get_episode_times": "episode_times",
    "get_total_steps": "total_steps",
}
_METHODS = (*_MONITOR_METHODS, "get_action_meanings", "render", "clone_state", "restore_state")


class _PoolVecEnv(VecEnv):
    def __init__(
        self, pool: RemoteVectorEnv, monitors: Monitors, rewards: type, space: Space[Any]
    ) -> None:
        self.pool, self._monitors, self._rewards = pool, monitors, rewards
        self._guard, self._operations = pool._guard, pool._operations
        self._anew = False
        super().__init__(pool.num_envs, space, pool.single_action_space)

    def _arranged(self, observations: Bytes) -> Bytes:
        return observations

    def _note_ending(self, env: int, info: dict[str, Any]) -> None:
        raise NotImplementedError

    def _wrapper_classes(self, env: int) -> list[type]:
        raise NotImplementedError

    def _steps(self) -> int:
        """It tells the latest step from any other, even from one that a load has led to again."""
        return self.pool._pool.stats().steps

    def _reset_pool(self) -> Any:
        """Reset the envs, with `_note_reset` as part of it, and return the observations."""
        raise NotImplementedError

    def _note_reset(self, mask: Any = None) -> None:
        self.reset_infos = split(self._operations.results.observe(None, mask)[1], self.num_envs)
        self._anew = False
        self._reset_seeds()
        self._reset_options()  # ALE takes none

    @guarded
    def reset(self) -> Bytes:
        return self._arranged(self._reset_pool())

    def _start_anew(self, seed: Any) -> None:
        """For `evaluate`: the next reset starts new games, with this seed if there is one."""
        if seed is not None:
            self._seeds = read_seeds(seed, self.num_envs, None)
        self._anew = True

    def step_async(self, actions: Any) -> None:
        self.pool.send(actions)

    @guarded
    def step_wait(self) -> VecEnvStepReturn:
        return self._restyled(self._operations.recv())

    @guarded
    def step(self, actions: Any) -> VecEnvStepReturn:
        return self._restyled(self._operations.step(actions))

    def _restyled(self, step: Step) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, batched = step
        dones, infos = terminated | truncated, split(batched, self.num_envs)
        if "final_info" in batched:
            lasts = split(batched["final_info"], self.num_envs)
            for env in np.flatnonzero(dones).tolist():
                self.reset_infos[env], infos[env] = infos[env], lasts[env]
                last = batched["final_obs"][env]
                infos[env]["terminal_observation"] = self._arranged(last[None])[0]
                self._note_ending(env, infos[env])
        for info, cut in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = cut
        return self._arranged(observations), rewards.astype(self._rewards), dones, infos

    def close(self) -> None:
        with closing(self._monitors):
            self.pool.close()

    def get_images(self) -> Sequence[Bytes | None]:
        return list(self.pool.call("render"))

    def _ids(self, indices: VecEnvIndices) -> list[int]:
        """As in a list, -1 is the last env."""
        given = [indices] if isinstance(indices, np.integer) else self._get_indices(indices)
        return [range(self.num_envs)[env] for env in given]

    def _call(self, name: str, ids: list[int], *args: Any, **kwargs: Any) -> list[Any]:
        distinct = sorted(set(ids))
        results = self.pool.call(name, *args, env_ids=distinct, **kwargs)
        return [results[distinct.index(env)] for env in ids]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name in _METHODS:
            return [partial(self._method_of, env, attr_name) for env in self._ids(indices)]
        return self._call(attr_name, self._ids(indices))

    def _method_of(self, env: int, name: str, *args: Any, **kwargs: Any) -> Any:
        return self.env_method(name, *args, indices=env, **kwargs)[0]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        ids = sorted(set(self._ids(indices)))
        self.pool.set_attr(attr_name, [value] * len(ids), ids)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name in _MONITOR_METHODS:
            return self.get_attr(_MONITOR_METHODS[method_name], indices)
        return self._call(method_name, self._ids(indices), *args, **kwargs)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """`evaluate_policy` asks about `Monitor`, and then reports the scores of whole games."""
        return [
            any(issubclass(each, wrapper_class) for each in self._wrapper_classes(env))
            for env in self._ids(indices)
        ]

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute(self, name, "This env's `pool`")


class AtariVecEnv(_PoolVecEnv):
    """Over a pool with the profile `sb3` or `sb3_v5`."""

    def __init__(
        self, pool: RemoteVectorEnv, monitors: Monitors, rewards: type, channels_first: bool
    ) -> None:
        self._channels_first = channels_first
        skips_in_ale = pool.settings["profile"] == "sb3_v5"
        self._env_frames: int = pool.settings["frame_skip"] if skips_in_ale else 1
        """What the pool's lengths count for each step of the env that a `Monitor` would wrap."""
        self._was_reset = False
        self._results_seen = 0
        """The pool's count of results at the latest step. A load adds to it."""
        self._first_seeds: object = None
        """The first list that `seed` made, which is only for envs that have never started."""
        blank = np.zeros((1, *(pool.single_observation_space.shape or ())), np.uint8)
        space = make_box(0, 255, self._arranged(blank).shape[1:], np.uint8)
        super().__init__(pool, monitors, rewards, space)

    def _arranged(self, observations: Bytes) -> Bytes:
        """Stacks with their frames joined along one channel axis, as `VecFrameStack` has them."""
        if observations.ndim == 3:  # RAM
            return observations.reshape(len(observations), -1)
        stacks: Bytes = planes(observations)
        if self._channels_first:
            return stacks
        # A view would do, but PyTorch picks its convolution by strides, and they round unalike.
        return np.stack(list(stacks.swapaxes(0, 1)), axis=-1)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        seeds = super().seed(seed)
        self._first_seeds = self._first_seeds or seeds
        return seeds

    def _reset_pool(self) -> Any:
        """The first reset of envs that were loaded moves nothing: `learn` insists on making one."""
        new = unstarted(self.pool)
        loaded = not self._was_reset and self._operations.results.count != self._results_seen
        seeds, mask, key = self._seeds, None, object()
        if loaded and not self._anew:
            mask = new
        elif seeds is self._first_seeds:
            seeds = [seed if is_new else None for seed, is_new in zip(seeds, new, strict=True)]

        def note_reset() -> None:
            self._was_reset = True
            self._note_reset(mask)
            chosen = range(self.num_envs) if mask is None else np.flatnonzero(mask).tolist()
            self._note_games_in_reset(chosen, key)

        options = None if mask is None else {"reset_mask": mask}
        rule = ResetRule.NEW_GAME if self._anew else ResetRule.AS_WRAPPERS
        return self._operations.reset(seeds, options, None, rule, note_reset)[0]

    def _restyled(self, step: Step) -> VecEnvStepReturn:
        self._results_seen = self._operations.results.count
        return super()._restyled(step)

    def _note_ending(self, env: int, info: dict[str, Any]) -> None:
        if "game_score" in info:
            length = self._operations.call("last_game_frames", env_ids=env)[0] // self._env_frames
            self._monitors.note_game(env, self._steps(), float(info["game_score"]), length, info)
        before, after = (
            each["frame_number"] - each["episode_frame_number"]
            for each in (info, self.reset_infos[env])
        )
        if before != after:  # a new game has begun
            self._note_games_in_reset([env], self._steps())

    def _note_games_in_reset(self, ids: Sequence[int], key: object) -> None:
        """`Monitor` counts these, though no step reports them."""
        listed = self._operations.call("games_in_reset", env_ids=ids)
        for env, games in zip(ids, listed, strict=True):
            for place, (score, frames) in enumerate(games):
                info, length = dict(self.reset_infos[env]), frames // self._env_frames
                self._monitors.note_game(env, (key, place), float(score), length, info)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        if attr_name in LISTS:
            self.pool.lives()  # any call finishes one that was interrupted
            return [self._monitors.listed(attr_name, env) for env in self._ids(indices)]
        if attr_name == "total_steps":
            return [each // self._env_frames for each in self.get_attr("frames_played", indices)]
        return super().get_attr(attr_name, indices)

    def _wrapper_classes(self, env: int) -> list[type]:
        settings, own = self.pool.settings, partial(self.pool.get_attr, env_ids=env)
        present: dict[type[Wrapper[Any, Any, Any, Any]], object] = {
            wrappers.NoopResetEnv: settings["noop_max"],
            wrappers.MaxAndSkipEnv: settings["frame_skip"] > self._env_frames,
            wrappers.EpisodicLifeEnv: own("episodic_life")[0],
            wrappers.FireResetEnv: settings["fire_reset"]
            and "FIRE" in own("get_action_meanings")[0],
            wrappers.ClipRewardEnv: own("clip_rewards")[0],
        }
        always = Monitor, wrappers.AtariWrapper, wrappers.WarpFrame
        return [*always, *(kind for kind, there in present.items() if there)]


class WrappedVecEnv(_PoolVecEnv):
    """Over a pool whose envs are in SB3's own `Monitor` and `AtariWrapper`."""

    def __init__(self, pool: RemoteVectorEnv, monitors: Monitors, rewards: type) -> None:
        super().__init__(pool, monitors, rewards, pool.single_observation_space)

    def _reset_pool(self) -> Any:
        names = self._operations.call("wrapper_names", env_ids=0)[0] if self._anew else ()
        if wrappers.EpisodicLifeEnv.__name__ in names:
            self._operations.set_attr("was_real_done", True)
        return self._operations.reset(self._seeds, then=self._note_reset)[0]

    def _note_ending(self, env: int, info: dict[str, Any]) -> None:
        if "episode" in info:
            score, length = info["episode"]["r"], info["episode"]["l"]
            self._monitors.note_game(env, self._steps(), score, length, info)

    def _wrapper_classes(self, env: int) -> list[type]:
        names = self.pool.get_attr("wrapper_names", env)[0]
        return [Monitor, *(getattr(wrappers, name) for name in names if hasattr(wrappers, name))]
