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
_GROUPS = (2, 4, 8)


@dataclass
class Case:
    name: str
    envs: RemoteVectorEnv
    groups: int = 1
    """Each has so many of the envs, and a step in flight at all times."""
    whole_stacks: bool = False
    steps: int = 0
    seconds: float = 0.0
    bytes_received: int = 0

    @property
    def rate(self) -> float:
        return self.steps / self.seconds

    def run(self, seconds: float, random: np.random.Generator) -> None:
        envs = self.envs
        groups = np.split(np.arange(envs.num_envs), self.groups) if self.groups > 1 else [None]
        choices = envs.single_action_space.n  # type: ignore[attr-defined]
        actions = cycle(random.integers(choices, size=(997, envs.num_envs // self.groups)))
        before = envs.stats()
        with _encoding(self.whole_stacks):
            deadline = time.perf_counter() + seconds
            for ids in groups:
                envs.send(next(actions), ids)
            while time.perf_counter() < deadline:
                for ids in groups:
                    envs.recv()
                    envs.send(next(actions), ids)
            for _ in groups:
                envs.recv()
            self.seconds += time.perf_counter() - deadline + seconds
        self.steps += envs.stats()["steps"] - before["steps"]
        self.bytes_received += envs.stats()["bytes_received"] - before["bytes_received"]


@contextmanager
def _encoding(whole_stacks: bool) -> Iterator[None]:
    """The protocol has whole stacks for simple clients, and this client no option to ask."""
    with ExitStack() as stack:
        if whole_stacks:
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
        workers = 16 * (os.cpu_count() or 1)
        with self._server.entered():
            self._open = self.enter_context(daemon(max_workers=workers))
            self._keyed = self.enter_context(
                daemon(host=self._server.ip, keys=str(keys), max_workers=workers)
            )

    @contextmanager
    def cases(self, game: str, num_envs: int) -> Iterator[list[Case]]:
        with ExitStack() as stack:

            def case(name: str, host: Host, groups: int = 1, relay: bool = False) -> Case:
                local = host is self._server
                address, key = (self._open, None) if local else (self._keyed, self._key)
                with host.entered():  # a pool's threads, and so its connections, stay there
                    envs = connect(
                        address, game, groups * num_envs, key=key, relay=relay, timeout=600
                    )
                    stack.enter_context(envs).reset(seed=0)
                return Case(name if groups == 1 else f"{name}, {groups} groups", envs, groups)

            link = f"{MEGABITS} Mbit/s"
            long, near = f"{link}, {2 * DELAY_MS} ms round trip", case(link, self._near)
            yield [
                case("Loopback, no keys", self._server),
                near,
                case(f"{link}, through the broker's port", self._near, relay=True),
                Case(f"{link}, whole stacks", near.envs, whole_stacks=True),
                *(case(long, self._far, groups) for groups in (1, *_GROUPS)),
            ]


def main(
    games: Annotated[list[str] | None, typer.Argument(help="[default: two games]")] = None,
    num_envs: Annotated[int, typer.Option(min=1, help="In each group.")] = 64,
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
                engine = cases[0].envs.settings["engine"]
                for case in cases * rounds:
                    case.run(seconds, random)
            heading += f"{game}, steps/s", "Of loopback", "Bytes a step"
            for case in cases:
                share = f"{case.rate / cases[0].rate:.0%}"
                figures = case.rate, share, case.bytes_received / case.steps
                rows.setdefault(case.name, [case.name]).extend(figures)
    print(f"{num_envs} envs a group, {engine} engine, {rounds} turns of {seconds:g} s.\n")
    print(table(heading, rows.values()))


if __name__ == "__main__":
    typer.run(main)
