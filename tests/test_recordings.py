import os
import resource
import signal
import subprocess
import sys
import zlib
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st

import envserver
from envserver import EnvServerError, Recorder, Recording
from envserver_client.recording import files, writer
from envserver_client.recording.screens import screens

FIXTURE = Path(__file__).parent / "released" / "recording1" / "mixed.recording"
PROFILES = "gymnasium", "sb3", "sb3_v5", "cleanrl", "envpool", "ale"
MODES = "NextStep", "SameStep", "Disabled"
LOOKS = [
    {"obs_type": "rgb", "screen_size": (30, 20)},
    {"screen_size": (42, 168), "interpolation": "linear"},
    {"frame_stack": 7},
    {"obs_type": "ram", "frame_stack": 1},
]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(writer, "_MOST_ACTIONS", 30)
    monkeypatch.setattr(writer, "_KEYFRAME_STEPS", 20)


def mixed_calls(envs, seed, turns=120, restores=True, seeded=True):
    """What each step should be in the replay."""
    rng, count, mode = np.random.default_rng(seed), envs.num_envs, envs.settings["autoreset_mode"]
    obs, over = envs.reset(seed=seed if seeded else None)[0], np.zeros(count, bool)
    steps, saved = [], []
    envs.action_space.seed(seed)

    def note(ids, actions, result):
        new, rewards, terminated, truncated, info = result
        last = [
            info["final_obs"][k] if "final_obs" in info and info["_final_obs"][k] else new[k]
            for k in range(len(ids))
        ]
        steps.append((obs[ids], actions, rewards, np.stack(last), terminated, truncated))
        obs[ids], over[ids] = new, terminated | truncated

    for _ in range(turns):
        chance, order, actions = rng.random(), rng.permutation(count), envs.action_space.sample()
        some, rest = order[:1], order[1:]
        if chance < 0.65:
            note(np.arange(count), actions, envs.step(actions))
        elif chance < 0.75:
            note(rest, actions[rest], envs.step(actions[rest], rest))
        elif chance < 0.83:
            envs.send(actions[some], some)
            envs.send(actions[rest], rest)
            for ids in some, rest:
                note(ids, actions[ids], envs.recv())
        elif chance < 0.87:
            obs[some], over[some] = (
                envs.reset(env_ids=some, seed=None if chance < 0.85 else 2**25)[0],
                False,
            )
        elif chance < 0.89:
            with pytest.raises(ValueError, match="ctions"):
                envs.step(np.r_[actions, actions])
        elif chance < 0.91:
            envs.set_attr("clip_rewards", bool(rng.integers(2)), some)
        elif chance < 0.93 and restores:
            envs.set_attr("ram", envs.get_attr("ram", rest[:1]), some)
        elif chance < 0.96 and not over[0]:
            saved.append(envs.snapshot([0]))
        elif saved and restores:
            obs[some], over[some] = (
                envs.restore(saved[-1], some, None if chance < 0.98 else 5)[0],
                False,
            )
        if mode == "Disabled" and over.any():
            obs, over[:] = envs.reset(options={"reset_mask": over})[0], False
    return steps


def same(replayed, steps):
    return data_equivalence(list(map(tuple, replayed)), steps, exact=True)


CASES = {
    "profile": st.sampled_from(PROFILES),
    "mode": st.sampled_from(MODES),
    "seed": st.integers(0, 999),
}


@given(**CASES, continuous=st.booleans())
@settings(max_examples=8)
def test_a_replay_gives_the_same_bytes(place, tmp_path_factory, profile, mode, seed, continuous):
    options = {"profile": profile, "autoreset_mode": mode, "continuous": continuous}
    pool = place.open(
        "Breakout", 3, max_episode_frames=300, repeat_action_probability=0.25, **options
    )
    if seed % 2:
        mixed_calls(pool, seed + 1, 9)
    with Recorder(pool, path := tmp_path_factory.mktemp("recording") / "run") as envs:
        steps = mixed_calls(envs, seed, seeded=seed % 3)
    recording = Recording(path)
    assert recording.complete
    assert len(recording) == len(steps)
    assert same(recording.steps(), steps)
    assert same(recording.steps(start := seed % len(steps)), steps[start:])


