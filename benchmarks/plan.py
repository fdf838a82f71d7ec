"""What every comparison is given."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.contenders import Setup
from benchmarks.runner import Timing
from envserver_client.options.declared import Engine

TYPICAL_GAME = "SpaceInvaders"


@dataclass(frozen=True)
class Plan:
    address: str
    games: Sequence[str]
    """Empty for each comparison's own."""
    num_envs: Sequence[int]
    """Likewise."""
    peers: Sequence[str]
    engine: Engine
    timing: Timing
    runs: int
    output: Path

    def setups(self, names: Sequence[str], game: str, num_envs: int) -> list[Setup]:
        return [Setup(name, game, num_envs, False, self.address, self.engine) for name in names]


def note(topic: str, rates: Mapping[str, float]) -> None:
    print(f"{topic}:", ", ".join(f"{n} {rate:,.0f}" for n, rate in rates.items()), file=sys.stderr)
