"""A learner's whole session, run as `python session.py ADDRESS FOLDER` with any release's client.

It prints JSON: a digest of each part of the session, and the files of the client that it ran.
"""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
from digests import digest, scripted_actions

import envserver_client
from envserver_client import EnvServerError, connect

GAMES = ["Breakout", "Pong", "Breakout", "Qbert"]


def play(envs, steps):
    results = [envs.step(scripted_actions(envs, step)) for step in range(steps)]
    assert any((result[2] | result[3]).any() for result in results), "no episode ended"
    return digest(results)


def steps_by_id(envs):
    results = []
    for step in range(30):
        ids = [[3, 0], [1], [2, 1, 3]][step % 3]
        results.append(envs.step(scripted_actions(envs, step)[ids], ids))
    envs.send([1, 1], [0, 1])
    envs.send([2, 2], [2, 3])
    results += [envs.recv(), envs.recv()]
    results.append(envs.reset(options={"reset_mask": np.array([True, False, False, True])}))
    return digest(results)


def attributes(envs):
    envs.set_attr("clip_rewards", [True, False, False, True])
    envs.set_attr("ram", np.zeros(128, np.uint8), [1])
    results = [envs.get_attr(name) for name in ("clip_rewards", "ram", "game", "lives")]
    assert results[0] == (True, False, False, True)
    return digest([results, envs.call("get_action_meanings"), envs.render(), envs.reset(seed=3)])


def refusal(envs):
    try:
        envs.get_attr("livs")
    except EnvServerError as error:
        return f"{type(error).__name__}: {error}"
    raise AssertionError("an unknown attribute was not refused")


def atari(address, mode, folder):
    options = {"autoreset_mode": mode, "max_episode_frames": 200, "info_ram": True}
    with connect(address, GAMES, num_workers=2, **options) as envs:
        yield "reset", digest(envs.reset(seed=1))
        yield "steps", play(envs, 60)
        yield "steps by id", steps_by_id(envs)
        yield "attributes", attributes(envs)
        yield "refusal", refusal(envs)
        snapshot, file = envs.snapshot(), envs.save(folder / f"{mode}.envs")
        undisturbed = play(envs, 60)
        yield "restore", digest([envs.restore(snapshot[0], [2]), envs.restore(snapshot)])
        assert play(envs, 60) == undisturbed
        yield "load", digest(envs.load(file))
        os.kill(envs.stats()["workers"][1]["pid"], signal.SIGKILL)
        assert play(envs, 60) == undisturbed
        assert envs.stats()["recoveries"] == 1
        yield "recovery", undisturbed


def cartpole(address):
    with connect(address, "CartPole-v1", 3, num_workers=2) as envs:
        yield "reset", digest(envs.reset(seed=1))
        envs.set_attr("gravity", [5.0, 9.8, 20.0])
        yield "attributes", digest(envs.get_attr("gravity"))
        yield "steps", play(envs, 60)


def main(address, folder):
    parts = {mode: dict(atari(address, mode, folder)) for mode in ("NextStep", "SameStep")}
    parts["CartPole"] = dict(cartpole(address))
    modules = [module for name, module in sys.modules.items() if name.startswith("envserver")]
    assert envserver_client in modules
    print(json.dumps({"parts": parts, "files": [module.__file__ for module in modules]}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
