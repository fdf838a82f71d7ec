"""A pool whose envs run in workers: each of its methods becomes a request to each shard."""

import math
import secrets
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from envserver_client import limits
from envserver_client.brokers.placement import Directory, Placement
from envserver_client.catalogue.games import parse_id
from envserver_client.errors import ArgumentError
from envserver_client.frames.rings import Out
from envserver_client.options.settings import frames_a_step
from envserver_client.options.sources import registered_specs
from envserver_client.pool.base import (
    OPEN_AGAIN,
    REPEAT,
    ClientOptions,
    PoolSpec,
    Stats,
    WorkerStats,
    check_same_spaces,
    warn_of,
)
from envserver_client.pool.jobs import Job, JobPool
from envserver_client.pool.layout import Layout, Piece, in_call_order
from envserver_client.pool.moves import Reset, Restore
from envserver_client.protocol.messages import (
    Header,
    Message,
    Part,
    check_request_size,
    new_message,
)
from envserver_client.protocol.updates import pack_rows
from envserver_client.remote import journal
from envserver_client.remote.dispatcher import Dispatcher
from envserver_client.remote.exchange import Request, ShardSetup
from envserver_client.remote.objects import Objects
from envserver_client.remote.preview import preview
from envserver_client.system.clock import Deadline
from envserver_client.system.files import reserve_files
from envserver_client.table import Ints, Rows
from envserver_client.transport.channel import new_context

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_FILES_TO_BEGIN = 24
_STEP: Header = {"op": "step"}
_THREAD_BYTES = 1 << 18, 1 << 21
"""From so many bytes of stacks on, a connection's own thread decodes the reply: to a step that is
sent, and to one that the learner waits for. Below that, waking it would cost more."""


