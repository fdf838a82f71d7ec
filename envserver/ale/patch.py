"""Puts our `ALEInterface` in the place of ale-py's."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import ale_py

from envserver.ale.interface import ALEInterface
from envserver.engines.alepy.original import ALEInterface as Original

Namespace = dict[str, Any]


def _replace(old: type, new: type, others: Iterable[Namespace]) -> None:
    """In ale-py, and wherever a program has imported it by name. envserver needs the original."""
    # A module's own class might import something when it is asked for its names.
    names_of = vars(ModuleType)["__dict__"].__get__
    modules = [
        names_of(module)
        for name, module in sys.modules.copy().items()
        if issubclass(type(module), ModuleType)
        and name.partition(".")[0] != "envserver"
        and name != Original.__module__
    ]
    for namespace in (*modules, *others):
        namespace.update({name: new for name, value in namespace.copy().items() if value is old})


def patch(others: Iterable[Namespace] = ()) -> None:
    _replace(Original, ALEInterface, others)


@contextmanager
def patched(others: list[Namespace]) -> Iterator[None]:
    """For envs that are made in the learner's process, which must be left as it was."""
    already = vars(ale_py)["ALEInterface"] is ALEInterface
    patch(others)
    try:
        yield
    finally:
        if not already:
            _replace(ALEInterface, Original, others)
