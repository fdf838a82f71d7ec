"""Carries arguments through a compiled program. JAX would silently cut 64 bits down to 32."""

from typing import Any

import jax
import numpy as np

from envserver_client.errors import ArgumentError, ArgumentTypeError

_NARROW_BYTES = 4


def as_array(name: str, value: Any, shape: tuple[int, ...] | None, kinds: str) -> Any:
    """Refuse a wrong shape or dtype while the program is traced, and so before it runs.

    The result is a NumPy array, with the very numbers of `value`, unless JAX has any part of it.
    """
    parts = jax.tree_util.tree_leaves(value)
    array: Any
    if any(isinstance(part, jax.Array) for part in parts):
        for part in parts:
            check_fit(name, part)
        array = jax.numpy.asarray(value)
    else:
        array = np.array(value)
    if shape is not None and array.shape != shape:
        raise ArgumentError(f"{name} must have the shape {shape}, not {array.shape}.")
    if array.dtype.kind not in kinds:
        raise ArgumentTypeError(f"{name} cannot have the dtype {array.dtype}.")
    return array


def as_indices(name: str, value: Any, shape: tuple[int, ...] | None, kinds: str = "iu") -> Any:
    """`as_array`, for discrete actions and env ids, which are never as wide as 64 bits."""
    check_fit(name, array := as_array(name, value, shape, kinds))
    return array


def check_fit(name: str, value: Any) -> None:
    if isinstance(value, jax.Array) or (array := np.asarray(value)).dtype.kind not in "iu":
        return
    dtype = jax.dtypes.canonicalize_dtype(np.int64)
    if len(lost := array[array.astype(dtype) != array]):
        raise ArgumentError(f"{name} cannot have {lost[0]}, which is out of range for {dtype}.")


@jax.tree_util.register_pytree_node_class
class _Wide:
    """An array as its bytes, which JAX leaves as they are."""

    def __init__(self, dtype: np.dtype[Any], data: Any) -> None:
        self.dtype, self.data = dtype, data

    def tree_flatten(self) -> tuple[tuple[Any], np.dtype[Any]]:
        return (self.data,), self.dtype

    @classmethod
    def tree_unflatten(cls, dtype: np.dtype[Any], children: tuple[Any]) -> "_Wide":
        return cls(dtype, *children)


def pack(arguments: Any) -> Any:
    def packed(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array) or (array := np.asarray(leaf)).itemsize <= _NARROW_BYTES:
            return leaf
        if array.dtype.kind not in "iufc":
            raise ArgumentTypeError(f"A compiled program cannot take {leaf!r:.80}.")
        return _Wide(array.dtype, array[..., None].copy().view(np.uint8))

    return jax.tree_util.tree_map(packed, arguments)


def unpack(arguments: Any) -> Any:
    """What `pack` was given, as new NumPy arrays."""

    def unpacked(leaf: Any) -> Any:
        if isinstance(leaf, _Wide):
            return np.array(leaf.data).view(leaf.dtype)[..., 0]
        return np.array(leaf)

    return jax.tree_util.tree_map(unpacked, arguments, is_leaf=lambda each: type(each) is _Wide)
