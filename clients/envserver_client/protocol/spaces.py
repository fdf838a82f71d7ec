"""Gymnasium's standard spaces as plain data."""

from collections import OrderedDict
from typing import Any

import numpy as np
from gymnasium import spaces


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
            low, high = (np.full(shape, bound, dtype) for bound in (low, high))
            return spaces.Box(low, high, dtype=dtype)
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


def _bound(array: Any) -> Any:
    """One number where all are alike, as in an image's bounds."""
    return array.flat[0].item() if array.size and (array == array.flat[0]).all() else array
