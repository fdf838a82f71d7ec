"""From the observation cache to Gymnasium's results. The caller owns every array that leaves."""

from collections.abc import Mapping
from copy import deepcopy
from operator import itemgetter
from typing import Any, Protocol

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import concatenate, create_empty_array
from numpy.typing import NDArray

from envserver_client import table as t
from envserver_client.errors import ArgumentError, ArgumentTypeError
from envserver_client.frames.rings import Out
from envserver_client.frames.stacks import copy_results
from envserver_client.options.settings import SAME_STEP
from envserver_client.pool.observations import ObservationCache
from envserver_client.table import Flags, Ints

Infos = dict[str, Any]
Observations = NDArray[Any]
"""As type checkers see them. Those of a `Dict` or a `Tuple` space are dicts or tuples of arrays."""
Step = tuple[Observations, NDArray[np.float64], Flags, Flags, Infos]

NUMBERS = {
    "raw_reward": t.RAW_REWARD,
    "lives": t.LIVES,
    "frame_number": t.FRAME_NUMBER,
    "episode_frame_number": t.EPISODE_FRAME_NUMBER,
}
FLAGS = {"life_lost": t.LIFE_LOST, "game_over": t.GAME_OVER}
# A view of a row costs a third of what a copy does. So a result's arrays are rows of a few copies.
_NUMBERS_OF = itemgetter(*NUMBERS.values())
_INT, _FLAG, _FLOAT = map(np.dtype, (np.int64, bool, np.float64))
EPISODE_ENDED, _GAME_ENDED = 1 << t.TERMINATED | 1 << t.TRUNCATED, 1 << t.GAME_ENDED
_NUMERIC = (int, float, bool, np.ndarray)
_NO_AUX = {"ram": np.zeros((0, 128), np.uint8), "rgb": np.zeros((0, 0, 0, 3), np.uint8)}
AT_GAME_END = {"game_score": t.GAME_SCORE, "game_steps": t.GAME_STEPS}


class Sink(Protocol):
    """Where a call's observations are written, and what makes its result of them.

    That is `Results`, except during a call from PyTorch on a device, or from a compiled program.
    """

    borrows: bool
    """Whether its arrays are in memory that is freed when the call ends, in any way."""

    def check_out(self, out: Any, count: int, /) -> Out:
        """Check the caller's `out`. Returns it, or None to have one of the next two called."""

    def new_stacks(self, count: int, /) -> NDArray[Any]: ...
    def new_whole(self) -> NDArray[Any]: ...
    def step(self, ids: Ints | None, stacks: NDArray[Any], /) -> Step: ...
    def observe(self, ids: Ints | None, mask: Flags | None = None, /) -> tuple[Any, Infos]: ...
    def forget(self, ids: Ints | None, /) -> None:
        """These envs' stacks have changed, and no result of a step shows how."""


