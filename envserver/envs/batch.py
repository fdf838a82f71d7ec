"""What a shard needs of its envs."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, Protocol

from gymnasium import Space

from envserver_client.frames.deltas import Bytes
from envserver_client.options.settings import ResetRule
from envserver_client.pool.base import PoolSpec
from envserver_client.table import Ints, Rows


class Envs(Protocol):
    """What all envs have, whoever plays them."""

    table: Ints
    """The latest result of each env."""
    observation_space: Space[Any]
    action_space: Space[Any]
    depth: int
    """Frames in a stack."""
    frame_bytes: int
    """0 if the observations are not arrays, and travel among the auxiliary outputs."""
    settings: dict[str, Any]
    metadata: dict[str, Any]
    warnings: Sequence[str]
    """What the learner should be told of these envs."""
    games: Sequence[str]
    """What each env plays."""

    def aux(self, rows: Rows) -> dict[str, Any]:
        """Whatever these envs report beside the table: by name, an entry for each."""

    def call(self, row: int, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """An attribute's value, or its result if it can be called."""

    def set_attr(self, rows: list[int], name: str, values: list[Any]) -> None: ...

    def close(self) -> None:
        """Let the envs finish their own work, such as a video that a wrapper is writing."""


class PythonEnvs(Envs, Protocol):
    """Envs that Python plays. Autoreset and frame stacks are their shard's business."""

    def step(self, rows: Rows, actions: Any) -> list[int]:
        """Step running envs with checked actions, and return those whose episode ended."""

    def final_score(self, row: int) -> float | None:
        """For an env whose episode has just ended: the score of its game, if that has too."""

    def reset(self, row: int, seed: int | None, options: Any, rule: ResetRule) -> None:
        """Start an episode. By the rule, a game of Atari may go on."""

    def frames(self, rows: Rows) -> Bytes:
        """The frames, `(envs, frame_bytes)`, of envs that have just moved; valid until the next."""

    def save(self, row: int) -> dict[str, Any]:
        """All of an env but its stack, as plain data."""

    def load(self, row: int, state: dict[str, Any], seed: int | None) -> None:
        """Undo `save`, or raise SnapshotError and change nothing. A seed renews its randomness."""

    def repainted(self, row: int) -> Bytes:
        """A stack for a state that has just been loaded without one."""


def spec_of(envs: Envs) -> PoolSpec:
    return PoolSpec(**{field.name: getattr(envs, field.name) for field in fields(PoolSpec)})
