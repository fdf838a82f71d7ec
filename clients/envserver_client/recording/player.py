"""Carries out a recording's orders on a pool."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver_client import snapshots
from envserver_client import table as t
from envserver_client.errors import SnapshotError
from envserver_client.options.arguments import read_env_ids
from envserver_client.options.settings import LIVE_SWITCHES, SAME_STEP, ResetRule, check_seed
from envserver_client.pool.moves import Reset, Restore
from envserver_client.pool.results import Infos
from envserver_client.recording.checks import Rewards, consoles_digest
from envserver_client.recording.writer import ALL, OTHER, action_dtype
from envserver_client.table import Flags, Ints
from envserver_client.vector_env import RemoteVectorEnv

Order = tuple[Ints | None, NDArray[Any] | dict[str, Any]]
"""The envs and the actions of a step; or None, and an order of another kind."""


class RecordedStep(tuple[Any, ...]):
    """`(obs, actions, rewards, next_obs, terminated, truncated)`, with a row for each env."""

    obs = property(lambda self: self[0])
    actions = property(lambda self: self[1])
    rewards = property(lambda self: self[2])
    next_obs = property(lambda self: self[3], doc="At an episode's end, its last observation.")
    terminated = property(lambda self: self[4])
    truncated = property(lambda self: self[5])
    env_ids: Ints
    info: Infos
    only_resets: Flags
    """The rows in which `NextStep` mode ignored the action, and began an episode."""
    altered: Flags
    """The rows whose env has been restored, or had its RAM set, since its last step or reset."""
    starts: Flags
    """The rows that do not continue their env's step before: an episode begins, or was altered."""


def orders_of(block: dict[str, Any], num_envs: int, settings: dict[str, Any]) -> Iterator[Order]:
    actions: NDArray[Any] = np.frombuffer(block["actions"], action_dtype(settings))
    actions = actions.reshape(-1, 3).copy() if settings["continuous"] else actions.astype(np.int64)
    ids, others = np.frombuffer(block["ids"], "<u2").astype(np.int64), iter(block["others"])
    for size in np.frombuffer(block["sizes"], "<i4").tolist():
        if size == OTHER:
            yield None, next(others, {})
        elif size == ALL:
            yield None, actions[:num_envs]
            actions = actions[num_envs:]
        else:
            yield ids[:size], actions[:size]
            ids, actions = ids[size:], actions[size:]


class Player:
    def __init__(self, envs: RemoteVectorEnv, recorded: dict[str, Any]) -> None:
        self.envs, self._pool, self._recorded = envs, envs._pool, recorded
        self._all, self._phases = np.arange(envs.num_envs), envs._pool.observations.table[t.PHASE]
        self._same_step = recorded["autoreset_mode"] == SAME_STEP
        self._rewards, self._rewards_digest = Rewards(envs._pool), 0
        self._altered, self._starts = np.zeros(envs.num_envs, bool), np.ones(envs.num_envs, bool)
        self._obs: Any = None
        """Of all envs, if the latest result has them."""

    def load_keyframe(self, keyframe: dict[str, Any]) -> None:
        if keyframe["ids"]:
            self.apply({"op": "restore", "seeds": None, **keyframe})
            self._rewards_digest = 0
        for name in LIVE_SWITCHES:
            self.envs.set_attr(name, keyframe[name])

    def apply(self, order: dict[str, Any]) -> None:
        ids, steps = read_env_ids(order["ids"], len(self._all)), self.envs._operations.steps
        self._obs, self._pool.call_deadline = None, None
        if order["op"] == "set":
            self.envs.set_attr(order["name"], list(order["values"]), ids)
            if order["name"] not in LIVE_SWITCHES:
                self._altered[t.select(ids)] = self._starts[t.select(ids)] = True
            return
        self._note_rewards(ids)
        seeds = order["seeds"] and [check_seed(seed and int(seed, 16)) for seed in order["seeds"]]
        if order["op"] == "reset":
            steps.reset(ids, Reset(seeds, None, ResetRule(order["rule"])), ids, lambda: None)
        else:
            states = snapshots.for_look(order["states"], self._recorded, self._pool.spec.settings)
            steps.restore(ids, Restore(states, seeds, False), lambda: None)
        self._starts[t.select(ids)] = True
        goes_on = self._pool.observations.table[t.GAME_STEPS, t.select(ids)] > 0
        self._altered[t.select(ids)] = (
            order["op"] != "reset" or self._altered[t.select(ids)] & goes_on
        )

    def step(self, ids: Ints | None, actions: NDArray[Any]) -> RecordedStep:
        envs: Any = ... if ids is None else ids
        self._note_rewards(ids)
        obs = self._pool.read(ids, None) if self._obs is None or ids is not None else self._obs
        only_resets = self._phases[envs] == t.ENDED
        next_obs, rewards, terminated, truncated, info = self.envs.step(actions, ids)
        self._obs = next_obs if ids is None else None
        if self._same_step and "final_obs" in info:
            self._obs = None
            for row in np.flatnonzero(info["_final_obs"]):
                next_obs[row] = info["final_obs"][row]
        step = RecordedStep((obs, actions, rewards, next_obs, terminated, truncated))
        step.env_ids, step.info = self._all.copy() if ids is None else ids, info
        step.only_resets, step.altered = only_resets, self._altered[envs].copy()
        step.starts = self._starts[envs] > only_resets
        self._altered[envs], self._starts[envs] = False, only_resets | terminated | truncated
        return step

    def _note_rewards(self, ids: Ints | None) -> None:
        self._rewards_digest = zlib.crc32(self._rewards.before(ids), self._rewards_digest)

    def check(self, block: dict[str, Any], steps: int) -> None:
        """At the end of each block."""
        rewards, self._rewards_digest = self._rewards_digest, 0
        if rewards != block["rewards"]:
            wrong = "The rewards"
        elif block["consoles"] not in (None, consoles_digest(self._pool)):
            wrong = "The consoles' states"
        else:
            return
        raise SnapshotError(f"{wrong} before step {steps:,} are not those that were recorded.")
