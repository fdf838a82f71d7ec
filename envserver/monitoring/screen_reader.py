"""A worker's side of `peek`, the request with which the operator watches its envs.

A peek is answered between steps, and is not part of the client's session. Its query names envs by
their index in the pool, and a worker answers for those that it has:

- `tiles`: a screenshot of each of these envs.
- `focus`: a screenshot of this env, and its frame stack. Its later steps are buffered for `replay`.
- `replay`: the buffered steps of this env, each with its frame stack.
- `film`: every step of these envs since the last peek with the same `camera`, the recorder's id.

A buffer that nobody asks for is dropped, so a worker that is not being watched does nothing here.
"""

from collections.abc import Callable
from time import monotonic, thread_time
from typing import Any

from envserver.envs.shard import Shard
from envserver.monitoring.screenshot_buffer import ScreenshotBuffer
from envserver.monitoring.screenshots import screenshot, stack_images
from envserver_client import limits
from envserver_client import table as t
from envserver_client.errors import LimitError, ProtocolError
from envserver_client.options.settings import frames_a_step
from envserver_client.protocol import values
from envserver_client.protocol.messages import Message, encode, field

MAX_WATCHED_ENVS = 64
"""The most envs in one query, and the most buffers in one worker."""
_REPLAY_STEPS = 150  # ten seconds of a game, at four frames a step
_REPLAY_TIME_SHARE = 0.005
_RECORDING_STEPS = 10_000
_FORGET_SECONDS = 3.0


class ScreenReader:
    def __init__(self, steps: Callable[[], float]) -> None:
        """`steps` gives the number of steps that the shard has taken."""
        self._steps = steps
        self.buffers: dict[tuple[str | None, int], ScreenshotBuffer] = {}
        """By the recorder's id and the env's row. The id is None for the buffers of replays."""

    def answer(self, shard: Shard | None, request: Message) -> bytes:
        query = values.unpack(request.part(0), limits.HEADER_BYTES)
        reply = {} if shard is None else self._read(shard, query)
        return encode({"seq": request.field("seq", int)}, [values.pack(reply)])

    def _read(self, shard: Shard, query: object) -> dict[str, Any]:
        first, settings = shard.envs.start, shard.batch.settings
        recorder = field(query, "camera", str, "")
        about = {name: settings.get(name) for name in ("engine", "profile")}
        reply: dict[str, Any] = {
            "about": {**about, "frame_skip": frames_a_step(settings)},
            "tiles": {first + row: screenshot(shard, row) for row in _rows(shard, query, "tiles")},
            "film": {},
        }
        for row in _rows(shard, query, "focus", 1):
            self._buffer(shard, None, row)
            if taken := screenshot(shard, row):
                reply["focus"] = {"env": first + row, **taken, "stack": stack_images(shard, row)}
        for row in _rows(shard, query, "replay", 1):
            buffer = self._buffer(shard, None, row)
            age = buffer.replay_age(self._position(shard, row), monotonic())
            reply["replay"] = {"env": first + row, "shots": buffer.replay(), "age": age}
        for row in _rows(shard, query, "film"):
            reply["film"][first + row] = self._buffer(shard, recorder, row).drain()
        return reply

    def _buffer(self, shard: Shard, recorder: str | None, row: int) -> ScreenshotBuffer:
        """Find or start a buffer, and keep it from being dropped."""
        now = monotonic()
        if (buffer := self.buffers.get((recorder, row))) is None:
            if len(self.buffers) >= MAX_WATCHED_ENVS:
                raise LimitError(f"A worker can film {MAX_WATCHED_ENVS} envs at once, and no more.")
            if recorder is None:
                buffer = ScreenshotBuffer(_REPLAY_STEPS, _REPLAY_TIME_SHARE, now)
            else:  # a recording must have every step, whatever that costs
                buffer = ScreenshotBuffer(_RECORDING_STEPS, float("inf"), now)
            self.buffers[recorder, row] = buffer
            self._capture_env(shard, row, buffer, now)
        buffer.last_requested = now
        return buffer

    def capture(self, shard: Shard | None) -> None:
        """Add to the buffer of each env that has moved. Call this after a reply has been sent."""
        now = monotonic()
        for (recorder, row), buffer in list(self.buffers.items()):
            if shard is None or now - buffer.last_requested > _FORGET_SECONDS:
                del self.buffers[recorder, row]
            elif buffer.wants_more(now):
                self._capture_env(shard, row, buffer, now)

    def _position(self, shard: Shard, row: int) -> object:
        frames = shard.batch.table[t.FRAME_NUMBER : t.EPISODE_FRAME_NUMBER + 1, row].tolist()
        return frames if any(frames) else self._steps()  # only Atari envs count their frames

    def _capture_env(self, shard: Shard, row: int, buffer: ScreenshotBuffer, now: float) -> None:
        started = thread_time()
        if buffer.advance_to(self._position(shard, row)) and (taken := screenshot(shard, row)):
            if buffer is self.buffers.get((None, row)):
                taken["stack"] = stack_images(shard, row)
            buffer.add(taken, now, thread_time() - started)


def _rows(shard: Shard, query: object, name: str, most: int = MAX_WATCHED_ENVS) -> list[int]:
    """The rows in this shard of the envs that the query lists under `name`."""
    envs = field(query, name, list, [])
    if len(envs) > most or any(type(env) is not int for env in envs):
        raise ProtocolError(f"The field {name!r} must list at most {most} envs.")
    return [env - shard.envs.start for env in envs if env in shard.envs]
