"""An adapter's call, like a pool's, happens wholly or not at all, and cannot be entered twice."""

from contextlib import ExitStack

import numpy as np
import pytest

from envserver_client.adapters import envpool
from envserver_client.adapters.cleanrl import make_atari_envs
from envserver_client.adapters.tianshou import make_async_envs
from tests.client.orders import Orders, drain

N, GAME = 2, "BreakoutNoFrameskip-v4"
ACTIONS = np.ones(N, np.int64)
SHORT = {"max_episode_frames": 60, "noop_max": 1}
"""The first step from the start ends every game."""


def timeless(value):
    if isinstance(value, dict):
        return {name: timeless(each) for name, each in value.items() if name != "t"}
    if hasattr(value, "numpy"):
        return value.numpy()
    nested = isinstance(value, list | tuple) or getattr(value, "dtype", None) == np.dtype(object)
    return list(map(timeless, value)) if nested else value


def open_sb3(**options):
    from envserver_client.adapters.sb3 import make_atari_vec_env

    return make_atari_vec_env(GAME, N, 0, **SHORT, **options)


def open_torch(**options):
    from envserver_client.adapters.torch import TorchVectorEnv

    return TorchVectorEnv(open_envpool("gymnasium")(**options))


def open_envpool(flavour):
    return lambda **options: envpool.make("Breakout-v5", flavour, **envpool_config(options))


def envpool_config(options):
    return {"num_envs": N, "max_episode_steps": 13, **options}


ADAPTERS = [
    pytest.param(lambda **options: make_atari_envs(GAME, N, **SHORT, **options), id="cleanrl"),
    pytest.param(open_envpool("gymnasium"), id="gymnasium"),
    pytest.param(open_envpool("gym"), id="gym", marks=pytest.mark.heavy),
    pytest.param(open_envpool("dm"), id="dm", marks=pytest.mark.heavy),
    pytest.param(lambda **o: make_async_envs("Breakout-v5", **envpool_config(o)), id="tianshou"),
    pytest.param(open_sb3, id="sb3", marks=pytest.mark.heavy),
    pytest.param(open_torch, id="torch", marks=pytest.mark.heavy),
]


def pool_of(envs):
    return getattr(envs, "pool", None) or envs.env.pool


def start_of_a_last_step(envs):
    envs.reset()
    for _ in range(20):
        start = pool_of(envs).snapshot()
        if np.any(pool_of(envs).step(ACTIONS)[3]):
            return start
    raise AssertionError("no game was cut short")


@pytest.mark.parametrize("open_adapter", ADAPTERS)
def test_ctrl_c_or_a_handler_at_any_point(place, open_adapter):
    with ExitStack() as stack:
        envs, calm = (open_adapter(**place.options()) for _ in range(2))
        for each in (envs, calm):
            stack.callback(each.close)
        start, _ = map(start_of_a_last_step, (calm, envs))
        sb3, games_before = hasattr(envs, "env_method"), {}

        def games(e):
            return list(map(len, e.get_attr("episode_returns"))) if sb3 else 0

        def send(e):
            return (e.step_async if sb3 else e.send)(ACTIONS)

        def receive(e):
            return timeless(e.step_wait() if sb3 else e.recv())

        def step(e):
            return timeless(e.step(ACTIONS))

        def reset(e):
            return timeless(e.reset())

        def begin(e):
            pool_of(e).restore(start)
            games_before[id(e)] = games(e)

        def probe(e):
            seen = drain(lambda: receive(e)), step(e), pool_of(e).snapshot()._states
            return seen, np.subtract(games(e), games_before[id(e)])

        def snapshot(e):
            return pool_of(e).snapshot()._states

        orders, rng = Orders(envs, calm, begin, probe), np.random.default_rng(0)
        for call, unreturned in ((step, send), (reset, None)):
            count = orders.count_points(call)
            points = [0, *rng.integers(count, size=6), *rng.integers(count * 0.8, count, size=6)]
            assert orders.check_ctrl_c(call, points, unreturned) == 2
            assert orders.check_handler(call, step, points[::3]) > 0
            orders.check_handler(call, snapshot, points[::4], may_refuse=False)
