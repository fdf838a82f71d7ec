"""EnvPool's API for Atari: `from envserver_client.adapters import envpool`."""

from typing import TYPE_CHECKING, Any

from envserver_client.adapters.envpool.config import read_config
from envserver_client.adapters.envpool.flavours import GymEnvPool, GymnasiumEnvPool
from envserver_client.adapters.envpool.spec import EnvSpec
from envserver_client.catalogue.games import GAMES, find_game
from envserver_client.options.settings import flag, one_of, text

if TYPE_CHECKING:
    from envserver_client.adapters.envpool.dm import DmEnvPool

__all__ = ["list_all_envs", "make", "make_dm", "make_gym", "make_gymnasium", "make_spec"]


def make_gymnasium(task_id: str, **config: Any) -> GymnasiumEnvPool:
    """`reset` gives two values and `step` five."""
    return GymnasiumEnvPool(task_id, config)


def make_gym(task_id: str, **config: Any) -> GymEnvPool:
    """As under gym 0.23, which CleanRL pins: `reset` gives observations, and `step` four values."""
    return GymEnvPool(task_id, config)


def make_dm(task_id: str, **config: Any) -> "DmEnvPool":
    """`reset` and `step` give a `dm_env.TimeStep`. This needs the dm-env package."""
    from envserver_client.adapters.envpool.dm import DmEnvPool

    return DmEnvPool(task_id, config)


def make(task_id: str, env_type: str, **config: Any) -> Any:
    """`config` takes EnvPool's keys, and `address` and the other options that choose a server."""
    makers = {"gymnasium": make_gymnasium, "gym": make_gym, "dm": make_dm}
    return makers[one_of(*makers)("env_type", env_type)](task_id, **config)


def make_spec(task_id: str, **config: Any) -> EnvSpec:
    """The `spec` of the envs that `make` would give. It opens no pool."""
    game = find_game(text("task_id", task_id))
    config, _ = read_config({"gym_reset_return_info": True, **config})
    full = flag("full_action_space", config["full_action_space"])
    actions = game.legal_actions if full else game.actions
    return EnvSpec(task_id, {**config, "task": game.rom_id}, len(actions))


def list_all_envs() -> list[str]:
    """EnvPool's ids for Atari, in its own spelling."""
    return [game.name.replace("3D", "3d") + "-v5" for game in GAMES.values()]
