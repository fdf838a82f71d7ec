"""Writing pictures to an .mp4 or a .gif file."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import av.filter
import numpy as np

from envserver.engines.base import Bytes
from envserver_client.errors import ArgumentError, LimitError
from envserver_client.system.whole_files import draft_of

_LONGEST_SIDE = 8192
_BT601 = 6  # FFmpeg's AVCOL_SPC_SMPTE170M
_GAP = 2
_GAP_SHADE = 40


def mosaic(pictures: Sequence[Bytes]) -> Bytes:
    """RGB pictures side by side in a near square, each in a cell as large as the largest."""
    columns = math.ceil(math.sqrt(len(pictures)))
    rows = math.ceil(len(pictures) / columns)
    down, across = (max(each.shape[axis] for each in pictures) + _GAP for axis in (0, 1))
    whole = np.full((rows * down - _GAP, columns * across - _GAP, 3), _GAP_SHADE, np.uint8)
    for place, picture in enumerate(pictures):
        top, left = place // columns * down, place % columns * across
        whole[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return whole


class _EmptyError(Exception):
    """Keeps a video without frames from replacing a file."""


class Video:
    """The file appears whole when it is closed, or not at all."""

    def __init__(self, path: Path, fps: int, zoom: int) -> None:
        self.frames = 0
        self._fps, self._zoom = fps, zoom
        self._gif = path.suffix.lower() == ".gif"
        self._draft = ExitStack()
        try:
            draft = self._draft.enter_context(draft_of(path.resolve()))
        except OSError as error:
            raise ArgumentError(f"Cannot write {path}: {error.strerror}.") from None
        self._file = av.open(f"file:{draft}", "w", "gif" if self._gif else "mp4")
        self._stream: Any = None
        self._graph = av.filter.Graph()

    def add(self, picture: Bytes) -> None:
        if self._stream is None:
            self._begin(picture.shape[1], picture.shape[0])
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
        frame.pts, frame.time_base = self.frames, Fraction(1, self._fps)
        self.frames += 1
        self._graph.push(frame)
        self._write()

    def _begin(self, width: int, height: int) -> None:
        size = [self._zoom * side for side in (width, height)]
        if max(size) > _LONGEST_SIDE:
            raise LimitError(
                f"The video would be {size[0]} x {size[1]}, past {_LONGEST_SIDE} a side. "
                "Lower --zoom or --num-envs."
            )
        graph = self._graph
        source = graph.add_buffer(
            width=width, height=height, format="rgb24", time_base=Fraction(1, self._fps)
        )
        zoomed = graph.add("scale", f"{size[0]}:{size[1]}:flags=neighbor")
        source.link_to(zoomed)
        if self._gif:  # a palette for each frame, which holds all of an Atari's colours
            both, palette = graph.add("split"), graph.add("palettegen", "stats_mode=single")
            last = graph.add("paletteuse", "new=1:dither=none")
            graph.link_nodes(zoomed, both, last)
            both.link_to(palette, 1, 0)
            palette.link_to(last, 0, 1)
        else:  # H.264 has colour at half the resolution
            size = [side + side % 2 for side in size]
            padded, last = graph.add("pad", f"{size[0]}:{size[1]}"), graph.add("format", "yuv420p")
            converted = graph.add("scale", "flags=area:out_color_matrix=bt601")
            graph.link_nodes(zoomed, graph.add("format", "rgb24"), padded, converted, last)
        graph.link_nodes(last, graph.add("buffersink")).configure()
        codec, options = ("gif", {}) if self._gif else ("h264", {"crf": "16", "preset": "veryfast"})
        self._stream = self._file.add_stream(codec, self._fps, options)
        self._stream.width, self._stream.height = size
        self._stream.pix_fmt = "pal8" if self._gif else "yuv420p"
        if not self._gif:  # a player would guess the matrix from the size
            self._stream.codec_context.colorspace = _BT601

    def _write(self) -> None:
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                self._file.mux(self._stream.encode(self._graph.pull()))

    def close(self) -> None:
        """Keep whatever has been added."""
        with suppress(_EmptyError), self._draft, self._file:
            if not self.frames:
                raise _EmptyError
            self._graph.push(None)
            self._write()
            self._file.mux(self._stream.encode())
