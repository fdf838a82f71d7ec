"""Saves a release's pickled `ALEState`s and its evaluations, with that release's own code.

    python -m tests.released.generate_objects CHECKOUT FOLDER

CHECKOUT is a clean, built checkout of the release, and FOLDER a new folder such as
tests/released/objects1. Run it once for each new format, and never change an older folder.
"""

import json
import pickle
import sys
from pathlib import Path

import ale_py

from tests.released.ale_states import load, play, play_on
from tests.released.generate import git, import_release

# For each file: its game, whether it has the generator, the paddle's strength, and the switches.
# A strength below 1 hands the game over to ale-py.
STATES = {
    "native.pickle": ("breakout", False, 1.0, None),
    "native-with-generator.pickle": ("breakout", True, 1.0, None),
    "native-switches.pickle": ("space_invaders", True, 1.0, (3, 1)),
    "handed-over.pickle": ("breakout", True, 0.5, None),
}
SHORT = {"max_episode_frames": 2000}
EVALUATIONS = {
    "evaluation-suite.json": (["Boxing", "Asterix", "Boxing", "SpaceInvaders", "Pong"], SHORT),
    "evaluation-no-baseline.json": (["Seaquest", "Kaboom"], SHORT),
    "evaluation-switches.json": (["SpaceInvaders"], {"mode": 3, "difficulty": 1, **SHORT}),
    "evaluation-cartpole.json": (["CartPole-v1"] * 2, {}),
}


def make_state(interface, game, with_generator, strength, switches):
    ale = load(interface, game, seed=7)
    if switches:
        ale.setMode(switches[0])
        ale.setDifficulty(switches[1])
        ale.reset_game()
        ale.setRAM(73, 2)  # the lives
    play(ale, "opening")
    play(ale, "middle", strength)
    return ale.cloneState(with_generator)


def save_state(envserver, path, game, *how):
    path.write_bytes(pickle.dumps(make_state(envserver.ALEInterface, game, *how)))
    expected = play_on(envserver.ALEInterface, game, pickle.loads(path.read_bytes()))
    theirs = make_state(ale_py.ALEInterface, game, *how)
    assert expected == play_on(ale_py.ALEInterface, game, theirs), f"{path} is not as in ale-py"
    return {"game": game, "expected": expected}


def figures(result):
    """All that an `Evaluation` tells, as plain data."""
    found = {name: getattr(result, name) for name in ("count", "min", "max", "mean", "std")}
    found.update(scores=result.scores.tolist(), games=list(result.games), settings=result.settings)
    found["per_game"] = {game: each.mean for game, each in result.per_game.items()}
    normalized = result.human_normalized
    found["human_normalized"] = {k: None if v != v else v for k, v in normalized.items()}  # NaN
    if "without_baseline" not in normalized:
        found["rliable"] = result.to_rliable().tolist()
    return found


def save_evaluation(envserver, path, games, options):
    with envserver.make(games, num_workers=0, **options) as envs:
        envs.action_space.seed(0)
        result = envserver.evaluate(envs, lambda _: envs.action_space.sample(), 2, seed=7)
    result.save(path)
    return figures(result)


def main(checkout, folder):
    envserver = import_release(checkout)
    folder.mkdir()
    index = {"commit": git(checkout, "rev-parse", "HEAD"), "states": {}, "evaluations": {}}
    for name, case in STATES.items():
        index["states"][name] = save_state(envserver, folder / name, *case)
    for name, case in EVALUATIONS.items():
        index["evaluations"][name] = save_evaluation(envserver, folder / name, *case)
    (folder / "index.json").write_text(json.dumps(index) + "\n")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:3]))
