"""The ids that a learner's own program has registered with Gymnasium."""

import warnings
from collections.abc import Callable, Collection
from typing import Any

import gymnasium

from envserver.envs.general import is_registered
from envserver_client.protocol.errors import ArgumentError, EnvServerError, ProtocolError


def adopt_specs(
    specs: dict[Any, Any], named: Collection[str], load: Callable[[bytes], Any], private: bool
) -> None:
    """Register those that the server lacks. On a private server, the learner's always count.

    `named` are the pool's own ids. The others are there in case a factory asks for one.
    """
    if specs:  # a package may register them again when it is imported
        warnings.filterwarnings("ignore", ".*Overriding environment")
    for env_id, data in specs.items():
        if not isinstance(env_id, str) or not isinstance(data, bytes):
            raise ProtocolError("The registry of an init maps ids to bytes.")
        known = is_registered(env_id) if env_id in named else env_id in gymnasium.registry
        if known and not private:
            continue
        try:
            if not data:
                raise ArgumentError("Its entry point or its keywords cannot be pickled.")
            gymnasium.registry[env_id] = load(data)
        except EnvServerError as error:
            if env_id in named:
                only = f"{env_id!r} is registered in your program, and must be sent to the server."
                raise type(error)(f"{only} {error}") from None
