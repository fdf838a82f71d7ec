"""What the vector env's methods do. The caller holds the pool's guard.

An adapter holds it for the whole of its own call, and so uses these in place of the public methods.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np

from envserver_client import snapshots
from envserver_client import table as t
from envserver_client.errors import ArgumentError, ArgumentTypeError, CallOrderError
from envserver_client.limits import NAME_LENGTH
from envserver_client.options.arguments import read_env_ids, read_reset_options, read_seeds
from envserver_client.options.settings import LIVE_SWITCHES, ResetRule, check_attribute
from envserver_client.pool.base import Pool
from envserver_client.pool.guard import Guard
from envserver_client.pool.moves import Reset, Restore
from envserver_client.pool.results import Infos, Results, Step
from envserver_client.pool.steps import StepQueue
from envserver_client.snapshots import Snapshot
from envserver_client.table import Ints


class Operations:
    def __init__(self, pool: Pool, guard: Guard) -> None:
        self._pool, self._guard, self._num_envs = pool, guard, pool.layout.num_envs
        self.settings: dict[str, Any] = deepcopy(pool.spec.settings)
        self.results = Results(pool.observations, pool.spec.observation_space, pool.spec.settings)
        self.steps = StepQueue(pool, self.results, guard)
        self.step: Callable[..., Step] = self.steps.step
        self.write_attr: Callable[[Ints | None, str, list[Any]], None] = pool.set_attr
        self.stop_recording: Callable[[], None] | None = None
        if pool.options.protocol:
            self.settings["protocol"] = pool.options.protocol
        self._ever_switched = False
        """Whether any env may ever have had other `LIVE_SWITCHES` than the pool opened with."""

    def _ids(self, env_ids: Any) -> Ints | None:
        return read_env_ids(env_ids, self._num_envs)

    # Stepping

    def reset(
        self,
        seed: Any = None,
        options: Any = None,
        env_ids: Any = None,
        rule: ResetRule | None = None,
        then: Callable[[], None] = lambda: None,
    ) -> tuple[Any, Infos]:
        """`then` is the caller's own part of the reset, and may be run more than once."""
        ids = self._ids(env_ids)
        mask, options = read_reset_options(options, self._num_envs)
        chosen = ids
        if mask is not None:
            if ids is not None:
                raise ArgumentError("Give env_ids or a reset_mask, not both.")
            self._check_left_out(np.flatnonzero(~mask))
            chosen = np.flatnonzero(mask)
        if rule is None:
            rule = ResetRule.NEW_GAME if mask is None else ResetRule.AFTER_LOST_LIFE
        seeds = read_seeds(seed, self._num_envs, chosen)
        self.steps.reset(chosen, Reset(seeds, options, rule), ids, then)
        return self.observe(ids, mask)

    def _check_left_out(self, envs: Ints) -> None:
        """A masked reset shows every env, so those that it leaves must have something to show."""
        self.steps.check_not_pending(envs)
        self._pool.settle()
        for env in envs.tolist():
            if self._pool.observations.table[t.PHASE, env] == t.UNSTARTED:
                raise CallOrderError(f"Env {env} has not been reset, and the mask leaves it out.")

    def observe(self, ids: Ints | None, mask: Any = None) -> tuple[Any, Infos]:
        return self.steps.sink.observe(self.steps.named(ids), mask)

    def send(self, actions: Any, env_ids: Any = None, out: Any = None) -> None:
        self.steps.send(actions, self._ids(env_ids), out)

    def recv(self, out: Any = None) -> Step:
        return self.steps.receive(out)

    def async_reset(self, seed: Any = None, env_ids: Any = None) -> None:
        ids = self._ids(env_ids)
        self.steps.send_resets(ids, read_seeds(seed, self._num_envs, ids))

    # Attributes

    def call(self, name: str, *args: Any, env_ids: Any = None, **kwargs: Any) -> tuple[Any, ...]:
        ids = self._ids(env_ids)
        count = self._num_envs if ids is None else len(ids)
        if self._pool.spec.is_atari and name == "clone_state":
            return tuple(self.snapshot(ids))
        if self._pool.spec.is_atari and name == "restore_state" and len(args) == 1:
            self.restore(args[0], range(count) if ids is None else ids)
            return (None,) * count
        if name == "render_mode" and self._pool.options.window:
            return ("human",) * count
        return self._pool.call(ids, _name(name), args, kwargs)

    def set_attr(self, name: str, values: Any, env_ids: Any = None) -> None:
        ids = self._ids(env_ids)
        count = self._num_envs if ids is None else len(ids)
        values = list(values) if isinstance(values, list | tuple) else [values] * count
        if len(values) != count:
            raise ArgumentError(f"There are {len(values)} values for {count} envs.")
        switch = self._pool.spec.is_atari and name in LIVE_SWITCHES
        if self._pool.spec.is_atari:
            values = check_attribute(name, values)
        if switch:
            self._guard.cleanup = partial(self._note_switches, [name])
        self.write_attr(ids, _name(name), values)
        if switch:
            self._note_switches([name])

    def _note_switches(self, names: Sequence[str]) -> None:
        for name in names:
            switches = list(self._pool.call(None, name, (), {}))
            self.settings[name] = switches[0] if len(set(switches)) == 1 else switches
            self._ever_switched |= self.settings[name] != self._pool.spec.settings[name]

    # Snapshots

    def snapshot(self, env_ids: Any = None) -> Snapshot:
        ids = self._ids(env_ids)
        return snapshots.of(self._pool, ids, self._pool.snapshot(ids))

    def peek(self, env_ids: Any) -> Snapshot:
        """`snapshot` for a caller that has interrupted another call, and so lacks the guard."""
        self._pool.check_open()
        ids = self._ids(env_ids)
        return snapshots.of(self._pool, ids, self._pool.peek(ids))

    def restore(
        self, snapshot: Any, env_ids: Any = None, seed: Any = None, strict: bool = False
    ) -> tuple[Any, Infos]:
        pool, ids = self._pool, self._ids(env_ids)
        ids, states, own = snapshots.check(pool, snapshot, ids, strict)
        seeds = None if seed is None else read_seeds(seed, self._num_envs, ids)
        switches = LIVE_SWITCHES if self._ever_switched or not own else ()
        self.steps.restore(ids, Restore(states, seeds, own), partial(self._note_switches, switches))
        return self.observe(ids)


def _name(name: object) -> str:
    if not isinstance(name, str) or len(name) > NAME_LENGTH:
        raise ArgumentTypeError(f"An attribute's name is a short string, not {name!r:.80}.")
    return str.__str__(name)  # the text of a subclass, such as an enum
