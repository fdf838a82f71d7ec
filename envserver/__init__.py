"""Batches of Atari environments over ZeroMQ: fast, and byte for byte what ALE gives."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from envserver import suites
from envserver.opening import make
from envserver.registration import register_games as _register_games
from envserver_client import (
    EnvServerError,
    Evaluation,
    Options,
    Recorder,
    Recording,
    RemoteVectorEnv,
    ReplayBuffer,
    Snapshot,
    __version__,
    connect,
    evaluate,
)

if _TYPE_CHECKING:
    from envserver.ale.interface import ALEInterface
    from envserver.ale.vector_env import AtariVectorEnv

__all__ = [
    "ALEInterface",
    "AtariVectorEnv",
    "EnvServerError",
    "Evaluation",
    "Options",
    "Recorder",
    "Recording",
    "RemoteVectorEnv",
    "ReplayBuffer",
    "Snapshot",
    "__version__",
    "connect",
    "evaluate",
    "make",
    "patch_ale",
    "suites",
]


def patch_ale() -> None:
    """From now on, ale-py's ids, its envs and `ALEInterface` use the native engine here."""
    from envserver.ale.patch import patch

    patch()


if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """These need ale-py, which is not loaded for programs that do not."""
        modules = {"ALEInterface": "interface", "AtariVectorEnv": "vector_env"}
        if name not in modules:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_import_module(f"envserver.ale.{modules[name]}"), name)


_register_games()
