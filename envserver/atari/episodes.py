"""The episode rules of Atari in Python, for every profile. The ale engine plays by these.

The native engine has them in native/episode/episode.c, and the tests hold that to these.
"""

import numpy as np
from numpy.typing import NDArray

from envserver.atari.env_steps import EnvSteps
from envserver.atari.episode_state import EpisodeState
from envserver.atari.plan import GameConfig, Plan
from envserver.engines import base
from envserver.engines.base import (
    FIRE,
    NO_LIMIT,
    NOOP,
    Bytes,
    Engine,
    LifeStop,
    Painter,
    PictureSlot,
)
from envserver_client import table as t
from envserver_client.options.settings import ResetRule
from envserver_client.table import Ints, Rows, select

_SHARED_COLUMNS = base.SCORE + 1
_NOOP_CODE = np.array([NOOP], np.uint8)


class Episodes:
    def __init__(
        self,
        plan: Plan,
        configs: list[GameConfig],
        engine: Engine,
        painters: list[Painter | None],
        seeds: list[int],
    ) -> None:
        count, settings = len(configs), plan.settings
        self._profile, self._configs, self._painters = plan.profile, configs, painters
        self._engine = engine
        self._all = np.arange(count)
        self._has_pixels = plan.frame_format is not None
        self._skip: int = settings["frame_skip"]
        self._env_frames = self._skip if plan.profile.skips_in_ale else 1
        """The frames in a step of the env that the peer's wrappers wrap."""
        self._noop_max: int = settings["noop_max"]
        self._fire_reset: bool = settings["fire_reset"]
        self._max_pooling = settings["pooling"] == "max"
        self._continues = settings["after_life_loss"] == "continue"
        self._max_frames: int = settings["max_episode_frames"] or NO_LIMIT
        counts_steps = self._profile.limit_counts == "steps"
        self._max_steps = max(1, self._max_frames // self._skip) if counts_steps else None

        self.state = EpisodeState(settings, self._profile.seeding, engine.frame_limits)
        env_skip = settings["env_frame_skip"]
        self._env_steps = None if env_skip == 1 else EnvSteps(engine, self.state, env_skip)
        """If there are any, skips, no-ops and lengths count these in place of frames."""
        self.table = self.state.table
        self._rewards = self.table[t.REWARD].view(np.float64)
        self.episodic_life, self.clip_rewards = self.state.episodic_life, self.state.clip_rewards
        self.note_switches()
        self._replacement_frames: dict[int, Bytes] = {}
        """For a last frame that pools three pictures, and for a game that ends on FIRE."""
        for row, seed in enumerate(seeds):
            engine.seed(row, self.state.seed(row, seed))
        self.state.opening_frames[:] = engine.status[:, base.EPISODE_FRAME]
        if self._profile.limit_counts == "all_frames":
            engine.frame_limits[:] = self._max_frames

    def set_switch(self, name: str, rows: list[int], values: list[bool]) -> None:
        """Turn `episodic_life` or `clip_rewards` on or off for these envs."""
        getattr(self, name)[rows] = values
        self.note_switches()

    def note_switches(self) -> None:
        stops = self._profile.life_stop != LifeStop.NEVER and self.episodic_life.any()
        self._life_stop = self._profile.life_stop if stops else LifeStop.NEVER
        self._mixed_stops = stops and not self.episodic_life.all()
        self._clips = self.clip_rewards.any()

    def take_replacement_frames(self) -> dict[int, Bytes]:
        """By row, frames that stand in for the engine's in the next result."""
        taken, self._replacement_frames = self._replacement_frames, {}
        return taken

    def frames_played(self, row: int) -> int:
        return int(self.state.earlier_frames[row]) + self._game_frames(row)

    def _game_frames(self, row: int) -> int:
        frames = int(self._engine.status[row, base.EPISODE_FRAME]) - int(
            self.state.opening_frames[row]
        )
        return frames + -frames % self._env_frames

    def reseed(self, row: int, seed: int) -> None:
        """Give an env new random streams, in the middle of its game."""
        self._engine.reseed(row, self.state.seed(row, seed))

    # Steps

    def step(self, rows: Rows, codes: Bytes, strengths: NDArray[np.float32] | None) -> list[int]:
        indices, chosen, table = self._all if rows is None else rows, select(rows), self.table
        with_events = self._run(indices, codes, strengths)
        table[t.TERMINATED : t.GAME_ENDED + 1, chosen] = 0
        table[t.GAME_STEPS, chosen] += 1
        if self._max_steps is not None:
            at_limit = indices[table[t.GAME_STEPS, chosen] >= self._max_steps].tolist()
            with_events = sorted({*with_events, *at_limit})
        ended = [row for row in with_events if self._check_end(row)]
        table[t.LIFE_LOST, chosen] = (
            self._engine.status[chosen, base.LIVES] < table[t.LIVES, chosen]
        )
        scores = table[t.GAME_SCORE, indices] if self._env_steps else None
        self._copy_status(chosen)
        if scores is not None:  # the engine has only the reward of the env's last step
            table[t.RAW_REWARD, chosen] = table[t.GAME_SCORE, chosen] - scores
        rewards = table[t.RAW_REWARD, chosen]
        if self._clips:
            rewards = np.where(self.clip_rewards[chosen], np.sign(rewards), rewards)
        self._rewards[chosen] = rewards
        return ended

    def _run(self, indices: Ints, codes: Bytes, strengths: NDArray[np.float32] | None) -> list[int]:
        run, skip = self._engine.run, self._skip
        if self._env_steps:
            rows: list[int] = indices.tolist()
            for place, row in enumerate(rows):
                theirs = None if strengths is None else strengths[place : place + 1]
                self._env_steps.play(row, codes[place], skip, self._has_pixels, theirs)
            return rows
        if not self._mixed_stops:
            return run(indices, codes, skip, self._life_stop, self._has_pixels, strengths)
        on = self.episodic_life[indices]
        with_events = []
        for part, stop in ((on, self._life_stop), (~on, LifeStop.NEVER)):
            theirs = None if strengths is None else strengths[part]
            with_events += run(indices[part], codes[part], skip, stop, self._has_pixels, theirs)
        return sorted(with_events)

    def _copy_status(self, chosen: Ints | slice | int) -> None:
        shared = self._engine.status[chosen, :_SHARED_COLUMNS]
        self.table[t.RAW_REWARD : t.RAW_REWARD + _SHARED_COLUMNS, chosen] = shared.T

    def _check_end(self, row: int) -> bool:
        """Set the flags and the picture of an env that stopped, lost a life or ran out of steps."""
        status, column = self._engine.status[row].tolist(), self.table[:, row]
        over, lives = bool(status[base.GAME_OVER]), status[base.LIVES]
        at_limit = status[base.EPISODE_FRAME] >= self._engine.frame_limits[row] or (
            self._max_steps is not None and column[t.GAME_STEPS] >= self._max_steps
        )
        counts = lives > 0 or self._profile.life_stop == LifeStop.ANY_DROP
        stopped_for_life = status[base.STOPPED] and not (over or at_limit)
        lost = self.episodic_life[row] and (
            stopped_for_life or (counts and lives < column[t.LIVES])
        )
        if status[base.STOPPED]:
            self._paint_stopped(row, status[base.PLAYED])
        if not (over or lost or at_limit):
            return False
        tie = self._profile.on_tie if at_limit and (over or lost) else None
        column[t.TERMINATED] = (over or lost) and tie != "truncated"
        column[t.TRUNCATED] = at_limit and tie != "terminated"
        column[t.GAME_ENDED] = over or at_limit or not self._continues
        if column[t.GAME_ENDED]:
            self.state.last_game_frames[row] = _wrapped(self._game_frames(row))
        column[t.PHASE] = t.ENDED
        return True

    def _paint_stopped(self, row: int, played: int) -> None:
        """Paint the frame of a step that was cut short. Each profile has its own rule for it."""
        painter, engine, rule = self._painters[row], self._engine, self._profile.last_picture
        if painter is None or self._env_steps:
            return
        unplayed = self._skip - played
        if rule == "alone":
            engine.hold(row, PictureSlot.SCREEN, PictureSlot.SCREEN)
        elif rule == "dropped":
            if unplayed == 0 and self._skip > 1 and self._max_pooling:
                a, b, c = (
                    engine.picture(row, s)
                    for s in (PictureSlot.FIRST, PictureSlot.SECOND, PictureSlot.PENDING)
                )
                frame = self._replacement_frames[row] = np.empty(painter.shape, np.uint8)
                painter.paint_three(a, b, c, frame)
                return
        elif unplayed == 0:
            engine.hold(
                row,
                PictureSlot.PENDING if self._skip > 1 else PictureSlot.SCREEN,
                PictureSlot.SCREEN,
            )
        elif unplayed == 1:
            engine.hold(
                row,
                PictureSlot.PENDING,
                PictureSlot.SECOND if rule == "stale" else PictureSlot.PENDING,
            )
        engine.paint(row, PictureSlot.FIRST, PictureSlot.SECOND)

    # Resets

    def reset(self, row: int, seed: int | None, rule: ResetRule) -> None:
        column, profile = self.table[:, row], self._profile
        if rule == ResetRule.AS_WRAPPERS:
            goes_on = self.episodic_life[row] and self._continues
            continues_game = bool(goes_on and not self._last_step_ended_game(row))
        else:
            lost_life = column[t.PHASE] == t.ENDED and not column[t.GAME_ENDED]
            continues_game = bool(rule == ResetRule.AFTER_LOST_LIFE and seed is None and lost_life)
        self.state.games_in_reset.pop(row, None)
        ended = not continues_game
        if profile.limit_counts == "step_frames":
            frames_left = self._engine.frame_limits[row] - column[t.EPISODE_FRAME_NUMBER]
            self._engine.frame_limits[row] = NO_LIMIT
        continues_game = self._start_episode(row, seed, continues_game)
        if self._takes_fire_steps(row):
            ended = self._fire_steps(row, seed)
        self.state.ended_in_reset.pop(row, None)
        if not column[t.GAME_STEPS] and ended == self._takes_fire_steps(row):
            self.state.ended_in_reset[row] = ended
        self._copy_status(row)
        if profile.limit_counts == "step_frames":
            allowed = frames_left if continues_game else self._max_frames
            self._engine.frame_limits[row] = column[t.EPISODE_FRAME_NUMBER] + allowed
        column[t.REWARD : t.RAW_REWARD + 1] = column[t.LIFE_LOST] = 0
        column[t.PADDING] = profile.continuation_padding if continues_game else profile.padding
        column[t.PHASE] = t.RUNNING

    def _last_step_ended_game(self, row: int) -> bool:
        """`EpisodicLifeEnv.was_real_done`. The steps that `FireResetEnv` takes count too."""
        column = self.table[:, row]
        if column[t.PHASE] != t.RUNNING:
            return bool(column[t.PHASE] == t.UNSTARTED or column[t.GAME_ENDED])
        if column[t.GAME_STEPS]:
            return False
        unusual = self.state.ended_in_reset.get(row)
        return not self._takes_fire_steps(row) if unusual is None else unusual

    def _start_episode(self, row: int, seed: int | None, continues_game: bool) -> bool:
        """Play up to an episode's first picture. Returns whether the game is still the old one."""
        profile = self._profile
        if continues_game and profile.continuation == "noop_step":
            if not self._play(row, NOOP, self._skip, capture=True):
                return True
            continues_game = False
        if not continues_game:
            self._new_game(row, seed)
            self.table[t.GAME_STEPS, row] = 0
        fire = profile.fire if self._fires(row) else None
        noops = 0
        if self._noop_max:
            noops = profile.fewest_noops + self.state.noops[row].draw(self._noop_max)
        if fire in ("frame_before", "frame_after"):
            noops -= 1
        noops *= self._env_frames
        if fire == "frame_before":
            self._play(row, FIRE, 1)
        while noops > 0 and (played := self._play(row, NOOP, noops)):
            noops -= played
            noops -= noops % self._env_frames
            # Gymnasium's wrappers pass the seed again when the no-ops end a game.
            self._new_game(row, seed if profile.seeding == "hashed" else None)
            continues_game = False
        if fire == "frame_after":
            self._play(row, FIRE, 1)
        if self._has_pixels:
            if profile.last_picture != "stale":
                self._engine.hold(row, PictureSlot.SCREEN, PictureSlot.SCREEN)
            self._engine.paint(row, PictureSlot.SCREEN, PictureSlot.SCREEN)
        return continues_game

    def _fire_steps(self, row: int, seed: int | None) -> bool:
        """A step of FIRE and one of action 2, whose picture stands even if it ends the episode.

        Returns whether the latter ended the game.
        """
        for last, action in enumerate((FIRE, self._configs[row].actions[2])):
            lives = int(self._engine.status[row, base.LIVES])
            stopped = self._play(row, action, self._skip, capture=True)
            lost = self.episodic_life[row] and 0 < self._engine.status[row, base.LIVES] < lives
            if stopped or lost:
                if last and self._has_pixels:
                    self._replacement_frames.setdefault(row, self._engine.frames[row].copy())
                picture = self._replacement_frames.pop(row, None)
                self._start_episode(row, seed, continues_game=not stopped and self._continues)
                if last and picture is not None:
                    self._replacement_frames[row] = picture
        return bool(stopped)

    def _takes_fire_steps(self, row: int) -> bool:
        return self._profile.fire == "two_steps" and self._fires(row)

    def _fires(self, row: int) -> bool:
        return self._fire_reset and FIRE in self._configs[row].actions

    def _new_game(self, row: int, seed: int | None) -> None:
        self.state.earlier_frames[row] = _wrapped(self.frames_played(row))
        # ale-py's env goes on acting to the end of the step, and each act takes a random number.
        if self._env_frames > 1 and self._engine.status[row, base.STOPPED]:
            for _ in range(-self._engine.status[row, base.PLAYED] % self._env_frames):
                self._engine.run(self._all[row : row + 1], _NOOP_CODE, 1, LifeStop.NEVER, False)
        if seed is not None:
            self._engine.seed(row, self.state.seed(row, seed))
        self._engine.new_game(row)
        self.state.opening_frames[row] = self._engine.status[row, base.EPISODE_FRAME]
        self._replacement_frames.pop(row, None)

    def _play(self, row: int, action: int, frames: int, capture: bool = False) -> int:
        """Hold one action on one console. Returns the frame at which it stopped, or else 0."""
        status, capture = self._engine.status[row], capture and self._has_pixels
        if self._env_steps:
            played = self._env_steps.play(row, action, frames, capture)
        else:
            codes = np.array([action], np.uint8)
            self._engine.run(self._all[row : row + 1], codes, frames, LifeStop.NEVER, capture)
            played = int(status[base.PLAYED])
        if not status[base.STOPPED]:
            return 0
        game = [int(status[base.SCORE]), self._game_frames(row)]
        self.state.games_in_reset.setdefault(row, []).append(game)
        if capture:
            self._paint_stopped(row, played)
        return played


def _wrapped(number: int) -> int:
    """As an int64, since a loaded state may hold any numbers."""
    return (number + 2**63) % 2**64 - 2**63
