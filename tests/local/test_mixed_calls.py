"""Any sequence of calls gives the same bytes, however and wherever the envs run."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from envserver import EnvServerError
from envserver.atari.profiles import PROFILES
from envserver.factory import ShardFactory
from envserver_client.options.settings import ResetRule
from tests.client.runs import digest
from tests.places import Place
from tests.sampling import SAMPLE

N = 5
GAMES = ["Breakout", "Asterix", "Breakout", "Seaquest", "Frostbite"]
ATTRIBUTES = "np_random_seed", "last_game_frames", "frames_played", "games_in_reset", "render"


@st.composite
def all_options(draw, profiles=tuple(PROFILES)):
    options = draw(
        st.fixed_dictionaries(
            {
                "profile": st.sampled_from(profiles),
                "autoreset_mode": st.sampled_from(["next_step", "same_step", "disabled"]),
                "episodic_life": st.booleans(),
                "after_life_loss": st.sampled_from(["continue", "restart"]),
                "clip_rewards": st.booleans(),
                "fire_reset": st.booleans(),
                "noop_max": st.sampled_from([0, 1, 30, 200]),
                "max_episode_frames": st.sampled_from([20, 150, 700, None]),
                "frame_skip": st.sampled_from([1, 2, 4, 12]),
                "frame_stack": st.sampled_from([1, 4]),
                "pooling": st.sampled_from(["max", "max", "mean", "none"]),
                "interpolation": st.sampled_from(["area", "linear"]),
                "info_ram": st.booleans(),
                "info_rgb": st.sampled_from([False] * 3 + [True]),
                "ram_labels": st.sampled_from([{}, {"byte": 77}]),
                "obs_type": st.sampled_from(["grayscale"] * 4 + ["ram", "rgb"]),
                "screen_size": st.sampled_from([84, (51, 37), None]),
                "repeat_action_probability": st.sampled_from([0, 0.25]),
            }
        )
    )
    if options["profile"] in ("sb3", "cleanrl"):
        options["env_frame_skip"] = draw(st.sampled_from([1, 1, 4, (2, 5)]))
    return options


def make_call(envs, rng, snapshots):
    actions, kind = rng.integers(18, size=N), rng.integers(40)
    some = rng.permutation(N)[: rng.integers(1, N + 1)]
    rest = np.setdiff1d(np.arange(N), some)
    out = np.full((N, *envs.single_observation_space.shape), 7, np.uint8)
    match kind:
        case 0:
            return envs.reset(options={"reset_mask": np.isin(np.arange(N), some)})
        case 1:
            return envs.reset(seed=int(rng.integers(99)), env_ids=some)
        case 2:
            return snapshots.append(envs.snapshot(some))
        case 3:
            seed = int(rng.integers(99)) << 70 if rng.random() < 0.3 else None
            return envs.restore(snapshots[rng.integers(len(snapshots))], seed=seed)
        case 4:
            name = rng.choice(["episodic_life", "clip_rewards"])
            return envs.set_attr(str(name), (rng.random(len(some)) < 0.5).tolist(), some)
        case 5:
            envs.async_reset(env_ids=some)
            return envs.lives(), envs.recv(), envs.lives()
        case 6 | 7 | 8:
            return envs.step(actions[some], some, out=out[: len(some)] if kind == 6 else None)
        case 9 | 10 | 11 if len(rest):
            envs.send(actions[some], some)
            try:
                envs.send(actions[rest], rest)
                seen = envs.lives(), envs.get_attr("ram") if kind == 9 else None
            finally:
                first = envs.recv()
            return seen, first, envs.recv(out=out[: len(rest)] if kind == 10 else None)
        case 12 | 13:
            envs.send(actions, out=out if rng.random() < 0.5 else None)
            return envs.recv(out=out if kind == 12 else None)
        case 14 | 15:
            return envs.step(actions.astype(np.int32), out=out)
        case 16:
            return [envs.get_attr(name, some) for name in ATTRIBUTES]
        case 17:  # as the adapters of SB3 and CleanRL reset
            seed = int(rng.integers(99)) if rng.random() < 0.5 else None
            return envs._operations.reset(seed, None, some, ResetRule.AS_WRAPPERS)
        case 18:
            return envs.set_attr("ram", list(envs.get_attr("ram", some)), some)
    return envs.step(actions)


def play(envs, run, calls=150):
    """What the calls gave, and the snapshots that they took."""
    rng = np.random.default_rng(run)
    seen = [digest(envs.reset(seed=run))]
    snapshots = [envs.snapshot()]
    for _ in range(calls):
        try:
            seen.append(digest(make_call(envs, rng, snapshots)))
        except EnvServerError as error:
            seen += [repr(error), digest(envs.reset())]
    return [*seen, envs.stats()["steps"]], snapshots


def play_by_pythons_rules(options, run):
    with (
        patch.object(ShardFactory, "native_plan", None),
        Place(None).open(GAMES, **options) as envs,
    ):
        assert type(envs._pool).__name__ == "ThreadPool"
        return play(envs, run)


@pytest.mark.parametrize("profile", PROFILES)
@seed(SAMPLE)
@settings(max_examples=5)
@given(st.data(), st.integers(0, 2**16), st.integers(1, N))
def test_the_cores_rules_are_pythons(profile, data, run, threads):
    options = data.draw(all_options([profile]))
    expected, theirs = play_by_pythons_rules(options, run)
    with Place(None).open(GAMES, shards=threads, **options) as envs:
        seen, ours = play(envs, run)
        assert seen == expected
        # Python's states have format 1, and so these also go through the upgrade.
        for pair in zip(theirs, ours, strict=True):
            restored = [(envs.restore(each), envs.reset(env_ids=each.env_ids)) for each in pair]
            assert digest(restored[0]) == digest(restored[1])


@pytest.mark.slow
@seed(SAMPLE)
@settings(max_examples=10)
@given(all_options(), st.integers(0, 2**16), st.integers(1, 3), st.integers(1, 3))
def test_workers_give_the_same_bytes_and_states(daemon, options, run, workers, threads):
    with Place(None).open(GAMES, **options) as envs:
        expected = play(envs, run)
    with Place(daemon.address).open(GAMES, shards=workers, num_threads=threads, **options) as envs:
        assert play(envs, run) == expected


@pytest.mark.parametrize("profile", ["sb3", "envpool"])
def test_threads_that_race_give_the_same_bytes(profile):
    """race_check.sh runs this under ThreadSanitizer."""
    options = {"profile": profile, "max_episode_frames": 300, "info_ram": True, "info_rgb": True}
    runs = []
    for threads in (1, 2, N):
        with Place(None).open(GAMES, shards=threads, **options) as envs:
            runs.append(play(envs, 0, 200))
    assert runs[0] == runs[1] == runs[2]
