"""EnvPool's API for Atari: `from envserver_client.adapters import envpool`."""

from typing import TYPE_CHECKING, Any, Literal, overload

from typing_extensions import Unpack

from envserver_client.adapters.envpool.config import Config, read_config
from envserver_client.adapters.envpool.flavours import GymEnvPool, GymnasiumEnvPool
from envserver_client.adapters.envpool.spec import EnvSpec
from envserver_client.catalogue.games import GAMES, find_game
from envserver_client.options.declared import explains
from envserver_client.options.settings import flag, one_of, text

if TYPE_CHECKING:
    from envserver_client.adapters.envpool.dm import DmEnvPool

__all__ = ["Config", "list_all_envs", "make", "make_dm", "make_gym", "make_gymnasium", "make_spec"]


@explains(Config)
def make_gymnasium(task_id: str, **config: Unpack[Config]) -> GymnasiumEnvPool:
    """`reset` gives two values and `step` five."""
    return GymnasiumEnvPool(task_id, dict(config))


@explains(Config)
def make_gym(task_id: str, **config: Unpack[Config]) -> GymEnvPool:
    """As under gym 0.23, which CleanRL pins: `reset` gives observations, and `step` four values."""
    return GymEnvPool(task_id, dict(config))


@explains(Config)
def make_dm(task_id: str, **config: Unpack[Config]) -> "DmEnvPool":
    """`reset` and `step` give a `dm_env.TimeStep`. This needs the dm-env package."""
    from envserver_client.adapters.envpool.dm import DmEnvPool

    return DmEnvPool(task_id, dict(config))


@overload
def make(
    task_id: str, env_type: Literal["gymnasium"], **config: Unpack[Config]
) -> GymnasiumEnvPool: ...
@overload
def make(task_id: str, env_type: Literal["gym"], **config: Unpack[Config]) -> GymEnvPool: ...
@overload
def make(task_id: str, env_type: Literal["dm"], **config: Unpack[Config]) -> "DmEnvPool": ...
@explains(Config)
def make(task_id: str, env_type: str, **config: Unpack[Config]) -> Any:
    """Open envs that follow the API of `env_type`, which is gymnasium, gym or dm."""
    makers = {"gymnasium": make_gymnasium, "gym": make_gym, "dm": make_dm}
    return makers[one_of(*makers)("env_type", env_type)](task_id, **config)


@explains(Config)
def make_spec(task_id: str, **config: Unpack[Config]) -> EnvSpec:
    """The `spec` of the envs that `make` would give. It opens no pool."""
    game = find_game(text("task_id", task_id))
    whole, _ = read_config({"gym_reset_return_info": True, **config})
    full = flag("full_action_space", whole["full_action_space"])
    actions = game.legal_actions if full else game.actions
    return EnvSpec(task_id, {**whole, "task": game.rom_id}, len(actions))


def list_all_envs() -> list[str]:
    """EnvPool's ids for Atari, in its own spelling."""
    return [game.name.replace("3D", "3d") + "-v5" for game in GAMES.values()]
