"""Finds ways deep into a game, by trying moves from snapshots of a native console."""

from dataclasses import dataclass
from random import Random

import numpy as np
from numpy.typing import NDArray

from envserver.engines.base import GAME_OVER, LIVES, RAM_SIZE, REWARD, Bytes, Engine
from envserver.verify.reference import ACTION_COUNT
from envserver.verify.rivals import play_step

LEG_STEPS = 12
RIVALS = 2  # legs tried from each snapshot
MOST_LEGS = 200  # in memory at once, each with its snapshot
LONGEST_RETREAT = 8  # legs
PATIENCE = 16  # retreats from a lost life before it is accepted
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
        start = state = self._engine.save(0)
        legs: list[Leg] = []
        over = False
        while len(legs) * LEG_STEPS < steps and not over:
            life = self._longest_life(state, steps - len(legs) * LEG_STEPS)
            legs += [attempt.leg for attempt in life]
            state, over = life[-1].state, life[-1].over
        self._engine.load(0, start)
        return legs

    def _longest_life(self, start: bytes, steps: int) -> list[_Attempt]:
        """Legs up to a lost life, or for as many steps as are asked or as are held in memory."""
        path: list[_Attempt] = []
        longest: list[_Attempt] = []
        setbacks = 0
        while setbacks <= PATIENCE:
            state = path[-1].state if path else start
            attempts = [self._attempt(state) for _ in range(RIVALS)]
            path.append(max(attempts, key=lambda attempt: (attempt.survived, attempt.worth)))
            self._seen[_ADDRESSES, path[-1].leg.ram] = True
            if not path[-1].survived:
                longest, setbacks = max(longest, path, key=len), setbacks + 1
                # A life is often doomed long before it is counted as lost.
                path = longest[: -self._rng.randint(2, LONGEST_RETREAT)]
            elif len(path) == MOST_LEGS or len(path) * LEG_STEPS >= steps:
                return path
        return longest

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
