import numpy as np
import pytest

import envserver
from tests.replay.plain import Plain
from tests.sampling import sampled

pytestmark = pytest.mark.heavy


@pytest.fixture
def sb3():
    pytest.importorskip("stable_baselines3")
    from envserver_client.adapters import sb3

    return sb3


def open_envs(sb3, **options):
    options = {"num_workers": 0, "screen_size": 36, "max_episode_frames": 300, **options}
    return sb3.make_atari_vec_env("BreakoutNoFrameskip-v4", 2, seed=0, **options)


@pytest.mark.parametrize("case", sampled(["usual", "three steps", "optimised"], 3))
def test_dqn_ends_with_the_same_weights(sb3, case, tmp_path):
    import torch
    from stable_baselines3 import DQN

    torch.set_num_threads(1)  # more would fight the other tests for the cores

    def train(**options):
        keywords = options.setdefault("replay_buffer_kwargs", {})
        if case == "optimised":
            options["optimize_memory_usage"], keywords["handle_timeout_termination"] = True, False
        envs = open_envs(sb3)
        model = DQN("CnnPolicy", envs, buffer_size=260, learning_starts=50, seed=0, **options)
        model.learn(300)
        model.save_replay_buffer(tmp_path / "buffer")
        model.load_replay_buffer(tmp_path / "buffer")
        model.learn(300, reset_num_timesteps=False)
        envs.close()
        return model.policy.parameters_to_vector(), model.replay_buffer

    steps = {"n_steps": 3} if case == "three steps" else {}
    ours, buffer = train(replay_buffer_class=sb3.ReplayBuffer, replay_buffer_kwargs={**steps})
    theirs, plain = train(**steps)
    assert (ours == theirs).all()
    assert buffer.nbytes < plain.observations.nbytes / 10
    assert buffer._store.first_chunks.all()


def test_a_vec_env_with_its_stacks_last(sb3):
    envs, rng = open_envs(sb3), np.random.default_rng(0)
    buffer, plain, obs = envserver.ReplayBuffer(envs, 300, n_step=3), Plain(300, 3), envs.reset()
    for actions in rng.integers(4, size=(200, 2)):
        buffer.add(obs, actions, result := envs.step(actions))
        for env, (new, reward, done, info) in enumerate(zip(*result, strict=True)):
            cut, last = info["TimeLimit.truncated"], info.get("terminal_observation", new)
            plain.add(env, obs[env], actions[env], reward, last, done and not cut, cut)
        obs = result[0]
    envs.close()
    plain.check(buffer, 500)
    assert buffer.nbytes < 300 * 36 * 36 / 5


def test_tensors_go_in_and_come_out():
    torch = pytest.importorskip("torch")
    from envserver_client.adapters.torch import TorchVectorEnv

    with TorchVectorEnv(envserver.make("Pong", 2, num_workers=0)) as envs:
        buffer, obs = envserver.ReplayBuffer(envs, 9, alpha=1), envs.reset(seed=0)[0]
        buffer.add(obs, actions := torch.tensor([2, 3]), result := envs.step(actions))
    batch = buffer.sample(5, out=torch.zeros((2, 5, 4, 84, 84), dtype=torch.uint8).unbind())
    assert torch.equal(batch.obs, obs[batch.indices])
    assert torch.equal(batch.next_obs, result[0][batch.indices])
    buffer.update_priorities([0, 1], torch.tensor([[0.0], [1.0]], requires_grad=True))
    assert buffer.sample(50).indices.all()
