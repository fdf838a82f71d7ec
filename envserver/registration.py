"""Gymnasium ids such as `envserver/Pong-v5`: one env from `make`, and a pool from `make_vec`."""

from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from envserver_client.catalogue.games import GAMES, ID_KEYWORDS
from envserver_client.connecting import Addresses, connect_or_make
from envserver_client.vector_env import RemoteVectorEnv


class _Unasked(float):
    """A default of the single env's. In a pool the profile decides, unless the caller does."""


_V5: dict[str, Any] = {**ID_KEYWORDS["-v5"], "repeat_action_probability": _Unasked(0.25)}
_ENDINGS = {**ID_KEYWORDS, "-v5": _V5}


def open_pool(
    env_id: str = "", num_envs: int = 1, address: Addresses = None, **options: Any
) -> RemoteVectorEnv:
    game = options.pop("game", None)
    asked = {
        name: value
        for name, value in options.items()
        if name not in _V5 or type(value) is not type(_V5[name]) or value != _V5[name]
    }
    return connect_or_make(address, env_id or f"ALE/{game}-v5", num_envs, **asked)


def register_games() -> None:
    """`gymnasium.register` searches the whole registry for each id, which would slow the import."""
    for game in GAMES.values():
        for ending, keywords in _ENDINGS.items():
            spec = EnvSpec(
                f"envserver/{game.name}{ending}",
                entry_point="envserver.ale.env:AtariEnv",
                vector_entry_point=f"{__name__}:open_pool" if keywords is _V5 else None,
                kwargs={"game": game.rom_id, **keywords},
            )
            gymnasium.registry[spec.id] = spec
