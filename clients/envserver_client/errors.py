"""The errors, and how they cross the wire."""

import builtins
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from typing import Any

DRAINING = "The operator is draining the daemon, which takes no new pools until it has restarted."


class EnvServerError(Exception):
    """The base of every error that envserver raises."""


class ArgumentError(EnvServerError, ValueError):
    """A bad argument. Nothing has moved."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument of the wrong type. Nothing has moved."""


class LimitError(ArgumentError):
    """A request past one of the server's limits."""


class NoRoomError(LimitError):
    """Other pools have the workers that this one needs, so it may fit later."""


class NotAtariError(ArgumentError):
    """An option for Atari games was given with an env that runs as a plain Gymnasium env."""


class SnapshotError(ArgumentError):
    """A damaged, foreign or incompatible snapshot or checkpoint. The pool is as it was."""


class UnknownAttributeError(EnvServerError, AttributeError):
    """The envs have no such attribute."""


class CallOrderError(EnvServerError, RuntimeError):
    """A call that the pool is not ready for, such as a step before a reset."""


class DeadlineError(EnvServerError, TimeoutError):
    """No answer in time. The request is still pending, and the message says how to go on."""


class ConnectError(EnvServerError, ConnectionError):
    """The server cannot be reached."""


class AccessError(EnvServerError, PermissionError):
    """The server refuses this client, or this request from it."""


class WorkerError(EnvServerError, RuntimeError):
    """A worker was lost and could not be replaced."""


class EvictedError(WorkerError):
    """The operator has closed the pool."""


class CrashError(WorkerError):
    """A worker or a private broker has died of an exception. The message holds its traceback."""


class RemoteError(EnvServerError, RuntimeError):
    """An exception inside an env. The message holds its traceback."""


class ProtocolError(EnvServerError, ValueError):
    """A message that breaks the protocol."""


BY_CODE: dict[str, type[EnvServerError]] = {
    "argument": ArgumentError,
    "type": ArgumentTypeError,
    "limit": LimitError,
    "room": NoRoomError,
    "evicted": EvictedError,
    "not_atari": NotAtariError,
    "snapshot": SnapshotError,
    "attribute": UnknownAttributeError,
    "order": CallOrderError,
    "access": AccessError,
    "worker": WorkerError,
    "remote": RemoteError,
    "protocol": ProtocolError,
}
_CODES: dict[type, str] = {kind: code for code, kind in BY_CODE.items()}
_BUILTINS = {
    name: kind
    for name, kind in vars(builtins).items()
    if isinstance(kind, type) and issubclass(kind, Exception)
    if kind not in (StopIteration, StopAsyncIteration)  # these would end the learner's own loop
}


def code_of(error: EnvServerError) -> str:
    return next((_CODES[kind] for kind in type(error).__mro__ if kind in _CODES), "server")


def builtin_of(error: BaseException) -> str:
    """The name of the nearest built-in class of an exception."""
    passed_on: str | None = getattr(error, "_builtin", None)
    kinds = type(error).__mro__
    return passed_on or next(kind.__name__ for kind in kinds if kind.__module__ == "builtins")


def passed_on(kind: type[EnvServerError], builtin: object, text: str) -> EnvServerError:
    """An error of ours that can also be caught as the built-in exception that it reports."""
    if not isinstance(builtin, str) or builtin not in _BUILTINS:
        return kind(text)
    return _both(kind, builtin)(text)  # type: ignore[arg-type]


@cache
def _both(kind: type[EnvServerError], builtin: str) -> type[EnvServerError]:
    if issubclass(kind, other := _BUILTINS[builtin]):
        return kind
    members: dict[str, Any] = {
        "__module__": __name__,
        "_builtin": builtin,
        "__str__": BaseException.__str__,
        "__reduce__": lambda self: (passed_on, (kind, builtin, str(self))),
    }
    both = type(kind.__name__, (kind, other), members)
    try:
        both("")
    except TypeError:  # such as ExceptionGroup, which cannot be made from a text
        return kind
    return both


def describe(error: BaseException, who: str) -> str:
    """Call this while handling the exception."""
    return f"{who} raised {error!r:.500}\n\n{traceback.format_exc()}"


def as_remote_error(error: BaseException, who: str = "The envs") -> EnvServerError:
    """Any exception as one of ours. Call this while handling it."""
    if isinstance(error, EnvServerError):
        return error
    ours = passed_on(RemoteError, builtin_of(error), describe(error, who))
    ours.__cause__ = error
    return ours


def nearest(word: str, known: Iterable[str], likeness: float = 0.5) -> str:
    """A sentence that suggests the known word most like `word`, with a leading space, or ''."""
    by_lower = {name.lower(): name for name in known}
    close = get_close_matches(word.lower()[:100], by_lower, n=1, cutoff=likeness)
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""
