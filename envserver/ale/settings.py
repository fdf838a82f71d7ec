"""The settings that ALE reads when it loads a ROM, and which of them the native engine obeys."""

from typing import Any

from envserver.engines.alepy.emulator import DRAWING_GAMES
from envserver.engines.alepy.original import ALEInterface as Original

Settings = dict[str, Any]

FEWEST_REWARD, MOST_REWARD = -(2**31), 2**31 - 1
FROM_CLOCK = -1
"""As `random_seed`, this stands for the time of day."""

_OBEYED: Settings = {
    "random_seed": FROM_CLOCK,
    "repeat_action_probability": 0.25,
    "frame_skip": 1,
    "max_num_frames_per_episode": 0,
    "reward_min": FEWEST_REWARD,
    "reward_max": MOST_REWARD,
}
_FIXED: Settings = {
    "display_screen": False,
    "sound": False,
    "sound_obs": False,
    "record_screen_dir": "",
    "record_sound_filename": "",
    "color_averaging": False,
    "truncate_on_loss_of_life": False,
    "paddle_min": -1,
    "paddle_max": -1,
    "system_random_seed": 4_753_849,
    "cpu": "low",
}
"""The native engine has only these values, which are ALE's defaults."""

DEFAULTS: Settings = {**_OBEYED, **_FIXED, "rom_file": ""}

SET_BY_GAME: dict[str, Settings] = {
    "backgammon": {"paddle_max": 1_000_000},
    "blackjack": {"paddle_max": 795_000},
}
"""Loading these games changes the settings, and for later games too."""

_KINDS = {bool: "Bool", int: "Int", float: "Float", str: "String"}
_MENU_FRAMES = 5000


def read_settings(ale: Original) -> Settings:
    return {k: getattr(Original, "get" + _KINDS[type(v)])(ale, k) for k, v in DEFAULTS.items()}


def write_settings(ale: Original, settings: Settings) -> None:
    for key, value in settings.items():
        getattr(Original, "set" + _KINDS[type(DEFAULTS[key])])(ale, key, value)


def why_not_obeyed(settings: Settings, game: str) -> str | None:
    """Which of these settings the native engine cannot obey in this game, if any."""
    for key, value in {**_FIXED, **SET_BY_GAME.get(game, {})}.items():
        if settings[key] != value:
            return f"the native engine does not have the setting {key}={settings[key]!r}"
    if not 0 <= settings["repeat_action_probability"] <= 1:
        return "repeat_action_probability is not from 0 to 1"
    if settings["reward_min"] > settings["reward_max"]:
        return "reward_min is above reward_max"
    short = 0 < settings["max_num_frames_per_episode"] < _MENU_FRAMES
    if game in DRAWING_GAMES and (settings["frame_skip"] > 1 or short):
        return f"frame_skip, or a frame limit below {_MENU_FRAMES}, changes the menus of {game}"
    return None
