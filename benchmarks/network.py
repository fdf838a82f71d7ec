"""A daemon and a learner on two hosts, over a slow link and a long one, beside loopback.

Run `python -m benchmarks.network` as root. benchmarks/namespaces.py says what it needs.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Annotated, Any
from unittest import mock

import numpy as np
import typer

from benchmarks.namespaces import Host, Network
from benchmarks.report import table
from benchmarks.runner import daemon
from envserver.transport.keyring import Keyring
from envserver_client import RemoteVectorEnv, connect
from envserver_client.protocol.messages import encode
from envserver_client.protocol.updates import STACKS
from envserver_client.remote import connection

MEGABITS = 100
DELAY_MS = 5
GAMES = ("Pong", "SpaceInvaders")
_MOST_POOLS = 8


@dataclass
class Case:
    name: str
    pools: Sequence[RemoteVectorEnv]
    """Each has a step in flight at all times."""
    whole_stacks: bool = False
    steps: int = 0
    seconds: float = 0.0
    bytes_received: int = 0

    @property
    def rate(self) -> float:
        return self.steps / self.seconds

    def run(self, seconds: float, random: np.random.Generator) -> None:
        first = self.pools[0]
        choices = first.single_action_space.n  # type: ignore[attr-defined]
        actions = cycle(random.integers(choices, size=(997, first.num_envs)))
        self._count(-1)
        with _encoding(self.whole_stacks):
            deadline = time.perf_counter() + seconds
            for envs in self.pools:
                envs.send(next(actions))
            while time.perf_counter() < deadline:
                for envs in self.pools:
                    envs.recv()
                    envs.send(next(actions))
            for envs in self.pools:
                envs.recv()
            self.seconds += time.perf_counter() - deadline + seconds
        self._count(+1)

    def _count(self, sign: int) -> None:
        for stats in (envs.stats() for envs in self.pools):
            self.steps += sign * stats["steps"]
            self.bytes_received += sign * stats["bytes_received"]


@contextmanager
def _encoding(whole_stacks: bool) -> Iterator[None]:
    """The protocol has whole stacks for simple clients, and this client no option to ask."""
    with ExitStack() as stack:
        if whole_stacks:
            stack.enter_context(mock.patch.object(connection, "STEP", None))
            stack.enter_context(mock.patch.object(connection, "encode", _asking_for_stacks))
        yield


def _asking_for_stacks(header: dict[str, Any], parts: Sequence[bytes]) -> bytes:
    return encode({**header, "encoding": STACKS}, parts)


class Lab(Network):
    """A server's host with two daemons, and two learners' hosts."""

    def __init__(self) -> None:
        super().__init__()
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def build(self) -> None:
        self._server = self.add_host()
        self._near, self._far = self.add_host(MEGABITS), self.add_host(MEGABITS, DELAY_MS)
        keys, self._key = self._folder / "keys", self._folder / "learner.key"
        Keyring(keys).add_client("learner", self._key)
        workers = 2 * _MOST_POOLS * (os.cpu_count() or 1)
        with self._server.entered():
            self._open = self.enter_context(daemon(max_workers=workers))
            self._keyed = self.enter_context(
                daemon(host=self._server.ip, keys=str(keys), max_workers=workers)
            )

    @contextmanager
    def cases(self, game: str, num_envs: int) -> Iterator[list[Case]]:
        with ExitStack() as stack:

            def pools(host: Host, count: int, relay: bool = False) -> list[RemoteVectorEnv]:
                local = host is self._server
                address, key = (self._open, None) if local else (self._keyed, self._key)
                opened = []
                with host.entered():  # a pool's threads, and so its connections, stay there
                    for number in range(count):
                        envs = connect(address, game, num_envs, key=key, relay=relay, timeout=600)
                        opened.append(stack.enter_context(envs))
                        envs.reset(seed=number * num_envs)
                return opened

            local, near = pools(self._server, 2), pools(self._near, 2)
            relayed, far = pools(self._near, 1, relay=True), pools(self._far, _MOST_POOLS)
            link = f"{MEGABITS} Mbit/s"
            long = f"{link}, {2 * DELAY_MS} ms round trip"
            yield [
                Case("Loopback, no keys", local[:1]),
                Case("Loopback, no keys, 2 pools", local),
                Case(link, near[:1]),
                Case(f"{link}, 2 pools", near),
                Case(f"{link}, through the broker's port", relayed),
                Case(f"{link}, whole stacks", near[:1], whole_stacks=True),
                Case(long, far[:1]),
                *(Case(f"{long}, {count} pools", far[:count]) for count in (2, 4, _MOST_POOLS)),
            ]


def main(
    games: Annotated[list[str] | None, typer.Argument(help="[default: two games]")] = None,
    num_envs: Annotated[int, typer.Option(min=1, help="In each pool.")] = 64,
    seconds: Annotated[float, typer.Option(min=0.01, help="Of each turn.")] = 0.8,
    rounds: Annotated[int, typer.Option(min=1, help="Turns of each case.")] = 5,
) -> None:
    """Print steps/s over each link, as a Markdown table. The cases take turns."""
    if os.geteuid() != 0:
        sys.exit("Network namespaces need root.")
    os.environ.pop("ENVSERVER_KEY", None)
    random = np.random.default_rng(0)
    heading, rows = ["Link"], dict[str, list[object]]()
    with Lab() as lab:
        lab.build()
        for game in games or GAMES:
            with lab.cases(game, num_envs) as cases:
                engine = cases[0].pools[0].settings["engine"]
                for case in cases * rounds:
                    case.run(seconds, random)
            heading += f"{game}, steps/s", "Of loopback", "Bytes a step"
            for case in cases:
                share = f"{case.rate / cases[0].rate:.0%}"
                figures = case.rate, share, case.bytes_received / case.steps
                rows.setdefault(case.name, [case.name]).extend(figures)
    print(f"{num_envs} envs a pool, {engine} engine, {rounds} turns of {seconds:g} s.\n")
    print(table(heading, rows.values()))


if __name__ == "__main__":
    typer.run(main)
