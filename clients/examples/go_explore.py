"""The first phase of Go-Explore (Ecoffet et al. 2021), on Montezuma's Revenge.

It remembers a state for each place that it has reached, returns to those that it has seldom tried,
and plays on from them at random. At the end it replays its best route from a fresh reset.

python clients/examples/go_explore.py
"""

import argparse
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

import envserver_client
from envserver_client import Snapshot

RAM = {"room": 3, "x": 42, "y": 43, "items": 65}
FIRST_ROOM, CELL_PIXELS = 1, 8
EXPLORING_STEPS, KEEP_ACTION = 32, 0.85

Route = tuple[Any, ...]
"""Empty, or the route before and the actions since. Routes with a common start share it."""


@dataclass
class Cell:
    state: Snapshot
    route: Route = ()
    score: int = 0
    steps: int = 0
    tries: int = 0


def actions_of(route: Route) -> list[int]:
    pieces = []
    while route:
        route, actions = route
        pieces.append(actions)
    return [int(action) for piece in reversed(pieces) for action in piece]


def explore(envs: Any, archive: dict[Any, Cell], rng: np.random.Generator) -> None:
    """Return to a cell with each env, play on, and keep the best way to each place."""
    cells = list(archive.values())
    weights = np.array([(1 + cell.score / 50) / (1 + cell.tries) for cell in cells])
    starts = [cells[k] for k in rng.choice(len(cells), envs.num_envs, p=weights / weights.sum())]
    _, info = envs.restore([cell.state for cell in starts])
    lives, alive = info["lives"], np.ones(envs.num_envs, bool)
    script = rng.integers(envs.single_action_space.n, size=(EXPLORING_STEPS, envs.num_envs))
    for cell in starts:
        cell.tries += 1
    for step in range(1, EXPLORING_STEPS):
        kept = rng.random(envs.num_envs) < KEEP_ACTION
        script[step, kept] = script[step - 1, kept]
    scores = np.array([cell.score for cell in starts])
    for step, actions in enumerate(script, 1):
        _, _, terminated, truncated, info = envs.step(actions)
        alive &= (info["lives"] >= lives) & ~terminated & ~truncated
        scores += info["raw_reward"]
        places = (
            info["room"],
            info["x"] // CELL_PIXELS,
            info["y"] // CELL_PIXELS,
            info["items"],
            scores,
        )
        finds = {}
        for env in np.flatnonzero(alive).tolist():
            place, steps = tuple(int(each[env]) for each in places), starts[env].steps + step
            if place not in archive or steps < archive[place].steps:
                finds[place] = env, steps
        states = envs.snapshot([env for env, _ in finds.values()])
        for (place, (env, steps)), state in zip(finds.items(), states, strict=True):
            route = starts[env].route, script[:step, env].astype(np.uint8)
            archive[place] = Cell(state, route, int(scores[env]), steps)


def main() -> None:
    parser = argparse.ArgumentParser(description="Explore Montezuma's Revenge.")
    parser.add_argument("--address", help="a daemon's; by default, the envs run in this process")
    parser.add_argument("--rooms", type=int, default=2, help="stop after finding this many")
    parser.add_argument("--seconds", type=float, default=120, help="or after this long")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    options: dict[str, Any] = {"num_envs": 64, "repeat_action_probability": 0, "ram_labels": RAM}
    if args.address:
        envs = envserver_client.connect(args.address, "MontezumaRevenge", **options)
    else:
        import envserver

        envs = envserver.make("MontezumaRevenge", num_workers=0, **options)

    with envs:
        envs.reset(seed=args.seed)
        archive: dict[Any, Cell] = {(FIRST_ROOM,): Cell(envs.snapshot([0]))}
        rng, started, rooms = np.random.default_rng(args.seed), time.monotonic(), {FIRST_ROOM}
        while len(rooms) < args.rooms and time.monotonic() - started < args.seconds:
            explore(envs, archive, rng)
            rooms = {place[0] for place in archive}
        seconds = time.monotonic() - started
        print(f"{len(archive)} cells in rooms {sorted(rooms)} after {seconds:.0f} s")

        place, best = max(
            archive.items(), key=lambda item: (item[1].score, item[0][0] != FIRST_ROOM)
        )
        _, info = envs.reset(seed=args.seed, env_ids=[0])
        score = 0
        for action in actions_of(best.route):
            *_, info = envs.step([action], [0])
            score += info["raw_reward"][0]
        print(f"The best route scores {best.score} in {best.steps} steps, to room {place[0]}.")
        print(f"Its replay from a fresh reset scores {score}, to room {info['room'][0]}.")


if __name__ == "__main__":
    main()
