"""`make`: a pool that needs no daemon. The client finds it through an entry point."""

from typing_extensions import Unpack

from envserver.broker.launching import PrivateBroker
from envserver_client.connecting import Sources, read_arguments, vector_env_of
from envserver_client.options.declared import Options, explains
from envserver_client.remote.pool import RemotePool
from envserver_client.vector_env import RemoteVectorEnv


@explains(Options)
def make(
    env_id: Sources, num_envs: int | None = None, **options: Unpack[Options]
) -> RemoteVectorEnv:
    """Open a pool on a private server, which ends with it, or with `num_workers=0` in this process.

    `env_id` is a game, a Gymnasium id or a function that makes an env, or a list with one for each
    env. An option about a server or a daemon does nothing where there is none.
    """
    options.setdefault("allow_pickle", True)
    client, sources, num_envs, checked = read_arguments(env_id, num_envs, options)
    if client.num_workers != 0:
        pool = RemotePool(PrivateBroker(), sources, num_envs, checked, client, private=True)
        return vector_env_of(pool)
    from envserver.local.pool import open_pool  # the learner of a server's pool loads no engine

    return vector_env_of(open_pool(sources, num_envs, checked, client))
