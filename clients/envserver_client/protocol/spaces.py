"""Gymnasium's standard spaces as plain data."""

from collections import OrderedDict
from copy import copy, deepcopy
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

_LARGE_BOX = 1 << 20
_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
}
_NAMES = "Box Discrete MultiDiscrete MultiBinary Text Dict Tuple Sequence Graph OneOf"
STANDARD = {getattr(spaces, name) for name in _NAMES.split() if hasattr(spaces, name)}


def describe(space: spaces.Space[Any]) -> list[Any]:
    """A space as its class name and its constructor's arguments. Inner spaces stay spaces."""
    if isinstance(space, spaces.Box):
        return ["Box", _bound(space.low), _bound(space.high), space.shape, str(space.dtype)]
    if isinstance(space, spaces.Discrete):
        return ["Discrete", int(space.n), int(space.start), str(space.dtype)]
    if isinstance(space, spaces.MultiDiscrete):
        return ["MultiDiscrete", space.nvec, space.start, str(space.dtype)]
    if isinstance(space, spaces.MultiBinary):
        return ["MultiBinary", space.n]
    if isinstance(space, spaces.Text):
        return ["Text", space.max_length, space.min_length, "".join(space.character_list)]
    if isinstance(space, spaces.Dict):
        return ["Dict", list(space.spaces.items())]
    if isinstance(space, spaces.Tuple):
        return ["Tuple", space.spaces]
    if isinstance(space, spaces.Sequence):
        return ["Sequence", space.feature_space, space.stack]
    if isinstance(space, spaces.Graph):
        return ["Graph", space.node_space, space.edge_space]
    if isinstance(space, getattr(spaces, "OneOf", ())):  # new in Gymnasium 1.0
        return ["OneOf", vars(space)["spaces"]]
    raise TypeError(f"{type(space).__name__} is not one of Gymnasium's standard spaces")


def build(name: str, *arguments: Any) -> spaces.Space[Any]:
    """Undo `describe`."""
    match name, arguments:
        case "Box", (low, high, shape, dtype):
            return make_box(low, high, shape, dtype)
        case "Discrete", (n, start, "int64"):  # older Gymnasiums take no dtype
            return spaces.Discrete(n, start=start)
        case "Discrete", (n, start, dtype):
            return spaces.Discrete(n, start=start, dtype=dtype)
        case "MultiDiscrete", (nvec, start, dtype):
            return spaces.MultiDiscrete(nvec, dtype=dtype, start=start)
        case "MultiBinary", (n,):
            return spaces.MultiBinary(n)
        case "Text", (longest, shortest, characters):
            return spaces.Text(longest, min_length=shortest, charset=characters)
        case "Dict", (items,):
            return spaces.Dict(OrderedDict(items))
        case "Tuple", (inner,):
            return spaces.Tuple(inner)
        case "Sequence", (inner, stack):
            return spaces.Sequence(inner, stack=stack)
        case "Graph", (nodes, edges):
            return spaces.Graph(nodes, edges)
        case "OneOf", (inner,) if hasattr(spaces, "OneOf"):
            return spaces.OneOf(inner)
    raise ValueError(f"this Gymnasium has no space {name!r} of {len(arguments)} arguments")


def generator_state(space: spaces.Space[Any]) -> Any:
    """None until the space is seeded or sampled. Asking for `np_random` would seed it."""
    return None if space._np_random is None else space._np_random.bit_generator.state


def build_seeded(description: list[Any], state: dict[str, Any]) -> spaces.Space[Any]:
    """Undo `describe` and `generator_state`."""
    space, bits = build(*description), _BIT_GENERATORS[state["bit_generator"]]()
    bits.state = state
    space._np_random = np.random.Generator(bits)
    return space


def _bound(array: Any) -> Any:
    """One number where all are alike, as in an image's bounds."""
    alike = array.size and (not any(array.strides) or (array == array.flat[0]).all())
    return array.flat[0].item() if alike else array


def make_box(low: Any, high: Any, shape: tuple[int, ...], dtype: Any) -> spaces.Box:
    """A Box holds four arrays of its whole shape. In a large one, these are views of one number."""
    large = prod(shape) > _LARGE_BOX and not np.ndim(low) and not np.ndim(high)
    low, high = (np.full((1,) if large else shape, bound, dtype) for bound in (low, high))
    box = spaces.Box(low, high, dtype=dtype)
    return _broadcast(box, tuple(shape)) if large else box


def batch_observations(space: spaces.Space[Any], count: int) -> spaces.Space[Any]:
    """`batch_space`, with a Box's bounds as views of one env's: copies cost 110 kB an env."""
    if type(space) is not spaces.Box:
        return batch_space(space, count)
    batched = copy(space)
    batched._np_random = deepcopy(space.np_random)
    return _broadcast(batched, (count, *space.shape))


def _broadcast(box: spaces.Box, shape: tuple[int, ...]) -> spaces.Box:
    box._shape = shape
    for name in ("low", "high", "bounded_below", "bounded_above"):
        setattr(box, name, np.broadcast_to(getattr(box, name), shape))
    return box


def is_same_space(one: spaces.Space[Any], other: spaces.Space[Any]) -> bool:
    """`==`, which compares a Box's bounds as float64 and so takes 16 bytes for each element."""
    if type(one) is type(other) is spaces.Box:
        pairs = zip(describe(one), describe(other), strict=True)
        if all(np.array_equal(*pair) for pair in pairs):
            return True
    return bool(one == other)
