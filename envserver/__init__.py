"""Batches of Atari environments over ZeroMQ: fast, and byte for byte what ALE gives."""

from envserver.registration import register_games as _register_games
from envserver_client import (
    EnvServerError,
    RemoteVectorEnv,
    Snapshot,
    __version__,
    connect,
    evaluate,
)
from envserver_client.connecting import make

__all__ = [
    "EnvServerError",
    "RemoteVectorEnv",
    "Snapshot",
    "__version__",
    "connect",
    "evaluate",
    "make",
]

_register_games()
