"""From the observation cache to Gymnasium's results. The caller owns every array that leaves."""

import operator
from collections.abc import Mapping
from copy import deepcopy
from itertools import repeat
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import concatenate, create_empty_array
from numpy.typing import NDArray

from envserver_client import table as t
from envserver_client.errors import ArgumentError, ArgumentTypeError
from envserver_client.pool.observations import Ending, ObservationCache
from envserver_client.table import Flags, Ints

Infos = dict[str, Any]
Step = tuple[Any, NDArray[np.float64], Flags, Flags, Infos]

_INT, _FLOAT, _BOOL = map(np.dtype, (np.int64, np.float64, np.bool_))
_COPY_AS: Any = np.ndarray.astype
_TAKE: Any = operator.getitem
_NUMERIC = (int, float, bool, np.ndarray)
_AT_GAME_END = {"game_score": t.GAME_SCORE, "game_steps": t.GAME_STEPS}


class Results:
    def __init__(
        self, cache: ObservationCache, space: Space[Any], settings: dict[str, Any]
    ) -> None:
        self._cache, self._space, self._settings = cache, space, settings
        self._atari = settings["engine"] != "gymnasium"
        self._game_ended = cache.table[t.GAME_ENDED]
        self._outcome = {
            "reward": (cache.table[t.REWARD].view(_FLOAT), _FLOAT),
            "terminated": (cache.table[t.TERMINATED], _BOOL),
            "truncated": (cache.table[t.TRUNCATED], _BOOL),
        }
        self._sources: tuple[Any, ...] = ()
        """Views of the cache that every step copies out. They are chosen once the extras exist."""
        self._dtypes: tuple[Any, ...] = ()
        self._keys: list[str] = []
        self.count = 0
        """How many results have been made."""

    def observe(self, ids: Ints | None, mask: Flags | None = None) -> tuple[Any, Infos]:
        """The observations and infos of these envs, or of all. `mask` hides some of the infos."""
        cache = self._cache
        self.count += 1
        table = cache.table.copy() if ids is None else cache.table.take(ids, axis=1)
        extras = self._extras(ids)
        infos = self._infos(table, extras, mask)
        if ids is not None:
            infos["env_id"], infos["_env_id"] = ids.copy(), np.ones(len(ids), bool)
        return cache.read(ids) if cache.has_frames else self._batched(extras), infos

    def step(self, ids: Ints | None, stacks: NDArray[Any]) -> Step:
        """`stacks` holds the observations of these envs, if they are arrays."""
        if ids is not None and not len(ids):
            observations, infos = self.observe(ids)
            return observations, np.zeros(0), np.zeros(0, bool), np.zeros(0, bool), infos
        self.count += 1
        if not self._sources:
            self._choose_sources()
        sources = self._sources if ids is None else map(_TAKE, self._sources, repeat(ids))
        rewards, terminated, truncated, *arrays = map(_COPY_AS, sources, self._dtypes)
        observations = stacks
        if self._atari:
            infos = dict(zip(self._keys, arrays, strict=False))
            if np.count_nonzero(self._game_ended if ids is None else self._game_ended[ids]):
                infos.update(_game_ends(self._cache.table[:, t.select(ids)]))
        else:
            extras = self._extras(ids)
            infos = gather(dict(enumerate(extras["infos"])), len(rewards))
            observations = stacks if self._cache.has_frames else self._batched(extras)
        if ids is not None:
            infos["env_id"], infos["_env_id"] = ids.copy(), np.ones(len(ids), bool)
        result = observations, rewards, terminated, truncated, infos
        if endings := self._cache.endings:
            listed = range(len(rewards)) if ids is None else ids.tolist()
            if found := {place: endings[env] for place, env in enumerate(listed) if env in endings}:
                self._add_endings(found, result)
        return result

    def pushed(self, ids: Ints | None) -> Flags:
        """Which of these envs' latest stacks are their stacks before, with one frame pushed."""
        pushed: Flags = self._cache.table[t.MARK] == t.PUSH
        pushed[list(self._cache.endings)] = False
        return pushed[t.select(ids)]

    def game_scores(self) -> dict[int, int]:
        """By env, the score of each game that ended with its latest step."""
        columns = {
            env: self._cache.table[:, env] for env in np.flatnonzero(self._game_ended).tolist()
        }
        columns.update({env: ending.column for env, ending in self._cache.endings.items()})
        return {env: int(c[t.GAME_SCORE]) for env, c in columns.items() if c[t.GAME_ENDED]}

    def _choose_sources(self) -> None:
        cache = self._cache
        shown = np.ones(cache.num_envs, bool)
        infos = self._atari_infos(cache.table, cache.extras, shown) if self._atari else {}
        sources, self._dtypes = zip(*self._outcome.values(), *infos.values(), strict=True)
        self._keys, self._sources = list(infos), sources

    def _extras(self, ids: Ints | None) -> dict[str, Any]:
        items = self._cache.extras.items()
        return {name: each.copy() if ids is None else each[ids] for name, each in items}

    def _batched(self, extras: dict[str, Any]) -> Any:
        observations = deepcopy(list(extras.get("observations", ())))
        empty: Any = create_empty_array(self._space, len(observations))
        return concatenate(self._space, observations, empty) if observations else empty

    def _add_endings(self, endings: dict[int, Ending], result: Step) -> None:
        _, rewards, terminated, truncated, infos = result
        cache, count = self._cache, len(rewards)
        table, mask = t.new_table(count), np.zeros(count, bool)
        observations = np.full(count, None)
        extras = {
            name: np.zeros((count, *each.shape[1:]), each.dtype)
            for name, each in cache.extras.items()
        }
        for place, (column, stack, theirs) in endings.items():
            table[:, place], mask[place] = column, True
            for name, entry in theirs.items():
                extras[name][place] = entry
            if cache.has_frames:
                shaped = stack.reshape(-1).view(cache.dtype).reshape(1, *cache.shape)
                observations[place] = shaped[0]
            else:
                observations[place] = theirs["observations"]
        rewards[mask] = table[t.REWARD, mask].view(np.float64)
        terminated[mask], truncated[mask] = table[t.TERMINATED : t.TRUNCATED + 1, mask]
        infos["final_obs"], infos["_final_obs"] = observations, mask.copy()
        infos["final_info"], infos["_final_info"] = self._infos(table, extras, mask), mask

    def _infos(self, table: Ints, extras: dict[str, Any], mask: Flags | None) -> Infos:
        """`table` and `extras` are copies, which this may change."""
        count = table.shape[1]
        if not self._atari:
            places = range(count) if mask is None else np.flatnonzero(mask).tolist()
            return gather({place: extras["infos"][place] for place in places}, count)
        if mask is not None:
            for each in (table[t.GAME_ENDED :].T, *extras.values()):
                each[~mask] = 0
        sources = self._atari_infos(table, extras, np.ones(count, bool) if mask is None else mask)
        infos = {key: source.astype(dtype) for key, (source, dtype) in sources.items()}
        return {**infos, **_game_ends(table)}

    def _atari_infos(
        self, table: Ints, extras: dict[str, Any], shown: Flags
    ) -> dict[str, tuple[NDArray[Any], Any]]:
        """For each key that is always there: a view of its source, and the type of its copy."""
        infos: dict[str, tuple[NDArray[Any], Any]] = {
            "raw_reward": (table[t.RAW_REWARD], _INT),
            "lives": (table[t.LIVES], _INT),
            "game_over": (table[t.GAME_OVER], _BOOL),
            "frame_number": (table[t.FRAME_NUMBER], _INT),
            "episode_frame_number": (table[t.EPISODE_FRAME_NUMBER], _INT),
        }
        for label, address in self._settings["ram_labels"].items():
            if "ram" in extras:  # it is missing only in a result for no envs, before any reset
                infos[label] = extras["ram"][:, address], _INT
        for name, each in extras.items():
            if self._settings[f"info_{name}"]:
                infos[name] = each, each.dtype
        return {**infos, **{f"_{key}": (shown, _BOOL) for key in infos}}


