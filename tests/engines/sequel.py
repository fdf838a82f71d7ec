"""What follows from a console's state. As a program, it finds that for states read from stdin."""

import pickle
import sys
import zlib

from envserver.engines.choice import make_engine
from tests.engines.oracle import console, random_actions, run, view

STICKY = 0.5


def sequel(engine, steps):
    """Checksums of all that is seen in some more play, and at the start of the next game."""
    seen = [view(engine)]
    for step, action in enumerate(random_actions(steps + 4, seed=1)):
        if step == steps:
            engine.new_game(0)
        run(engine, action, frames=1 if step < 3 else 4)
        seen.append(view(engine))
    return [(status, *map(zlib.crc32, arrays)) for status, *arrays in seen]


def main():
    name, steps, saved = pickle.load(sys.stdin.buffer)
    sequels = {}
    for setup, states in saved.items():
        engine = make_engine(name, [console(*setup)], STICKY)
        for moment, state in reversed(states.items()):
            engine.load(0, state)
            sequels[setup, moment] = sequel(engine, steps)
    pickle.dump(sequels, sys.stdout.buffer)


if __name__ == "__main__":
    main()
