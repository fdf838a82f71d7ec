"""A move: one call's step, reset or restore of some envs. It is the one operation of every pool."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from envserver_client.errors import EnvServerError
from envserver_client.frames.rings import Out
from envserver_client.options.settings import ResetRule
from envserver_client.table import Ints

Seeds = list[int | None]


class Reset(NamedTuple):
    seeds: Seeds
    options: Any
    rule: ResetRule


class Restore(NamedTuple):
    """It restores, and seeds, either all of the envs or none."""

    states: list[bytes]
    seeds: Seeds | None
    known_to_fit: bool


@dataclass(eq=False)
class Move:
    ids: Ints | None
    """Envs of the pool, in any order. None is all of them."""
    order: Any
    """A `Reset`, a `Restore`, or a step's actions, still unchecked."""
    out: Out = None
    """Where the envs' stacks are written as they finish."""
    collected: bool = False
    """Whether each env joins the pool's `ready` when it has finished."""
    awaited: bool = False
    """Whether the caller will now wait for it, so that its thread is free to help."""
    sink: object = None
    """The one whose form `out` has."""
    borrowed: bool = False
    """Whether `out` may be freed as soon as `start` has returned."""
    ticket: Any = field(default=None, init=False)
    """The pool's own record of the move."""
    finished: bool = field(default=False, init=False)
    error: EnvServerError | None = field(default=None, init=False)
    """The first that any of its envs has met."""
