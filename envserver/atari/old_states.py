"""The native engine's states of formats 1 and 2, turned into format 3, which the core loads.

docs/formats.md gives all three. This moves their parts into sections, for the core to check.
"""

import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum, auto
from io import BytesIO
from typing import Any

from envserver.atari.episode_state import NUMBERS, SavedEpisode, read_episode, read_rest
from envserver.atari.noops import make_stream
from envserver.envs.batch import Envs
from envserver.native import _core
from envserver_client.protocol import values
from envserver_client.protocol.messages import field
from envserver_client.protocol.states import REPAINT, is_format1, unpack_state

_VERSION = slice(4, 8)
_FORMAT_2, _FORMAT_3 = b"\x02\0\0\xff", b"\x03\0\0\xff"
_TWISTER_BYTES = 624 * 4
_MOST_DRAWS = 1 << 22
_FILL, _LITERAL = 2, 3  # the operations of a patch that have data


class _Tag(IntEnum):
    """As in native/state/state.c."""

    GAME = 0
    RESULTS = auto()
    EPISODE = auto()
    GAMES_IN_RESET = auto()
    SEED = auto()
    NOOPS = auto()
    CONSOLE = auto()
    STICKY = auto()
    POWER_ON = auto()
    PICTURES = auto()
    CONSOLE_FILE = auto()
    WHOLE_STACK = auto()
    STRENGTH = auto()
    REPAINT = auto()


Sections = dict[_Tag, bytes]


def find(states: Sequence[bytes]) -> list[int]:
    """The places of the states that need `upgrade`."""
    return [
        place
        for place, state in enumerate(states)
        if state[_VERSION] != _FORMAT_3
        and (state[_VERSION] == _FORMAT_2 or is_format1(state) or state.startswith(REPAINT))
    ]


def upgrade(state: bytes, seeding: str, envs: Envs) -> bytes:
    bare = state.removeprefix(REPAINT)
    sections = {_Tag.REPAINT: b"\1"} if bare != state else {}
    if is_format1(bare):
        body, sections = _FORMAT_3, {**_format_1(state, seeding, envs), **sections}
    elif bare[_VERSION] == _FORMAT_2:
        body, sections = _FORMAT_3, {**_format_2(_checked(bare), seeding, envs), **sections}
    else:
        body = _checked(bare)[_VERSION.start :]
    body += b"".join(_numbers([tag, len(content)]) + content for tag, content in sections.items())
    return _core.state_checksum(bytes(4) + body).to_bytes(4, "little") + body


def _checked(state: bytes) -> bytes:
    if _core.state_checksum(state) != int.from_bytes(state[:4], "little"):
        raise ValueError("the state is damaged: its checksum is wrong")
    return state


def _format_1(state: bytes, seeding: str, envs: Envs) -> Sections:
    saved, stack = unpack_state(state, envs.depth, envs.frame_bytes)
    engine, console, strength = field(saved, "engine", str), field(saved, "console", bytes), 1.0
    if engine == "ale" and envs.settings["continuous"]:
        from envserver.atari.ale_consoles import as_native  # which loads ale-py

        console, strength = as_native(console, envs.settings["repeat_action_probability"])
    elif engine != "native":
        raise ValueError(f"it is of the {engine} engine")
    return {
        **_episode(read_episode(saved, seeding)),
        _Tag.CONSOLE_FILE: console,
        _Tag.STRENGTH: struct.pack("<f", strength),
        _Tag.WHOLE_STACK: b"" if stack is None else stack.tobytes(),
    }


def _format_2(state: bytes, seeding: str, envs: Envs) -> Sections:
    reader = _Reader(state[_VERSION.stop :])
    game = reader.read(8) + _numbers(reader.number() for _ in range(4))
    if reader.number() != NUMBERS + 2:
        raise ValueError("the state is malformed")
    *numbers, seed, draws = (reader.signed() for _ in range(NUMBERS + 2))
    rest = reader.read(reader.number())
    saved: dict[str, Any] = values.unpack(rest) if rest else {}
    if "seed" not in saved:
        if seed < 0 or not 0 <= draws <= _MOST_DRAWS:
            raise ValueError("the no-op stream's seed or position is out of range")
        stream = make_stream(seeding, seed)
        if choices := envs.settings["noop_max"]:
            stream.skip(choices, draws)
        saved = {**saved, "seed": hex(seed), "noop_stream": stream.bits.state}
    return {
        _Tag.GAME: game,
        **_episode(read_rest(numbers, saved, seeding)),
        _Tag.CONSOLE: reader.patch(),
        _Tag.STICKY: reader.stream(),
        _Tag.POWER_ON: reader.stream(),
        _Tag.PICTURES: reader.read(),
    }


def _episode(saved: SavedEpisode) -> Sections:
    bits = saved.stream.bits.state
    if "key" in (inner := bits["state"]):
        noops = _numbers([inner["pos"], 0]) + inner["key"].astype("<u4").tobytes()
    else:
        words = b"".join(inner[name].to_bytes(16, "little") for name in ("state", "inc"))
        noops = words + bytes([bits["has_uint32"] != 0]) + bits["uinteger"].to_bytes(4, "little")
    return {
        _Tag.RESULTS: _signed(saved.results),
        _Tag.EPISODE: _signed([*saved.numbers, (None, False, True).index(saved.ended_in_reset)]),
        _Tag.GAMES_IN_RESET: _signed(number for game in saved.games_in_reset for number in game),
        _Tag.SEED: saved.seed.to_bytes(36, "little"),
        _Tag.NOOPS: noops,
    }


def _numbers(numbers: Iterable[int]) -> bytes:
    out = bytearray()
    for number in numbers:
        while number > 127:
            out.append(number & 127 | 128)
            number >>= 7
        out.append(number)
    return bytes(out)


def _signed(numbers: Iterable[int]) -> bytes:
    return _numbers(2 * number if number >= 0 else ~(2 * number) for number in numbers)


class _Reader(BytesIO):
    """As native/state/bytes.h reads, but it raises IndexError at the end."""

    def number(self) -> int:
        number = 0
        for shift in range(0, 64, 7):
            number |= ((byte := self.read(1)[0]) & 127) << shift
            if byte < 128:
                break
        return number % 2**64

    def signed(self) -> int:
        number = self.number()
        return number >> 1 ^ -(number & 1)

    def patch(self) -> bytes:
        start = self.tell()
        while operation := self.read(1)[0]:
            kind, length = divmod(operation, 64)
            length = length or self.number()
            self.read(length if kind == _LITERAL else kind == _FILL)
        return self.getvalue()[start : self.tell()]

    def stream(self) -> bytes:
        used, twists = self.number(), self.number()
        rest = _numbers([self.number()]) if twists else self.read(_TWISTER_BYTES)
        return _numbers([used, twists]) + rest
