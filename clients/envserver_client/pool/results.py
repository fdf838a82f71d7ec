"""From the observation cache to Gymnasium's results. The caller owns every array that leaves."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box
from gymnasium.vector.utils import concatenate, create_empty_array
from numpy.typing import NDArray

from envserver_client.pool.observations import Ending, ObservationCache
from envserver_client.protocol import table as t
from envserver_client.protocol.deltas import Bytes
from envserver_client.protocol.table import Ints

Flags = NDArray[np.bool_]
Infos = dict[str, Any]
Step = tuple[Any, NDArray[np.float64], Flags, Flags, Infos]

_AT_GAME_END = {"game_score": t.GAME_SCORE, "game_steps": t.GAME_STEPS}


class Results:
    def __init__(
        self, cache: ObservationCache, space: Space[Any], settings: dict[str, Any]
    ) -> None:
        self._cache, self._space, self._settings = cache, space, settings
        self._all_rows = np.ones(cache.num_envs, bool)
        self._atari = settings["engine"] != "gymnasium"

    def observe(
        self, ids: Ints | None, stacks: Bytes | None = None, mask: Flags | None = None
    ) -> tuple[Any, Infos]:
        """The observations and infos of these envs, or of all. `mask` hides some of the infos."""
        return self._observe(ids, self._table(ids), stacks, mask)

    def step(self, ids: Ints | None, stacks: Bytes | None) -> Step:
        table = self._table(ids)
        outcome = table[: t.TRUNCATED + 1]
        observations, infos = self._observe(ids, table, stacks, None)
        if endings := self._cache.endings:
            listed = range(table.shape[1]) if ids is None else ids.tolist()
            found = {place: endings[env] for place, env in enumerate(listed) if env in endings}
            if found:
                self._add_endings(found, outcome, infos)
        flags = outcome[t.TERMINATED :].astype(bool)
        return observations, outcome[t.REWARD].view(np.float64), flags[0], flags[1], infos

    def _table(self, ids: Ints | None) -> Ints:
        return self._cache.table.copy() if ids is None else self._cache.table.take(ids, axis=1)

    def _observe(
        self, ids: Ints | None, table: Ints, stacks: Bytes | None, mask: Flags | None
    ) -> tuple[Any, Infos]:
        cache = self._cache
        extras = {
            name: each.copy() if ids is None else each[ids] for name, each in cache.extras.items()
        }
        if "observations" in extras:
            count = table.shape[1]
            empty: Any = create_empty_array(self._space, count)
            observations = concatenate(self._space, deepcopy(list(extras["observations"])), empty)
        else:
            observations = self._shaped(cache.read(ids) if stacks is None else stacks)
        infos = self._infos(table, extras, mask)
        if ids is not None:
            infos["env_id"], infos["_env_id"] = ids.copy(), np.ones(len(ids), bool)
        return observations, infos

    def _shaped(self, stacks: Bytes) -> NDArray[Any]:
        assert isinstance(self._space, Box)
        flat = stacks.reshape(len(stacks), -1).view(self._space.dtype)
        return flat.reshape(len(stacks), *self._space.shape)

    def _add_endings(self, endings: dict[int, Ending], outcome: Ints, infos: Infos) -> None:
        count = outcome.shape[1]
        table, mask = t.new_table(count), np.zeros(count, bool)
        observations = np.full(count, None)
        extras = {
            name: np.zeros((count, *each.shape[1:]), each.dtype)
            for name, each in self._cache.extras.items()
        }
        for place, (column, stack, theirs) in endings.items():
            table[:, place], mask[place] = column, True
            for name, entry in theirs.items():
                extras[name][place] = entry
            pictured = "observations" not in theirs
            observations[place] = (
                self._shaped(stack[None])[0] if pictured else theirs["observations"]
            )
        outcome[:, mask] = table[: len(outcome), mask]
        infos["final_obs"], infos["_final_obs"] = observations, mask.copy()
        infos["final_info"], infos["_final_info"] = self._infos(table, extras, mask), mask

    def _infos(self, table: Ints, extras: dict[str, Any], mask: Flags | None) -> Infos:
        """`table` and `extras` are copies, which the infos may keep."""
        count = table.shape[1]
        if not self._atari:
            shown = range(count) if mask is None else np.flatnonzero(mask).tolist()
            return gather({place: extras["infos"][place] for place in shown}, count)
        if mask is not None:
            for each in (table[t.GAME_ENDED :].T, *extras.values()):
                each[~mask] = 0
        infos: Infos = {
            "raw_reward": table[t.RAW_REWARD],
            "lives": table[t.LIVES],
            "game_over": table[t.GAME_OVER].astype(bool),
            "frame_number": table[t.FRAME_NUMBER],
            "episode_frame_number": table[t.EPISODE_FRAME_NUMBER],
        }
        if extras:
            for label, address in self._settings["ram_labels"].items():
                infos[label] = extras["ram"][:, address].astype(np.int64)
            infos.update(
                {name: each for name, each in extras.items() if self._settings[f"info_{name}"]}
            )
        shown_rows = self._all_rows[:count] if mask is None else mask
        for name in tuple(infos):
            infos["_" + name] = shown_rows.copy()
        if np.count_nonzero(table[t.GAME_ENDED]):
            for name, row in _AT_GAME_END.items():
                ended = table[t.GAME_ENDED] != 0
                infos[name], infos["_" + name] = table[row] * ended, ended
        return infos


def gather(by_place: Mapping[int, Mapping[Any, Any]], count: int) -> Infos:
    """Single envs' infos in Gymnasium's array-and-mask form."""
    infos: Infos = {}
    for key in dict.fromkeys(key for info in by_place.values() for key in info):
        entries = {place: info[key] for place, info in by_place.items() if key in info}
        if all(isinstance(entry, dict) for entry in entries.values()):
            infos[key] = gather(entries, count)
        else:
            infos[key] = _column(list(entries.values()), count)
            for place, entry in entries.items():
                infos[key][place] = entry
        infos[f"_{key}"] = np.zeros(count, bool)
        infos[f"_{key}"][list(entries)] = True
    return infos


def _column(entries: list[Any], count: int) -> NDArray[Any]:
    """An empty array that can hold every entry without loss."""
    if all(isinstance(entry, int | float | np.number | np.bool_ | np.ndarray) for entry in entries):
        arrays = [np.asarray(entry) for entry in entries]
        if len({array.shape for array in arrays}) == 1:
            dtype = np.result_type(*{array.dtype for array in arrays})
            return np.zeros((count, *arrays[0].shape), dtype)
    return np.full(count, None)