@given(**CASES, look=st.sampled_from(LOOKS), engine=st.sampled_from(["native"] * 7 + ["ale"]))
@settings(max_examples=24)
def test_another_look_is_that_of_a_pool_opened_with_it(
    tmp_path_factory, profile, mode, seed, look, engine
):
    options = {
        "profile": profile,
        "autoreset_mode": mode,
        "max_episode_frames": 300,
        "num_workers": 0,
        "engine": engine,
    }
    path = tmp_path_factory.mktemp("recording") / "run"
    with Recorder(envserver.make("Breakout", 2, **options), path) as envs:
        mixed_calls(envs, seed, 70, restores=False)
    with envserver.make("Breakout", 2, **options, **look) as envs:
        steps = mixed_calls(envs, seed, 70, restores=False)
    assert same(Recording(path).steps(**look), steps)
    assert same(Recording(path).steps(start := len(steps) - 1 - seed % 30, **look), steps[start:])


def test_first_ready_results_are_recorded_in_the_order_of_their_sends(open_pool, tmp_path):
    with Recorder(open_pool(["Pong", "Alien"] * 2, batch_size=2), tmp_path / "run") as envs:
        envs.async_reset()
        seen = [[] for _ in range(4)]
        for turn in range(60):
            obs, *_, info = envs.recv()
            envs.send([turn % 18] * 2)
            for env, stack in zip(info["env_id"], obs, strict=True):
                seen[env].append(stack)
    for step in Recording(tmp_path / "run").steps():
        for env, stack in zip(step.env_ids, step.obs, strict=True):
            assert np.array_equal(seen[env].pop(0), stack)
    assert not any(seen)


def test_interrupts_at_any_moment_leave_a_recording_that_agrees(tmp_path):
    def interrupt(*_):
        if armed and armed.pop():
            raise KeyboardInterrupt

    armed, rng, before = [], np.random.default_rng(0), signal.signal(signal.SIGVTALRM, interrupt)
    with Recorder(envserver.make("Alien", 2, num_workers=0), tmp_path / "run") as envs:
        envs.reset(seed=0)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
        try:
            for actions in rng.integers(18, size=(3000, 2)):
                try:
                    armed[:] = [True]
                    envs.step(actions)
                    armed.clear()
                except KeyboardInterrupt:
                    with suppress(RuntimeError):
                        envs.recv()
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, before)
        taken = envs.stats()["steps"] // 2
    assert sum(1 for _ in Recording(tmp_path / "run").steps()) == taken


