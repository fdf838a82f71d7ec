"""From the ids or factories of a pool, and its options, to any of its shards."""

from collections.abc import Callable
from math import prod
from typing import Any

from envserver import native
from envserver.atari.batch import AtariBatch
from envserver.atari.plan import Plan, make_plan
from envserver.engines.base import SCREEN_WIDTH
from envserver.engines.choice import CONSOLE_BYTES
from envserver.envs.general import GeneralBatch
from envserver.envs.python_shard import PythonShard
from envserver.envs.shard import Shard
from envserver_client import limits
from envserver_client.catalogue.games import parse_id
from envserver_client.errors import ArgumentError, LimitError
from envserver_client.options.reading import refuse_none

_STACK_COPIES = 3  # the ring, a reply and a snapshot
_RGB_BYTES = 250 * SCREEN_WIDTH * 3
_GENERAL_ENV_BYTES = 10_000


class ShardFactory:
    def __init__(
        self,
        sources: list[Any],
        options: dict[str, Any],
        entropy: int,
        trusted: bool,
        check_memory: Callable[[int], None],
    ) -> None:
        """`sources` has an id or a factory for each env, and the options have been checked.

        An Atari env `i` that is never seeded has the seed `entropy + i`. `check_memory` gets an
        estimate of one env's bytes before the envs are made, and may raise.
        """
        self._sources, self._options, self._entropy = sources, options, entropy
        self._trusted, self._check_memory = trusted, check_memory
        self.restore_specs: Callable[[], bool] = lambda: False
        """Registers the learner's specs again, and says whether any had been replaced."""
        if atari := _is_atari(sources):
            refuse_none(options)
        elif options.get("env_kwargs") and all(map(callable, sources)):
            raise ArgumentError("env_kwargs is for an id. Give a factory its keywords yourself.")
        self._plan = plan = make_plan(sources, options) if atari else None
        if plan is not None:
            settings = plan.settings
            stack = settings["frame_stack"] * prod(plan.frame_shape)
            shown = stack + settings["info_rgb"] * _RGB_BYTES
            self._check_estimate(CONSOLE_BYTES[settings["engine"]], shown)

    @property
    def atari(self) -> bool:
        return self._plan is not None

    @property
    def native_plan(self) -> Plan | None:
        """The plan, if the core is to play it."""
        return self._plan if self._plan and self._plan.settings["engine"] == "native" else None

    def seeds(self, envs: range) -> list[int]:
        return [self._entropy + env for env in envs]

    @property
    def namespaces_to_patch(self) -> list[dict[str, Any]] | None:
        """If ale-py must be patched before the envs are made: the globals of their factories."""
        if self.atari or self._options.get("engine") != "native":
            return None
        if not native.AVAILABLE:
            raise ArgumentError("There is no native engine: envserver's C extension is missing.")
        return [each.__globals__ for each in self._sources if hasattr(each, "__globals__")]

    def make(self, envs: range, threads: int = 1) -> Shard:
        """Only the native engine uses more than one thread."""
        if plan := self.native_plan:
            from envserver.atari.core_shard import CoreShard  # which needs the C extension

            return CoreShard(plan, envs, self.seeds(envs), threads)
        if self._plan is not None:
            return PythonShard(AtariBatch(self._plan, envs, self.seeds(envs)), envs)
        batch = GeneralBatch(
            self._sources[envs.start : envs.stop],
            envs.start,
            self._options,
            self._trusted,
            lambda stack_bytes: self._check_estimate(_GENERAL_ENV_BYTES, stack_bytes),
            self.restore_specs,
        )
        return PythonShard(batch, envs)

    def _check_estimate(self, env_bytes: int, observation_bytes: int) -> None:
        self._check_memory(env_bytes + _STACK_COPIES * observation_bytes)


def _is_atari(sources: list[Any]) -> bool:
    """Whether any id names a game. The plan then refuses those that do not."""
    if not all(isinstance(source, str) for source in sources):
        return False
    if max(map(len, sources)) > limits.NAME_LENGTH:
        raise LimitError(f"An env id is past the limit of {limits.NAME_LENGTH} characters.")
    return any(parse_id(env_id)[0] for env_id in set(sources))
