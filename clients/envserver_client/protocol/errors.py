"""The errors, and how they cross the wire."""

from collections.abc import Iterable
from difflib import get_close_matches


class EnvServerError(Exception):
    """The base of every error that envserver raises."""


class ArgumentError(EnvServerError, ValueError):
    """A bad argument. Nothing has moved."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument of the wrong type. Nothing has moved."""


class LimitError(ArgumentError):
    """A request past one of the server's limits."""


class SnapshotError(ArgumentError):
    """A damaged, foreign or incompatible snapshot or checkpoint. The pool is as it was."""


class UnknownAttributeError(EnvServerError, AttributeError):
    """The envs have no such attribute."""


class CallOrderError(EnvServerError, RuntimeError):
    """A call that the pool is not ready for, such as a step before a reset."""


class DeadlineError(EnvServerError, TimeoutError):
    """No answer in time. The request is still pending: `recv` again, `reset` or `close`."""


class ConnectError(EnvServerError, ConnectionError):
    """The server cannot be reached."""


class AccessError(EnvServerError, PermissionError):
    """The server refuses this client, or this request from it."""


class WorkerError(EnvServerError, RuntimeError):
    """A worker was lost and could not be replaced."""


class RemoteError(EnvServerError, RuntimeError):
    """An exception inside an env. The message holds its traceback."""


class ProtocolError(EnvServerError, ValueError):
    """A message that breaks the protocol."""


BY_CODE: dict[str, type[EnvServerError]] = {
    "argument": ArgumentError,
    "type": ArgumentTypeError,
    "limit": LimitError,
    "snapshot": SnapshotError,
    "attribute": UnknownAttributeError,
    "order": CallOrderError,
    "access": AccessError,
    "worker": WorkerError,
    "remote": RemoteError,
    "protocol": ProtocolError,
}
CODES = {kind: code for code, kind in BY_CODE.items()}


def nearest(word: str, known: Iterable[str], likeness: float = 0.5) -> str:
    """A sentence that suggests the known word most like `word`, with a leading space, or ''."""
    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower()[:100], by_lower, n=1, cutoff=likeness)
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""