KILLED = """
import os, sys, envserver
envs = envserver.Recorder(envserver.make("Pong", 2, num_workers=0), sys.argv[1])
envs.reset(seed=0)
for turn in range(40):
    envs.step([turn % 6, 2])
    if turn == 29:
        envs.flush()
if sys.argv[2] == "kill":
    os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize(("ending", "steps"), [("kill", 30), ("exit", 40)])
def test_a_program_that_does_not_close_its_recorder(tmp_path, ending, steps):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "run", ending], check=False)
    recording = Recording(tmp_path / "run")
    assert recording.complete == (ending == "exit")
    assert [step.actions[0] for step in recording.steps()] == [turn % 6 for turn in range(steps)]


def test_a_cut_file_plays_its_start_and_a_damaged_one_is_refused(tmp_path):
    whole, path, lengths = FIXTURE.read_bytes(), tmp_path / "run", []
    blocks = Recording(FIXTURE)._blocks
    for end in range(blocks[2].offset, len(whole), 97):
        path.write_bytes(whole[:end])
        lengths.append(len(Recording(path)))
    assert lengths == sorted(lengths)
    assert 0 < sum(1 for _ in Recording(path).steps()) == lengths[-1]
    path.write_bytes(whole[: blocks[3].offset + blocks[3].size] + bytes(999))
    assert not Recording(path).complete
    for place in range(0, len(whole), 13):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        with pytest.raises(EnvServerError, match=r"damaged|not an envserver recording|Upgrade"):
            Recording(path)


@pytest.mark.parametrize(
    ("kind", "key", "change", "text"),
    [
        (files.Kind.ORDERS, "actions", lambda actions: bytes(len(actions)), "not those that were"),
        (files.Kind.ORDERS, "rewards", lambda digest: digest ^ 1, "The rewards before step"),
        (files.Kind.ORDERS, "sizes", lambda sizes: sizes[1:], "malformed"),
        (files.Kind.SETTINGS, "settings", lambda old: {**old, "game": "os:x"}, "must be named"),
    ],
)
def test_a_forged_file_is_found_out(tmp_path, kind, key, change, text):
    with FIXTURE.open("rb") as file:
        blocks = [(block, files.read(file, block)) for block in Recording(FIXTURE)._blocks]
    for block, document in blocks:
        if block.kind == kind:
            document[key] = change(document[key])
    forged = files.Appender(tmp_path / "run", blocks[0][1])
    for block, document in blocks[1:]:
        forged.append(block.kind, block.steps, document)
    forged.close()
    with pytest.raises(EnvServerError, match=text):
        list(Recording(tmp_path / "run").steps())


def test_a_full_disk_refuses_the_step_and_loses_none(tmp_path):
    with Recorder(envserver.make("Pong", num_workers=0), path := tmp_path / "run") as envs:
        envs.reset(seed=0)
        before, handler = (
            resource.getrlimit(resource.RLIMIT_FSIZE),
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
        )
        resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(path) + 9, before[1]))
        try:
            with pytest.raises(EnvServerError, match="Cannot record to"):
                [envs.step([2]) for _ in range(99)]
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
            signal.signal(signal.SIGXFSZ, handler)
        last, count = envs.step([3])[0], envs.stats()["steps"]
    steps = list(Recording(path).steps())
    assert len(steps) == count
    assert np.array_equal(steps[-1].next_obs, last)


def test_mistakes(tmp_path):
    with (
        envserver.make("CartPole-v1", num_workers=0) as envs,
        pytest.raises(ValueError, match="Only Atari"),
    ):
        Recorder(envs, tmp_path / "run")
    with Recorder(envserver.make("Pong", num_workers=0), tmp_path / "run") as envs:
        with pytest.raises(RuntimeError, match="recorded already"):
            Recorder(envs, tmp_path / "other")
        envs.stop()
        with pytest.raises(ValueError, match="not a regular file"):
            Recorder(envs, tmp_path)
    with pytest.raises(ValueError, match="frame_skip is not among"):
        Recording(FIXTURE).steps(frame_skip=2)
    with pytest.raises(ValueError, match="No such file"):
        Recording(tmp_path / "other")


def test_a_file_of_version_1_plays():
    steps = Recording(FIXTURE).steps()
    assert zlib.crc32(b"".join(part.tobytes() for step in steps for part in step)) == 3752391583


@pytest.mark.parametrize("profile", PROFILES)
def test_an_evaluations_games_are_found_and_filmed(tmp_path, profile):
    with envserver.make(
        ["Breakout"] * 2, num_workers=0, profile=profile, repeat_action_probability=0.25
    ) as envs:
        envs.action_space.seed(0)
        result = envserver.evaluate(
            envs, lambda _: envs.action_space.sample(), 2, seed=0, record=tmp_path / "run"
        )
    recording = Recording(tmp_path / "run")
    games = [game for game in recording.games() if game.finished]
    assert all(game.unbroken for game in games)
    found = np.array([[game[2:4] for game in games if game.env == env] for env in range(2)])
    assert (found == np.stack([result.scores, result.lengths], -1)).all()

    game, shown = games[-1], []
    for number, step in enumerate(recording.steps(info_rgb=True)):
        rows = np.flatnonzero((step.env_ids == game.env) & ~(step.only_resets | step.terminated))
        shown += [step.info["rgb"][row] for row in rows if number in game.steps]
    filmed = list(screens(recording, game))
    assert 3.8 * game.length < len(filmed) <= 4 * game.length
    rest = iter(filmed)
    assert all(any(np.array_equal(each, frame) for frame in rest) for each in shown)


def replay(*arguments):
    command = [sys.executable, "-m", "envserver", "replay", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_command_lists_games_and_films_the_best(tmp_path):
    with envserver.make("Alien", 3, num_workers=0, max_episode_frames=300) as envs:
        envs.action_space.seed(0)
        result = envserver.evaluate(
            envs, lambda _: envs.action_space.sample(), seed=0, record=tmp_path / "run"
        )
    listed = [line.split() for line in replay(tmp_path / "run").stdout.splitlines()[1:]]
    assert [int(row[3]) for row in listed] == result.scores.ravel().tolist()
    done = replay(tmp_path / "run", "--output", video := tmp_path / "best.mp4")
    assert f"Game {result.scores.argmax()}: Alien" in done.stderr
    with av.open(video) as file:
        assert file.streams.video[0].average_rate == 60
        assert abs(len(list(file.decode())) - 4 * result.lengths.flat[result.scores.argmax()]) < 4
    assert (
        "There is no game Pong. They are 0 to 2, of Alien."
        in replay(tmp_path / "run", "--game", "Pong").stderr
    )