class Results:
    """The sink that gives NumPy's arrays."""

    borrows = False

    def __init__(
        self, cache: ObservationCache, space: Space[Any], settings: dict[str, Any]
    ) -> None:
        self._cache, self._space = cache, space
        self._atari = settings["engine"] != "gymnasium"
        self._same_step = settings["autoreset_mode"] == SAME_STEP
        self._labels: dict[str, int] = settings.get("ram_labels", {})
        self._aux = [name for name in ("ram", "rgb") if settings.get(f"info_{name}")]
        keys = [*NUMBERS, *FLAGS, *self._labels, *self._aux]
        self._keys = [*keys, *(f"_{key}" for key in keys)]
        self._flag_rows = t.FIELDS + len(keys)
        """The table as bools, and then a mask for each key."""
        self._flags_of = itemgetter(*FLAGS.values(), *range(t.FIELDS, self._flag_rows))
        self.count = 0
        """How many results have been made."""
        self.follower: Sink | None = None
        """The other sink that has been shown every change since it last took this place."""
        self.shown_ended = np.zeros(cache.num_envs, bool)
        """Which envs' episodes were over when a reset or a restore last showed them."""
        self.new_stacks, self.new_whole = cache.new_stacks, cache.new_whole

    def forget(self, ids: Ints | None = None) -> None:
        self.follower = None

    def check_out(self, out: Any, count: int) -> NDArray[Any]:
        """The caller's array for the observations of `count` envs, if they can be written there."""
        cache = self._cache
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
            raise ArgumentError(
                f"out must have the shape {(count, *cache.shape)}, not {out.shape}."
            )
        flags = out.flags
        if not flags.c_contiguous:
            raise ArgumentError(
                f"out must be C-contiguous, and its strides are {out.strides}. Keep time on a "
                "buffer's first axis, and pass buffer[t]."
            )
        if not flags.writeable:
            raise ArgumentError("out is read-only.")
        return out

    def observe(self, ids: Ints | None, mask: Flags | None = None) -> tuple[Any, Infos]:
        """The observations and infos of these envs, or of all. `mask` hides some of the infos."""
        cache, infos = self._cache, self.infos(ids, mask)
        return cache.read(ids) if cache.has_frames else self._batched(_pick(cache.aux, ids)), infos

    def infos(self, ids: Ints | None, mask: Flags | None) -> Infos:
        self.count, self.follower = self.count + 1, None
        cache = self._cache
        table = t.copy_columns(cache.table, ids)
        self.shown_ended[t.select(ids)] = table[t.PHASE] == t.ENDED
        infos = self._infos(table, _pick(cache.aux, ids), mask)
        if ids is not None:
            infos["env_id"], infos["_env_id"] = ids.copy(), np.ones(len(ids), bool)
        return infos

    def step(self, ids: Ints | None, stacks: NDArray[Any]) -> Step:
        """`stacks` holds the observations of these envs, if they are arrays."""
        cache = self._cache
        if not (count := cache.num_envs if ids is None else len(ids)):
            observations, infos = self.observe(ids)
            return observations, np.zeros(0), np.zeros(0, bool), np.zeros(0, bool), infos
        self.count, self.follower = self.count + 1, None
        table, flags = np.empty((t.FIELDS, count), _INT), np.empty((self._flag_rows, count), _FLAG)
        rewards, observations = np.empty(count, _FLOAT), stacks
        seen = copy_results(cache.table, ids, table, flags, rewards)
        terminated, truncated = flags[t.TERMINATED], flags[t.TRUNCATED]
        aux = cache.aux and _pick(cache.aux, ids)
        if self._atari:
            infos = self._atari_infos(table, flags, aux, seen & _GAME_ENDED)
        else:
            infos = gather(dict(enumerate(aux["infos"])), len(rewards))
            observations = stacks if cache.has_frames else self._batched(aux)
        if ids is not None:
            infos["env_id"], infos["_env_id"] = ids.copy(), np.ones(len(ids), bool)
        if self._same_step and seen & EPISODE_ENDED:
            self._add_endings(ids, terminated | truncated, infos)
        return observations, rewards, terminated, truncated, infos

    def restarted(self) -> Flags:
        """Which envs were reset within their latest step."""
        table = self._cache.table
        restarted: Flags = ((table[t.TERMINATED] | table[t.TRUNCATED]) != 0) & self._same_step
        return restarted

    def ended_games(self) -> list[list[int]]:
        """The env, the score and the steps of each game that ended with its env's latest step."""
        table = np.where(self.restarted(), self._cache.endings.table, self._cache.table)
        ended = np.flatnonzero(table[t.GAME_ENDED])
        games: list[list[int]] = np.c_[
            ended, table[t.GAME_SCORE, ended], table[t.GAME_STEPS, ended]
        ].tolist()
        return games

    def _batched(self, aux: dict[str, Any]) -> Any:
        observations = deepcopy(list(aux.get("observations", ())))
        empty: Any = create_empty_array(self._space, len(observations))
        return concatenate(self._space, observations, empty) if observations else empty

    def _add_endings(self, ids: Ints | None, mask: Flags, infos: Infos) -> None:
        cache, endings = self._cache, self._cache.endings
        table, aux = t.copy_columns(endings.table, ids) * mask, _pick(endings.aux, ids)
        observations = np.full(len(mask), None)
        for place in mask.nonzero()[0].tolist():
            if cache.has_frames:
                stack = endings.stacks[place if ids is None else ids[place]].flatten()
                observations[place] = stack.view(cache.dtype).reshape(1, *cache.shape)[0]
            else:
                observations[place] = aux["observations"][place]
        infos["final_obs"], infos["_final_obs"] = observations, mask.copy()
        infos["final_info"], infos["_final_info"] = self._infos(table, aux, mask), mask

    def _infos(self, table: Ints, aux: dict[str, Any], mask: Flags | None) -> Infos:
        """`table` and `aux` are copies, which this may change."""
        count = table.shape[1]
        if not self._atari:
            places = range(count) if mask is None else np.flatnonzero(mask).tolist()
            return gather({place: aux["infos"][place] for place in places}, count)
        if mask is not None:
            for each in (table[t.GAME_ENDED :].T, *aux.values()):
                each[~mask] = 0
        flags = np.empty((self._flag_rows, count), bool)
        flags[: t.FIELDS], flags[t.FIELDS :] = table, True if mask is None else mask
        return self._atari_infos(table, flags, aux, flags[t.GAME_ENDED].any())

    def _atari_infos(self, table: Ints, flags: Flags, aux: dict[str, Any], any_ended: Any) -> Infos:
        """The arguments are copies, of which the infos are views."""
        arrays = _NUMBERS_OF(table) + self._flags_of(flags)
        if self._labels or self._aux:
            aux = aux or deepcopy(_NO_AUX)  # for no envs, before any reset
            more = [aux["ram"][:, at].astype(np.int64) for at in self._labels.values()]
            more += [aux[name] for name in self._aux]
            arrays = (*arrays[: len(NUMBERS | FLAGS)], *more, *arrays[len(NUMBERS | FLAGS) :])
        infos = dict(zip(self._keys, arrays))  # noqa: B905 - for speed
        if any_ended:
            for name, row in AT_GAME_END.items():
                ended = flags[t.GAME_ENDED].copy()
                infos[name], infos["_" + name] = table[row] * ended, ended
        return infos


def _pick(aux: dict[str, NDArray[Any]], ids: Ints | None) -> dict[str, Any]:
    return {name: each.copy() if ids is None else each[ids] for name, each in aux.items()}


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
