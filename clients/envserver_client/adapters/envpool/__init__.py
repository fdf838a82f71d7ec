"""EnvPool's API for Atari: `from envserver_client.adapters import envpool`."""

from typing import TYPE_CHECKING, Any

from envserver_client.adapters.envpool.flavours import GymEnvPool, GymnasiumEnvPool
from envserver_client.protocol.settings import one_of

if TYPE_CHECKING:
    from envserver_client.adapters.envpool.dm import DmEnvPool

__all__ = ["make", "make_dm", "make_gym", "make_gymnasium"]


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
