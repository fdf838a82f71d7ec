"""Any sequence of calls gives the same bytes, however and wherever the envs run."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envserver import EnvServerError
from envserver.engines.native import NativeEngine
from tests.client.runs import digest
from tests.places import Place

N = 5
GAMES = ["Breakout", "Asterix", "Breakout", "Seaquest", "Asterix"]

OPTIONS = st.fixed_dictionaries(
    {
        "profile": st.sampled_from(["gymnasium", "sb3", "cleanrl", "envpool", "ale"]),
        "autoreset_mode": st.sampled_from(["next_step", "same_step", "disabled"]),
        "episodic_life": st.booleans(),
        "clip_rewards": st.booleans(),
        "max_episode_frames": st.sampled_from([150, 700, None]),
        "frame_skip": st.sampled_from([1, 4, 12]),
        "frame_stack": st.sampled_from([1, 4]),
        "info_ram": st.booleans(),
        "obs_type": st.sampled_from(["grayscale"] * 4 + ["ram", "rgb"]),
        "screen_size": st.sampled_from([84, (51, 37)]),
        "repeat_action_probability": st.just(0.25),
    }
)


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
            snapshots.append(envs.snapshot(some))
            return snapshots[-1]._states
        case 3:
            return envs.restore(snapshots[rng.integers(len(snapshots))])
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
            envs.send(actions)
            return envs.recv(out=out if kind == 12 else None)
        case 14 | 15:
            return envs.step(actions.astype(np.int32), out=out)
    return envs.step(actions)


def play(envs, seed):
    rng = np.random.default_rng(seed)
    seen = [digest(envs.reset(seed=seed))]
    snapshots = [envs.snapshot()]
    for _ in range(150):
        try:
            seen.append(digest(make_call(envs, rng, snapshots)))
        except EnvServerError as error:
            seen += [repr(error), digest(envs.reset())]
    return [*seen, envs.stats()["steps"]]


@pytest.mark.slow
@settings(max_examples=20)
@given(OPTIONS, st.integers(0, 2**16), st.integers(1, 3), st.integers(1, N))
def test_the_bytes_depend_on_neither_workers_nor_threads(daemon, options, seed, workers, threads):
    here = Place(None)
    with ExitStack() as stack:
        # The oracle has no ordinary step in C: the episode rules in Python do everything.
        with patch.object(NativeEngine, "make_stepper", return_value=None) as refused:
            oracle = stack.enter_context(here.open(GAMES, **options))
        assert refused.called
        expected = play(oracle, seed)
        for place, shards in ((here, threads), (Place(daemon.address), workers)):
            envs = stack.enter_context(place.open(GAMES, shards=shards, **options))
            assert play(envs, seed) == expected, place
