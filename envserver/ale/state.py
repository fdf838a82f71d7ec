"""The states that `cloneState` gives on the native engine."""

import struct
import zlib
from typing import Any, NamedTuple

import msgpack

from envserver.ale import history as h
from envserver.ale.settings import DEFAULTS
from envserver.engines.alepy.original import ALEInterface as Original
from envserver.engines.alepy.original import ALEState as OriginalState
from envserver.engines.alepy.state import with_generator
from envserver_client.catalogue.games import GAMES

# ALE's own envelope, so that ale-py's class can hold, pickle and describe such a state too. The
# fields are two paddles, two frame numbers, the mode, the difficulty, and the length of the body.
_HEADER = struct.Struct("<7i")
_TRAILER = bytes(8)
_TAG = b"envserver state"
_VERSION = 1


class Saved(NamedTuple):
    game: str
    machine: bytes
    with_generator: bool
    mode: int
    difficulty: int


class ALEState(OriginalState):
    """Pickles name this class, so it must stay where it is."""

    saved: Saved
    in_frame: bool
    history: h.History
    _original: OriginalState | None = None

    def __init__(self, serialized: bytes) -> None:
        if (body := _body_of(serialized)) is None:
            raise RuntimeError("These bytes are of a state of ale-py's. Use ale_py.ALEState.")
        try:
            if (version := body[0]) != _VERSION:
                raise RuntimeError(f"The state has format version {version}. Upgrade envserver.")
            saved, in_frame, origin, records = msgpack.unpackb(zlib.decompress(body[1:]))
            h.check_records(records)
            self.fill(Saved(*saved), in_frame, h.History(h.Origin(*origin)).after(records))
        except (zlib.error, ValueError, TypeError, LookupError, struct.error) as error:
            raise RuntimeError(f"The state is damaged: {error}") from None

    def fill(self, saved: Saved, in_frame: bool, history: h.History) -> None:
        self.saved, self.in_frame, self.history = saved, in_frame, history
        super().__init__(self._in_envelope(b""))

    def _in_envelope(self, body: bytes) -> bytes:
        saved, fields = self.saved, h.fields_of(self.saved.machine)
        frames = (int(fields[name].astype("i4")) for name in ("frame_number", "episode_frame"))
        return (
            _HEADER.pack(0, 0, *frames, saved.mode, saved.difficulty, len(body)) + body + _TRAILER
        )

    def serialize(self) -> bytes:
        history = self.history
        body = msgpack.packb([self.saved, self.in_frame, history.origin, history.records()])
        return self._in_envelope(_TAG + bytes([_VERSION]) + zlib.compress(body, 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return ALEState, (self.serialize(),)

    def equals(self, other: OriginalState) -> bool:
        """As in ALE, it does not matter how the two came about."""
        ours = as_native(other)
        return self.original().equals(other) if ours is None else ours.saved == self.saved

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OriginalState) and self.equals(other)

    def original(self) -> OriginalState:
        """The same state for ale-py. The first call replays the episode."""
        if self._original is None:
            ale, origin, saved = Original(), self.history.origin, self.saved
            settings = {**DEFAULTS, "repeat_action_probability": origin.sticky}
            h.begin(ale, saved.game, GAMES[saved.game].read_rom(), origin, settings)
            h.play(ale, self.history.records(), unstick=origin.sticky > 0, played_only=True)
            h.check_arrival(ale, saved.machine)
            state = ale.cloneState().serialize()
            if saved.with_generator:
                state = with_generator(state, h.generator_of(saved.machine))
            self._original = OriginalState(state)
        return self._original


def make_state(saved: Saved, in_frame: bool, history: h.History) -> ALEState:
    state = ALEState.__new__(ALEState)
    state.fill(saved, in_frame, history)
    return state


def as_native(state: OriginalState) -> ALEState | None:
    """None for a state that ale-py saved."""
    if isinstance(state, ALEState):
        return state
    return None if _body_of(serialized := state.serialize()) is None else ALEState(serialized)


def _body_of(serialized: bytes) -> bytes | None:
    body = serialized[_HEADER.size : -len(_TRAILER)]
    return body.removeprefix(_TAG) if body.startswith(_TAG) else None
