"""Values on their way to and from users' own envs."""

import copy
import dataclasses
import datetime
import enum
import re
import threading
from collections import OrderedDict, defaultdict, namedtuple
from contextlib import suppress
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import envserver
from envserver import EnvServerError
from envserver_client.errors import AccessError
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


def test_without_consent_an_info_is_left_out_and_a_result_is_an_error(connect, caplog):
    envs = connect(carrying(when=WHEN, steps=1, more={"when": WHEN, "steps": 2}), 2, num_workers=2)
    envs.reset(seed=0)
    for _ in range(3):
        infos = envs.step([0, 0])[4]
        assert infos.keys() == {"steps", "_steps", "more", "_more", "nested", "_nested"}
        assert (infos["more"].keys(), infos["nested"]) == ({"steps", "_steps"}, {})
    names = [text.split()[2] for text in caplog.messages]
    assert names == ["infos['when']", "infos['more']['when']", "infos['nested']['inner']"]
    assert all("datetime" in text and "allow_pickle=True" in text for text in caplog.messages)
    envs.set_attr("born", WHEN)
    with pytest.raises(AccessError, match=r"born.*datetime.*allow_pickle=True"):
        envs.get_attr("born")


def awkward():
    """Its step returns what the attributes `shown` and `told` name."""

    class Unloadable:
        def __reduce__(self):
            return int, ("no number",)

    class Awkward(gymnasium.Env):
        observation_space, action_space = spaces.Sequence(spaces.Discrete(2)), spaces.Discrete(2)
        shown = told = "plain"

        def __init__(self):
            self.plain, self.lock, self.unloadable = 1, threading.Lock(), [Unloadable()]
            self.when, self.loop = WHEN, {}
            self.loop["loop"] = self.loop
            self.metadata = {"plain": 1, "lock": self.lock, "unloadable": self.unloadable}

        def reset(self, seed=None, options=None):
            return (), {}

        def step(self, action):
            info = {"told": getattr(self, self.told), "action": action}
            return (getattr(self, self.shown),), 1.0, False, False, info

    return Awkward


@pytest.mark.parametrize(
    ("name", "consent", "words"),
    [
        ("when", False, "datetime.*allow_pickle=True"),
        ("lock", True, "lock cannot be pickled"),
        ("unloadable", True, "pickle raised ValueError"),
    ],
)
def test_what_cannot_arrive_is_never_replaced(connect, caplog, name, consent, words):
    envs = connect(awkward(), allow_pickle=consent)
    assert envs.metadata.keys() == {"plain", "autoreset_mode"}
    assert [text.split()[2][:8] for text in caplog.messages] == ["metadata"] * 2
    caplog.clear()
    envs.reset()
    envs.set_attr("told", name)
    for _ in range(2):
        assert envs.step([1])[4].keys() == {"action", "_action"}
    (warning,) = caplog.messages
    assert re.search(rf"infos\['told'\] is left out.*{words}", warning)
    with pytest.raises(EnvServerError, match=f"{name} cannot be.*{words}"):
        envs.get_attr(name)
    envs.set_attr("shown", name)
    with pytest.raises(EnvServerError, match=f"observation cannot be.*{words}"):
        envs.step([1])


def test_an_info_that_holds_itself_costs_no_step(open_pool):
    envs = open_pool(awkward(), allow_pickle=True)
    envs.reset()
    envs.set_attr("told", "loop")
    assert envs.step([1])[4]["told"] == {}
    (loop,) = envs.get_attr("loop")
    assert loop["loop"]["loop"] is loop["loop"]


def test_in_process_an_object_need_not_be_picklable():
    with envserver.make(awkward(), num_workers=0) as envs:
        envs.reset()
        envs.set_attr("told", "lock")
        assert envs.step([1])[4]["told"][0] is envs.get_attr("lock")[0] is envs.metadata["lock"]


def test_an_observation_is_not_cut_to_fit_its_space(open_pool):
    def factory():
        space = spaces.Box(0, 255, (1,), np.uint8)
        env = gymnasium.make("CartPole-v1")
        return gymnasium.wrappers.TransformObservation(env, lambda _: np.array([300]), space)

    with pytest.raises(ValueError, match="dtype int64 does not fit"):
        open_pool(factory).reset()


