"""Finds ways deep into a game, by trying moves from snapshots of a native console."""

from collections import deque
from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray

from envserver.engines.base import GAME_OVER, LIVES, RAM_SIZE, REWARD, Bytes, Engine
from envserver.verify.reference import ACTION_COUNT
from envserver.verify.rivals import play_step

LEG_STEPS = 12
RIVALS = 2  # legs tried from each snapshot
SNAPSHOTS = 8  # how many legs back a retreat can go
EFFORT = 4  # legs tried for each one kept, beyond which a lost life is accepted
REWARD_WORTH = 10  # in unseen bytes

_ADDRESSES = np.arange(RAM_SIZE)


@dataclass(frozen=True)
class Leg:
    """A short run of actions, one to a step, and the RAM that it ended with."""

    actions: list[int]
    ram: Bytes


@dataclass(frozen=True)
class _Attempt:
    leg: Leg
    state: bytes
    survived: bool
    over: bool
    worth: int


class Search:
    """Prefers staying alive, then scoring and putting values in RAM that were never there."""

    def __init__(self, engine: Engine, rng: Random) -> None:
        self._engine, self._rng = engine, rng
        self._seen: NDArray[np.bool_] = np.zeros((RAM_SIZE, 256), np.bool_)

    def route(self, steps: int) -> list[Leg]:
        """About `steps` steps from here, or fewer if the game ends. The console is put back."""
        start = self._engine.save(0)
        snapshots = deque([start], maxlen=SNAPSHOTS)
        legs: list[Leg] = []
        tried = 0
        while len(legs) * LEG_STEPS < steps:
            attempts = [self._attempt(snapshots[-1]) for _ in range(RIVALS)]
            tried += RIVALS
            best = max(attempts, key=lambda attempt: (attempt.survived, attempt.worth))
            if not best.survived and tried < EFFORT * len(legs):
                for _ in range(self._rng.randrange(len(snapshots))):
                    snapshots.pop()
                    legs.pop()
                continue
            legs.append(best.leg)
            snapshots.append(best.state)
            self._seen[_ADDRESSES, best.leg.ram] = True
            if best.over:
                break
        self._engine.load(0, start)
        return legs

    def _attempt(self, state: bytes) -> _Attempt:
        engine, rng = self._engine, self._rng
        engine.load(0, state)
        status = engine.status[0]
        lives, scored = status[LIVES], False
        actions: list[int] = []
        while not actions or (len(actions) < LEG_STEPS and not status[GAME_OVER]):
            keep = actions and rng.random() < 0.75
            actions.append(actions[-1] if keep else rng.randrange(ACTION_COUNT))
            play_step(engine, actions[-1], capture=False)
            scored |= bool(status[REWARD] > 0)
        ram, over = engine.ram[0].copy(), bool(status[GAME_OVER])
        unseen = RAM_SIZE - int(self._seen[_ADDRESSES, ram].sum())
        survived = not over and bool(status[LIVES] >= lives)
        worth = unseen + REWARD_WORTH * scored
        return _Attempt(Leg(actions, ram), engine.save(0), survived, over, worth)
