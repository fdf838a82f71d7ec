"""Values from users' own envs, and ids that their programs register."""

import dataclasses
import datetime
import enum
import subprocess
import sys
import threading
from collections import namedtuple

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

import envserver
from envserver_client.protocol.errors import AccessError
from tests.client.runs import digest
from tests.daemons import Daemon

WHEN = datetime.datetime(2020, 1, 2)


def carrying(**info):
    class Carrying(gymnasium.Wrapper):
        def step(self, action):
            return *super().step(action)[:4], {**info, "nested": {"inner": list(info.values())}}

    return lambda: Carrying(gymnasium.make("CartPole-v1"))


def objects():
    @dataclasses.dataclass
    class Point:
        x: int

        def moved(self):
            return Point(self.x + 1)

    return {
        "when": WHEN,
        "point": Point(1),
        "colour": enum.Enum("Colour", "RED GREEN").GREEN,
        "level": enum.IntEnum("Level", "LOW HIGH").HIGH,
        "pair": namedtuple("Pair", "a b")(1, 2),
        "seen": {1, 2},
        "masked": np.ma.array([1], mask=[False]),
    }


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_objects_arrive_as_themselves(open_pool, caplog, mode):
    sent = objects()
    method = type(sent["point"]).moved
    envs = open_pool(carrying(**sent), 2, shards=2, allow_pickle=True, autoreset_mode=mode)
    envs.reset(seed=0)
    for _ in range(30):
        infos = envs.step([0, 0])[4]
        for info in (infos, infos.get("final_info", {})):
            for name in sent.keys() & info.keys():
                for arrived in info[name][info[f"_{name}"]]:
                    assert (type(arrived), arrived) == (type(sent[name]), sent[name])
    for name, value in sent.items():
        envs.set_attr(name, [value, value])
        assert [(type(each), each) for each in envs.get_attr(name)] == [(type(value), value)] * 2
    assert type(sent["point"]).moved is method
    assert not caplog.messages


def test_without_consent_one_warning_names_each_key_and_type(connect, caplog):
    envs = connect(carrying(when=WHEN), 2, num_workers=2)
    envs.reset(seed=0)
    for _ in range(3):
        assert envs.step([0, 0])[4]["when"].tolist() == [repr(WHEN)] * 2
    envs.set_attr("born", WHEN)
    assert envs.get_attr("born") == envs.get_attr("born") == (repr(WHEN),) * 2
    names = [text.split()[2] for text in caplog.messages]
    assert names == ["infos['when']", "infos['nested']['inner']", "born"]
    assert all("datetime" in text and "allow_pickle=True" in text for text in caplog.messages)


def test_an_object_that_cannot_be_pickled_costs_no_step(open_pool, place, caplog):
    class Locked(gymnasium.Wrapper):
        def step(self, action):
            return *super().step(action)[:4], {"lock": threading.Lock()}

    envs = open_pool(lambda: Locked(gymnasium.make("CartPole-v1")), allow_pickle=True)
    envs.reset(seed=0)
    locks = [envs.step([0])[4].get("lock", [None])[0] for _ in range(30)]
    assert isinstance(locks[0], str if place.address else type(threading.Lock()))
    assert [text[-21:] for text in caplog.messages] == ["It cannot be pickled."] * bool(
        place.address
    )


def words():
    class Words(gymnasium.Space):
        def contains(self, item):
            return isinstance(item, frozenset)

        def __eq__(self, other):
            return isinstance(other, Words)

    class Talker(gymnasium.Env):
        observation_space = action_space = Words()

        def reset(self, seed=None, options=None):
            return frozenset([seed]), {}

        def step(self, action):
            return action | {"heard"}, 1.0, "bye" in action, False, {}

    return Talker


def test_a_custom_space_is_as_in_gymnasium(open_pool):
    factory = words()
    envs = open_pool(factory, 2, shards=2, allow_pickle=True)
    peer = gymnasium.vector.SyncVectorEnv([factory] * 2)
    assert envs.observation_space == peer.observation_space
    assert envs.reset(seed=1) == peer.reset(seed=1)
    for word in ("hello", "bye", "again"):
        actions = frozenset([word]), frozenset()
        ours, theirs = envs.step(actions), peer.step(actions)
        assert (ours[0], digest(ours[1:])) == (theirs[0], digest(theirs[1:]))


def test_without_consent_a_custom_space_is_refused(connect):
    with pytest.raises(AccessError, match=r"observation_space has a custom Words.*allow_pickle"):
        connect(words())


@pytest.fixture
def mine(monkeypatch):
    entry_point = carrying(when=1)
    spec = EnvSpec("Mine-v0", lambda: entry_point().unwrapped, max_episode_steps=3)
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


def test_a_daemon_without_pickles_says_why_it_lacks_that_id(mine):
    import ale_py  # noqa: F401 - the server has its ids too, and needs no pickle for them

    with Daemon() as daemon:
        with pytest.raises(AccessError, match=r"registered in your program.*--allow-pickle"):
            envserver.connect(daemon.address, mine)
        envserver.connect(daemon.address, "Pong-v4").close()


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


def test_the_spec_is_an_env_spec(open_pool, caplog):
    def factory():
        return gymnasium.wrappers.FrameStackObservation(gymnasium.make("CartPole-v1"), 2)

    assert open_pool(factory).get_attr("spec") == (factory().spec,)
    (spec,) = open_pool("BreakoutNoFrameskip-v4", mode=4).get_attr("spec")
    assert spec.id == "BreakoutNoFrameskip-v4"
    assert gymnasium.make(spec).unwrapped._game_mode == 4
    assert not caplog.messages
