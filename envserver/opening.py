"""`make`: a pool that needs no daemon. The client finds it through an entry point."""

from typing import Any

from envserver.broker.launching import PrivateBroker
from envserver_client.connecting import Sources, read_arguments, vector_env_of
from envserver_client.errors import ArgumentError
from envserver_client.remote.pool import RemotePool
from envserver_client.vector_env import RemoteVectorEnv

_SERVER_OPTIONS = {
    "key": "gives access to a daemon",
    "recover": "is about replacing a lost worker",
    "relay": "is about the way to a worker",
    "name": "labels the pool in the status of its daemon",
    "total_steps": "shows the progress in the status of a daemon",
    "pin_workers": "is about worker processes",
}


def make(env_id: Sources, num_envs: int | None = None, **options: Any) -> RemoteVectorEnv:
    """Open a pool on a private server, which ends with it, or in this process.

    `num_workers=0` chooses this process. The other options are those of `connect`.
    """
    for_servers = [name for name in _SERVER_OPTIONS if options.get(name) is not None]
    options.pop("key", None)  # a private server has its own secret
    options.setdefault("allow_pickle", True)
    client, sources, num_envs, checked = read_arguments(env_id, num_envs, options)
    if client.num_workers != 0:
        return vector_env_of(RemotePool(PrivateBroker(), sources, num_envs, checked, client))
    if for_servers:
        raise ArgumentError(
            f"{for_servers[0]} {_SERVER_OPTIONS[for_servers[0]]}, and with num_workers=0 there is "
            "none: the envs run in this process. Leave out one of the two."
        )
    from envserver.local.pool import open_pool  # the learner of a server's pool loads no engine

    return vector_env_of(open_pool(sources, num_envs, checked, client))
