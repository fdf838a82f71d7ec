"""Calls from a compiled JAX program back to a pool."""

import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src.dispatch import runtime_tokens
from jax.experimental import io_callback

from envserver_client.pool.base import Pool
from envserver_client.xla.arguments import pack, unpack

_HANDLE = np.zeros(8, np.uint8)
"""It has the peers' shape, and no meaning: the order of calls does not depend on it."""
_inside = threading.local()
_AFTER_AN_ERROR = "If JAX goes on repeating this error, call the envs' xla() again."


def new_handle(pool: Pool) -> Any:
    """From now on, the pool's own methods wait for the calls that JAX has yet to make."""
    pool.barrier = _wait_for_jax
    pool.begin_call()
    return jax.numpy.asarray(_HANDLE)


def _wait_for_jax() -> None:
    if getattr(_inside, "callback", False):
        return
    try:
        jax.effects_barrier()
    except RuntimeError:
        # JAX has logged the error. It would pass it on to every later ordered call, for ever, and
        # has no public way to stop that.
        runtime_tokens.clear()


def host_function(function: Callable[..., Any], example: Any) -> Callable[..., tuple[Any, Any]]:
    """`function`, for use in a traced program, where it gives a handle and its result.

    It is given NumPy arrays. Its result must have the structure and the shapes of `example`, and is
    converted to its dtypes. Ordered callbacks are never dropped, merged or reordered.
    """
    structure: Any
    leaves, structure = jax.tree_util.tree_flatten((_HANDLE, example))
    dtypes = [jax.dtypes.canonicalize_dtype(leaf.dtype) for leaf in leaves]
    shapes = [
        jax.ShapeDtypeStruct(leaf.shape, dtype) for leaf, dtype in zip(leaves, dtypes, strict=True)
    ]

    def callback(*arguments: Any) -> list[Any]:
        _inside.callback = True
        try:
            result = function(*unpack(arguments))
        except Exception as error:
            raise RuntimeError(f"{error} {_AFTER_AN_ERROR}") from error
        finally:
            _inside.callback = False
        return list(map(np.asarray, structure.flatten_up_to((_HANDLE, result)), dtypes))

    def traced(*arguments: Any) -> tuple[Any, Any]:
        handle, result = structure.unflatten(
            io_callback(callback, shapes, *pack(arguments), ordered=True)
        )
        return handle, result

    return traced
