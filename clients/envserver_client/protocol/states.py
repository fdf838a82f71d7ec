"""The state of one env in format 1. The native engine's core has format 3."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from envserver_client import limits
from envserver_client.errors import EnvServerError, SnapshotError
from envserver_client.frames.deltas import Bytes
from envserver_client.protocol import values
from envserver_client.protocol.messages import Part, compress, decompress, field

_MARK_AT, _MARK = 7, b"\xff"
"""What tells the later formats apart."""
REPAINT = b"repaint\xff"
"""Before a state of any format, it says to pass over the stack, and to paint a new one."""


def is_format1(state: Part) -> bool:
    return state[_MARK_AT : _MARK_AT + 1] != _MARK


def pack_state(
    env: dict[str, Any], stack: Bytes, pack: Callable[[object], bytes] = values.pack
) -> bytes:
    """`stack` is `(depth, size)`. Each layer is stored XORed with the one before."""
    layers = stack.copy()
    layers[1:] ^= stack[:-1]
    body = compress(pack({"env": env, "stack": layers.tobytes()}))
    return zlib.crc32(body).to_bytes(4, "little") + body


def unpack_state(
    state: Part, depth: int, size: int, pickles: values.Load = None
) -> tuple[dict[str, Any], Bytes | None]:
    """There is no stack if it is to be repainted."""
    if repaint := state[: len(REPAINT)] == REPAINT:
        state, depth, size = state[len(REPAINT) :], limits.FRAME_STACK, 3 * limits.SCREEN_SIZE**2
    if not is_format1(state):
        raise SnapshotError("An env's state is of the native engine, and this env is not.")
    if zlib.crc32(state[4:]).to_bytes(4, "little") != state[:4]:
        raise SnapshotError("An env's state is damaged: its checksum is wrong.")
    limit = limits.DOCUMENT_BYTES + 2 * depth * size
    try:
        content = values.unpack(decompress(state[4:], limit), limit, pickles=pickles)
        env, layers = field(content, "env", dict), field(content, "stack", bytes)
    except EnvServerError as error:
        raise SnapshotError(f"An env's state is malformed. {error}") from None
    if repaint:
        return env, None
    if len(layers) != depth * size:
        raise SnapshotError(f"A state's stack has {len(layers)} bytes, not {depth * size}.")
    stack = np.frombuffer(layers, np.uint8).reshape(depth, size).copy()
    for layer in range(1, depth):
        stack[layer] ^= stack[layer - 1]
    return env, stack
