"""Any Gymnasium env, beside Gymnasium's own `SyncVectorEnv`."""

import ale_py
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import SyncVectorEnv

import envserver
from envserver_client.errors import RemoteError
from tests.client.runs import digest
from tests.daemons import Daemon

gymnasium.register_envs(ale_py)


def follow(envs, factory, steps):
    """Returns how many episodes ended."""
    peer = SyncVectorEnv([factory] * envs.num_envs, autoreset_mode=envs.autoreset_mode)
    assert envs.observation_space == peer.observation_space
    assert envs.action_space == peer.action_space
    assert data_equivalence(envs.reset(seed=1), peer.reset(seed=1), exact=True)
    peer.action_space.seed(0)
    ended = 0
    for step in range(steps):
        actions = peer.action_space.sample()
        result = envs.step(actions)
        assert data_equivalence(result, peer.step(actions), exact=True), step
        ended += (result[2] | result[3]).sum()
    return ended


def echo_factory(observations, actions):
    """Its class is local, so it travels by value, as one in a user's script does."""

    class Echo(gymnasium.Env):
        def __init__(self):
            self.observation_space, self.action_space = observations, actions

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.steps = 0
            return self._observe(), {"options": str(options)}

        def step(self, action):
            self.steps += 1
            info = {"action": repr(action), "inner": {"steps": self.steps}}
            return self._observe(), 0.5, self.steps == 3, False, info

        def _observe(self):
            self.observation_space.seed(int(self.np_random.integers(1000)))
            return self.observation_space.sample()

    return Echo


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_cartpole(open_pool, mode):
    envs = open_pool("CartPole-v1", 3, shards=2, autoreset_mode=mode)
    assert follow(envs, lambda: gymnasium.make("CartPole-v1"), 60) > 3


def test_breakout_v0_with_its_random_skip_and_stacked_raw_pictures(open_pool):
    envs = open_pool("Breakout-v0", frame_stack=3)
    assert envs.single_observation_space.shape == (3, 210, 160, 3)
    peer = wrappers.FrameStackObservation(gymnasium.make("Breakout-v0"), 3)
    assert np.array_equal(envs.reset(seed=1)[0][0], peer.reset(seed=1)[0])
    frames = []
    for action in np.random.default_rng(0).integers(4, size=40):
        obs, *_, info = envs.step([action])
        assert np.array_equal(obs[0], peer.step(action)[0])
        frames.append(info["frame_number"][0])
    assert set(np.diff(frames)) == {2, 3, 4}


def test_a_factory_with_wrappers_and_their_attributes(open_pool):
    class Scaled(gymnasium.RewardWrapper):
        scale = 2.0

        def reward(self, reward):
            return self.scale * reward

        def shifted(self, by, *, times=1):
            return (self.scale + by) * times

    def factory():
        return wrappers.ClipAction(Scaled(gymnasium.make("Pendulum-v1", max_episode_steps=5)))

    envs = open_pool(factory, 2, shards=2, frame_stack=2)
    assert follow(envs, lambda: wrappers.FrameStackObservation(factory(), 2), 13) == 4
    assert envs.get_attr("g") == (10.0, 10.0)
    envs.set_attr("scale", [0.0, 3.0])
    assert envs.call("shifted", 1, times=2) == (2.0, 8.0)
    assert (envs.step(np.zeros((2, 1)))[1] == 0).tolist() == [True, False]
    with pytest.raises(AttributeError, match="no attribute 'gravity'"):
        envs.get_attr("gravity")
    with pytest.raises(ValueError, match="own reset"):
        envs.call("reset")


def test_envs_that_share_a_generator_take_turns_in_process(monkeypatch):
    class Noisy(gymnasium.RewardWrapper):
        def reward(self, reward):
            return shared.random()

    def factory():
        return Noisy(gymnasium.make("CartPole-v1"))

    def run(envs):
        shared.seed(0)
        return digest(envs.reset(seed=0), [envs.step([0] * 4) for _ in range(50)])

    shared = np.random.RandomState()
    monkeypatch.setattr("envserver.local.pool.usable_cores", lambda: 4)
    with envserver.make(factory, 4, num_workers=0) as envs:
        assert envs.settings["num_threads"] == 1
        assert run(envs) == run(SyncVectorEnv([factory] * 4))
    with envserver.make(factory, 4, num_workers=0, num_threads=2) as envs:
        assert envs.settings["num_threads"] == 2


FIXED = {
    "box": spaces.Box(-1, np.array([1, 2]), dtype=np.float64),
    "discrete": spaces.Discrete(3, start=-1),
    "multi": spaces.MultiDiscrete([2, 3]),
    "binary": spaces.MultiBinary([2, 2]),
    "tuple": spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 9, (), np.int16)]),
}
RAGGED = {
    "text": spaces.Text(5),
    "sequence": spaces.Sequence(spaces.Discrete(3)),
    "graph": spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(2)),
    "one_of": spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (1,))]),
}


@pytest.mark.parametrize(
    ("observations", "actions", "options"),
    [
        (spaces.Dict(FIXED | RAGGED), spaces.Dict(FIXED | RAGGED), {"autoreset_mode": "SameStep"}),
        (spaces.Dict(FIXED), FIXED["multi"], {"frame_stack": 2}),
        (FIXED["discrete"], FIXED["discrete"], {}),
        (RAGGED["text"], FIXED["tuple"], {}),
    ],
)
def test_every_standard_space(open_pool, observations, actions, options):
    echo = echo_factory(observations, actions)

    def stacked():
        return wrappers.FrameStackObservation(echo(), 2) if "frame_stack" in options else echo()

    envs = open_pool(echo, 2, **options)
    assert follow(envs, stacked, 7) == 4
    assert envs.reset(options={"level": 2})[1]["options"].tolist() == ["{'level': 2}"] * 2


def test_an_exception_comes_back_with_its_traceback(open_pool):
    class Fragile(gymnasium.Wrapper):
        def step(self, action):
            return self.env.step(action) if action == 0 else self.fall_over()

        def fall_over(self):
            raise KeyError("the pole")

    envs = open_pool(lambda: Fragile(gymnasium.make("CartPole-v1")), 2)
    envs.reset(seed=0)
    with pytest.raises(RemoteError, match=r"(?s)Env 1 raised KeyError.*in fall_over.*the pole"):
        envs.step([0, 1])
    with pytest.raises(RuntimeError, match="reset"):
        envs.step([0, 0])
    envs.reset()
    assert envs.step([0, 0])[1].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("CartPol-v1", {}, "CartPole-v1"),
        ("CartPole-v1", {"frame_skip": 2}, "option for Atari"),
        (lambda: gymnasium.make("Pendulum-v1"), {"env_kwargs": {"g": 1.0}}, "is for an id"),
        (lambda: 7, {}, "must return a gymnasium.Env"),
        (["CartPole-v1", "Acrobot-v1"], {}, "differ in spaces"),
    ],
)
def test_what_is_not_a_pool_is_refused(open_pool, source, options, words):
    with pytest.raises(ValueError, match=words):
        open_pool(source, **options)


@pytest.mark.heavy
def test_a_daemon_runs_no_code_of_a_clients_unless_allowed():
    with Daemon() as strict:
        for source, options in [
            (lambda: gymnasium.make("CartPole-v1"), {}),
            ("gymnasium:CartPole-v1", {}),
            ("CartPole-v1", {"env_kwargs": {"max_episode_steps": 3}}),
        ]:
            with pytest.raises(PermissionError, match="--allow-pickle"):
                envserver.connect(strict.address, source, **options)
