"""Batches of Atari environments over ZeroMQ: fast, and byte for byte what ALE gives."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from envserver import suites
from envserver.opening import make
from envserver.registration import register_games as _register_games
from envserver_client import (
    EnvServerError,
    Evaluation,
    RemoteVectorEnv,
    Snapshot,
    __version__,
    connect,
    evaluate,
)

if _TYPE_CHECKING:
    from envserver.ale.interface import ALEInterface

__all__ = [
    "ALEInterface",
    "EnvServerError",
    "Evaluation",
    "RemoteVectorEnv",
    "Snapshot",
    "__version__",
    "connect",
    "evaluate",
    "make",
    "patch_ale",
    "suites",
]


def patch_ale() -> None:
    """From now on, ale-py's ids, `AtariEnv` and `ALEInterface` use the native engine here."""
    from envserver.ale.patch import patch

    patch()


if not _TYPE_CHECKING:

    def __getattr__(name: str) -> type:
        """`ALEInterface` needs ale-py, which is not loaded for programs that do not."""
        if name != "ALEInterface":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from envserver.ale.interface import ALEInterface

        return ALEInterface


_register_games()
