"""TorchRL and Tianshou collect from both kinds of pool."""

import numpy as np
import pytest

from envserver_client.adapters import envpool
from envserver_client.adapters.tianshou import make_async_envs

pytestmark = pytest.mark.heavy


@pytest.fixture(autouse=True)
def _no_jit(monkeypatch):
    """Compiling Tianshou's buffers would take longer than all of these tests."""
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")


@pytest.mark.parametrize("mode", ["Disabled", "SameStep"])
def test_torchrl_collects_from_the_bare_env(connect, open_pool, mode):
    import torch
    from torchrl.collectors import Collector
    from torchrl.envs import EndOfLifeTransform, GymWrapper, TransformedEnv

    options = {"max_episode_frames": 200, "fire_reset": True}
    pool = open_pool("Breakout", 2, autoreset_mode=mode, shards=2, **options)
    env = TransformedEnv(
        GymWrapper(pool, categorical_action_encoding=True),
        EndOfLifeTransform(eol_attribute="unwrapped.lives"),
    )
    torch.manual_seed(0)
    env.set_seed(3)
    (batch,) = Collector(env, None, frames_per_batch=140, total_frames=140)
    assert batch.shape == (2, 70)

    twin = connect("Breakout", 2, autoreset_mode="SameStep", **options)
    twin.reset(seed=3)
    obs, _ = twin.reset()
    for step in batch.unbind(1):
        after = step["next"]
        assert np.array_equal(step["observation"], obs)
        obs, rewards, terminated, truncated, info = twin.step(step["action"].numpy())
        assert np.array_equal(after["reward"][:, 0], rewards)
        assert np.array_equal(after["truncated"][:, 0], truncated)
        for env, ended in enumerate(terminated | truncated):
            assert np.array_equal(
                after["observation"][env], (info["final_obs"] if ended else obs)[env]
            )
    assert batch["next", "truncated"].sum() == 2
    assert batch["next", "end-of-life"].sum() > 2


def tianshou_parts(envs):
    from tianshou.algorithm.algorithm_base import RandomActionPolicy
    from tianshou.data import Batch, VectorReplayBuffer

    class Policy(RandomActionPolicy):
        def forward(self, batch, state=None, **kwargs):
            """On any env, `AsyncCollector` fails unless the policy has a hidden state."""
            actions = super().forward(batch, state).act
            return Batch(act=actions, state=np.zeros((len(actions), 1)))

    envs.action_space.seed(0)
    return Policy(envs.action_space), envs, VectorReplayBuffer(300, len(envs))


def test_tianshou_collects_steps_and_episodes(place):
    pytest.importorskip("tianshou", reason="Tianshou needs Python 3.11")
    from tianshou.data import Collector

    config = {"num_envs": 3, "max_episode_steps": 12, **place.options(2)}
    with envpool.make_gymnasium("Pong-v5", **config) as envs:
        collector = Collector(*tianshou_parts(envs))
        stats = collector.collect(n_step=45, reset_before_collect=True)
        assert (stats.n_collected_steps, stats.lens.tolist()) == (45, [12] * 3)
        kept = collector.buffer[:]
        assert np.array_equal(kept.obs[:, 1:], kept.obs_next[:, :-1])
        assert kept.info.elapsed_step.tolist() == [*range(1, 13), 1, 2, 3] * 3
        # For the fourth episode, it steps one env alone.
        collector.reset()
        stats = collector.collect(n_episode=4)
        assert (stats.n_collected_steps, stats.lens.tolist()) == (48, [12] * 4)


@pytest.mark.filterwarnings("ignore:Using async setting")
def test_tianshou_collects_from_the_first_ready(place):
    pytest.importorskip("tianshou", reason="Tianshou needs Python 3.11")
    from tianshou.data import AsyncCollector

    config = {"num_envs": 4, "batch_size": 2, "max_episode_steps": 8, **place.options(2)}
    with make_async_envs("Pong-v5", **config) as envs:
        collector = AsyncCollector(*tianshou_parts(envs))
        for _ in range(2):
            collector.reset()
            stats = collector.collect(n_episode=5)
            assert stats.n_collected_episodes >= 5
            assert set(stats.lens) == {8}
            assert len(envs.waiting_id) == 2
