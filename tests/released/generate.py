"""Saves the fixtures of a release, with that release's own code.

    python -m tests.released.generate CHECKOUT FOLDER [ENGINE]

CHECKOUT is a clean, built checkout of the release, and FOLDER a new folder such as
tests/released/format2. Run it once for each new format, and never change an older folder.
Name the ENGINE if only its states have changed.
"""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import psutil

from tests.released.digests import play_on, restore_file, scripted_actions

OPENING_STEPS = 130
COMMON = {"repeat_action_probability": 0.25, "max_episode_frames": 1400, "info_ram": True}
# 2K, 4K, F8, F6, F8SC, F6SC, E0, FE and DPC. Klax is a PAL game.
CARTRIDGES = ["Boxing", "SpaceInvaders", "MsPacman", "RoadRunner", "ElevatorAction", "Klax"]
CARTRIDGES += ["MontezumaRevenge", "Robotank", "Pitfall2"]
# The ale engine saves something of its own for each of these.
ALE_SPECIAL_CASES = ["ChopperCommand", "MiniatureGolf", "DoubleDunk", "Berzerk"]


def play_opening(envs):
    for step in range(OPENING_STEPS):
        envs.step(scripted_actions(envs, -1 - step))


def play_to_endings(envs):
    """Leave env 0 in the middle of a life, env 1 just after a lost life and env 2 at game over."""
    goals = [
        lambda ended, info: not ended and info["episode_frame_number"][0] > 300,
        lambda ended, info: ended and info["lives"][0] == 3,
        lambda ended, info: ended and info["game_over"][0],
    ]
    for env, goal in enumerate(goals):
        for step in range(5000):
            *_, ended, _, info = envs.step(scripted_actions(envs, -1 - step)[[env]], [env])
            if goal(ended[0], info.get("final_info", info)):
                break
        else:
            raise AssertionError(f"env {env} never reached its goal")


def cases(engine, profiles):
    """For each file: its name, the pool's games and options, and how to play before saving."""
    yield "cartridges.envs", CARTRIDGES, {}, play_opening
    for profile in profiles:
        options = {"profile": profile, "episodic_life": True, "after_life_loss": "continue"}
        options["max_episode_frames"] = 4000
        if profile == "cleanrl":  # sb3 resets in the same step, so it never holds an ended env
            options["autoreset_mode"] = "NextStep"
        yield f"profile-{profile}.envs", ["Breakout"] * 3, options, play_to_endings
    options = {"obs_type": "rgb", "screen_size": 64, "mode": [3, 5], "difficulty": [0, 1]}
    yield "colour.envs", ["AirRaid", "SpaceInvaders"], options, play_opening
    options = {"obs_type": "ram", "mode": [1, 3], "difficulty": [2, 1]}
    yield "ram.envs", ["Pong", "Freeway"], options, play_opening
    yield "whole.pickle", ["Seaquest", "Qbert"], {}, play_opening
    yield "indexed.pickle", ["Asterix"] * 2, {}, play_opening
    if engine == "ale":
        yield "special-cases.envs", ALE_SPECIAL_CASES, {}, play_opening
        yield "continuous.envs", ["Breakout"], {"continuous": True}, play_opening


def git(checkout, *arguments):
    return subprocess.check_output(["git", "-C", checkout, *arguments], text=True).strip()


def import_release(checkout):
    assert not git(checkout, "status", "--porcelain"), f"{checkout} has changes"
    sys.path[:0] = [str(checkout), str(checkout / "clients")]  # servers inherit this path
    import envserver.atari.profiles

    for name, module in sys.modules.items():
        if name.startswith("envserver"):
            assert Path(module.__file__).is_relative_to(checkout), module
    return envserver


def check_workers(envs, checkout):
    for worker in envs.stats()["workers"]:
        mapped = [Path(each.path) for each in psutil.Process(worker["pid"]).memory_maps()]
        (core,) = (path for path in mapped if path.match("envserver/native/_core.*"))
        assert core.is_relative_to(checkout), core


def save(envs, path):
    if path.suffix == ".envs":
        envs.save(path)
    else:
        snapshot = envs.snapshot()
        path.write_bytes(pickle.dumps(snapshot[1] if "indexed" in path.name else snapshot))


def main(checkout, folder, engines):
    envserver = import_release(checkout)
    folder.mkdir()
    fixtures = {}
    for engine in engines or ("native", "ale"):
        for name, games, options, play in cases(engine, envserver.atari.profiles.PROFILES):
            path, options = folder / f"{engine}-{name}", {"engine": engine, **COMMON, **options}
            with envserver.make(games, num_workers=1, **options) as envs:
                check_workers(envs, checkout)
                envs.reset(seed=7)
                play(envs)
                save(envs, path)
                envs.reset(seed=8)  # so that the digests show only what the file holds
                expected = play_on(envs, restore_file(envs, path))
            fixtures[path.name] = {"games": games, "options": options, "expected": expected}
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in fixtures.items())
    commit = git(checkout, "rev-parse", "HEAD")
    (folder / "index.json").write_text(f'{{"commit": "{commit}", "fixtures": {{\n{lines}\n}}}}\n')


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:3]), sys.argv[3:])
