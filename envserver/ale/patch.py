"""Puts our classes in the places of ale-py's."""

import ctypes
import gc
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

import ale_py

from envserver.ale import vector_env
from envserver.ale.interface import ALEInterface
from envserver.ale.vector_interface import ALEVectorInterface
from envserver.engines.alepy import original

Namespace = dict[str, Any]


def _replace(pairs: Iterable[tuple[type, type]], others: Iterable[Namespace]) -> None:
    """In ale-py, and wherever a program has imported one by name. envserver needs the originals."""
    # A module's own class might import something when it is asked for its names.
    names_of = vars(ModuleType)["__dict__"].__get__
    modules = [
        names_of(module)
        for name, module in sys.modules.copy().items()
        if issubclass(type(module), ModuleType)
        and name.partition(".")[0] != "envserver"
        and name != original.ALEInterface.__module__
    ]
    new = {id(old): ours for old, ours in pairs}
    for namespace in (*modules, *others):
        namespace.update({k: new[id(v)] for k, v in namespace.copy().items() if id(v) in new})


@cache
def _accept_older_objects() -> None:
    """Once ours has the name, `isinstance` must still hold of what was made before.

    Only a metaclass can say so. nanobind's can be neither subclassed nor assigned to, so its
    dictionary is written. Other classes of that metaclass get the usual answers.
    """

    def stood_for(cls: type) -> type:
        return original.ALEInterface if cls is ALEInterface is ale_py.ALEInterface else cls

    metaclass = type(ALEInterface)
    (members,) = gc.get_referents(metaclass.__dict__)
    members["__instancecheck__"] = lambda cls, of: type.__instancecheck__(stood_for(cls), of)
    members["__subclasscheck__"] = lambda cls, of: type.__subclasscheck__(stood_for(cls), of)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(metaclass))


def patch() -> None:
    patch_interface(())
    vector = original.ALEVectorInterface, ALEVectorInterface
    _replace([vector, (vector_env.Original, vector_env.AtariVectorEnv)], ())
    for name in ("step", "xla"):  # older subclasses now get our `ale` too
        setattr(vector_env.Original, name, vars(vector_env.AtariVectorEnv)[name])


def patch_interface(others: Iterable[Namespace]) -> None:
    _accept_older_objects()
    _replace([(original.ALEInterface, ALEInterface)], others)


@contextmanager
def patched(others: list[Namespace]) -> Iterator[None]:
    """For envs that are made in the learner's process, which must be left as it was."""
    already = vars(ale_py)["ALEInterface"] is ALEInterface
    patch_interface(others)
    try:
        yield
    finally:
        if not already:
            _replace([(ALEInterface, original.ALEInterface)], others)
