"""What CleanRL's Atari scripts build with `SyncVectorEnv`, down to Gymnasium 0.29's infos."""

import time
from typing import Any

import numpy as np
from typing_extensions import Unpack

from envserver_client import table as t
from envserver_client.adapters.forms import open_atari, split, table_of
from envserver_client.adapters.ids import own_skip, pool_id, sets_the_pace
from envserver_client.connecting import Addresses
from envserver_client.errors import ArgumentError
from envserver_client.options.declared import AtariOptions, explains
from envserver_client.options.settings import ResetRule, check_seed
from envserver_client.pool.guard import guarded
from envserver_client.pool.results import Infos, Step
from envserver_client.vector_base import VectorEnv
from envserver_client.vector_env import RemoteVectorEnv

__all__ = ["make_atari_envs"]

_OWN = {"reset", "reset_wait", "step", "recv", "step_wait", "_restyled", "_start_anew"}


class CleanRLEnvs(VectorEnv):
    """A same-step pool with `final_observation`, and a dict for each env in `final_info`.

    Everything but `reset` and the infos of a step is the pool's own.
    """

    def __init__(self, pool: RemoteVectorEnv) -> None:
        self.pool, self._guard = pool, pool._guard
        self._starts = np.full(pool.num_envs, time.perf_counter())
        self._anew, self._next_seed = False, None

    def __getattribute__(self, name: str) -> Any:
        """`__getattr__` would miss the members that Gymnasium's base class has."""
        own = name in _OWN or name.startswith("__") or name in vars(self)
        return super().__getattribute__(name) if own else getattr(vars(self).get("pool"), name)

    def __del__(self) -> None:
        """The pool closes itself once nobody has it."""

    def _start_anew(self, seed: Any) -> None:
        """For `evaluate`: the next reset starts new games, with this seed if there is one."""
        self._anew, self._next_seed = True, seed

    @guarded
    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None, env_ids: Any = None
    ) -> tuple[Any, Infos]:
        """As in CleanRL, a game with life episodes goes on, and its seed is then ignored."""
        anew, next_seed, self._anew, self._next_seed = self._anew, self._next_seed, False, None
        rule = ResetRule.NEW_GAME if anew else ResetRule.AS_WRAPPERS
        seed = next_seed if seed is None else seed
        result = self.pool._operations.reset(seed, options, env_ids, rule)
        self._starts[table_of(self.pool)[t.GAME_STEPS] == 0] = time.perf_counter()
        return result

    @guarded
    def step(self, actions: Any, env_ids: Any = None, *, out: Any = None) -> Step:
        return self._restyled(self.pool._operations.step(actions, env_ids, out))

    @guarded
    def recv(self, *, out: Any = None) -> Step:
        return self._restyled(self.pool._operations.recv(out))

    def _restyled(self, step: Step) -> Step:
        infos = step[4]
        if "final_obs" not in infos:
            return step
        infos["final_observation"] = infos.pop("final_obs")
        infos["_final_observation"] = ended = infos.pop("_final_obs")
        lasts = split(infos["final_info"], len(ended))
        infos["final_info"] = np.full(len(ended), None)
        for place in np.flatnonzero(ended).tolist():
            infos["final_info"][place] = last = lasts[place]
            if "game_score" in last:
                env = int(infos["env_id"][place]) if "env_id" in infos else place
                frames = self.pool._operations.call("last_game_frames", env_ids=env)
                now = time.perf_counter()
                last["episode"] = {
                    "r": np.array([last["game_score"]], np.float32),
                    "l": np.array(frames, np.int32),
                    "t": np.array([now - self._starts[env]], np.float32),
                }
                self._starts[env] = now
        return step

    def __enter__(self) -> "CleanRLEnvs":
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.close()


@explains(AtariOptions)
def make_atari_envs(
    env_id: str,
    num_envs: int,
    seed: int | None = None,
    address: Addresses = None,
    **options: Unpack[AtariOptions],
) -> CleanRLEnvs:
    """Stands in for `gym.vector.SyncVectorEnv([make_env(env_id, ...), ...])`.

    As in CleanRL, `seed` is for sampling from the action space, and `reset(seed=)` seeds the games.
    """
    if "autoreset_mode" in options:
        raise ArgumentError("Gymnasium 0.29 always resets in the same step: drop autoreset_mode.")
    seed = check_seed(seed)
    options = {"profile": "cleanrl", "autoreset_mode": "SameStep", **options}
    if not sets_the_pace(options):
        options["env_frame_skip"] = own_skip(env_id)
    pool = open_atari(pool_id(env_id), address=address, num_envs=num_envs, **options)
    pool.single_action_space.seed(seed)
    return CleanRLEnvs(pool)
