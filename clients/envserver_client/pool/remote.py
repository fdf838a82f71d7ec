"""A pool as the client holds it: its shards, and the loop that waits for them."""

import logging
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from envserver_client.brokers.placement import Directory, Placement
from envserver_client.pool.observations import Mirror
from envserver_client.protocol import limits, values
from envserver_client.protocol.channel import new_context, readable
from envserver_client.protocol.errors import (
    ArgumentError,
    CallOrderError,
    DeadlineError,
    EnvServerError,
    WorkerError,
)
from envserver_client.protocol.messages import Message, Part, check_request_size, error_reply
from envserver_client.protocol.table import Ints, Rows
from envserver_client.shard.client import Request, ShardLink, Tally
from envserver_client.shard.watchdog import Watchdog

log = logging.getLogger("envserver")

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_SLICE_SECONDS = 0.1  # a signal that another thread took is noticed only between polls


@dataclass(frozen=True)
class Terms:
    """The client's own options, which do not change what the envs do."""

    num_workers: int | None = None
    batch_size: int | None = None
    timeout: float = 60.0
    recover: bool = True
    relay: bool | None = None
    name: str = ""
    total_steps: int = 0


class Pool:
    def __init__(
        self,
        directory: Directory,
        sources: list[Any],
        num_envs: int,
        options: dict[str, Any],
        terms: Terms,
    ) -> None:
        self.num_envs, self.terms = num_envs, terms
        self.tally = Tally()
        self.closed = False
        self._pid = os.getpid()
        self.queue: list[Request] = []
        """Requests that are not yet answered. Each shard takes its own in order."""
        self._dogs: list[Watchdog] = []
        self._context = new_context()
        description = {
            "env_id": _label(sources),
            "num_envs": num_envs,
            "name": terms.name,
            "total_steps": terms.total_steps,
        }
        self._placement = placement = Placement(self._context, directory, description)
        try:
            batches = -(-num_envs // (terms.batch_size or num_envs))
            placement.open(terms.num_workers, batches, terms.timeout)
            self.shards = [post.envs for post in placement.posts]
            self._stops = np.array([envs.stop for envs in self.shards])
            for post in placement.posts:
                link = ShardLink(post, self.tally, terms.recover)
                conduct = terms.timeout, terms.recover, terms.relay
                self._dogs.append(Watchdog(link, self._context, placement, *conduct))
            self._open(sources, options)
        except BaseException:
            self.close(0.0)
            raise

    def _open(self, sources: list[Any], options: dict[str, Any]) -> None:
        # The entropy of unseeded envs is ours, so that a new worker can replay them.
        content = {"envs": sources, "num_envs": self.num_envs, "entropy": secrets.randbits(30)}

        def openings(options: dict[str, Any]) -> Iterator[Message]:
            for envs in self.shards:
                share = {**content, "options": options, "first": envs.start, "count": len(envs)}
                yield Message({"op": "init", "python": _PYTHON}, [pack(share)])

        requests = [Request(*pair) for pair in enumerate(openings(options))]
        facts, *others = (unpack(reply.part(0)) for reply in self.run(requests))
        engine = facts["settings"]["engine"]
        if any(other["settings"]["engine"] != engine for other in others):
            self._open(sources, {**options, "engine": "ale"})  # one machine lacks the native one
            return
        spaces = "observation_space", "action_space"
        if any(other[name] != facts[name] for other in others for name in spaces):
            raise ArgumentError("The envs of a pool must have the same spaces, and these differ.")
        self.facts: dict[str, Any] = facts
        self.exact = engine != "gymnasium"
        self.mirror = Mirror(self.shards, facts["depth"], facts["frame_bytes"])
        pinned = openings({**options, "engine": engine} if self.exact else options)
        for dog, mirror, opening in zip(self._dogs, self.mirror.shards, pinned, strict=True):
            dog.link.mirror, dog.link.opening, dog.link.exact = mirror, opening, self.exact
        if facts["settings"].get("c_extension") is False:
            _note_slow_path()

    def split(self, ids: Ints | None) -> list[tuple[int, Rows, Ints | slice]]:
        """For each shard that has any of these envs: its number, their rows, and their places."""
        if ids is None:
            return [(k, None, slice(envs.start, envs.stop)) for k, envs in enumerate(self.shards)]
        order = ids.argsort()
        pieces: list[tuple[int, Rows, Ints | slice]] = []
        start = 0
        for shard, stop in enumerate(ids.searchsorted(self._stops, sorter=order).tolist()):
            if stop > start:
                envs, places = self.shards[shard], order[start:stop]
                whole = len(places) == len(envs)
                pieces.append((shard, None if whole else ids[places] - envs.start, places))
            start = stop
        return pieces

    def check_usable(self) -> None:
        if self.closed:
            raise CallOrderError("This pool is closed.")
        if os.getpid() != self._pid:
            raise CallOrderError("This pool belongs to the process that opened it, not to a fork.")

    def flush(self) -> None:
        """Send what can be sent without waiting."""
        if self._dispatch():
            self._poll(0.0)
            self._dispatch()

    def run(self, requests: list[Request]) -> list[Message]:
        """Carry out requests, and return their replies or raise the first error among them."""
        self.check_usable()
        check_sizes(requests)
        self.queue += requests
        self.wait(lambda: all(request.reply for request in requests))
        return [request.reply.checked() for request in requests if request.reply]

    def settle(self) -> None:
        """Wait for every request that is still out."""
        self.wait(lambda: not self.queue)

    def wait(self, enough: Callable[[], bool], timeout: float | None = None) -> None:
        timeout = self.terms.timeout if timeout is None else timeout
        deadline = time.monotonic() + timeout
        self._dispatch()
        while not enough():
            self._poll(deadline)
            self._dispatch()
            if time.monotonic() >= deadline and not enough():
                dog = self._dogs[self.queue[0].shard]
                raise DeadlineError(
                    f"No answer within {timeout:g} s: the {dog.link.post} {dog.trouble}. "
                    "The request is still pending, so you may call recv(), reset() or close()."
                )

    def _dispatch(self) -> bool:
        """Give each free shard its next request, and return whether any is left waiting."""
        waiting = False
        self.queue = [request for request in self.queue if request.reply is None]
        for request in self.queue:
            dog = self._dogs[request.shard]
            if dog.link.request is None:
                dog.expect(time.monotonic())
                dog.link.begin(request)
            elif dog.link.request is not request:
                waiting = True
        return waiting

    def _poll(self, deadline: float) -> None:
        """Wait a moment, no later than `deadline`, and deal with what has happened."""
        busy = [dog for dog in self._dogs if dog.link.request is not None]
        now = time.monotonic()
        until = min(deadline, now + _SLICE_SECONDS)
        watchers = {}
        for dog in busy:
            until = min(until, dog.due)
            if (channel := dog.link.channel) is not None:
                watchers[channel.monitor], watchers[channel.socket] = dog.hear, dog.read
        if not watchers:
            time.sleep(max(0.0, until - now))
        found = readable(watchers, until - now)
        now = time.monotonic()
        for ready in found:
            watchers[ready](now)
        for dog in busy:
            if deadline and dog.link.request is not None and dog.due <= now:
                self._probe(dog, deadline)

    def _probe(self, dog: Watchdog, deadline: float) -> None:
        request = dog.link.request
        try:
            dog.probe(time.monotonic(), deadline)
        except WorkerError as error:
            # A step stays pending, since other shards have taken it. A query is dropped.
            if request is None or request.message.header["op"] not in ("call", "snapshot"):
                raise
            request.reply, dog.link.request = error_reply(error), None

    def workers(self) -> list[dict[str, Any]]:
        return [
            {
                "pid": post.pid,
                "port": post.port,
                "broker": str(post.server.address),
                "first_env": post.envs.start,
                "num_envs": len(post.envs),
                "relayed": dog.relaying,
            }
            for dog, post in zip(self._dogs, self._placement.posts, strict=True)
        ]

    def close(self, grace: float) -> None:
        """`grace` is the seconds that users' own envs are given to finish, as a video must."""
        if self.closed or os.getpid() != self._pid:
            return
        self.closed = True
        try:
            if grace and not self.exact and not self.queue:
                self._finish(grace)
        finally:
            for dog in self._dogs:
                dog.close()
            if self._placement.close():
                self._context.destroy()

    def _finish(self, grace: float) -> None:
        for dog in self._dogs:
            dog.recover = False
        self.queue += [Request(k, Message({"op": "finish"})) for k in range(len(self._dogs))]
        with suppress(EnvServerError):
            self.wait(lambda: not self.queue, grace)


def check_sizes(requests: list[Request]) -> None:
    for request in requests:
        check_request_size(limits.HEADER_BYTES + sum(map(len, request.message.parts)))


def pack(content: object) -> bytes:
    return values.pack(content, other=values.as_pickle)


def unpack(document: Part) -> Any:
    return values.unpack(document, limits.EXTRAS_BYTES, with_spaces=True)


def _label(sources: Sequence[Any]) -> str:
    names = (s if isinstance(s, str) else getattr(s, "__name__", "factory") for s in sources)
    return ", ".join(dict.fromkeys(names))[: limits.NAME_LENGTH]


@cache
def _note_slow_path() -> None:
    log.warning(
        "The server is on the slow path: envserver was installed there without a C compiler. "
        "The results are the same."
    )
