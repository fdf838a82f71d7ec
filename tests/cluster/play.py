"""One seeded run, which every arrangement of brokers and networks must give byte for byte."""

import hashlib
from functools import cache

import numpy as np

import envserver

GAME, ENVS = "Breakout", 4
_ROUND = 25


class Run:
    def __init__(self, envs):
        self.envs = envs
        self._hash = hashlib.sha256(envs.reset(seed=7)[0].tobytes())
        self._random = np.random.default_rng(7)
        self._rounds = 0

    def play(self):
        """Play on for a round, and compare all results so far with an undisturbed pool's."""
        assert self._next_digest() == _undisturbed()[self._rounds - 1]

    def _next_digest(self):
        for actions in self._random.integers(0, 4, (_ROUND, ENVS)):
            *arrays, info = self.envs.step(actions)
            for array in (*arrays, info["lives"], info["frame_number"]):
                self._hash.update(array.tobytes())
        self._rounds += 1
        return self._hash.hexdigest()

    def workers(self, field):
        return [worker[field] for worker in self.envs.stats()["workers"]]


@cache
def _undisturbed():
    with envserver.make(GAME, ENVS, num_workers=1) as envs:
        run = Run(envs)
        return [run._next_digest() for _ in range(6)]
