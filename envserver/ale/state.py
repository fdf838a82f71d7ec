"""Opens the states that `cloneState` gave in version 0.1, when they were not ale-py's own."""

import zlib
from typing import Any

import msgpack

from envserver import native
from envserver.ale.arguments import refusal
from envserver.engines.alepy.original import ALEState as Original
from envserver_client.catalogue.games import GAMES

_BODY = slice(28, -8)
"""Of ALE's own envelope, which they had too."""
_TAG = b"envserver state"
_VERSION = 1


def serialize(state: Any) -> bytes:
    """The argument of `restoreState`, in ALE's format."""
    if not isinstance(state, Original):
        raise refusal("restoreState", "an ALEState")
    serialized: bytes = Original.serialize(state)
    return (
        ALEState(serialized).serialize() if serialized.startswith(_TAG, _BODY.start) else serialized
    )


def ALEState(serialized: bytes) -> Original:
    """The same state in ALE's format. Old pickles name this, so it must stay where it is."""
    if not native.AVAILABLE:
        raise RuntimeError("This state is the native engine's, which needs the C extension.")
    from envserver.ale.consoles import Loan
    from envserver.native import _core

    body = serialized[_BODY].removeprefix(_TAG)
    try:
        if (version := body[0]) != _VERSION:
            raise RuntimeError(f"The state has format version {version}. Upgrade envserver.")
        (name, *saved), *_ = msgpack.unpackb(zlib.decompress(body[1:]))
        game = GAMES[name]
        loan = Loan(name, game.read_rom(), 0.0)
        console = _core.AleConsole(loan.batch, loan.index, game.md5, 0, 1, 0, 0, 0)
        return Original(console.from_format1(*saved))
    except (zlib.error, ValueError, TypeError, LookupError) as error:
        raise RuntimeError(f"The state is damaged: {error}") from None
