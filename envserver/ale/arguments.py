"""Reads arguments as ale-py's binding does, and refuses the same ones with the same exceptions."""

import operator
import os
from numbers import Real
from typing import Any

import numpy as np

from envserver.engines.alepy.original import Action
from envserver.engines.base import Bytes
from envserver_client.catalogue.games import ALL_ACTIONS

UNSIGNED_BITS = 32
_RESET_SWITCH = 40


def refusal(method: str, supported: str) -> TypeError:
    return TypeError(
        f"{method}(): incompatible function arguments. The following argument types are "
        f"supported: {supported}."
    )


def read_unsigned(value: Any, bits: int, method: str) -> int:
    try:
        if 0 <= (number := operator.index(value)) < 1 << bits:
            return number
    except TypeError:
        pass
    raise refusal(method, f"an integer from 0 to {(1 << bits) - 1}, which {value!r} is not")


def read_action(value: Any) -> int:
    return int(value.value) if type(value) is Action else read_unsigned(value, UNSIGNED_BITS, "act")


def check_action(code: int, has_paddles: bool) -> None:
    """ALE plays the Reset switch as NOOP, and with paddles any other number. Otherwise it exits."""
    if not (code < len(ALL_ACTIONS) or code == _RESET_SWITCH or has_paddles):
        raise RuntimeError(f"The action {code} is not one of ALE's, which are 0 to 17.")


def read_float(value: Any, method: str) -> float:
    if not isinstance(value, Real) and not hasattr(value, "__float__"):
        raise refusal(method, f"a float, which {value!r} is not")
    return float(value)


def read_flag(value: Any, method: str) -> bool:
    if type(value) is not bool:
        raise refusal(method, f"True or False, which {value!r} is not")
    return value


def read_path(value: Any, method: str) -> str:
    if not isinstance(value, str | bytes | os.PathLike):
        raise refusal(method, f"a path, which {value!r} is not")
    return os.fsdecode(value)


def read_buffer(value: Any, shape: tuple[int, ...] | None, method: str) -> Bytes:
    """A view of anything that holds writable bytes, such as a tensor. None allows any shape."""
    array = value
    if not isinstance(value, np.ndarray):
        try:
            has_dlpack = hasattr(value, "__dlpack__")
            array = np.asarray(value if has_dlpack else memoryview(value))
        except (TypeError, RuntimeError):
            array = np.empty(0, object)
    flags = array.flags
    fits = array.dtype == np.uint8 and flags.c_contiguous and flags.writeable
    if not fits or shape not in (None, array.shape):
        shaped = f" of shape {shape}" if shape else ""
        raise refusal(method, f"a writable, C-contiguous uint8 array{shaped}")
    checked: Bytes = array
    return checked
