"""Resizing in NumPy, to the bytes that OpenCV's `resize` gives on x86-64.

OpenCV has three ways, and each rounds in its own manner:

- A shrinking by `area` weighs the pixels that each output covers, in 32-bit floats, first across
  and then down.
- If both ratios are whole, it takes the plain mean of each box instead. So does `linear` when both
  ratios are 2.
- All else is linear, with weights in 11 bits. Enlarging by `area` only changes those weights.

native/painter/painter.c plans the same in C.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envserver.engines.base import Bytes

_SLIVER = 1e-3  # a smaller overlap is ignored
_WHOLE_WEIGHT = 2048


class Taps(NamedTuple):
    """Both are `(taps, outputs)`: what each output reads along one axis, and its weights."""

    sources: NDArray[np.intp]
    weights: NDArray[Any]


def make_resizer(
    old: tuple[int, int], new: tuple[int, int], area: bool
) -> Callable[[Bytes], Bytes]:
    """For images of `(rows, columns, channels)`. Both sizes are `(rows, columns)`."""
    pairs = list(zip(old, new, strict=True))
    ratios = [_ratio(*pair) for pair in pairs]
    if old == new:
        return lambda image: image
    if ratios != [2, 2] and (not area or min(ratios) < 1):
        return partial(_blend, _blends(*pairs[0], area, False), _blends(*pairs[1], area, True))
    if all(abs(ratio - round(ratio)) < sys.float_info.epsilon for ratio in ratios):
        return partial(_average_boxes, new)
    return partial(_weigh_areas, _overlaps(*pairs[0]), _overlaps(*pairs[1]))


def _ratio(old: int, new: int) -> float:
    return 1 / (new / old)  # its last bit matters


def _overlaps(old: int, new: int) -> Taps:
    ratio, spans = _ratio(old, new), []
    for index in range(new):
        begin = index * ratio
        end, length = begin + ratio, min(ratio, old - begin)
        stop = min(math.floor(end), old - 1)
        start = min(math.ceil(begin), stop)
        parts = [(start - 1, start - begin), *((whole, 1.0) for whole in range(start, stop))]
        parts.append((stop, min(end - stop, 1.0, length)))
        spans.append([(source, part / length) for source, part in parts if part > _SLIVER])
    most = max(map(len, spans))
    sources, weights = np.array([span + [(0, 0)] * (most - len(span)) for span in spans]).T
    return Taps(sources.astype(np.intp), weights.astype(np.float32))


def _weigh(image: NDArray[Any], taps: Taps, axis: int) -> NDArray[Any]:
    """The terms are added in order, as the rounding of floats requires."""
    shape = (-1, 1, 1)[: 3 - axis]
    total = image.take(taps.sources[0], axis) * taps.weights[0].reshape(shape)
    for sources, weights in zip(taps.sources[1:], taps.weights[1:], strict=True):
        total += image.take(sources, axis) * weights.reshape(shape)
    return total  # type: ignore[no-any-return]


def _weigh_areas(down: Taps, across: Taps, image: Bytes) -> Bytes:
    return np.asarray(np.rint(_weigh(_weigh(image, across, 1), down, 0)), np.uint8)


def _average_boxes(new: tuple[int, int], image: Bytes) -> Bytes:
    rows, columns, channels = image.shape
    box = rows // new[0], columns // new[1]
    sums = image.reshape(new[0], box[0], new[1], box[1], channels).sum((1, 3), np.int32)
    if box == (2, 2):
        return np.asarray((sums + 2) >> 2, np.uint8)
    means = sums.astype(np.float32) * (np.float32(1) / np.float32(box[0] * box[1]))
    return np.asarray(np.rint(means), np.uint8)


def _blends(old: int, new: int, area: bool, across: bool) -> Taps:
    index, ratio = np.arange(new), _ratio(old, new)
    position = ((index + 0.5) * ratio - 0.5).astype(np.float32)
    source = np.floor(index * ratio if area else position).astype(np.intp)
    if area:
        position = np.maximum(index + 1 - (source + 1) * (new / old), 0).astype(np.float32)
    fraction = position - np.floor(position)
    if across:
        fraction[(source < 0) | (source >= old - 1)] = 0
    weights = np.rint(np.stack([1 - fraction, fraction]) * _WHOLE_WEIGHT).astype(np.int32)
    return Taps(np.clip([source, source + 1], 0, old - 1), weights)


def _blend(down: Taps, across: Taps, image: Bytes) -> Bytes:
    stretched = _weigh(image, across, 1) >> 4
    above, below = (stretched[down.sources] * down.weights[..., None, None]) >> 16
    return np.asarray((above + below + 2) >> 2, np.uint8)
