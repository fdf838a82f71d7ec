"""The operator's look into a worker: answered between steps, and no part of the session.

A peek names envs by their place in the pool, and a worker answers for those that it has:

- `tiles`: a shot of each of these envs.
- `focus`: a shot of this env and its stack. From then on its steps go on a tape, for `replay`.
- `replay`: the tape of this env.
- `film`: every step of these envs since the last peek of the same `camera`.

A tape that nobody asks about is dropped, so a worker that is not watched does nothing here.
"""

from collections import deque
from collections.abc import Callable
from time import monotonic, thread_time
from typing import Any

from envserver.envs.shard import Shard
from envserver.monitoring.pictures import shot, stack
from envserver_client.protocol import limits, values
from envserver_client.protocol import table as t
from envserver_client.protocol.errors import LimitError, ProtocolError
from envserver_client.protocol.messages import Message, encode, field

MOST_ENVS = 64
"""In one peek, and on tape in one worker."""
TAPE_BYTES = 4 << 20
REPLAY_STEPS = 150  # ten seconds of a game, at four frames a step
_FILM_STEPS = 10_000
_REPLAY_SHARE = 0.005
_FORGET_SECONDS = 3.0

Shot = dict[str, Any]


class Tape:
    """The latest consecutive steps of one env, each numbered by its place on the tape.

    Recording takes no more than `share` of the time. A tape of a fast env so fills, rests, and
    fills again, in place of skipping steps.
    """

    def __init__(self, length: int, share: float, now: float) -> None:
        self.asked = now
        self._length, self._share = length, share
        self._shots: deque[Shot] = deque()
        self._earlier: list[Shot] = []
        self._bytes = self._count = 0
        self._paid_at = now
        """When the time spent so far comes within the share."""
        self._full = self._resting = False
        self._moment: object = None

    def wants(self, now: float) -> bool:
        self._resting = self._resting or (self._full and now < self._paid_at)
        if self._resting and now >= self._paid_at:
            self._earlier, self._resting = self.drain(), False
        return not self._resting

    def is_new(self, moment: object) -> bool:
        new, self._moment = moment != self._moment, moment
        return new

    def add(self, taken: Shot, now: float, cost: float) -> None:
        self._paid_at = max(self._paid_at, now - 1) + cost / self._share
        self._shots.append({**taken, "number": self._count})
        self._count += 1
        self._bytes += len(taken["picture"].pixels)
        while len(self._shots) > self._length or self._bytes > TAPE_BYTES:
            self._bytes -= len(self._shots.popleft()["picture"].pixels)
            self._full = True

    def replay(self) -> list[Shot]:
        return self._earlier if self._earlier and not self._full else list(self._shots)

    def drain(self) -> list[Shot]:
        shots = list(self._shots)
        self._shots.clear()
        self._bytes, self._full = 0, False
        return shots


class Peephole:
    def __init__(self, steps: Callable[[], float]) -> None:
        """`steps` gives the number of steps that the shard has taken."""
        self._steps = steps
        self.tapes: dict[tuple[str, int], Tape] = {}
        """By camera and row. The camera of replays is ''."""

    def answer(self, shard: Shard | None, request: Message) -> bytes:
        wish = values.unpack(request.part(0), limits.HEADER_BYTES)
        seen = {} if shard is None else self._look(shard, wish)
        return encode({"seq": request.field("seq", int)}, [values.pack(seen)])

    def _look(self, shard: Shard, wish: object) -> dict[str, Any]:
        first, settings = shard.envs.start, shard.batch.settings
        camera = "film " + field(wish, "camera", str, "")
        seen: dict[str, Any] = {
            "about": {name: settings.get(name) for name in ("engine", "profile", "frame_skip")},
            "tiles": {first + row: shot(shard, row) for row in _rows(shard, wish, "tiles")},
            "film": {},
        }
        for row in _rows(shard, wish, "focus", 1):
            self._tape(shard, "", row)
            if taken := shot(shard, row):
                seen["focus"] = {"env": first + row, **taken, "stack": stack(shard, row)}
        for row in _rows(shard, wish, "replay", 1):
            seen["replay"] = {"env": first + row, "shots": self._tape(shard, "", row).replay()}
        for row in _rows(shard, wish, "film"):
            seen["film"][first + row] = self._tape(shard, camera, row).drain()
        return seen

    def _tape(self, shard: Shard, camera: str, row: int) -> Tape:
        now = monotonic()
        if (tape := self.tapes.get((camera, row))) is None:
            if len(self.tapes) >= MOST_ENVS:
                raise LimitError(f"A worker can film {MOST_ENVS} envs at once, and no more.")
            length, share = (_FILM_STEPS, float("inf")) if camera else (REPLAY_STEPS, _REPLAY_SHARE)
            tape = self.tapes[camera, row] = Tape(length, share, now)
            self._record(shard, row, tape, now)
        tape.asked = now
        return tape

    def follow(self, shard: Shard | None) -> None:
        """Record what has moved. Call it after each reply has gone, while there are tapes."""
        now = monotonic()
        for key, tape in list(self.tapes.items()):
            if shard is None or now - tape.asked > _FORGET_SECONDS:
                del self.tapes[key]
            elif tape.wants(now):
                self._record(shard, key[1], tape, now)

    def _record(self, shard: Shard, row: int, tape: Tape, now: float) -> None:
        started = thread_time()
        frames = shard.batch.table[t.FRAME_NUMBER : t.EPISODE_FRAME_NUMBER + 1, row].tolist()
        # Only Atari envs count their frames.
        if tape.is_new(frames if any(frames) else self._steps()) and (taken := shot(shard, row)):
            tape.add(taken, now, thread_time() - started)


def _rows(shard: Shard, wish: object, name: str, most: int = MOST_ENVS) -> list[int]:
    envs = field(wish, name, list, [])
    if len(envs) > most or any(type(env) is not int for env in envs):
        raise ProtocolError(f"The field {name!r} must list at most {most} envs.")
    return [env - shard.envs.start for env in envs if env in shard.envs]
