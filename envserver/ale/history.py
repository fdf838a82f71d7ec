"""How a console came to be as it is, since its last reset, and the playing of that on ale-py.

A game may need ale-py half way through, as when it is first given a paddle strength. ALE's state
cannot be made from the native engine's, so ale-py gets there by playing the episode again. The
functions here use ale-py's own methods, even on a subclass.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envserver.ale import settings as s
from envserver.engines.alepy import state as edit
from envserver.engines.alepy.emulator import END_FRAME, NEVER_END_FRAME, UNSTICKING
from envserver.engines.alepy.original import ALEInterface as Original
from envserver.engines.alepy.original import ALEState
from envserver.engines.alepy.sticky import StickyStream
from envserver_client.catalogue.games import ALL_ACTIONS

Record = bytes | Sequence[Any]
"""The action in force on each of some frames, or the name and arguments of one of `CALLS`."""

SET_PHASE = "phase"
"""Not a call of ALE's: a restored state was given this `in_frame`, in place of its own."""
CALLS = ("setRAM", "setMode", "setDifficulty", SET_PHASE)
NOT_PLAYED = 0x20
"""Added to the action of a frame on which the episode was already over."""

_GENERATOR = np.dtype([("used", "<u4"), ("words", "<u4", edit.MT_WORDS)])
_FIELDS = {
    "ram": ("V128", 0),
    "dpc_random": ("u1", 325),
    "frame_number": ("<i8", 520),
    "episode_frame": ("<i8", 528),
    "sticky": (_GENERATOR, 568),
    "power_on": (_GENERATOR, 3068),
}
MACHINE = np.dtype(_FIELDS)  # type: ignore[call-overload]
"""Some fields of a native console's saved state, at their offsets in format 1."""


class Origin(NamedTuple):
    """The start of an episode."""

    sticky: float
    seed: int
    machine: bytes
    """The console just before the reset. Empty if there has been none since the ROM was loaded."""
    mode: int
    difficulty: int
    in_frame: bool = False
    """Whether the console was in an unfinished frame before the reset."""


class History(NamedTuple):
    """Immutable, so that the states of one episode share most of theirs."""

    origin: Origin
    chain: tuple[Any, Record] | None = None
    """The chain before the last record, and that record."""

    def after(self, records: Sequence[Record]) -> "History":
        chain = self.chain
        for record in records:
            chain = chain, record
        return History(self.origin, chain)

    def records(self) -> list[Record]:
        records, chain = [], self.chain
        while chain is not None:
            chain, record = chain
            records.append(record)
        return records[::-1]


def check_records(records: Sequence[Record]) -> None:
    """ALE would end the process on an action that it does not have."""
    for record in records:
        if isinstance(record, bytes):
            known = all(action % NOT_PLAYED in ALL_ACTIONS for action in set(record))
        else:
            known = record[0] in CALLS
        if not known:
            raise ValueError("its history has an unknown record")


def fields_of(machine: bytes) -> Any:
    return np.frombuffer(machine, MACHINE)[0]


def generator_of(machine: bytes, name: str = "sticky") -> Any:
    generator = fields_of(machine)[name]
    return np.append(generator["words"], generator["used"])


def _state(ale: Original) -> bytes:
    return bytes(Original.cloneState(ale).serialize())


def _restore(ale: Original, state: bytes) -> None:
    Original.restoreState(ale, ALEState(state))


def set_generator(ale: Original, generator: Any) -> None:
    _restore(ale, edit.with_generator(_state(ale), generator))


def _set_phase(ale: Original, in_frame: bool) -> None:
    """Only playing can set this, so a small program is played and then undone."""
    state = _state(ale)
    _restore(ale, edit.with_program(state, NEVER_END_FRAME if in_frame else END_FRAME))
    Original.act(ale, 0)
    _restore(ale, state)


def begin(ale: Original, game: str, rom: bytes, origin: Origin, settings: s.Settings) -> None:
    """Load the game, and bring it to the origin. Each `act` then plays one frame."""
    one_frame = {"frame_skip": 1, "reward_min": s.FEWEST_REWARD, "reward_max": s.MOST_REWARD}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, f"{game}.bin")).write_bytes(rom)
        with s.settings_for_now(ale, {**settings, **one_frame, "random_seed": origin.seed}):
            Original.loadROM(ale, path)
    if not origin.machine:
        return
    fields = fields_of(origin.machine)
    if edit.is_mid_frame(loaded := _state(ale)) != origin.in_frame:
        _set_phase(ale, origin.in_frame)
    # This is all that outlasts a reset.
    state = edit.with_ram(loaded, 0, fields["ram"].tobytes())
    state = edit.with_header(state, int(fields["frame_number"]), origin.mode, origin.difficulty)
    state = edit.with_dpc_random(state, int(fields["dpc_random"]))
    state = edit.with_power_on_generator(state, generator_of(origin.machine, "power_on"))
    _restore(ale, edit.with_generator(state, generator_of(origin.machine)))
    Original.reset_game(ale)


def play(ale: Original, records: Sequence[Record], unstick: bool, played_only: bool) -> None:
    """`unstick` is for frames whose sticky stream did not simply run on from the origin."""
    for record in records:
        if not isinstance(record, bytes):
            name, *arguments = record
            (_set_phase if name == SET_PHASE else getattr(Original, str(name)))(ale, *arguments)
            continue
        for start in range(0, len(record), StickyStream.BLOCK):
            if unstick:
                set_generator(ale, UNSTICKING)
            for action in record[start : start + StickyStream.BLOCK]:
                if action < NOT_PLAYED or not played_only:
                    Original.act(ale, action % NOT_PLAYED)


def check_arrival(ale: Original, machine: bytes) -> None:
    fields = fields_of(machine)
    same_ram = Original.getRAM(ale).tobytes() == fields["ram"].tobytes()
    if not same_ram or Original.getFrameNumber(ale) != fields["frame_number"]:
        raise RuntimeError(
            "This game has to go on in ale-py, which did not reach the same state when it replayed "
            "the episode. Use ale-py's own ALEInterface for this program."
        )
