"""envserver and its peers, each set up to do the same work.

That work is: sticky actions at 0.25, up to 30 no-ops at a reset, four frames a step, the last two
max-pooled to 84x84 gray, stacks of four, next-step autoreset, and no clipping or life episodes.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from envserver_client.catalogue.games import find_game
from envserver_client.system.machine import usable_cores

DAEMON, IN_PROCESS = OURS = ("Daemon", "In process")
PEERS = ("EnvPool", "ale-py")
GYMNASIUM = "Gymnasium Async"
COLOUR, PORTABLE = VARIANTS = ("64 x 64 colour", "The portable path")
"""Each is an in-process pool, changed in that way."""
STICKY = 0.25


@dataclass(frozen=True)
class Setup:
    contender: str
    game: str
    num_envs: int
    overlapped: bool = False
    """Whether results are taken half of the envs at a time, while the others run."""
    address: str = ""
    engine: str = "auto"
    sb3: bool = False
    """Whether each life is an episode, with FIRE at its start and clipped rewards, as people train.

    envserver then has the profile sb3, and each peer the nearest of its own options.
    """

    threads: int | None = None
    workers: int | None = None
    keys: bool = True
    games: tuple[str, ...] = ()
    """One for each env, in place of `game`. They have all 18 actions."""

    @property
    def batch_size(self) -> int:
        return max(1, self.num_envs // 2) if self.overlapped else self.num_envs


@dataclass
class Player:
    """A vector env that has been reset, under random play."""

    envs: Any
    step: Callable[[], Any]
    """Gives the stacks of one batch."""


def open_player(setup: Setup) -> Player:
    return _OPENERS[setup.contender](setup)


def _actions(count: int, choices: int) -> Callable[[], Any]:
    return partial(next, cycle(np.random.default_rng(0).integers(choices, size=(997, count))))


def _play(envs: Any, setup: Setup, choices: int, send: Callable[[Any, Any], None]) -> Player:
    """`envs` has been given `async_reset` if the setup is overlapped, and `reset` if not."""
    actions = _actions(setup.batch_size, choices)

    def overlapped() -> Any:
        stacks, _, _, _, info = envs.recv()
        send(actions(), info["env_id"])
        return stacks

    return Player(envs, overlapped if setup.overlapped else lambda: envs.step(actions())[0])


def _envserver(setup: Setup) -> Player:
    import envserver

    options: dict[str, Any] = {
        "batch_size": setup.batch_size,
        "engine": setup.engine,
        "timeout": 600,
    }
    options["repeat_action_probability"] = STICKY
    if setup.sb3:
        options["profile"] = "sb3"
    if setup.contender == COLOUR:
        options.update(obs_type="rgb", screen_size=64)
    if setup.contender == PORTABLE:
        os.environ["ENVSERVER_PORTABLE"] = "1"  # each contender has a process of its own
    if not setup.keys:
        del os.environ["ENVSERVER_KEY"]
    games = list(setup.games) or setup.game
    options.update(num_threads=setup.threads, full_action_space=bool(setup.games))
    envs: Any
    if setup.contender == DAEMON:
        envs = envserver.connect(
            setup.address, games, setup.num_envs, num_workers=setup.workers, **options
        )
    else:
        envs = envserver.make(games, setup.num_envs, num_workers=0, **options)
    (envs.async_reset if setup.overlapped else envs.reset)(seed=0)
    return _play(envs, setup, envs.single_action_space.n, envs.send)


def _envpool(setup: Setup) -> Player:
    import envpool

    envs = envpool.make_gymnasium(
        f"{find_game(setup.game).name}-v5",
        num_envs=setup.num_envs,
        batch_size=setup.batch_size,
        num_threads=setup.threads or min(setup.num_envs, usable_cores()),
        repeat_action_probability=STICKY,
        use_fire_reset=setup.sb3,
        episodic_life=setup.sb3,
        reward_clip=setup.sb3,
    )
    (envs.async_reset if setup.overlapped else envs.reset)()
    return _play(envs, setup, envs.action_space.n, envs.send)


def _ale_py(setup: Setup) -> Player:
    from ale_py import AtariVectorEnv

    envs: Any = AtariVectorEnv(
        find_game(setup.game).rom_id,
        setup.num_envs,
        batch_size=setup.batch_size,
        num_threads=setup.threads or min(setup.num_envs, usable_cores()),
        repeat_action_probability=STICKY,
        use_fire_reset=setup.sb3,
        episodic_life=setup.sb3,
        reward_clipping=setup.sb3,
    )
    envs.reset(seed=0)
    # Its step is a send to the envs of the last result and a receive, so it overlaps by itself.
    actions = _actions(setup.batch_size, envs.single_action_space.n)
    return Player(envs, lambda: envs.step(actions())[0])


def _wrapped(game: str) -> Any:
    import ale_py
    import cv2
    import gymnasium
    from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

    cv2.setNumThreads(0)
    gymnasium.register_envs(ale_py)
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    # With gray screens from ALE itself, no colour frame is made only to be thrown away.
    env = gymnasium.make(f"ALE/{find_game(game).name}-v5", frameskip=1, obs_type="grayscale")
    return FrameStackObservation(AtariPreprocessing(env), 4)


def _gymnasium(setup: Setup) -> Player:
    from gymnasium.vector import AsyncVectorEnv

    envs: Any = AsyncVectorEnv([partial(_wrapped, setup.game)] * setup.num_envs, context="fork")
    envs.reset()
    actions = _actions(setup.num_envs, envs.single_action_space.n)
    return Player(envs, lambda: envs.step(actions())[0])


_OPENERS = {
    DAEMON: _envserver,
    IN_PROCESS: _envserver,
    COLOUR: _envserver,
    PORTABLE: _envserver,
    "EnvPool": _envpool,
    "ale-py": _ale_py,
    GYMNASIUM: _gymnasium,
}
