"""What Atari envs have on either engine: Gymnasium's spaces and attributes, and their consoles."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces
from gymnasium.envs.registration import EnvSpec

from envserver.atari.palettes import Tv
from envserver.atari.pixels import make_painter, to_rgb
from envserver.atari.plan import GameConfig, Plan
from envserver.engines.base import Bytes, ConsoleConfig, Engine, PictureSlot
from envserver_client import table as t
from envserver_client.catalogue.games import ACTION_NAMES
from envserver_client.errors import ArgumentError, SnapshotError, UnknownAttributeError, nearest
from envserver_client.options.keywords import attribute_hint
from envserver_client.options.settings import LIVE_SWITCHES, check_attribute
from envserver_client.protocol.spaces import make_box
from envserver_client.table import Ints

UNFIT = (ValueError, TypeError, LookupError, OverflowError)
"""What reading a state's plain data may raise."""


class EpisodeAttributes(NamedTuple):
    last_game_frames: int
    frames_played: int
    episodic_life: bool
    clip_rewards: bool
    np_random_seed: int
    games_in_reset: list[list[int]]


class AtariEnvs(ABC):
    table: Ints
    _engine: Engine
    warnings: Sequence[str] = ()

    def __init__(self, plan: Plan, envs: range) -> None:
        self.settings = settings = plan.settings
        self.metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 30}
        self.depth: int = settings["frame_stack"]
        self.frame_bytes = int(np.prod(plan.frame_shape))
        self.observation_space: Space[Any] = make_box(
            0, 255, (self.depth, *plan.frame_shape), np.uint8
        )
        self._configs = plan.configs[envs.start : envs.stop]
        self.games: Sequence[str] = [config.game.name for config in self._configs]
        self._most_actions = max(len(config.actions) for config in plan.configs)
        self.action_space: Space[Any] = spaces.Discrete(self._most_actions)
        if settings["continuous"]:
            low, high = np.array([[0, -np.pi, 0], [1, np.pi, 1]], np.float32)
            self.action_space = spaces.Box(low, high)
        self._reports_ram = settings["info_ram"] or bool(settings["ram_labels"])

    @abstractmethod
    def _ram(self, row: int) -> Bytes:
        """A copy."""

    @abstractmethod
    def _episode(self, row: int) -> EpisodeAttributes: ...

    @abstractmethod
    def _set_switch(self, rows: list[int], name: str, values: list[bool]) -> None: ...

    @abstractmethod
    def _set_ram(self, rows: list[int], values: list[Bytes]) -> None: ...

    def screen(self, row: int) -> tuple[Bytes, Tv]:
        """The console's picture as palette indices, and the palette that they index."""
        return self._engine.picture(row, PictureSlot.SCREEN), self._configs[row].game.tv

    def call(self, row: int, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        config = self._configs[row]
        attributes = {
            "render": lambda: to_rgb(*self.screen(row)),
            "render_mode": lambda: "rgb_array",
            "metadata": lambda: self.metadata,
            "spec": lambda: self._spec(config),
            "observation_space": lambda: self.observation_space,
            "action_space": lambda: self.action_space,
            "get_action_meanings": lambda: [ACTION_NAMES[code] for code in config.actions],
            "game": lambda: config.game.name,
            "lives": lambda: int(self.table[t.LIVES, row]),
            "ram": lambda: self._ram(row),
            **dict.fromkeys(EpisodeAttributes._fields, lambda: getattr(self._episode(row), name)),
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
        values = check_attribute(name, values)
        if name in LIVE_SWITCHES:
            self._set_switch(rows, name, values)
        else:
            self._set_ram(rows, values)

    def _unfit(self, row: int, reason: object) -> SnapshotError:
        return SnapshotError(f"The state does not fit an env of {self.games[row]}: {reason}")

    def close(self) -> None:  # noqa: B027
        """Consoles have nothing to finish."""


def consoles_of(plan: Plan, envs: range) -> list[ConsoleConfig]:
    paths, form = {game: str(game.rom_path) for game in plan.roms}, plan.frame_format
    return [
        ConsoleConfig(
            each.game.rom_id,
            plan.roms[each.game],
            paths[each.game],
            each.mode,
            each.difficulty,
            None if form is None else make_painter(form, each.game.tv, each.game.height),
        )
        for each in plan.configs[envs.start : envs.stop]
    ]
