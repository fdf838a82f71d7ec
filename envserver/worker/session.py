"""A worker's side of the protocol: each request becomes a call on the shard, exactly once."""

import logging
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from gymnasium import spaces

from envserver.envs.batch import spec_of
from envserver.envs.general import GeneralBatch
from envserver.envs.shard import Moved, Shard
from envserver.monitoring import meter as m
from envserver.monitoring.meter import Meter
from envserver.system import flush_all_files
from envserver.worker.objects import ObjectPacker
from envserver.worker.shards import WorkerLimits, make_shard
from envserver_client import limits
from envserver_client.errors import (
    AccessError,
    ArgumentError,
    CallOrderError,
    EnvServerError,
    LimitError,
    ProtocolError,
    RemoteError,
    as_remote_error,
)
from envserver_client.options.actions import check_action_list, check_actions
from envserver_client.options.settings import ResetRule, check_seed, real, whole
from envserver_client.pool.moves import Reset
from envserver_client.protocol import values
from envserver_client.protocol.messages import (
    Header,
    Message,
    Part,
    compress,
    decode,
    encode,
    error_reply,
    field,
)
from envserver_client.protocol.pickles import load_in_worker
from envserver_client.protocol.updates import (
    DELTA,
    STACKS,
    WIRE_INT,
    checksum,
    pack_stacks,
    unpack_rows,
)
from envserver_client.table import Rows

log = logging.getLogger(__name__)

Outcome = Message | Moved

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_WITHOUT_MOVES = ("init", "call", "snapshot", "finish")
_PREVIEWED = ("step", "reset", "restore", "set_attr", "call", "snapshot")
_LONG_AGO = 1e12


