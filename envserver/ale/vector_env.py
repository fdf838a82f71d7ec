"""ale-py's `AtariVectorEnv` on a pool in this process.

All of it is ale-py's own code, but for the `ale` that its constructor makes, and for `xla`.
"""

from abc import ABCMeta
from functools import update_wrapper
from types import FunctionType, SimpleNamespace
from typing import Any

from ale_py import vector_env

from envserver.ale.vector_interface import ALEVectorInterface

Original = vector_env.AtariVectorEnv
_original_step, _original_xla = Original.step, Original.xla


def _with_our_interface(function: Any) -> Any:
    names = {
        **function.__globals__,
        "ale_py": SimpleNamespace(ALEVectorInterface=ALEVectorInterface),
    }
    copy = FunctionType(function.__code__, names, None, function.__defaults__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return update_wrapper(copy, function)


class _StandsIn(ABCMeta):
    """Once ours has the original's name, `isinstance` must still hold of what was made before."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return cls.__subclasscheck__(type(instance))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return type.__subclasscheck__(
            Original if cls is vector_env.AtariVectorEnv else cls, subclass
        )


class AtariVectorEnv(Original, metaclass=_StandsIn):
    __init__ = _with_our_interface(Original.__init__)

    def step(self, actions: Any) -> Any:
        if type(ale := self.ale) is not ALEVectorInterface:
            return _original_step(self, actions)
        try:
            ale.waits = True
            return _original_step(self, actions)
        finally:
            ale.waits = False

    def xla(self) -> Any:
        """A handle, and `reset` and `step` as functions for JAX's compiled programs."""
        if type(self.ale) is not ALEVectorInterface:
            return _original_xla(self)  # type: ignore[no-untyped-call]
        from envserver.ale.xla import make_functions

        return make_functions(self, self.ale)
