"""The engine interface for one console, written as plainly as it can be over raw ale-py."""

import numpy as np

from envserver.engines import base
from envserver.engines.base import LifeStop, PictureSlot
from tests.engines.oracle import load_ale


class Model:
    def __init__(self, console, sticky):
        self.console, self.sticky = console, sticky
        self.limit = base.NO_LIMIT
        self.pair = None
        self.frame = None  # until something is painted

    def seed(self, seed):
        console = self.console
        self.ale = load_ale(console.game, seed, self.sticky, console.mode, console.difficulty)
        self.pair = self.pair or [np.zeros_like(self.ale.getScreen())] * 2
        self._begin()

    def new_game(self):
        self.ale.reset_game()
        self._begin()

    def _begin(self):
        self.reward = self.score = self.played = 0
        self.stopped, self.pending = False, None

    def run(self, action, frames, life_stop, capture):
        """Returns whether to report the console. It must not be at its limit already."""
        ale, screens = self.ale, []
        first_lives = ale.lives()
        self.reward, self.stopped, self.pending = 0, False, None
        while len(screens) < frames and not self.stopped:
            lives = ale.lives()
            self.reward += ale.act(action)
            screens.append(ale.getScreen())
            lost = {
                LifeStop.NEVER: False,
                LifeStop.ANY_DROP: ale.lives() < lives,
                LifeStop.DROP_ABOVE_ZERO: 0 < ale.lives() < first_lives,
            }
            self.stopped = ale.game_over() or not self._has_time() or lost[life_stop]
        self.played = len(screens)
        self.score += self.reward
        if capture and not self.stopped:
            self.pair = [screens[max(frames - 2, 0)], screens[-1]]
            self.paint(PictureSlot.FIRST, PictureSlot.SECOND)
        elif capture and 1 <= frames - 1 <= self.played:
            self.pending = screens[frames - 2]
        return self.stopped or ale.lives() < first_lives

    def _has_time(self):
        return self.ale.getEpisodeFrameNumber() < self.limit

    def hold(self, first, second):
        self.pair = [self.picture(first), self.picture(second)]

    def paint(self, first, second):
        if painter := self.console.painter:
            self.frame = np.empty(painter.shape, np.uint8)
            painter.paint(self.picture(first), self.picture(second), self.frame)

    def picture(self, slot):
        if slot == PictureSlot.SCREEN:
            return self.ale.getScreen()
        return self.pending if slot == PictureSlot.PENDING else self.pair[slot - PictureSlot.FIRST]

    def slots(self):
        """Those that are defined now."""
        return [slot for slot in PictureSlot if self.picture(slot) is not None]

    def check(self, engine, index, pictures=True):
        ale = self.ale
        assert dict(enumerate(engine.status[index].tolist())) == {
            base.REWARD: self.reward,
            base.LIVES: ale.lives(),
            base.GAME_OVER: ale.game_over(),
            base.FRAME_NUMBER: ale.getFrameNumber(),
            base.EPISODE_FRAME: ale.getEpisodeFrameNumber(),
            base.SCORE: self.score,
            base.PLAYED: self.played,
            base.STOPPED: self.stopped,
        }
        assert np.array_equal(engine.ram[index], ale.getRAM())
        if self.frame is not None:
            assert np.array_equal(engine.frames[index], self.frame)
        for slot in self.slots() if pictures else ():
            assert np.array_equal(engine.picture(index, slot), self.picture(slot)), slot