def _game_ends(table: Ints) -> Infos:
    infos: Infos = {}
    if np.count_nonzero(table[t.GAME_ENDED]):
        for name, row in _AT_GAME_END.items():
            ended = table[t.GAME_ENDED] != 0
            infos[name], infos["_" + name] = table[row] * ended, ended
    return infos


def check_out(out: Any, cache: ObservationCache, count: int) -> NDArray[Any]:
    """The caller's array for the observations of `count` envs, if they can be written into it."""
    if not cache.has_frames:
        raise ArgumentError("out is for observations that are arrays, and these are not.")
    if not isinstance(out, np.ndarray):
        raise ArgumentTypeError(
            f"out must be a NumPy array, not {type(out).__name__}. A CPU tensor gives one with "
            ".numpy()."
        )
    if out.dtype != cache.dtype:
        raise ArgumentTypeError(f"out must have the dtype {cache.dtype}, not {out.dtype}.")
    if out.shape != (count, *cache.shape):
        raise ArgumentError(f"out must have the shape {(count, *cache.shape)}, not {out.shape}.")
    flags = out.flags
    if not flags.c_contiguous:
        raise ArgumentError(
            f"out must be C-contiguous, and its strides are {out.strides}. Keep time on a "
            "buffer's first axis, and pass buffer[t]."
        )
    if not flags.writeable:
        raise ArgumentError("out is read-only.")
    return out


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
    if all(type(each) in _NUMERIC or isinstance(each, np.number | np.bool_) for each in entries):
        arrays = [np.asarray(entry) for entry in entries]
        if len({array.shape for array in arrays}) == 1:
            dtype = np.result_type(*{array.dtype for array in arrays})
            return np.zeros((count, *arrays[0].shape), dtype)
    return np.full(count, None)