class Session:
    def __init__(self, allowed: WorkerLimits, meter: Meter) -> None:
        self.shard: Shard | None = None
        self._limits, self._meter = allowed, meter
        self._client_python: object = None
        self._discrete = self._replaying = False
        self._no_deltas = False
        """Set once the client has missed a frame."""
        self._seq = 0
        self._replies: dict[int, bytes] = {}
        """By `seq`, those that the client may not have."""
        self._states: list[bytes] = []
        self._is_timed = False
        """Whether a move's reply says how long it took."""
        self._objects = ObjectPacker(allowed=False, same_python=False)
        self._unkept = 0.0
        """The seconds of work that a replay would have to repeat."""
        self._keep_after = self._keep_at = math.inf
        """How much of that the client will bear, and how much makes a reply bring states."""
        self._operations: dict[str, Callable[[Shard, Message], Outcome]] = {
            "step": self._step,
            "reset": self._reset,
            "call": self._call,
            "set_attr": self._set_attr,
            "snapshot": self._snapshot,
            "restore": self._restore,
            "rebuild": self._rebuild,
            "replay": self._replay,
            "finish": self._finish,
        }

    def answer(self, request: Message) -> bytes | None:
        """The reply to a request, or None to one that is out of its turn."""
        asked = request.header
        seq, op = asked.get("seq"), asked.get("op")
        if type(seq) is not int or seq < 1:
            raise ProtocolError(f"Sequence numbers start at 1, not at {request.field('seq', int)}.")
        if op == "preview":
            return encode({"seq": seq}, self._preview(request))
        behind = request.field("behind", int) if "behind" in asked else 0
        if not 0 <= behind < limits.WINDOW:
            raise ProtocolError(f"At most {limits.WINDOW} requests may be in flight.")
        if seq <= self._seq or (behind and seq != self._seq + 1):
            return self._replies.get(seq)
        earlier = (
            {k: each for k, each in self._replies.items() if k >= seq - behind} if behind else {}
        )
        self._seq, self._states, self._replies, started = seq, [], earlier, perf_counter()
        outcome = self._outcome_of(request, op, started)
        if type(outcome) is Moved:
            earlier[seq] = self._reply_to_move(outcome, asked.get("encoding") == STACKS, started)
        else:
            earlier[seq] = self._reply(*outcome)
        return earlier[seq]

    def _reply(self, header: Header, parts: Sequence[Part]) -> bytes:
        if self._states:
            return encode({"seq": self._seq, **header, "kept": True}, [*parts, *self._states])
        return encode({"seq": self._seq, **header}, parts)

    def _reply_to_move(self, moved: Moved, as_stacks: bool, begun: float) -> bytes:
        assert self.shard is not None
        started, objects = perf_counter(), self._objects
        header: Header = {"encoding": DELTA, "updates": len(moved.aux)}
        if as_stacks or self._no_deltas or (results := moved.delta) is None:
            results = pack_stacks(self.shard.updates(moved))
            results = results if as_stacks else compress(results)
            header.update(encoding=STACKS, compressed=not as_stacks)
        parts = [results]
        try:
            for aux in moved.aux:
                parts.append(compress(objects.pack_aux(aux)) if aux else b"")
        except EnvServerError as error:
            self._no_deltas, self._states = True, []
            self.shard.abandon(moved.rows)
            return self._reply(*error_reply(RemoteError(str(error))))
        if self._is_timed:
            header["seconds"] = started - begun
        data = self._reply(header | objects.take_warnings() if objects.warnings else header, parts)
        self._meter.values[m.ENCODING] += perf_counter() - started
        return data

    def _outcome_of(self, request: Message, op: object, started: float) -> Outcome:
        """Any other exception in a move leaves the frame stacks in doubt, and ends the worker."""
        try:
            outcome = self._perform(request)
        except EnvServerError as error:
            return self._failure(error)
        except RecursionError:  # from the words of a refusal
            return error_reply(
                ProtocolError("The request holds a value that is nested too deeply.")
            )
        except Exception as error:
            if op not in _WITHOUT_MOVES:
                raise
            return error_reply(as_remote_error(error))
        changed = type(outcome) is Moved or op == "set_attr"
        if changed or op == "replay":
            self._unkept += perf_counter() - started
        if changed and (request.header.get("keep") or self._unkept >= self._keep_at):
            self._keep()
        return outcome

    def _failure(self, error: EnvServerError) -> Message:
        if isinstance(error, RemoteError):  # envs have moved in a request that no journal will hold
            self._unkept = _LONG_AGO
        return error_reply(error)

    def _keep(self) -> None:
        """Take the states for the client's journal, but never spend a tenth of the time on that."""
        assert self.shard is not None
        started = perf_counter()
        try:
            self._states = self.shard.snapshot(None)
        except EnvServerError as error:
            log.warning("No snapshot for the client's journal: %s", error)
        self._meter.values[m.ENCODING] += (seconds := perf_counter() - started)
        self._unkept, self._keep_at = 0.0, max(self._keep_after, 10 * seconds)

    def _perform(self, request: Message) -> Outcome:
        op = request.header.get("op")
        if self.shard and type(op) is str and op in self._operations:
            return self._operations[op](self.shard, request)
        if request.field("op", str) == "init":
            return self._init(request)
        if op not in self._operations:
            raise ProtocolError(f"A worker has no operation {op!r}.")
        raise CallOrderError(f"This worker has no envs yet: send init before {op}.")

    def _read(self, part: Part) -> Any:
        return values.unpack(part, pickles=self._load_pickle)

    def _load_pickle(self, data: bytes) -> Any:
        if refusal := self._why_no_pickles():
            raise AccessError(refusal)
        return load_in_worker(data)

    def _why_no_pickles(self) -> str:
        if not self._limits.pickles:
            return (
                "Factories and other objects travel as pickles, which run code on the server. "
                "It must be started with --allow-pickle."
            )
        if self._client_python != _PYTHON:
            return (
                f"A pickle from Python {self._client_python!s:.20} may crash this server's Python "
                f"{_PYTHON}. Use the same minor version on both, or only plain data and ids that "
                "the server has."
            )
        return ""

    def _init(self, request: Message) -> Message:
        self._client_python = request.header.get("python")
        content = self._read(request.part(0))
        allowed = field(content, "pickles", bool, False)
        keep_after = real(0, 1e9)("keep_after", content.get("keep_after", 0))
        try:
            shard = make_shard(content, self._limits, self._load_pickle)
        except MemoryError:
            raise LimitError("The server has too little memory for this pool.") from None
        self._objects, batch = ObjectPacker(allowed, self._client_python == _PYTHON), shard.batch
        for name in ("observation_space", "action_space"):  # so that an error says which
            self._objects.pack(getattr(batch, name), name)
        atari = spec_of(batch).is_atari
        self._keep_at = self._keep_after = keep_after if keep_after and atari else math.inf
        self._is_timed = batch.settings["engine"] != "native"
        self._meter.name_games(batch.games)
        self.shard, self._discrete = shard, isinstance(batch.action_space, spaces.Discrete)
        shard.on_progress = self._meter.note_progress
        described = vars(spec_of(batch))
        metadata = self._objects.sendable(described.pop("metadata"), "metadata")
        parts = [self._objects.pack(described, "spaces"), self._objects.pack(metadata, "metadata")]
        header = {"no_pickles": self._why_no_pickles(), **self._objects.take_warnings()}
        return Message(header, parts)

    def _step(self, shard: Shard, request: Message) -> Outcome:
        data = request.part(1)
        rows = _rows(shard, request) if request.parts[0] else None
        count = len(shard.envs if rows is None else rows)
        if not self._discrete:
            actions = self._other_actions(shard.batch.action_space, data, count)
        elif len(data) == 8 * count:
            actions = np.ndarray(count, WIRE_INT, data)
        else:
            raise ArgumentError(f"{len(data)} bytes are not {count} actions of 8 bytes each.")
        started = perf_counter()
        moved = shard.step(rows, actions, None if self._replaying else self._meter.count_game)
        figures = self._meter.values
        figures[m.EMULATING] += perf_counter() - started
        if not self._replaying:
            figures[m.STEPS] += count
        return moved

    def _other_actions(self, space: spaces.Space[Any], data: Part, count: int) -> Any:
        if isinstance(space, spaces.Box):
            return check_actions(space, self._read(data), count)
        return check_action_list(space, self._read(data), count)

    def _reset(self, shard: Shard, request: Message) -> Outcome:
        rows, content = _rows(shard, request), self._read(request.part(1))
        count = len(shard.listed(rows))
        seeds = [check_seed(seed) for seed in field(content, "seeds", list, [None] * count)]
        if len(seeds) != count:
            raise ArgumentError(f"There are {len(seeds)} seeds for {count} envs.")
        rule = ResetRule(whole(0, max(ResetRule))("rule", field(content, "rule", int, 0)))
        started = perf_counter()
        moved = shard.reset(rows, Reset(seeds, content.get("options"), rule))
        self._meter.values[m.EMULATING] += perf_counter() - started
        return moved

    def _call(self, shard: Shard, request: Message) -> Message:
        rows, content = _rows(shard, request), self._read(request.part(1))
        name = field(content, "name", str)
        args, kwargs = field(content, "args", list, []), field(content, "kwargs", dict, {})
        call = partial(shard.call, rows, name, args, kwargs)
        return self._with_effect(shard, call, lambda results: [self._objects.pack(results, name)])

    def _set_attr(self, shard: Shard, request: Message) -> Message:
        listed, given = shard.listed(_rows(shard, request)), self._read(request.part(1))
        if not isinstance(given, list) or len(given) != len(listed):
            raise ArgumentError(f"Expected a list of values for {len(listed)} envs.")
        set_attr = partial(shard.batch.set_attr, listed, request.field("name", str), given)
        return self._with_effect(shard, set_attr, lambda _: [])

    def _with_effect(
        self, shard: Shard, work: Callable[[], Any], pack: Callable[[Any], list[bytes]]
    ) -> Message:
        """For envs without snapshots, the reply says what the client's journal must know."""
        if self._replaying:
            work()
            return Message({})
        if not isinstance(batch := shard.batch, GeneralBatch):
            return Message({}, pack(work()))
        batch.effect, failed = None, True
        try:
            result, failed = work(), False
            header, parts = Message({}, pack(result))
        except EnvServerError as error:  # methods may have run all the same
            header, parts = error_reply(error)
        effect = "failed" if failed and batch.effect == "changed" else batch.effect
        return Message({**header, "effect": effect}, parts)

    def _snapshot(self, shard: Shard, request: Message) -> Message:
        return Message({}, shard.snapshot(_rows(shard, request)))

    def _restore(self, shard: Shard, request: Message) -> Outcome:
        rows, states, seeds = _rows(shard, request), request.parts[1:], None
        if request.header.get("seeded"):
            states, given = states[:-1], self._read(request.part(len(states)))
            if not isinstance(given, list) or len(given) != len(states):
                raise ArgumentError(f"Expected a list of seeds for {len(states)} states.")
            seeds = list(map(check_seed, given))
        trial = bool(request.header.get("trial"))
        shard.load(rows, states, seeds, trial)
        return Message({}) if trial else Moved(rows, None, [shard.batch.aux(rows)])

    def _rebuild(self, shard: Shard, request: Message) -> Message:
        shard.rebuild(_rows(shard, request), request.parts[1:], self._load_pickle)
        return Message({})

    def _replay(self, shard: Shard, request: Message) -> Message:
        """Repeat a lost worker's requests, which have been counted and answered once already."""
        earlier = [decode(bytes(part)) for part in request.parts]
        if any(message.header.get("op") in ("init", "replay") for message in earlier):
            raise ProtocolError("A replay cannot hold an init or another replay.")
        self._replaying = True
        try:
            for message in earlier:
                for _ in range(message.field("times", int, 1)):
                    self._repeat(message)
                    self._meter.note_progress()
        finally:
            self._replaying = False
        return Message({"checksum": checksum(shard.batch.table, shard.stacks)})

    def _preview(self, request: Message) -> list[bytes]:
        """The envs' states as they will be after some requests. It leaves no trace."""
        if (shard := self.shard) is None:
            raise CallOrderError("This worker has no envs yet: send init before preview.")
        rows, coming = _rows(shard, request), [decode(bytes(part)) for part in request.parts[1:]]
        if any(message.header.get("op") not in _PREVIEWED for message in coming):
            raise ProtocolError(f"A preview can hold only {', '.join(_PREVIEWED)}.")
        if 0 < (first := request.field("first_seq", int, 0)) <= self._seq:
            coming = coming[self._seq - first + 1 :]
        if not coming:
            return shard.snapshot(rows)
        self._replaying = True
        try:
            with shard.rolled_back():
                for message in coming:
                    with suppress(EnvServerError):  # the real request will fail in the same way
                        self._perform(message)
                return shard.snapshot(rows)
        finally:
            self._replaying = False

    def _repeat(self, request: Message) -> None:
        """A request in which an env raised must end the same way."""
        fails = request.header.get("fails")
        try:
            self._perform(request)
        except EnvServerError:
            if not fails:
                raise
        else:
            if fails:
                raise RemoteError(f"A {request.header['op']} that had failed has now succeeded.")

    def _finish(self, shard: Shard, request: Message) -> Message:
        self.shard = None
        try:
            shard.batch.close()
        finally:
            flush_all_files()  # this process is about to be killed
        return Message({})


def _rows(shard: Shard, request: Message) -> Rows:
    return unpack_rows(request.part(0), len(shard.envs))
