"""A batch of Atari envs under Python's episode rules."""

from typing import Any

import numpy as np

from envserver.atari.attributes import UNFIT, AtariEnvs, EpisodeAttributes, consoles_of
from envserver.atari.episode_state import read_episode
from envserver.atari.episodes import Episodes
from envserver.atari.pixels import to_rgb
from envserver.atari.plan import Plan
from envserver.atari.stick import read_stick
from envserver.engines.base import Bytes, PictureSlot
from envserver.engines.choice import make_engine
from envserver_client import table as t
from envserver_client.options.settings import ResetRule
from envserver_client.protocol.messages import field
from envserver_client.table import Rows, select


class AtariBatch(AtariEnvs):
    def __init__(self, plan: Plan, envs: range, seeds: list[int]) -> None:
        super().__init__(plan, envs)
        configs, settings, most = self._configs, plan.settings, self._most_actions
        self._codes = np.array([(each.actions * most)[:most] for each in configs], np.uint8)
        """A game with fewer actions than the others is padded. The shard refuses those actions."""
        self._all = np.arange(len(configs))
        consoles, sticky = consoles_of(plan, envs), settings["repeat_action_probability"]
        self._engine = make_engine(settings["engine"], consoles, sticky)
        painters = [console.painter for console in consoles]
        self._episodes = Episodes(plan, configs, self._engine, painters, seeds)
        self.table = self._episodes.table
        source = self._engine.ram if plan.frame_format is None else self._engine.frames
        self._frames = source.reshape(len(configs), -1)

    def step(self, rows: Rows, actions: Any) -> list[int]:
        if self.settings["continuous"]:
            threshold = self.settings["continuous_action_threshold"]
            return self._episodes.step(rows, *read_stick(actions, threshold))
        codes = self._codes[self._all if rows is None else rows, actions]
        return self._episodes.step(rows, codes, None)

    def final_score(self, row: int) -> float | None:
        return int(self.table[t.GAME_SCORE, row]) if self.table[t.GAME_ENDED, row] else None

    def reset(self, row: int, seed: int | None, options: Any, rule: ResetRule) -> None:
        self._episodes.reset(row, seed, rule)

    def frames(self, rows: Rows) -> Bytes:
        frames = self._frames
        if replacements := self._episodes.take_replacement_frames():
            frames = frames.copy()
            for row, frame in replacements.items():
                frames[row] = frame.ravel()
        return frames if rows is None else frames[rows]

    def aux(self, rows: Rows) -> dict[str, Any]:
        aux = {}
        if self._reports_ram:
            aux["ram"] = self._engine.ram[select(rows)].copy()
        if self.settings["info_rgb"]:
            aux["rgb"] = np.stack([to_rgb(*self.screen(row)) for row in self._all[select(rows)]])
        return aux

    def _ram(self, row: int) -> Bytes:
        ram: Bytes = self._engine.ram[row].copy()
        return ram

    def _episode(self, row: int) -> EpisodeAttributes:
        state = self._episodes.state
        return EpisodeAttributes(
            int(state.last_game_frames[row]),
            self._episodes.frames_played(row),
            bool(state.episodic_life[row]),
            bool(state.clip_rewards[row]),
            state.seeds[row],
            state.games_in_reset.get(row, []),
        )

    def _set_switch(self, rows: list[int], name: str, values: list[bool]) -> None:
        self._episodes.set_switch(name, rows, values)

    def _set_ram(self, rows: list[int], values: list[Bytes]) -> None:
        for row, ram in zip(rows, values, strict=True):
            for address in np.flatnonzero(ram != self._engine.ram[row]).tolist():
                self._engine.poke(row, address, int(ram[address]))

    def save(self, row: int) -> dict[str, Any]:
        return {
            "engine": self.settings["engine"],
            "console": self._engine.save(row),
            **self._episodes.state.save(row),
        }

    def load(self, row: int, state: dict[str, Any], seed: int | None) -> None:
        episodes = self._episodes.state
        try:
            if (engine := field(state, "engine", str)) != self.settings["engine"]:
                raise ValueError(f"it is of the {engine} engine")
            saved = read_episode(state, episodes.seeding)
            self._engine.load(row, field(state, "console", bytes))
        except UNFIT as error:
            raise self._unfit(row, error) from None
        episodes.load(row, saved)
        self._episodes.note_switches()
        if seed is not None:
            self._episodes.reseed(row, seed)

    def repainted(self, row: int) -> Bytes:
        """As the core does it."""
        engine, (first, second, screen) = (
            self._engine,
            (PictureSlot.FIRST, PictureSlot.SECOND, PictureSlot.SCREEN),
        )
        holds_screen = np.array_equal(engine.picture(row, second), engine.picture(row, screen))
        engine.paint(row, *((first, second) if holds_screen else (screen, screen)))
        stack: Bytes = np.tile(self._frames[row], (self.depth, 1))
        if self.table[t.PADDING, row] == t.PAD_ZEROS:
            stack[:-1] = 0
        return stack