def special_values():
    """Their classes are local, as those of a script are to a worker."""
    kinds = [(str, "a"), (int, 1), (float, 0.5), (bytes, b"a"), (list, [1]), (dict, {1: 2})]
    tagged = np.arange(2).view(type("Tagged", (np.ndarray,), {}))
    tagged.unit = "m"
    return [
        *(type("Special", (kind,), {})(value) for kind, value in kinds),
        *(value for name, value in objects().items() if name != "point"),
        *(defaultdict(list, a=[1]), frozenset([1]), bytearray(b"a"), range(3), tagged),
        *(np.ma.array([1, 2], mask=[True, False]), np.zeros(2, [("x", "i4"), ("y", "f4")])),
        *(np.zeros(1, "i4,i4")[0], "\udc80", 1 << 13_000),
        *(spaces.Discrete(9, seed=1), spaces.Dict({"a": spaces.Box(0, 1)}, seed=2)),
    ]


def anatomy(value):
    """Equal for two values only if their types and contents are, at every level."""
    if isinstance(value, dict):
        content = [anatomy(list(pair)) for pair in value.items()]
    elif isinstance(value, list | tuple):
        content = list(map(anatomy, value))
    elif isinstance(value, np.ndarray):
        items = anatomy(value.tolist()) if value.dtype == object else value.tobytes()
        content = value.dtype, value.shape, items, getattr(value, "unit", None)
    elif isinstance(value, spaces.Space):
        content = repr(value), repr(copy.deepcopy(value).sample())
    else:
        content = hex(value) if type(value) is int else repr(value)
    return type(value), content, getattr(value, "default_factory", None)


def containers(inner):
    keys = st.integers() | st.text(max_size=2) | st.tuples(st.booleans())
    lists, dicts = st.lists(inner, max_size=3), st.dictionaries(keys, inner, max_size=3)
    arrays = lists.map(lambda items: np.fromiter(items, object, len(items)))
    return st.one_of(lists, lists.map(tuple), arrays, dicts, dicts.map(OrderedDict))


DTYPES = npst.scalar_dtypes() | npst.unicode_string_dtypes() | npst.byte_string_dtypes()
PLAIN = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.complex_numbers()),
    *(st.text(), st.binary(), st.text().map(np.str_), st.binary().map(np.bytes_)),
    st.sampled_from([np.longlong(-1), np.ulonglong(2**64 - 1), 2**70]),
    npst.arrays(DTYPES, npst.array_shapes(min_dims=0, min_side=0, max_side=2)),
    npst.arrays(npst.scalar_dtypes(), ()).map(lambda array: array[()]),
)
SPECIAL = special_values()


@pytest.fixture(scope="module")
def strict():
    with Daemon() as daemon:
        yield daemon


@pytest.mark.parametrize("where", ["strict", "no consent", "make", "in process"])
def test_values_come_back_with_exactly_their_types_or_raise(daemon, strict, where):
    def round_trip(envs, value):
        envs.set_attr("note", [None, value])
        assert anatomy(envs.get_attr("note")[1]) == anatomy(value)

    @settings(max_examples=60)
    @given(st.recursive(PLAIN, containers, max_leaves=4))
    def plain(value):
        round_trip(envs, value)

    @settings(max_examples=40)
    @given(st.recursive(st.sampled_from(SPECIAL), containers, max_leaves=3))
    def special(value):
        if where in ("make", "in process"):
            return round_trip(envs, value)
        with suppress(AccessError):
            round_trip(envs, value)

    if where in ("make", "in process"):
        envs = envserver.make("CartPole-v1", 2, num_workers=int(where == "make"))
    else:
        address = (strict if where == "strict" else daemon).address
        envs = envserver.connect(address, "CartPole-v1", 2, num_workers=1)
    with envs:
        plain()
        special()
        for value in SPECIAL:
            special.hypothesis.inner_test(value)


