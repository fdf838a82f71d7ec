"""Restoring lists of states from anywhere, new random streams, and the size of a state."""

import pickle
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envserver
from envserver_client.catalogue.games import GAMES
from tests.released.digests import digest

STICKY = {"repeat_action_probability": 0.25}


def sequel(envs, ids, actions):
    """For each env, a digest of all that it shows under its own column of actions."""
    steps = [envs.step(each, ids) for each in actions]
    keys = "lives", "frame_number", "raw_reward"
    screens = envs.call("render", env_ids=ids)
    return [
        digest(
            [
                [*(part[k] for part in step[:4]), *(step[4][key][k] for key in keys), screens[k]]
                for step in steps
            ]
        )
        for k in range(len(ids))
    ]


@pytest.mark.slow
@settings(max_examples=10)
@given(
    st.sampled_from(["Breakout", "MsPacman", "Berzerk", "Klax", "Pitfall2", "Enduro"]),
    st.sampled_from(["gymnasium", "sb3", "cleanrl", "envpool", "ale"]),
    st.sampled_from(
        [{}, {"obs_type": "rgb", "screen_size": 64}, {"obs_type": "ram"}, {"frame_stack": 1}]
    ),
    st.sampled_from([0, 0.25]),
    st.integers(0, 2**70),
)
def test_random_lists_go_on_as_their_timelines_did(daemon, game, profile, look, sticky, seed):
    rng, full = np.random.default_rng(seed), {"full_action_space": True}
    options = {"profile": profile, "repeat_action_probability": sticky, **look, **full}
    options.update(max_episode_frames=300, episodic_life=True)
    with ExitStack() as stack:
        pools = [
            stack.enter_context(envserver.make(game, 3, num_workers=0, num_threads=2, **options)),
            stack.enter_context(
                envserver.make([game, "Pong", game, game], num_workers=0, **options)
            ),
            stack.enter_context(
                envserver.connect(daemon.address, game, 5, num_workers=2, **options)
            ),
        ]
        fitting, archive = [[0, 1, 2], [0, 2, 3], [0, 1, 2, 3, 4]], []
        for envs, ids in zip(pools, fitting, strict=True):
            envs.reset(seed=seed >> int(rng.integers(70)))
            for _ in range(3):
                states, actions = envs.snapshot(ids), rng.integers(18, size=(50, len(ids)))
                archive += zip(states, actions.T, sequel(envs, ids, actions), strict=True)
        archive += pickle.loads(pickle.dumps(archive))
        for which in rng.integers(3, size=6):
            ids = rng.permutation(fitting[which])[: rng.integers(2, 6)]
            chosen = [archive[k] for k in rng.integers(len(archive), size=len(ids))]
            states, actions, expected = zip(*chosen, strict=True)
            pools[which].restore(list(states), ids)
            assert pools[which].snapshot(ids)._states == tuple(each._states[0] for each in states)
            assert sequel(pools[which], ids, np.transpose(actions)) == list(expected)


@pytest.mark.parametrize("sticky", [0, 0.25])
def test_an_old_envs_random_streams_are_found_again(sticky):
    """Berzerk's resets draw from the stream of sticky actions, even where none can stick."""
    options = {"repeat_action_probability": sticky, "max_episode_frames": 2000, "frame_skip": 50}
    rng, timeline = np.random.default_rng(0), []
    with envserver.make("Berzerk", 2, num_workers=0, profile="envpool", **options) as envs:
        envs.reset(seed=1)
        for _ in range(8):
            states, actions = envs.snapshot(), rng.integers(18, size=(60, 2))
            timeline.append((states, actions, sequel(envs, [0, 1], actions)))
        for k in rng.permutation(16) % 8:
            states, actions, expected = timeline[k]
            envs.restore(states, [1, 0])
            assert sequel(envs, [1, 0], actions) == expected


@pytest.mark.parametrize("engine", ["native", "ale"])
def test_a_seed_gives_the_copies_streams_of_their_own(open_pool, engine):
    options = {"max_episode_frames": 300, "engine": engine, **STICKY}
    envs, native = (
        open_pool("Pong", 3, **options),
        open_pool("Pong", 3, **{**options, "engine": "native"}),
    )
    actions = np.repeat(np.arange(90)[:, None] % 2 + 2, 3, axis=1)

    def play(envs, seed):
        first = envs.reset(seed=0)[0][0]
        assert (envs.restore(envs.snapshot([0]), range(3), seed=seed)[0] == first).all()
        return sequel(envs, [0, 1, 2], actions)

    assert len(set(play(envs, None))) == 1
    assert len(set(seven := play(envs, 7))) == 3
    assert envs.np_random_seed == (7, 8, 9)
    assert play(envs, 8)[:2] == seven[1:]
    assert play(native, [7, 8, 9]) == seven


def test_a_bad_state_or_seed_moves_no_env(open_pool):
    envs, other = open_pool("Pong", 4, shards=2), open_pool("Breakout")
    envs.reset(seed=0)
    other.reset()
    good = list(envs.snapshot())
    envs.step([1, 2, 3, 4])
    before, state = envs.snapshot(), good[0]._states[0]
    spoilt = [
        envserver.Snapshot((0,), (each,), dict(good[0]._settings))
        for each in (state[:-1], other.snapshot()._states[0], b"")
    ]
    for last, seed, words in [
        (other.snapshot(), None, "game='Breakout'"),
        (spoilt[0], None, "damaged"),
        (spoilt[1], None, "another game"),
        (spoilt[2], None, "damaged|malformed"),
        ("state", None, "not str"),
        (good[0], -1, "A seed"),
    ]:
        with pytest.raises(ValueError, match=words):
            envs.restore([*good[:3], last], seed=seed)
        assert envs.snapshot() == before


def test_states_are_small():
    """Each game's mean, in the middle of random play, with gray stacks of four."""
    names = [game.name for game in GAMES.values()]
    with envserver.make(names, num_workers=0, full_action_space=False, **STICKY) as envs:
        envs.action_space.seed(0)
        envs.reset(seed=0)
        sizes = []
        for step in range(400):
            envs.step(envs.action_space.sample())
            if step % 20 == 19:
                sizes.append(list(map(len, envs.snapshot()._states)))
    means = dict(zip(names, np.mean(sizes, axis=0).round().tolist(), strict=True))
    noisy = {"JourneyEscape", "Krull", "UpNDown", "YarsRevenge"}  # docs/checkpoints.md names these
    assert {name for name, size in means.items() if size >= 4000} <= noisy
    assert np.mean(sizes) < 2000
