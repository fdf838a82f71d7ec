"""Atari envs on the native engine: the core's pool, opened from a plan. Python plays none of it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, get_args, get_type_hints

import numpy as np

from envserver.atari import old_states
from envserver.atari.attributes import UNFIT, AtariEnvs, EpisodeAttributes, consoles_of
from envserver.atari.pixels import rgb_painter
from envserver.atari.plan import Plan
from envserver.atari.profiles import Profile
from envserver.atari.stick import Presses, read_stick
from envserver.engines.base import NO_LIMIT, NOOP, RAM_SIZE, Bytes
from envserver.engines.native import NativeEngine
from envserver.envs.batch import spec_of
from envserver.native import _core
from envserver_client.catalogue.games import ALL_ACTIONS
from envserver_client.errors import EnvServerError, SnapshotError, as_remote_error
from envserver_client.options.settings import DISABLED, NEXT_STEP, SAME_STEP
from envserver_client.pool.layout import Layout
from envserver_client.pool.moves import Seeds
from envserver_client.protocol.messages import Part
from envserver_client.table import Rows, select

STEP, RESET, OPEN = range(3)
"""The kinds of order."""
WHOLE, COLLECTED, AWAITED, FINISHED = range(4)
"""The ways to send one."""
_SEED_BYTES = 36
_CHOICES = {name: get_args(kind) for name, kind in get_type_hints(Profile).items()}


class CoreEnvs(AtariEnvs):
    def __init__(
        self, plan: Plan, first: int, layout: Layout, ready: dict[int, Any] | None
    ) -> None:
        """The envs of the plan from `first` on. Each needs an order to OPEN before any other.

        `ready` is as in `_core.Pool`.
        """
        super().__init__(plan, range(first, first + layout.num_envs))
        self._seeding, settings = plan.profile.seeding, plan.settings
        self.cache = cache = spec_of(self).new_cache(layout)
        self.table, endings = cache.table, cache.endings
        self._engine = engine = NativeEngine(
            consoles_of(plan, range(first, first + layout.num_envs)),
            settings["repeat_action_probability"],
            len(layout.shards),
        )
        shown = [
            rgb_painter(each.game.tv, each.game.height) if settings["info_rgb"] else None
            for each in self._configs
        ]
        for aux in cache.aux, endings.aux:
            if self._reports_ram:
                aux["ram"] = np.zeros((layout.num_envs, RAM_SIZE), np.uint8)
            if shown[0]:
                aux["rgb"] = np.zeros((layout.num_envs, *shown[0].shape), np.uint8)
        final_stacks = endings.stacks if len(endings.stacks) else None
        self.pool = _core.Pool(
            engine.batch,
            _rules(plan.profile, settings),
            tuple(
                (bytes(config.actions), painter and painter.kernel)
                for config, painter in zip(self._configs, shown, strict=True)
            ),
            (
                cache.stacks.frames,
                cache.stacks.oldest,
                self.depth,
                self.frame_bytes,
                cache.non_temporal,
            ),
            (cache.table, cache.aux.get("ram"), cache.aux.get("rgb"), None),
            (endings.table, endings.aux.get("ram"), endings.aux.get("rgb"), final_stacks),
            cache.aux["rgb"][0].size if shown[0] else 0,
            ready,
            _fault,
        )

    def presses(self, rows: Rows, actions: Any) -> Presses:
        """From continuous actions."""
        codes, strengths = read_stick(actions, self.settings["continuous_action_threshold"])
        if self._indices is not None:
            codes = self._indices[select(rows)][np.arange(len(codes)), codes]
        return Presses.of(codes, strengths)

    @cached_property
    def _indices(self) -> Bytes | None:
        """Each env's action for each of ALE's, if any game lacks some. Those it plays as NOOP."""
        sets = [config.actions for config in self._configs]
        if set(sets) == {ALL_ACTIONS}:
            return None
        return np.array(
            [[s.index(c if c in s else NOOP) for c in ALL_ACTIONS] for s in sets], np.uint8
        )

    def aux(self, rows: Rows) -> dict[str, Any]:
        aux = self.cache.aux
        return aux and {name: each[select(rows)].copy() for name, each in aux.items()}

    def _ram(self, row: int) -> Bytes:
        return np.frombuffer(self.pool.ram(row), np.uint8)

    def _episode(self, row: int) -> EpisodeAttributes:
        last, played, lives, clips, seed, games = self.pool.describe(row)
        number = int.from_bytes(np.frombuffer(seed, np.uint32).astype("<u4").tobytes(), "little")
        ended = np.frombuffer(games, np.int64).reshape(-1, 2).tolist()
        return EpisodeAttributes(last, played, bool(lives), bool(clips), number, ended)

    def _set_switch(self, rows: list[int], name: str, values: list[bool]) -> None:
        self.pool.set_switch(np.array(rows, np.int64), name == "clip_rewards", bytes(values))

    def _set_ram(self, rows: list[int], values: list[Bytes]) -> None:
        self.pool.set_ram(np.array(rows, np.int64), b"".join(ram.tobytes() for ram in values))

    def load(
        self,
        number: int,
        rows: Rows,
        states: Sequence[Part],
        seeds: Seeds | None,
        checks: bool,
        loads: bool,
    ) -> None:
        """As the pool's `load`, for states of any format."""
        newest = list(map(bytes, states))
        for place in old_states.find(newest):
            try:
                newest[place] = old_states.upgrade(newest[place], self._seeding, self)
            except SnapshotError:
                raise
            except (*UNFIT, EnvServerError) as error:
                raise self._unfit(place if rows is None else rows[place], error) from None
        try:
            self.pool.load(number, rows, tuple(newest), pack_seeds(seeds), checks, loads)
        except ValueError as error:
            reason, row = error.args
            raise self._unfit(row, reason) from None


def pack_seeds(seeds: Sequence[int | None] | None) -> bytes | None:
    if seeds is None:
        return None
    return b"".join(
        (0 if seed is None else seed << 8 | 1).to_bytes(1 + _SEED_BYTES, "little") for seed in seeds
    )


def _fault(text: str) -> EnvServerError:
    return as_remote_error(ValueError(text))


def _rules(profile: Profile, settings: dict[str, Any]) -> tuple[int, ...]:
    """The fields of the C struct `Rules`, in order."""

    def choice(name: str) -> int:
        return _CHOICES[name].index(getattr(profile, name))

    skip = settings["env_frame_skip"]
    least, end = (skip, skip + 1) if isinstance(skip, int) else skip
    return (
        profile.fewest_noops,
        *map(choice, ("fire", "continuation")),
        profile.padding,
        profile.continuation_padding,
        profile.life_stop,
        *map(choice, ("last_picture", "limit_counts", "on_tie")),
        profile.seeding == "hashed",
        profile.skips_in_ale,
        *(settings[name] for name in ("frame_skip", "noop_max", "fire_reset")),
        settings["pooling"] == "max",
        settings["after_life_loss"] == "continue",
        (NEXT_STEP, SAME_STEP, DISABLED).index(settings["autoreset_mode"]),
        *(settings[name] for name in ("episodic_life", "clip_rewards")),
        least,
        end - least,
        settings["max_episode_frames"] or NO_LIMIT,
    )
