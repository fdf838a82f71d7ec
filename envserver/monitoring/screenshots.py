"""Screenshots of a shard's envs, for people to look at. Taking one does not change the env."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envserver.atari.attributes import AtariEnvs
from envserver.atari.palettes import colours
from envserver.engines.base import RAM_SIZE, Bytes
from envserver.envs.shard import Shard
from envserver_client import table as t
from envserver_client.protocol.messages import compress, decompress

_LARGEST_STACK = 1 << 20
_LONGEST_SIDE = 256
_MAX_LAYERS = 8

Screenshot = dict[str, Any]
"""A `CompressedImage` under `picture`. An Atari env adds its game, score, lives and step."""


class CompressedImage(NamedTuple):
    width: int
    height: int
    palette: str
    """`ntsc`, `pal` and `gray` have one byte for each pixel, and `rgb` has three."""
    pixels: bytes

    @classmethod
    def of(cls, pixels: Bytes, palette: str | None = None) -> "CompressedImage":
        stride = -(-max(pixels.shape[:2]) // _LONGEST_SIDE)
        pixels = np.ascontiguousarray(pixels[::stride, ::stride])
        palette = palette or ("rgb" if pixels.ndim == 3 else "gray")
        return cls(pixels.shape[1], pixels.shape[0], palette, compress(pixels))

    def rgb(self) -> Bytes:
        data = decompress(self.pixels, 3 * self.width * self.height)
        pixels = np.frombuffer(data, np.uint8).reshape(self.height, self.width, -1)
        if self.palette in ("rgb", "gray"):
            return np.broadcast_to(pixels, (self.height, self.width, 3))
        return colours("pal" if self.palette == "pal" else "ntsc")[pixels[..., 0]]


def screenshot(shard: Shard, row: int) -> Screenshot | None:
    """What an env shows now, or None if it has not been reset or has nothing to show.

    An env that is not Atari shows its observation. Its `render` is never called: that is the user's
    code, which may be slow or draw random numbers.
    """
    batch = shard.batch
    column = batch.table[:, row].tolist()
    if column[t.PHASE] == t.UNSTARTED:
        return None
    if not isinstance(batch, AtariEnvs):
        return (
            {"picture": CompressedImage.of(found[-1])} if (found := _layers(shard, row)) else None
        )
    return {
        "picture": CompressedImage.of(*batch.screen(row)),
        "game": batch.games[row],
        "score": column[t.GAME_SCORE],
        "lives": column[t.LIVES],
        "step": column[t.GAME_STEPS],
    }


def stack_images(shard: Shard, row: int) -> list[CompressedImage]:
    """The newest layers of an env's observation, oldest first."""
    return [CompressedImage.of(layer) for layer in _layers(shard, row)]


def _layers(shard: Shard, row: int) -> list[Bytes]:
    space = shard.batch.observation_space
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8:
        return []
    if not 0 < shard.stacks.depth * shard.stacks.size <= _LARGEST_STACK:
        return []
    shape = space.shape
    if shard.batch.settings.get("obs_type") == "ram":
        shape = (shape[0], RAM_SIZE // 16, 16)
    elif shape[-1:] == (1,):
        shape = shape[:-1]
    layer = shape[-3:] if len(shape) >= 3 and shape[-1] == 3 else shape[-2:]
    if len(layer) < 2:
        return []
    return list(shard.stacks.read(np.array([row])).reshape(-1, *layer)[-_MAX_LAYERS:])
