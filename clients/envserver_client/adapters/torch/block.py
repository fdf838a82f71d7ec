"""The block that takes a step to a device: each env's newest frame, then numbers, then flags.

The numbers and the flags have a row for each field, and a column for each env of the result.
"""

from typing import Any

import numpy as np
import torch

from envserver_client import table as t
from envserver_client.adapters.torch.trees import new_staging, whole_lines
from envserver_client.frames.stacks import copy_results
from envserver_client.pool.results import AT_GAME_END, FLAGS, NUMBERS, Infos, Step
from envserver_client.table import Ints

_TRUE = t.FIELDS
_KEYS = *NUMBERS, *FLAGS, *(f"_{key}" for key in (*NUMBERS, *FLAGS))
# Every result has these rows.
_USUAL_NUMBERS = t.REWARD, *NUMBERS.values()
_USUAL_FLAGS = t.TERMINATED, t.TRUNCATED, *FLAGS.values(), *[_TRUE] * (len(_KEYS) // 2)
# The rest follow them.
_NUMBERS = np.array([*_USUAL_NUMBERS, *AT_GAME_END.values()])
_IDS, _PADDED, _REPEATS, _NUMBER_ROWS = range(len(_NUMBERS), len(_NUMBERS) + 4)
_FLAGS = np.array([*_USUAL_FLAGS, *[t.GAME_ENDED] * len(AT_GAME_END), _TRUE])
_WORD = 8


class Frames(np.ndarray[Any, np.dtype[np.uint8]]):
    """The start of a block, as the `out` of the envs' threads."""

    block: torch.Tensor
    out: torch.Tensor | None
    """The caller's, for the stacks on the device."""


class Layout:
    """Of the blocks for so many envs."""

    def __init__(self, count: int, frame_bytes: int) -> None:
        self.count, self._frame_bytes = count, frame_bytes
        self._start = whole_lines(count * frame_bytes)
        self._flags_start = _NUMBER_ROWS * count * _WORD
        self.size = self._start + whole_lines(self._flags_start + len(_FLAGS) * count)
        self._table = np.empty((t.FIELDS, count), np.int64)
        self._as_flags, self._rewards = np.empty((_TRUE + 1, count), bool), np.empty(count)

    # On the host

    def new(self, device: torch.device, out: torch.Tensor | None) -> Frames:
        block = new_staging(self.size, device)
        frames = Frames((self.count, self._frame_bytes), np.uint8, block.numpy())
        frames.block, frames.out = block, out
        return frames

    def fill(self, frames: Frames, table: Ints, ids: Ints | None) -> tuple[int, int]:
        """Write all but the frames. Returns what `copy_results` does, and how many are padded."""
        count, host, own = self.count, frames.base, self._table
        numbers: Any = np.ndarray((_NUMBER_ROWS, count), np.int64, host, self._start)
        flags: Any = np.ndarray((len(_FLAGS), count), bool, host, self._start + self._flags_start)
        seen = copy_results(table, ids, own, self._as_flags, self._rewards)
        own.take(_NUMBERS, 0, numbers[:_IDS], "clip")
        self._as_flags.take(_FLAGS, 0, flags, "clip")
        if seen & 1 << t.GAME_ENDED:
            numbers[len(_USUAL_NUMBERS) : _IDS] *= self._as_flags[t.GAME_ENDED]
        if ids is not None:
            numbers[_IDS] = ids
        if not seen & 1 << t.PADDING:
            return seen, 0
        (places,) = own[t.PADDING].nonzero()
        numbers[_PADDED, : len(places)] = places if ids is None else ids[places]
        numbers[_REPEATS, : len(places)] = own[t.PADDING, places] == t.PAD_REPEAT
        return seen, len(places)

    # On the device. `blocks` is one, or has one in each row. `rest` is a copy of a `rest_of`.

    def frames_of(self, blocks: torch.Tensor) -> torch.Tensor:
        frames = blocks[..., : self.count * self._frame_bytes]
        return frames.view(*blocks.shape[:-1], self.count, self._frame_bytes)

    def rest_of(self, blocks: torch.Tensor) -> torch.Tensor:
        return blocks[..., self._start :].view(torch.int64)

    def ids(self, rest: torch.Tensor) -> torch.Tensor:
        return self._row(rest, _IDS, self.count)

    def padded(self, rest: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The envs, and for each 1 if its older frames repeat the newest, or 0 for zeros."""
        return self._row(rest, _PADDED, count), self._row(rest, _REPEATS, count)

    def _row(self, rest: torch.Tensor, row: int, count: int) -> torch.Tensor:
        return rest[row * self.count : row * self.count + count]

    def step(self, obs: Any, rest: torch.Tensor, named: bool, games_ended: int) -> Step:
        """What `Results.step` gives for an Atari pool with no other infos. All are views."""
        count, usual = self.count, not (named or games_ended)
        shape = len(_USUAL_NUMBERS) if usual else _PADDED, count
        rewards, *numbers = rest.as_strided(shape, (count, 1)).unbind()
        shape = len(_USUAL_FLAGS) if usual else len(_FLAGS), count
        rows = rest.view(torch.bool).as_strided(shape, (count, 1), self._flags_start)
        terminated, truncated, *flags = rows.unbind()
        infos: Infos = dict(zip(_KEYS, numbers[: len(NUMBERS)] + flags))  # noqa: B905
        if games_ended:
            ends = numbers[len(NUMBERS) : -1], flags[len(_USUAL_FLAGS) - 2 : -1]
            for name, values, mask in zip(AT_GAME_END, *ends, strict=True):
                infos[name], infos["_" + name] = values, mask
        if named:
            infos["env_id"], infos["_env_id"] = numbers[-1], flags[-1]
        step: Any = obs, rewards.view(torch.float64), terminated, truncated, infos
        return step  # type: ignore[no-any-return]
