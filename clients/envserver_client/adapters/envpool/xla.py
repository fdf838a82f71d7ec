"""EnvPool's `recv`, `send` and `step`, for JAX's compiled programs."""

from collections.abc import Callable
from typing import Any

from envserver_client.errors import ArgumentError
from envserver_client.xla.arguments import as_indices
from envserver_client.xla.host import HostFunction


def make_functions(
    envs: Any, example: Any, obs: Any, unpack: Callable[[Any, Any], tuple[Any, Any]]
) -> tuple[Callable[..., Any], ...]:
    """`example` is a result of `recv` with `batch_size` rows, as all results must have here.

    `obs` are its observations.
    """
    rows, pool = envs.config["batch_size"], envs.pool
    on_send = HostFunction(pool, envs.send, None)
    on_recv, on_step = (HostFunction(pool, each, example, obs) for each in (envs.recv, envs.step))

    def arrays(action: Any, env_id: Any) -> tuple[Any, Any]:
        action, env_id = unpack(action, env_id)
        if env_id is not None:
            env_id = as_indices("env_id", env_id, None).reshape(-1)
        count = len(envs if env_id is None else env_id)
        if count != rows and not envs.is_async:
            raise ArgumentError(
                f"A compiled step returns batch_size rows, so env_id must name {rows} envs, "
                f"not {count}."
            )
        return as_indices("The actions", action, (count,), "iufb"), env_id

    def recv(handle: Any) -> Any:
        return on_recv()

    def send(handle: Any, action: Any, env_id: Any = None) -> Any:
        return on_send(*arrays(action, env_id))[0]

    def step(handle: Any, action: Any, env_id: Any = None) -> Any:
        return on_step(*arrays(action, env_id))

    return recv, send, step
