"""From pictures of palette indices to the frames that a learner sees.

The C painter makes every frame. Without the C extension NumPy does, to the same bytes.
"""

from dataclasses import dataclass
from functools import cache, reduce
from typing import TYPE_CHECKING, Literal

import numpy as np

from envserver import native
from envserver.atari.palettes import Tv, colours, grays
from envserver.atari.resize import make_resizer
from envserver.engines.base import SCREEN_WIDTH, Bytes, Painter

if TYPE_CHECKING or native.AVAILABLE:
    from envserver.native import _core

_GRAY_WEIGHTS = np.array([9798, 19235, 3735], np.int32)  # OpenCV's, out of 2**15


@dataclass(frozen=True)
class FrameFormat:
    """How two pictures become a frame."""

    colour: bool
    size: tuple[int, int] | None
    """`(width, height)`; None is the raw screen."""
    pooling: Literal["max", "mean", "none"]
    """`mean` rounds halves up, and `none` takes the second picture."""
    order: Literal["gray_first", "pool_first", "resize_first"]
    """For gray frames. `gray_first`: ALE's gray, pool, resize. `pool_first`: pool RGB, OpenCV's
    gray, resize. `resize_first`: pool RGB, resize, OpenCV's gray."""
    rows: int | None
    """Keep only this many rows, from the top."""
    interpolation: Literal["area", "linear"] = "area"


def _kept_rows(frame_format: FrameFormat, height: int) -> int:
    return min(height, frame_format.rows or height)


def _frame_shape(frame_format: FrameFormat, height: int) -> tuple[int, ...]:
    width, rows = frame_format.size or (SCREEN_WIDTH, _kept_rows(frame_format, height))
    return (rows, width, 3) if frame_format.colour else (rows, width)


def _to_gray(rgb: Bytes) -> Bytes:
    return np.asarray((rgb @ _GRAY_WEIGHTS + 2**14) >> 15, np.uint8)[..., None]


class NumpyPainter:
    kernel = None

    def __init__(self, frame_format: FrameFormat, tv: Tv, height: int) -> None:
        self.shape = shape = _frame_shape(frame_format, height)
        self._rows, self._pooling = _kept_rows(frame_format, height), frame_format.pooling
        self._order = "colour" if frame_format.colour else frame_format.order
        self._palette = grays(tv)[:, None] if self._order == "gray_first" else colours(tv)
        area = frame_format.interpolation == "area"
        self._resize = make_resizer((self._rows, SCREEN_WIDTH), (shape[0], shape[1]), area)

    def paint(self, first: Bytes, second: Bytes, out: Bytes) -> None:
        pooled = self._convert(second)
        if self._pooling == "max":
            np.maximum(pooled, self._convert(first), out=pooled)
        elif self._pooling == "mean":
            pooled = ((pooled.astype(np.uint16) + self._convert(first) + 1) >> 1).astype(np.uint8)
        self._finish(pooled, out)

    def paint_three(self, a: Bytes, b: Bytes, c: Bytes, out: Bytes) -> None:
        self._finish(reduce(np.maximum, map(self._convert, (a, b, c))), out)

    def _convert(self, picture: Bytes) -> Bytes:
        return self._palette.take(picture[: self._rows], axis=0)

    def _finish(self, image: Bytes, out: Bytes) -> None:
        image = self._resize(_to_gray(image) if self._order == "pool_first" else image)
        out[...] = (_to_gray(image) if self._order == "resize_first" else image).reshape(self.shape)


class KernelPainter:
    """All the arrays that it is given must be contiguous."""

    def __init__(self, frame_format: FrameFormat, tv: Tv, height: int) -> None:
        self.shape = shape = _frame_shape(frame_format, height)
        order = "colour" if frame_format.colour else frame_format.order
        method = order, frame_format.pooling, frame_format.interpolation
        rows = _kept_rows(frame_format, height)
        self.kernel = _core.new_painter(method, colours(tv), grays(tv), rows, shape[1], shape[0])

    def paint(self, first: Bytes, second: Bytes, out: Bytes) -> None:
        _core.paint(self.kernel, first, second, out)

    def paint_three(self, a: Bytes, b: Bytes, c: Bytes, out: Bytes) -> None:
        _core.paint(self.kernel, a, b, out, None, c)


@cache
def make_painter(frame_format: FrameFormat, tv: Tv, height: int) -> Painter:
    """For pictures of `height` rows."""
    return (KernelPainter if native.AVAILABLE else NumpyPainter)(frame_format, tv, height)


def rgb_painter(tv: Tv, height: int) -> Painter:
    return make_painter(FrameFormat(True, None, "none", "gray_first", None), tv, height)


def to_rgb(picture: Bytes, tv: Tv) -> Bytes:
    """What ALE's `getScreenRGB` gives for this picture."""
    painter = rgb_painter(tv, len(picture))
    painter.paint(picture, picture, rgb := np.empty(painter.shape, np.uint8))
    return rgb
