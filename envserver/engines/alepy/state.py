"""Reads and edits ALE's serialised states, as ale-py 0.12.1 lays them out.

A state is a run of little-endian 32-bit fields. Each chip's fields follow its name. Last come the
game's own fields (its score, lives and so on), a flag that says whether the sticky generator
follows, and two paddle limits.
"""

import struct

import numpy as np
from numpy.typing import NDArray

from envserver.engines.base import RAM_SIZE

MT_WORDS = 624

_FIELD = struct.Struct("<i")
_MACHINE_LENGTH_AT = 24
_TRUE = struct.pack("<I", 0xFAB1FAB2)

# A chip's name, and a field's number after it.
PROGRAM_COUNTER = b"M6502Low", 5
_CPU_STATUS = b"M6502Low", 13
_RAM = b"M6532", 1
_DRAWING_ENDS = b"TIA", 2
_DRAWN_UNTIL = b"TIA", 3
_MUSIC_PHASE = b"CartridgeDPC", 43

_CPU_STOPPED = 1
_RAM_START = 0x80
_PHASE_UNITS = 10**8
_PHASE_STEPS = 143_183  # the music clock ticks 1,890 times in this many processor cycles


def _offset(state: bytes | bytearray, field: tuple[bytes, int]) -> int:
    name, number = field
    label = _FIELD.pack(len(name)) + name
    return state.index(label) + len(label) + number * _FIELD.size


def _read(state: bytes, field: tuple[bytes, int]) -> int:
    return int(_FIELD.unpack_from(state, _offset(state, field))[0])


def _write(state: bytes, offset: int, *values: int) -> bytes:
    fields = struct.pack(f"<{len(values)}i", *values)
    return state[:offset] + fields + state[offset + len(fields) :]


def _machine_end(state: bytes) -> int:
    return _MACHINE_LENGTH_AT + _FIELD.size + int(_FIELD.unpack_from(state, _MACHINE_LENGTH_AT)[0])


def with_fields(state: bytes, first: tuple[bytes, int], *values: int) -> bytes:
    """Overwrite consecutive fields of a chip."""
    return _write(state, _offset(state, first), *values)


def is_mid_frame(state: bytes) -> bool:
    """Whether the last `act` ran out of instructions before the game ended its frame."""
    return not _read(state, _CPU_STATUS) & _CPU_STOPPED


def ram_of(state: bytes) -> bytes:
    return state[_offset(state, _RAM) :][: RAM_SIZE * _FIELD.size : _FIELD.size]


def with_ram(state: bytes, address: int, values: bytes) -> bytes:
    """Overwrite RAM from `address`, 0 to 127."""
    return _write(state, _offset(state, _RAM) + address * _FIELD.size, *values)


def with_program(state: bytes, program: bytes) -> bytes:
    """A state that runs `program` from the start of RAM, and has nothing left to draw."""
    state = with_fields(state, PROGRAM_COUNTER, _RAM_START)
    state = with_fields(state, _DRAWN_UNTIL, _read(state, _DRAWING_ENDS))
    return with_ram(state, 0, program)


def last_game_fields(state: bytes, count: int) -> tuple[int, ...]:
    """The last `count` of the game's own fields, in a state without the sticky generator."""
    return struct.unpack_from(f"<{count}i", state, _machine_end(state) - (count + 1) * _FIELD.size)


def with_last_game_fields(state: bytes, *values: int) -> bytes:
    """Overwrite what `last_game_fields` reads."""
    return _write(state, _machine_end(state) - (len(values) + 1) * _FIELD.size, *values)


def with_steady_music(state: bytes) -> bytes:
    """Keep the rounding of a DPC cartridge's music phase from adding up over many loads.

    The true phase is just below a whole step, and only that step decides when the clock ticks.
    """
    step = round(_read(state, _MUSIC_PHASE) * _PHASE_STEPS / _PHASE_UNITS)
    phase = max(step * _PHASE_UNITS // _PHASE_STEPS - 1, 0)
    return with_fields(state, _MUSIC_PHASE, phase)


def _as_text(generator: NDArray[np.uint32]) -> bytes:
    text = " ".join(map(str, generator.tolist())).encode()
    return _FIELD.pack(len(text)) + text


def _replace(state: bytes, start: int, stop: int, new: bytes) -> bytes:
    length = _machine_end(state) - _MACHINE_LENGTH_AT - _FIELD.size + len(new) - (stop - start)
    return _write(state[:start] + new + state[stop:], _MACHINE_LENGTH_AT, length)


def with_generator(state: bytes, generator: NDArray[np.uint32]) -> bytes:
    """Add a sticky generator (MT19937's words, then its position) to a state without one."""
    end = _machine_end(state)
    return _replace(state, end - len(_TRUE), end, _TRUE + _as_text(generator))


def generator_of(state: bytes) -> NDArray[np.uint32]:
    """The sticky generator of a state that has one."""
    text = state[state.rindex(_TRUE) + len(_TRUE) + _FIELD.size : _machine_end(state)]
    return np.array([int(word) for word in text.split()], np.uint32)
