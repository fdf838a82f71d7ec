"""Finds routes deep into a game, by trying moves from snapshots of a native console."""

from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray

from envserver.engines.base import GAME_OVER, LIVES, RAM_SIZE, REWARD, Bytes, Engine
from envserver.verify.engines import play_step
from envserver.verify.reference import ACTION_COUNT

SEGMENT_STEPS = 12
CANDIDATES = 2  # segments tried from each snapshot
MOST_SEGMENTS = 200  # in memory at once, each with its snapshot
LONGEST_BACKTRACK = 8  # segments
MOST_BACKTRACKS = 16  # before a lost life is accepted
REWARD_BONUS = 10  # a reward counts as much as this many new values in RAM

_ADDRESSES = np.arange(RAM_SIZE)


@dataclass(frozen=True)
class Segment:
    """A short run of actions, one to a step, and the RAM that it ended with."""

    actions: list[int]
    ram: Bytes


@dataclass(frozen=True)
class _Candidate:
    segment: Segment
    state: bytes
    survived: bool
    over: bool
    fitness: int


class Search:
    """Prefers staying alive, then scoring and putting values in RAM that were never there."""

    def __init__(self, engine: Engine, rng: Random) -> None:
        self._engine, self._rng = engine, rng
        self._seen: NDArray[np.bool_] = np.zeros((RAM_SIZE, 256), np.bool_)

    def route(self, steps: int) -> list[Segment]:
        """About `steps` steps from here, or fewer if the game ends. The console is restored."""
        start = state = self._engine.save(0)
        segments: list[Segment] = []
        over = False
        while len(segments) * SEGMENT_STEPS < steps and not over:
            life = self._longest_life(state, steps - len(segments) * SEGMENT_STEPS)
            segments += [candidate.segment for candidate in life]
            state, over = life[-1].state, life[-1].over
        self._engine.load(0, start)
        return segments

    def _longest_life(self, start: bytes, steps: int) -> list[_Candidate]:
        """Search until `steps` or MOST_SEGMENTS is reached, or else return the longest life."""
        path: list[_Candidate] = []
        longest: list[_Candidate] = []
        backtracks = 0
        while backtracks <= MOST_BACKTRACKS:
            state = path[-1].state if path else start
            candidates = [self._try_segment(state) for _ in range(CANDIDATES)]
            path.append(
                max(candidates, key=lambda candidate: (candidate.survived, candidate.fitness))
            )
            self._seen[_ADDRESSES, path[-1].segment.ram] = True
            if not path[-1].survived:
                longest, backtracks = max(longest, path, key=len), backtracks + 1
                # A life is often doomed long before it is counted as lost.
                path = longest[: -self._rng.randint(2, LONGEST_BACKTRACK)]
            elif len(path) == MOST_SEGMENTS or len(path) * SEGMENT_STEPS >= steps:
                return path
        return longest

    def _try_segment(self, state: bytes) -> _Candidate:
        engine, rng = self._engine, self._rng
        engine.load(0, state)
        status = engine.status[0]
        lives, scored = status[LIVES], False
        actions: list[int] = []
        while not actions or (len(actions) < SEGMENT_STEPS and not status[GAME_OVER]):
            keep = actions and rng.random() < 0.75
            actions.append(actions[-1] if keep else rng.randrange(ACTION_COUNT))
            play_step(engine, actions[-1], capture=False)
            scored |= bool(status[REWARD] > 0)
        ram, over = engine.ram[0].copy(), bool(status[GAME_OVER])
        unseen = RAM_SIZE - int(self._seen[_ADDRESSES, ram].sum())
        survived = not over and bool(status[LIVES] >= lives)
        fitness = unseen + REWARD_BONUS * scored
        return _Candidate(Segment(actions, ram), engine.save(0), survived, over, fitness)