class RemotePool(JobPool):
    def __init__(
        self,
        directory: Directory,
        sources: list[Any],
        num_envs: int,
        env_options: dict[str, Any],
        options: ClientOptions,
        private: bool = False,
    ) -> None:
        super().__init__(options)
        self._private = private
        self._stats = stats = Stats()
        self._objects = Objects(options.allow_pickle)
        reserve_files(_FILES_TO_BEGIN, "This program")
        self._context = new_context()
        description = {
            "env_id": options.label,
            "num_envs": num_envs,
            "name": options.name,
            "total_steps": options.total_steps,
            "pin_workers": options.pin_workers,
        }
        self._placement = placement = Placement(
            self._context, directory, description, lambda: stats.steps
        )
        try:
            threads = _threads_for(sources, env_options, options.num_threads)
            batch_size = options.batch_size or num_envs
            placement.open(options.num_workers, threads, batch_size, self.deadline())
            self.threads = placement.threads
            self.layout = Layout([each.envs for each in placement.assignments])
            self._dispatcher = Dispatcher(
                self._context, placement, options, self._stats, self._use_reply
            )
            self._make_envs(sources, env_options)
        except BaseException as error:
            self.close(True, error)
            raise

    def _make_envs(self, sources: list[Any], options: dict[str, Any]) -> None:
        shards = self.layout.shards
        # The entropy of unseeded envs is ours, so that a new worker can replay them.
        common = {"envs": sources, "num_envs": shards[-1].stop, "entropy": secrets.randbits(30)}
        common |= {"registry": registered_specs(sources), "pickles": self.options.allow_pickle}
        if self.options.recover:
            common["keep_after"] = journal.SECONDS

        def init(envs: range, options: dict[str, Any]) -> Message:
            content = {**common, "options": options, "first": envs.start, "count": len(envs)}
            return _sized(Message({"op": "init", "python": _PYTHON}, [self._objects.pack(content)]))

        requests = [Request(k, init(envs, options)) for k, envs in enumerate(shards)]
        spec, *others = map(self._read_spec, self._replies(requests, OPEN_AGAIN))
        engine = spec.settings["engine"]
        if any(other.settings["engine"] != engine for other in others):
            self._make_envs(sources, {**options, "engine": "ale"})  # one machine lacks the native
            return
        check_same_spaces([spec, *others])
        self.spec = spec
        self._discrete = isinstance(spec.action_space, spaces.Discrete)
        self.observations = spec.new_cache(self.layout)
        # Only Atari repeats a reply that was decoded, and then lost with its worker.
        self._fewest_for_thread = [
            each / (spec.depth * spec.frame_bytes) if spec.is_atari else math.inf
            for each in _THREAD_BYTES
        ]
        pinned = {**options, "engine": engine} if spec.is_atari else options
        for exchange, view in zip(
            self._dispatcher.exchanges, self.observations.shards, strict=True
        ):
            message, skip = init(view.envs, pinned), frames_a_step(spec.settings)
            exchange.configure(ShardSetup(message, spec.is_atari, view, skip))
        warn_of([spec, *others])

    def _read_spec(self, reply: Message) -> PoolSpec:
        objects = self._objects
        objects.refusal = objects.refusal or reply.field("no_pickles", str, "")
        metadata = objects.unpack_entries(reply.part(1), "metadata")
        return PoolSpec(**objects.unpack(reply.part(0), "spaces"), metadata=metadata)

    # Steps and resets

    def _step_job(
        self, shard: int, rows: Rows, actions: Any, out: Out, places: Rows, awaited: bool
    ) -> Request:
        listed = b"" if rows is None else pack_rows(rows)
        if self._discrete:
            message = new_message((_STEP, (listed, actions.tobytes())))
        else:
            message = _sized(Message(_STEP, (listed, self._objects.pack(actions))))
        target = self.observations.shards[shard].expect(rows, out, places)
        request = Request(shard, message, rows, out, places, target)
        if len(actions) >= self._fewest_for_thread[awaited]:
            request.early = True
        return request

    def _reset_job(self, piece: Piece, reset: Reset) -> Request:
        seeds, options, rule = reset
        options = None if self.spec.is_atari else options  # Atari takes none
        content = {"seeds": seeds, "options": options, "rule": int(rule)}
        request = _request({"op": "reset"}, piece.shard, piece.rows, self._objects.pack(content))
        request.reset = reset._replace(options=options)
        request.target = self.observations.shards[piece.shard].expect(piece.rows, None, None)
        return request

    def _submit(self, jobs: list[Request]) -> None:
        self._dispatcher.submit(jobs)

    def _wait(
        self, enough: Callable[[], bool], deadline: Callable[[], Deadline], advice: str
    ) -> None:
        self._dispatcher.wait(enough, deadline, advice)

    def _is_idle(self) -> bool:
        return self._dispatcher.idle()

    def _use_reply(self, request: Request, reply: Message) -> None:
        header = reply.header
        if "warnings" in header:
            for text in header["warnings"]:
                self._objects.warn(text)
        if "updates" in header:
            self.observations.shards[request.shard].apply(
                reply, request.target, request.rows, request.out, request.places, self._objects
            )
            if "seconds" in header:
                request.seconds = reply.field("seconds", float)
        elif request.target:
            request.target.close()
            if header.get("error") == "remote":
                self.observations.shards[request.shard].abandon(request.rows)

    def _replies(self, requests: list[Request], advice: str = REPEAT) -> list[Message]:
        self._run(requests, advice)
        return [request.reply for request in requests if request.reply]

    # Attributes and snapshots

    def call(
        self, ids: Ints | None, name: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Any, ...]:
        content = self._objects.pack({"name": name, "args": list(args), "kwargs": kwargs})
        pieces = self.layout.split(ids)
        requests = [_request({"op": "call"}, p.shard, p.rows, content) for p in pieces]
        results = [self._objects.unpack(reply.part(0), name) for reply in self._replies(requests)]
        return in_call_order(pieces, results, len(self.layout.listed(ids)))

    def set_attr(self, ids: Ints | None, name: str, values: list[Any]) -> None:
        header, pieces = {"op": "set_attr", "name": name}, self.layout.split(ids)
        self._run(
            [_request(header, p.shard, p.rows, self._objects.pack(p.pick(values))) for p in pieces]
        )

    def snapshot(self, ids: Ints | None) -> tuple[bytes, ...]:
        pieces = self.layout.split(ids)
        requests = [_request({"op": "snapshot"}, piece.shard, piece.rows) for piece in pieces]
        states = [map(bytes, reply.parts) for reply in self._replies(requests)]
        return in_call_order(pieces, states, len(self.layout.listed(ids)))

    def peek(self, ids: Ints | None) -> tuple[bytes, ...]:
        pieces = self.layout.split(ids)
        replies = preview(self._dispatcher, self._placement, self.options, pieces)
        states = [map(bytes, reply.parts) for reply in replies]
        return in_call_order(pieces, states, len(self.layout.listed(ids)))

    def _restore_jobs(self, ids: Ints | None, restore: Restore) -> list[Job]:
        states, seeds, known_to_fit = restore
        requests, header = [], {"op": "restore", "seeded": seeds is not None}
        for piece in self.layout.split(ids):
            theirs = piece.pick(states)
            rows = np.arange(len(theirs)) if piece.rows is None else piece.rows
            for run in journal.chunks(theirs):
                last = [] if seeds is None else [self._objects.pack(piece.pick(seeds)[run])]
                requests.append(_request(header, piece.shard, rows[run], *theirs[run], *last))
        if len(requests) > 1 and not known_to_fit:  # one request is all or nothing by itself
            trial = {**header, "trial": True}
            self._run(
                [Request(each.shard, Message(trial, each.message.parts)) for each in requests]
            )
        return [*requests]

    def stats(self) -> Stats:
        return self._stats

    def workers(self) -> list[WorkerStats]:
        pairs = zip(self._placement.assignments, self._dispatcher.exchanges, strict=True)
        return [
            {
                "pid": assignment.pid,
                "port": assignment.port,
                "broker": str(assignment.server.address),
                "first_env": assignment.envs.start,
                "num_envs": len(assignment.envs),
                "relayed": exchange.connection.relayed,
            }
            for assignment, exchange in pairs
        ]

    def place(self) -> str:
        addresses = dict.fromkeys(str(each.server.address) for each in self._placement.assignments)
        return "on a private server" if self._private else f"on {', '.join(addresses)}"

    # Closing

    def _close_jobs(self) -> list[Job]:
        self._dispatcher.stop_recovering()
        return [Request(k, Message({"op": "finish"})) for k in range(len(self.layout.shards))]

    def _unfinished(self) -> Sequence[Job]:
        return self._dispatcher.unanswered()

    def _release(self) -> None:
        if hasattr(self, "_dispatcher"):
            self._dispatcher.close()
        if not self._context.closed and self._placement.close(self.failure):
            self._context.destroy()


def _threads_for(sources: list[Any], options: dict[str, Any], asked: int | None) -> int | None:
    """Only the native engine plays without the GIL."""
    atari = all(isinstance(source, str) for source in sources) and parse_id(sources[0])[0]
    if atari and options.get("engine") != "ale":
        return asked
    if asked not in (None, 1):
        raise ArgumentError(
            "A worker has threads only for Atari games on the native engine. Leave out "
            "num_threads, and give num_workers."
        )
    return 1


def _request(header: Header, shard: int, rows: Rows, *parts: Part) -> Request:
    return Request(shard, _sized(Message(header, [pack_rows(rows), *parts])), rows)


def _sized(message: Message) -> Message:
    """The message, unless a worker would refuse it as too large."""
    check_request_size(limits.HEADER_BYTES + sum(map(len, message.parts)))
    return message
