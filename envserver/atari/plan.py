"""From the ids and options of an Atari pool to every resolved setting.

Each worker plans the whole pool, so all agree on its engine, actions and shapes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from envserver import native
from envserver.atari.pixels import FrameFormat
from envserver.atari.profiles import PROFILES, Profile
from envserver.engines import ale_version
from envserver.engines.base import RAM_SIZE, SCREEN_WIDTH
from envserver.engines.choice import translation_refused, why_not_native
from envserver_client.catalogue.games import ALL_ACTIONS, Game, parse_id, unknown_game
from envserver_client.errors import ArgumentError
from envserver_client.version import __version__

T = TypeVar("T")

_DEFAULTS: dict[str, Any] = {
    "profile": "gymnasium",
    "engine": "auto",
    "frame_skip": 4,
    "env_frame_skip": 1,
    "frame_stack": 4,
    "screen_size": [84, 84],
    "interpolation": "area",
    "obs_type": "grayscale",
    "pooling": "max",
    "noop_max": 30,
    "max_episode_frames": 108_000,
    "full_action_space": False,
    "mode": None,
    "difficulty": None,
    "continuous": False,
    "continuous_action_threshold": 0.5,
    "info_ram": False,
    "info_rgb": False,
    "ram_labels": {},
    "render_mode": "rgb_array",
}


@dataclass(frozen=True)
class GameConfig:
    """What one env plays."""

    game: Game
    mode: int | None
    difficulty: int | None
    actions: tuple[int, ...]
    spec_id: str
    """The id of ale-py's env that is nearest to the one that was asked for."""


@dataclass(frozen=True)
class Plan:
    settings: dict[str, Any]
    profile: Profile
    configs: list[GameConfig]
    frame_format: FrameFormat | None
    """None when the observations are RAM."""
    frame_shape: tuple[int, ...]
    roms: dict[Game, bytes]


def make_plan(env_ids: Sequence[str], options: dict[str, Any]) -> Plan:
    """Plan a pool from an id for each env and checked options."""
    if "env_kwargs" in options:
        raise ArgumentError("env_kwargs is for other Gymnasium envs; Atari takes plain keywords.")
    profile = PROFILES[options.get("profile", _DEFAULTS["profile"])]
    settings = {**_DEFAULTS, **profile.defaults, **options}
    if settings["env_frame_skip"] != 1 and profile.last_picture != "stale":
        raise ArgumentError(
            "env_frame_skip is for the profiles sb3 and cleanrl, whose wrappers skip on top of the "
            f"env. With {settings['profile']}, use frame_skip alone."
        )

    parsed = {env_id: parse_id(env_id) for env_id in set(env_ids)}
    games = []
    for env_id in env_ids:
        if (game := parsed[env_id][0]) is None:
            raise unknown_game(env_id)
        games.append(game)
    roms = {game: game.read_rom() for game in set(games)}

    if "repeat_action_probability" not in options:
        implied = {profile.sticky.get(id_version, 0.0) for _, id_version in parsed.values()}
        if len(implied) > 1:
            raise ArgumentError("These ids differ in stickiness: give repeat_action_probability.")
        settings["repeat_action_probability"] = implied.pop()

    action_sets = _action_sets(games, options, settings)
    modes = _per_env("mode", settings["mode"], games, [game.modes for game in games])
    levels = [game.difficulties for game in games]
    difficulties = _per_env("difficulty", settings["difficulty"], games, levels)
    versions = [int(parsed[env_id][1][1:] or 5) for env_id in env_ids]
    spec_ids = map(Game.fast_id, games, versions)
    configs = list(map(GameConfig, games, modes, difficulties, action_sets, spec_ids))

    settings["engine"] = _engine(settings)
    if settings["engine"] == "ale":
        ale_version.require_reference("The ale engine, which this pool would use,")
    elif translation_refused():
        settings["executable_memory"] = False
    settings["game"] = _one_or_all([game.name for game in games])
    settings["rom_md5"] = _one_or_all([game.md5 for game in games])
    settings["versions"] = {"envserver": __version__, "ale-py": ale_version.installed()}
    settings["c_extension"] = native.AVAILABLE
    frame_format, shape = _frame_format(settings, profile, {game.height for game in games})
    return Plan(settings, profile, configs, frame_format, shape, roms)


def _one_or_all(items: list[T]) -> T | list[T]:
    return items[0] if len(set(items)) == 1 else items


def _per_env(
    name: str, value: Any, games: list[Game], offered: list[tuple[int, ...]]
) -> list[int | None]:
    listed = value if isinstance(value, list) else [value] * len(games)
    if len(listed) != len(games):
        raise ArgumentError(f"{name} has {len(listed)} entries for {len(games)} envs.")
    for game, choices, choice in zip(games, offered, listed, strict=True):
        if choice is not None and choice not in choices:
            raise ArgumentError(f"{game.name} has no {name} {choice}; it has {list(choices)}.")
    return listed


def _action_sets(
    games: list[Game], options: dict[str, Any], settings: dict[str, Any]
) -> list[tuple[int, ...]]:
    """Each env's actions. By default, games that differ in their number get the full 18."""
    full = settings["full_action_space"] or settings["continuous"]
    sets = [game.legal_actions if full else game.actions for game in games]
    if len(set(map(len, sets))) == 1:
        return sets
    if options.get("full_action_space") is False:
        settings["action_counts"] = list(map(len, sets))
        return sets
    settings["full_action_space"] = True
    return [ALL_ACTIONS] * len(games)


def _engine(settings: dict[str, Any]) -> str:
    if settings["engine"] == "ale":
        return "ale"
    reason = why_not_native()
    if reason and settings["engine"] == "native":
        raise ArgumentError(f"The native engine cannot play this ({reason}). Use engine='auto'.")
    return "ale" if reason else "native"


def _frame_format(
    settings: dict[str, Any], profile: Profile, heights: set[int]
) -> tuple[FrameFormat | None, tuple[int, ...]]:
    if settings["info_rgb"] and len(heights) > 1:
        raise ArgumentError(f"info_rgb needs screens of one height, not {sorted(heights)}.")
    if settings["obs_type"] == "ram":
        return None, (RAM_SIZE,)
    size = settings["screen_size"]
    if size is None:
        kept = {min(height, profile.rows or height) for height in heights}
        if len(kept) > 1:
            raise ArgumentError(f"Screens of {sorted(kept)} rows need a common screen_size.")
        shape: tuple[int, ...] = (kept.pop(), SCREEN_WIDTH)
    else:
        shape = (size[1], size[0])
    frame_format = FrameFormat(
        colour=settings["obs_type"] == "rgb",
        size=None if size is None else (size[0], size[1]),
        pooling=settings["pooling"],
        order=profile.pixel_order,
        rows=profile.rows,
        interpolation=settings["interpolation"],
    )
    return frame_format, (*shape, 3) if frame_format.colour else shape
