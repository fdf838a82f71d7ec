"""Ids that users' programs register, or register again."""

import dataclasses
import subprocess
import sys
import threading

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec

import envserver
from envserver_client.errors import AccessError
from tests.client.runs import digest
from tests.daemons import Daemon


@pytest.fixture(scope="module")
def strict():
    with Daemon() as daemon:
        yield daemon


@pytest.fixture
def mine(monkeypatch):
    spec = EnvSpec("Mine-v0", lambda: gymnasium.make("CartPole-v1").unwrapped, max_episode_steps=3)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    return spec.id


@pytest.mark.parametrize("in_a_factory", [False, True])
def test_an_id_that_this_program_has_registered(open_pool, mine, in_a_factory):
    envs = open_pool((lambda: gymnasium.make(mine)) if in_a_factory else mine, 2, shards=2)
    peer = gymnasium.make_vec(mine, 2, "sync")
    assert digest(envs.reset(seed=5)) == digest(peer.reset(seed=5))
    for _ in range(5):
        assert digest(envs.step([0, 1])) == digest(peer.step([0, 1]))
    assert envs.np_random_seed == peer.np_random_seed == (5, 6)


def test_a_daemon_without_pickles_says_why_it_lacks_that_id(strict, mine):
    with pytest.raises(AccessError, match=r"registered in your program.*--allow-pickle"):
        envserver.connect(strict.address, mine)


def register_again(monkeypatch, env_id, **changes):
    monkeypatch.setitem(
        gymnasium.registry, env_id, dataclasses.replace(gymnasium.spec(env_id), **changes)
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"max_episode_steps": 3},
        {"kwargs": {"sutton_barto_reward": True}},
        {"entry_point": "gymnasium.envs.classic_control:MountainCarEnv"},
    ],
)
def test_a_stock_id_that_this_program_has_changed(connect, strict, monkeypatch, changes):
    register_again(monkeypatch, "CartPole-v1", **changes)
    for source in ("CartPole-v1", "gymnasium:CartPole-v1", lambda: gymnasium.make("CartPole-v1")):
        envs, peer = connect(source), gymnasium.make_vec("CartPole-v1", 1, "sync")
        assert digest(envs.reset(seed=5)) == digest(peer.reset(seed=5))
        for _ in range(5):
            assert digest(envs.step([0])) == digest(peer.step([0]))
    with pytest.raises(AccessError, match=r"otherwise than on the server.*--allow-pickle"):
        envserver.connect(strict.address, "CartPole-v1")


def test_a_change_that_cannot_be_sent_is_an_error_in_a_factory(connect, monkeypatch):
    register_again(monkeypatch, "CartPole-v1", kwargs={"lock": threading.Lock()})
    with pytest.raises(ValueError, match=r"CartPole-v1.*cannot be pickled"):
        connect(lambda: gymnasium.make("CartPole-v1"))
    assert connect(lambda: gymnasium.make("Acrobot-v1")).get_attr("spec")[0].id == "Acrobot-v1"


def test_a_changed_atari_id(open_pool, monkeypatch):
    import ale_py  # noqa: F401 - a worker imports it later, which registers the id once more

    for env_id in ("ALE/Pong-v5", "PongNoFrameskip-v4", "envserver/Pong-v5"):
        keywords = {**gymnasium.spec(env_id).kwargs, "obs_type": "ram"}
        register_again(monkeypatch, env_id, kwargs=keywords)
        with pytest.raises(ValueError, match="in its own way"):
            open_pool(env_id)
    for source in ("ale_py:ALE/Pong-v5", lambda: gymnasium.make("ale_py:ALE/Pong-v5")):
        assert open_pool(source, 2).single_observation_space.shape == (128,)
    monkeypatch.setitem(gymnasium.registry, "Tennis", EnvSpec("Tennis", "my_package:Tennis"))
    with pytest.raises(ValueError, match="in its own way"):
        open_pool("Tennis")


def test_the_ids_of_gymnasium_0_29_need_no_pickle(strict, monkeypatch):
    import ale_py  # noqa: F401

    for env_id in ("Pong-v4", "PongNoFrameskip-v4"):
        keywords = {"obs_type": "rgb", **gymnasium.spec(env_id).kwargs}
        register_again(
            monkeypatch, env_id, entry_point="shimmy.atari_env:AtariEnv", kwargs=keywords
        )
        with envserver.connect(strict.address, env_id) as envs:
            assert envs.get_attr("spec")[0].id == env_id


SCRIPT = """
import dataclasses, gymnasium, envserver
from gymnasium.envs.classic_control import CartPoleEnv

@dataclasses.dataclass
class Note:
    text: str

class Mine(CartPoleEnv):
    note = Note("hello")

gymnasium.register("Mine-v0", entry_point=Mine)
gymnasium.register("Named-v0", entry_point="__main__:Mine")
for env_id in ("Mine-v0", "Named-v0"):
    with envserver.make(env_id) as envs:
        (spec,) = envs.get_attr("spec")
        print(envs.get_attr("note") == (Note("hello"),), spec.id, spec.entry_point is Mine)
"""


def test_a_scripts_own_classes_under_make():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True Mine-v0 True\nTrue Named-v0 True\n", "")
