"""Ids as `gymnasium.make` reads them, which is how SB3 and CleanRL make their envs."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from envserver_client.catalogue.games import Game, parse_id
from envserver_client.errors import ArgumentError
from envserver_client.options.sources import check_stock_game

Skip = int | tuple[int, int]

_ID = re.compile(r"(?i)(?:ale_py:|envserver:)?(ale/|envserver/)?(\w+?)(noframeskip)?(?:-v([045]))?")
_V5_SKIP = 4
_RANDOM_SKIP = (2, 5)


class GameId(NamedTuple):
    game: Game
    version: int
    skip: Skip
    """The frames in a step of the env, or the range from which it draws them."""

    @property
    def name(self) -> str:
        """The id in full, less its namespace."""
        return f"{self.game.name}{'NoFrameskip' if self.skip == 1 else ''}-v{self.version}"


def read_id(env_id: Any) -> GameId | None:
    """None for all but a game's id. The name of a ROM, such as `pong`, is not one."""
    if not isinstance(env_id, str) or not (match := _ID.fullmatch(env_id.strip())):
        return None
    namespace, name, no_skip, version = match.groups()
    game = parse_id(name)[0]
    if game is None or (no_skip and version == "5"):
        return None
    if not (namespace or no_skip or version) and name != game.name:
        return None
    latest = 5 if namespace and not no_skip else 4  # which Gymnasium takes if none is given
    number = int(version or latest)
    return GameId(game, number, 1 if no_skip else _V5_SKIP if number == 5 else _RANDOM_SKIP)


def pool_id(env_id: Any) -> Any:
    """The id, or the list, that gives a pool the same games and sticky actions."""
    if isinstance(env_id, list | tuple):
        return list(map(pool_id, env_id))
    if (read := read_id(env_id)) is None:
        return env_id
    check_stock_game(env_id.strip().rpartition(":")[2])
    return read.game.fast_id(read.version)


def own_skip(env_id: Any) -> Skip:
    """The frame skip of the envs themselves, which lies under that of the wrappers."""
    ids = env_id if isinstance(env_id, list | tuple) else [env_id]
    skips = {read.skip if read else 1 for read in map(read_id, ids)}
    if len(skips) > 1:
        raise ArgumentError(
            "These ids differ in their frame skips, and a pool has one pace. Use ids of one kind: "
            "NoFrameskip-v4 for 4 frames a step, or -v5 for 16. Or pass frame_skip=4."
        )
    return skips.pop() if skips else 1


def sets_the_pace(options: Mapping[str, Any]) -> bool:
    """Whether the caller's options for the pool take the place of the id's own frame skip."""
    skips = options.get("frame_skip"), options.get("env_frame_skip")
    other_profile = options.get("profile") not in (None, "sb3", "cleanrl")
    return other_profile or any(skip is not None for skip in skips)
