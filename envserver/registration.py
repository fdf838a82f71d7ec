"""Gymnasium ids such as `envserver/Pong-v5`, for `gymnasium.make_vec`."""

from typing import Any

import gymnasium

from envserver.envs.games import GAMES
from envserver_client.connecting import Addresses, connect_or_make
from envserver_client.vector_env import RemoteVectorEnv


def open_pool(
    env_id: str, num_envs: int = 1, address: Addresses = None, **options: Any
) -> RemoteVectorEnv:
    return connect_or_make(address, env_id, num_envs, **options)


def register_games() -> None:
    for game in GAMES.values():
        gymnasium.register(
            f"envserver/{game.name}-v5",
            vector_entry_point=f"{__name__}:{open_pool.__name__}",
            kwargs={"env_id": f"ALE/{game.name}-v5"},
        )
