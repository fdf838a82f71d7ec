"""From pictures of palette indices to the frames that a learner sees.

OpenCV defines the bytes and can paint every look. The C kernel takes over the common ones, once it
has shown that it agrees with the OpenCV that is installed.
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

    cv2.setNumThreads(0)  # workers are the parallelism
    return cv2


def to_rgb(picture: Bytes, tv: Tv) -> Bytes:
    """What ALE's `getScreenRGB` gives for this picture."""
    rgb: Bytes = _opencv().applyColorMap(picture, colours(tv).reshape(256, 1, 3))
    return rgb


class GeneralPainter:
    """Paints any look with OpenCV."""

    kernel: object | None = None

    def __init__(self, look: FrameFormat, tv: Tv, height: int) -> None:
        self._look = look
        self._tv = tv
        self._rows = min(height, look.rows or height)
        width, rows = look.size or (SCREEN_WIDTH, self._rows)
        self.shape: tuple[int, ...] = (rows, width, 3) if look.colour else (rows, width)

    def paint(self, first: Bytes, second: Bytes, out: Bytes) -> None:
        """Pool, convert and resize into `out`."""
        pooled = self._shade(second)
        if self._look.pooling == "max":
            np.maximum(pooled, self._shade(first), out=pooled)
        elif self._look.pooling == "mean":
            pooled = ((pooled.astype(np.uint16) + self._shade(first) + 1) >> 1).astype(np.uint8)
        out[...] = self._finish(pooled)

    def paint_three(self, a: Bytes, b: Bytes, c: Bytes, out: Bytes) -> None:
        """Paint the maximum of three pictures."""
        out[...] = self._finish(reduce(np.maximum, map(self._shade, (a, b, c))))

    def _shade(self, picture: Bytes) -> Bytes:
        picture = picture[: self._rows]
        if self._look.colour or self._look.order != "gray_first":
            return to_rgb(picture, self._tv)
        gray: Bytes = _opencv().LUT(picture, grays(self._tv))
        return gray

    def _finish(self, image: Bytes) -> Bytes:
        cv2, look = _opencv(), self._look
        if not look.colour and look.order == "pool_first":
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        if look.size is not None:
            method = cv2.INTER_AREA if look.interpolation == "area" else cv2.INTER_LINEAR
            image = cv2.resize(image, look.size, interpolation=method)
        if not look.colour and look.order == "resize_first":
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        return image


class KernelPainter(GeneralPainter):
    """Paints pairs with the C kernel. Only for looks that `suits` accepts."""

    def __init__(self, look: FrameFormat, tv: Tv, height: int) -> None:
        super().__init__(look, tv, height)
        frame_height, frame_width = self.shape
        self.kernel = _core.new_painter(
            look.order, colours(tv), grays(tv), self._rows, frame_width, frame_height
        )

    @staticmethod
    def suits(look: FrameFormat, height: int) -> bool:
        """Whether the look is gray, max-pooled and shrunk by OpenCV's general area method."""
        if look.colour or not look.size or (look.pooling, look.interpolation) != ("max", "area"):
            return False
        rows = min(height, look.rows or height)
        frame_width, frame_height = look.size
        whole_ratios = SCREEN_WIDTH % frame_width == 0 and rows % frame_height == 0
        return frame_width <= SCREEN_WIDTH and frame_height <= rows and not whole_ratios

    def paint(self, first: Bytes, second: Bytes, out: Bytes) -> None:
        """Pool, convert and resize into `out`. All three must be contiguous."""
        _core.paint(self.kernel, first, second, out)


@cache
def make_painter(look: FrameFormat, tv: Tv, height: int) -> GeneralPainter:
    """The quickest exact painter for pictures of `height` rows."""
    general = GeneralPainter(look, tv, height)
    if not native.AVAILABLE or not KernelPainter.suits(look, height):
        return general
    tuned = KernelPainter(look, tv, height)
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