def test_what_the_learner_sends_arrives_as_itself(open_pool):
    class Listener(gymnasium.Env):
        observation_space = spaces.Discrete(2)
        action_space = spaces.Tuple([spaces.Text(3)])

        def __init__(self):
            self.note = None

        def heard(self, *args, **kwargs):
            return [type(each).__name__ for each in (self.note, *args, *kwargs.values())]

        def reset(self, seed=None, options=None):
            return 0, {"heard": self.heard(options, *options.values())}

        def step(self, action):
            return 0, 0.0, False, False, {"heard": self.heard(*action)}

    envs, names = open_pool(Listener), [type(each).__name__ for each in SPECIAL]
    envs.set_attr("note", defaultdict(int))
    assert envs.call("heard", *SPECIAL[1:], last=SPECIAL[0]) == (
        ["defaultdict", *names[1:], names[0]],
    )
    options = defaultdict(int, enumerate(SPECIAL))
    for extra in ({}, {"reset_mask": np.ones(1, bool)}):
        assert envs.reset(options=options | extra)[1]["heard"][0] == ["defaultdict"] * 2 + names
    assert envs.step(((SPECIAL[0],),))[4]["heard"][0] == ["defaultdict", "Special"]


def test_a_daemon_without_pickles_refuses_an_object_before_anything_moves(strict):
    mode, level = gymnasium.vector.AutoresetMode.SAME_STEP, objects()["level"]
    with envserver.connect(
        strict.address, "Pendulum-v1", 2, num_workers=2, autoreset_mode=mode
    ) as envs:
        envs.reset(seed=0)
        envs.send(np.zeros((2, 1)))
        for attempt in (
            lambda: envs.set_attr("g", [1.0, level]),
            lambda: envs.call("set_wrapper_attr", "g", level),
            lambda: envs.reset(options={"x_init": level}),
        ):
            with pytest.raises(AccessError, match=r"Level.HIGH.*--allow-pickle"):
                attempt()
        assert len(envs.recv()[1]) == 2
        assert envs.get_attr("g") == (10.0, 10.0)
        with pytest.raises(ValueError, match="masked"):
            envs.step(np.ma.array([[0.0], [0.0]], mask=[[False], [True]]))


def test_without_pickles_no_accessor_gets_round_the_guards(strict):
    with envserver.connect(strict.address, "Pendulum-v1") as envs:
        hidden = "__dict__", np.str_("__class__"), "unwrapped.__dict__", "get_wrapper_attr"
        for name in (*hidden, "reset", "step", "close"):
            for attempt in (
                partial(envs.call, "get_wrapper_attr", name),
                partial(envs.call, "has_wrapper_attr", name),
                partial(envs.call, "set_wrapper_attr", name, {}),
                partial(envs._pool.call, None, "get_wrapper_attr", (), {"name": name}),
                partial(envs._pool.call, None, "set_wrapper_attr", (), {"value": {}, "name": name}),
                partial(envs.set_attr, name, {}),
            ):
                with pytest.raises(EnvServerError, match=r"--allow-pickle|vector env's own"):
                    attempt()
        for attempt in (envs.set_attr, partial(envs.call, "set_wrapper_attr")):
            with pytest.raises(AccessError, match="method render"):
                attempt("render", None)
        assert envs.call("set_wrapper_attr", "g", 3.0) == envs.call("has_wrapper_attr", "g")
        assert envs.call("get_wrapper_attr", "g") == (3.0,)


def test_a_seeded_space_comes_back_seeded_without_pickles(connect):
    def factory():
        env = gymnasium.make("Blackjack-v1")
        env.observation_space.seed(3)
        return env

    (space,) = connect(factory).get_attr("observation_space")
    assert anatomy(space) == anatomy(factory().observation_space)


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


def test_without_consent_a_spec_that_holds_code_is_an_error(connect):
    envs = connect(lambda: gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), abs))
    with pytest.raises(AccessError, match=r"spec.*function.*allow_pickle"):
        envs.get_attr("spec")
    assert envserver.evaluate(envs, lambda _: [0], seed=0).scores.shape == (1, 1)


def test_without_consent_a_custom_space_is_refused(connect):
    with pytest.raises(AccessError, match=r"observation_space.*Words.*allow_pickle"):
        connect(words())


def test_the_spec_is_an_env_spec(open_pool, caplog):
    def factory():
        return gymnasium.wrappers.FrameStackObservation(gymnasium.make("CartPole-v1"), 2)

    assert open_pool(factory).get_attr("spec") == (factory().spec,)
    (spec,) = open_pool("BreakoutNoFrameskip-v4", mode=4).get_attr("spec")
    assert spec.id == "BreakoutNoFrameskip-v4"
    assert gymnasium.make(spec).unwrapped._game_mode == 4
    assert not caplog.messages
