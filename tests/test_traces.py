"""The digests in traces.json were recorded from the five real pipelines.

Each is the running SHA-256 of all observations, rewards and done flags so far.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from tests.envs.local import Local
from tests.sampling import sampled

TRACES = json.loads(Path(__file__).with_name("traces.json").read_text())


def cases(traces, is_light):
    """The light traces, and a sample of the others."""

    def name(trace):
        return f"{trace['profile']}-{trace['env_id']}-{trace['seed']}"

    light = [pytest.param(trace, id=name(trace)) for trace in traces if is_light(trace)]
    return light + sampled([trace for trace in traces if not is_light(trace)], 20, name)


def has_every_ending(trace):
    return "max_episode_frames" in trace["options"]


def check(trace, first_obs, step, action_count):
    rng = np.random.default_rng(trace["seed"])
    script = rng.integers(0, action_count, (trace["steps"], trace["num_envs"]))
    digest = hashlib.sha256(first_obs.tobytes())
    first, *later = trace["digests"]
    assert digest.hexdigest().startswith(first), "the first observations differ"
    for part, expected in enumerate(later):
        for actions in script[part * trace["every"] :][: trace["every"]]:
            obs, rewards, dones = step(actions)
            digest.update(obs.tobytes() + rewards.astype("<f8").tobytes() + dones.tobytes())
        assert digest.hexdigest().startswith(expected), f"after step {part * trace['every']}"


def check_in_process(trace, engine):
    options = {"profile": trace["profile"], "engine": engine, **trace["options"]}
    envs = Local(trace["env_id"], trace["num_envs"], **options)

    def step(actions):
        seen = envs.step(actions)
        return seen.newest, seen.rewards, seen.terminated | seen.truncated

    check(trace, envs.reset(trace["seed"]).obs, step, envs.action_space.n)


def test_there_are_eight_whole_traces_of_each_profile():
    profiles = [trace["profile"] for trace in TRACES]
    assert [profiles.count(name) for name in set(profiles)] == [8] * 5
    assert all((len(trace["digests"]) - 1) * trace["every"] == trace["steps"] for trace in TRACES)


@pytest.mark.parametrize(
    "trace", cases(TRACES, lambda trace: "repeat_action_probability" in trace["options"])
)
def test_the_native_engine_follows(trace):
    check_in_process(trace, "native")


@pytest.mark.slow
@pytest.mark.parametrize("trace", cases(TRACES, has_every_ending))
def test_the_ale_engine_follows(trace):
    check_in_process(trace, "ale")


def check_served(connect, trace, **options):
    envs = connect(
        trace["env_id"], trace["num_envs"], profile=trace["profile"], **trace["options"], **options
    )
    assert envs.settings["num_workers"] == options["num_workers"]

    def step(actions):
        obs, rewards, terminated, truncated, _ = envs.step(actions)
        return obs, rewards, terminated | truncated

    check(trace, envs.reset(seed=trace["seed"])[0], step, envs.single_action_space.n)


@pytest.mark.parametrize("workers", [1, 2, 3])
@pytest.mark.parametrize(
    "trace", cases([each for each in TRACES if each["profile"] == "gymnasium"], has_every_ending)
)
def test_any_number_of_workers_follows(connect, trace, workers):
    check_served(connect, trace, num_workers=workers)


@pytest.mark.parametrize(
    "trace",
    cases(
        [each for each in TRACES if each["profile"] != "gymnasium" and has_every_ending(each)],
        lambda trace: trace["profile"] == "sb3",
    ),
)
def test_the_other_profiles_follow_through_a_daemon(connect, trace):
    check_served(connect, trace, num_workers=2)
