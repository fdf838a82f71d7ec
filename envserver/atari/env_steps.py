"""A wrapper's frame skip on top of that of ale-py's env, which SB3 and CleanRL have on most ids."""

import numpy as np
from numpy.typing import NDArray

from envserver.atari.episode_state import EpisodeState
from envserver.engines import base
from envserver.engines.base import Engine, LifeStop, PictureSlot


class EnvSteps:
    def __init__(self, engine: Engine, state: EpisodeState, skip: int | list[int]) -> None:
        """`skip` is the frames in a step of the env, or the range from which it draws them."""
        self._engine, self._state, self._skip = engine, state, skip

    def play(
        self,
        row: int,
        action: int,
        steps: int,
        capture: bool,
        strengths: NDArray[np.float32] | None = None,
    ) -> int:
        """Hold an action for steps of the env until one ends the game, and return how many it took.

        With `capture`, the frame pools the pictures of the last two. Where the game ended too soon
        for one of them, that of an earlier call stands in, as in `MaxAndSkipEnv`.
        """
        engine, status = self._engine, self._engine.status[row]
        rows, codes = np.array([row]), np.array([action], np.uint8)
        first_frame, played = int(status[base.EPISODE_FRAME]), 0
        while played < steps:
            played += 1
            frames = self._frames(row)
            engine.run(rows, codes, frames, LifeStop.NEVER, False, strengths)
            if capture and played == steps:
                older = PictureSlot.FIRST if steps > 1 else PictureSlot.SCREEN
                engine.hold(row, older, PictureSlot.SCREEN)
            elif capture and played == steps - 1:
                engine.hold(row, PictureSlot.SCREEN, PictureSlot.SECOND)
            if status[base.STOPPED]:
                # The env goes on acting to the end of its step, and each act takes a random number.
                for _ in range(frames - status[base.PLAYED]):
                    engine.run(rows, codes, 1, LifeStop.NEVER, False, strengths)
                break
        self._state.opening_frames[row] += status[base.EPISODE_FRAME] - first_frame - played
        if capture:
            engine.paint(row, PictureSlot.FIRST, PictureSlot.SECOND)
        return played

    def _frames(self, row: int) -> int:
        if isinstance(self._skip, int):
            return self._skip
        low, high = self._skip
        return low + self._state.noops[row].draw(high - low)
