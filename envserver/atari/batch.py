"""A batch of Atari envs: an engine under the episode rules, with Gymnasium's attributes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from envserver.atari.episodes import Episodes
from envserver.atari.palettes import Tv
from envserver.atari.pixels import make_painter, to_rgb
from envserver.atari.plan import GameConfig, Plan
from envserver.engines.base import Bytes, ConsoleConfig, HasCore, PictureSlot
from envserver.engines.choice import make_engine
from envserver.envs.batch import FastPath
from envserver.envs.states import UNFIT, CoreEnvs, unfit
from envserver_client import table as t
from envserver_client.catalogue.games import ACTION_NAMES
from envserver_client.errors import (
    ArgumentError,
    UnknownAttributeError,
    nearest,
)
from envserver_client.options.keywords import attribute_hint
from envserver_client.options.settings import (
    LIVE_SWITCHES,
    RANDOM_STREAMS,
    ResetRule,
    check_attribute,
    check_seed,
)
from envserver_client.protocol.messages import field
from envserver_client.protocol.spaces import make_box
from envserver_client.table import Rows, select

# ALE's action code, by [down, centre, up][left, centre, right][not fire, fire].
_STICK = np.array(
    [
        [
            [ACTION_NAMES.index(y + x + fire or "NOOP") for fire in ("", "FIRE")]
            for x in ("LEFT", "", "RIGHT")
        ]
        for y in ("DOWN", "", "UP")
    ],
    np.uint8,
)


class AtariBatch:
    warnings: Sequence[str] = ()

    def __init__(self, plan: Plan, envs: range, seeds: list[int]) -> None:
        self.settings = settings = plan.settings
        self.metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}
        self.depth: int = settings["frame_stack"]
        self.frame_bytes = int(np.prod(plan.frame_shape))
        self.observation_space: Space[Any] = make_box(
            0, 255, (self.depth, *plan.frame_shape), np.uint8
        )
        self._plan = plan
        self._configs = configs = plan.configs[envs.start : envs.stop]
        most = max(len(config.actions) for config in plan.configs)
        self._codes = np.array([(each.actions * most)[:most] for each in configs], np.uint8)
        """A game with fewer actions than the others is padded. The shard refuses those actions."""
        self._all = np.arange(len(configs))
        self.action_space: Space[Any] = spaces.Discrete(self._codes.shape[1])
        if settings["continuous"]:
            low, high = np.array([[0, -np.pi, 0], [1, np.pi, 1]], np.float32)
            self.action_space = spaces.Box(low, high)
        self._reports_ram = settings["info_ram"] or bool(settings["ram_labels"])

        painters = [
            None
            if plan.frame_format is None
            else make_painter(plan.frame_format, s.game.tv, s.game.height)
            for s in configs
        ]
        paths = {game: str(game.rom_path) for game in plan.roms}
        consoles = [
            ConsoleConfig(
                s.game.rom_id, plan.roms[s.game], paths[s.game], s.mode, s.difficulty, painter
            )
            for s, painter in zip(configs, painters, strict=True)
        ]
        sticky = settings["repeat_action_probability"]
        self._engine = make_engine(settings["engine"], consoles, sticky)
        self._episodes = Episodes(plan, configs, self._engine, painters, seeds)
        self.table = self._episodes.table
        self.games: Sequence[str] = [config.game.name for config in configs]
        self.fast_path: FastPath | None = None
        if isinstance(self._engine, HasCore) and settings["env_frame_skip"] == 1:
            episodes = self._episodes
            core = CoreEnvs(self._engine.batch, episodes.state, episodes.note_switches, self.games)
            stepper = self._engine.make_stepper(episodes.step_rules(self._codes))
            self.fast_path = FastPath(stepper, episodes.finish_step, core)
        source = self._engine.ram if plan.frame_format is None else self._engine.frames
        self._frames = source.reshape(len(configs), -1)

    def step(self, rows: Rows, actions: Any) -> list[int]:
        if self.settings["continuous"]:
            return self._episodes.step(rows, *self._read_stick(actions))
        codes = self._codes[self._all if rows is None else rows, actions]
        return self._episodes.step(rows, codes, None)

    def _read_stick(self, actions: Any) -> tuple[Bytes, NDArray[np.float32]]:
        """Radius, angle and fire as ALE's nearest action, and the paddle's strength."""
        radius, angle, fire = np.asarray(actions, np.float32).T
        threshold = self.settings["continuous_action_threshold"]
        x, y = (
            1 + (along > threshold).astype(int) - (along < -threshold)
            for along in (radius * np.cos(angle), radius * np.sin(angle))
        )
        return _STICK[y, x, (fire > threshold).astype(int)], radius.copy()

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

    def extras(self, rows: Rows) -> dict[str, Any]:
        extras = {}
        if self._reports_ram:
            extras["ram"] = self._engine.ram[select(rows)].copy()
        if self.settings["info_rgb"]:
            extras["rgb"] = np.stack([self._render(row) for row in self._all[select(rows)]])
        return extras

    def _render(self, row: int) -> Bytes:
        return to_rgb(*self.screen(row))

    def screen(self, row: int) -> tuple[Bytes, Tv]:
        """The console's picture as palette indices, and the palette that they index."""
        return self._engine.picture(row, PictureSlot.SCREEN), self._configs[row].game.tv

    def call(self, row: int, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        config, episodes = self._configs[row], self._episodes
        attributes = {
            "render": lambda: self._render(row),
            "render_mode": lambda: "rgb_array",
            "metadata": lambda: self.metadata,
            "spec": lambda: self._spec(config),
            "observation_space": lambda: self.observation_space,
            "action_space": lambda: self.action_space,
            "get_action_meanings": lambda: [ACTION_NAMES[code] for code in config.actions],
            "np_random_seed": lambda: episodes.state.noops.seed_of(row),
            "game": lambda: config.game.name,
            "last_game_frames": lambda: int(episodes.state.last_game_frames[row]),
            "frames_played": lambda: episodes.frames_played(row),
            "games_in_reset": lambda: episodes.state.games_in_reset.get(row, []),
            "lives": lambda: int(self.table[t.LIVES, row]),
            "ram": lambda: self._engine.ram[row].copy(),
            "episodic_life": lambda: bool(episodes.episodic_life[row]),
            "clip_rewards": lambda: bool(episodes.clip_rewards[row]),
        }
        if name not in attributes:
            hint = attribute_hint(name) or nearest(name, attributes, 0.7)
            raise UnknownAttributeError(f"Atari envs have no attribute {name!r}.{hint}")
        if args or kwargs:
            raise ArgumentError(f"{name} takes no arguments.")
        return attributes[name]()  # type: ignore[no-untyped-call]

    def _spec(self, config: GameConfig) -> EnvSpec:
        """The spec of the raw env that lies under the preprocessing."""
        same = "repeat_action_probability", "full_action_space", "continuous"
        skip = self.settings["env_frame_skip"]
        keywords = {
            "game": config.game.rom_id,
            "mode": config.mode,
            "difficulty": config.difficulty,
            "frameskip": tuple(skip) if isinstance(skip, list) else skip,
            "max_num_frames_per_episode": self.settings["max_episode_frames"],
            **{name: self.settings[name] for name in same},
        }
        return EnvSpec(config.spec_id, "ale_py.env:AtariEnv", kwargs=keywords)

    def set_attr(self, rows: list[int], name: str, values: list[Any]) -> None:
        if name == RANDOM_STREAMS:
            for row, seed in zip(rows, list(map(check_seed, values)), strict=True):
                if seed is not None:
                    self._episodes.reseed(row, seed)
            return
        values = check_attribute(name, values)
        if name in LIVE_SWITCHES:
            self._episodes.set_switch(name, rows, values)
            return
        for row, ram in zip(rows, values, strict=True):
            for address in np.flatnonzero(ram != self._engine.ram[row]).tolist():
                self._engine.poke(row, address, int(ram[address]))

    def save(self, row: int) -> dict[str, Any]:
        return {
            "engine": self.settings["engine"],
            "console": self._engine.save(row),
            **self._episodes.state.save(row),
        }

    def load(self, row: int, state: dict[str, Any]) -> None:
        episodes = self._episodes.state
        try:
            if (engine := field(state, "engine", str)) != self.settings["engine"]:
                raise ValueError(f"it is of the {engine} engine")
            numbers, rarities = episodes.read(state)
            self._engine.load(row, field(state, "console", bytes))
        except UNFIT as error:
            raise unfit(self._configs[row].game.name, error) from None
        episodes.load_numbers(self._all[row : row + 1], numbers)
        episodes.load_rarities(row, rarities)
        self._episodes.note_switches()

    def close(self) -> None:
        """Consoles have nothing to finish."""
