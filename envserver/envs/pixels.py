"""From pictures of palette indices to the frames that a learner sees.

OpenCV defines the bytes and can paint every frame format. The C kernel takes over the common ones,
once it has shown that it agrees with the OpenCV that is installed.
"""

import logging
from dataclasses import dataclass
from functools import cache, reduce
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from envserver import native
from envserver.engines.base import SCREEN_WIDTH, Bytes
from envserver.envs.palettes import Tv, colours, grays

if TYPE_CHECKING or native.AVAILABLE:
    from envserver.native import _core

log = logging.getLogger(__name__)

_TRIAL_PICTURES = 8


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


@cache
def _opencv() -> Any:
    import cv2

    return cv2


def use_one_thread() -> None:
    """For a worker, which is one of many. The setting is the whole process's."""
    _opencv().setNumThreads(0)


def to_rgb(picture: Bytes, tv: Tv) -> Bytes:
    """What ALE's `getScreenRGB` gives for this picture."""
    rgb: Bytes = _opencv().applyColorMap(picture, colours(tv).reshape(256, 1, 3))
    return rgb


class GeneralPainter:
    """Paints any frame format with OpenCV."""

    kernel: object | None = None

    def __init__(self, frame_format: FrameFormat, tv: Tv, height: int) -> None:
        self._format = frame_format
        self._tv = tv
        self._rows = min(height, frame_format.rows or height)
        width, rows = frame_format.size or (SCREEN_WIDTH, self._rows)
        self.shape: tuple[int, ...] = (rows, width, 3) if frame_format.colour else (rows, width)

    def paint(self, first: Bytes, second: Bytes, out: Bytes) -> None:
        """Pool, convert and resize into `out`."""
        pooled = self._convert(second)
        if self._format.pooling == "max":
            np.maximum(pooled, self._convert(first), out=pooled)
        elif self._format.pooling == "mean":
            pooled = ((pooled.astype(np.uint16) + self._convert(first) + 1) >> 1).astype(np.uint8)
        out[...] = self._finish(pooled)

    def paint_three(self, a: Bytes, b: Bytes, c: Bytes, out: Bytes) -> None:
        """Paint the maximum of three pictures."""
        out[...] = self._finish(reduce(np.maximum, map(self._convert, (a, b, c))))

    def _convert(self, picture: Bytes) -> Bytes:
        picture = picture[: self._rows]
        if self._format.colour or self._format.order != "gray_first":
            return to_rgb(picture, self._tv)
        gray: Bytes = _opencv().LUT(picture, grays(self._tv))
        return gray

    def _finish(self, image: Bytes) -> Bytes:
        cv2, frame_format = _opencv(), self._format
        if not frame_format.colour and frame_format.order == "pool_first":
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        if frame_format.size is not None:
            method = cv2.INTER_AREA if frame_format.interpolation == "area" else cv2.INTER_LINEAR
            image = cv2.resize(image, frame_format.size, interpolation=method)
        if not frame_format.colour and frame_format.order == "resize_first":
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        return image


class KernelPainter(GeneralPainter):
    """Paints pairs with the C kernel. Only for formats that `suits` accepts."""

    def __init__(self, frame_format: FrameFormat, tv: Tv, height: int) -> None:
        super().__init__(frame_format, tv, height)
        frame_height, frame_width = self.shape
        self.kernel = _core.new_painter(
            frame_format.order, colours(tv), grays(tv), self._rows, frame_width, frame_height
        )

    @staticmethod
    def suits(frame_format: FrameFormat, height: int) -> bool:
        """Whether the format is gray, max-pooled and shrunk by OpenCV's general area method."""
        if (
            frame_format.colour
            or not frame_format.size
            or (frame_format.pooling, frame_format.interpolation) != ("max", "area")
        ):
            return False
        rows = min(height, frame_format.rows or height)
        frame_width, frame_height = frame_format.size
        whole_ratios = SCREEN_WIDTH % frame_width == 0 and rows % frame_height == 0
        return frame_width <= SCREEN_WIDTH and frame_height <= rows and not whole_ratios

    def paint(self, first: Bytes, second: Bytes, out: Bytes) -> None:
        """Pool, convert and resize into `out`. All three must be contiguous."""
        _core.paint(self.kernel, first, second, out)


@cache
def make_painter(frame_format: FrameFormat, tv: Tv, height: int) -> GeneralPainter:
    """The quickest exact painter for pictures of `height` rows."""
    general = GeneralPainter(frame_format, tv, height)
    if not native.AVAILABLE or not KernelPainter.suits(frame_format, height):
        return general
    tuned = KernelPainter(frame_format, tv, height)
    if _agree(tuned, general, height):
        return tuned
    log.warning(
        "This build of OpenCV rounds unlike the pixel kernel: using OpenCV, which is slower"
    )
    return general


def _agree(one: GeneralPainter, other: GeneralPainter, height: int) -> bool:
    """Compare on noise, whose rounding ties show up a build that fuses multiplies and adds."""
    shape = (_TRIAL_PICTURES, 2, height, SCREEN_WIDTH)
    frames = np.empty((2, *one.shape), np.uint8)
    for first, second in np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8):
        one.paint(first, second, frames[0])
        other.paint(first, second, frames[1])
        if not np.array_equal(frames[0], frames[1]):
            return False
    return True
