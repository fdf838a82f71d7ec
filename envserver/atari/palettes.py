"""What ALE's palette indices look like, in colour and in gray.

`palettes.json` has the console's colours for each television standard: each line is one hue, from
dark to bright. These colours have the even indices. The odd indices are grays, which appear in
frames that ALE has greyed, and on PAL after a frame with an odd number of lines.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Literal

import numpy as np

from envserver.engines.base import Bytes

Tv = Literal["ntsc", "pal"]


@cache
def colours(tv: Tv) -> Bytes:
    """`(256, 3)`: RGB by index. An odd index is the gray of the colour before it."""
    hues = json.loads(files("envserver.atari").joinpath("palettes.json").read_text())[tv]
    even = np.frombuffer(bytes.fromhex(" ".join(hues)), np.uint8).reshape(-1, 3)
    red, green, blue = even.astype(np.float64).T
    table = even.repeat(2, axis=0)
    table[1::2] = np.floor(red * 0.2989 + green * 0.587 + blue * 0.114 + 0.5)[:, None]
    table.flags.writeable = False
    return table


@cache
def grays(tv: Tv) -> Bytes:
    """`(256,)`: ALE's gray by index. ALE takes the blue of the next index, for odd indices too."""
    table = np.roll(colours(tv)[:, 2], -1)
    table.flags.writeable = False
    return table
