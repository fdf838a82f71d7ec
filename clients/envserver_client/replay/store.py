"""The observations of a replay memory. Each is known by its env, and by its end on that tape."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from math import prod
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from envserver_client.errors import ArgumentError, ArgumentTypeError
from envserver_client.frames import tape
from envserver_client.frames.deltas import Bytes
from envserver_client.pool.arrays import Recycler
from envserver_client.system.machine import usable_cores
from envserver_client.table import Ints

try:
    from envserver_client.frames import _stream
except ImportError:
    push_stacks, read_stacks = tape.push_stacks, tape.read_stacks
else:
    push_stacks, read_stacks = _stream.push_stacks, _stream.read_stacks

_MOST_LAYERS = 255
_MOST_THREADS = 8
_ROWS_A_PART = 16
_ENTRY_BYTES = 32 + 16 + sys.getsizeof(b"")  # a chunk's key, its header, and what malloc adds


def as_array(value: Any) -> NDArray[Any]:
    """A tensor may be on any device."""
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


class Store:
    def __init__(self, num_envs: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        # A wrong guess at the stack's axis costs only memory.
        self._channels_last = len(shape) == 3 and shape[2] < min(*shape[:2], _MOST_LAYERS)
        stacked = len(shape) > 1 and shape[0] <= _MOST_LAYERS and shape[0] < prod(shape[1:])
        stacked &= len(shape) > 2 or shape[:1] <= (64,)  # or it is one gray picture
        self._depth = shape[2] if self._channels_last else shape[0] if stacked else 1
        self._size = prod(shape) * self.dtype.itemsize // self._depth
        self.latest = np.zeros((num_envs, self._depth, self._size), np.uint8)
        self.open_chunks = np.zeros((num_envs, tape.CHUNK * (self._size + 1)), np.uint8)
        self.heads = np.zeros((num_envs, 2), np.int64)
        self.chunks: dict[int, bytes] = {}
        self.first_chunks = np.zeros(num_envs, np.int64)
        """Each env's oldest that may still be kept."""
        self._prepare()

    def _prepare(self) -> None:
        self._tapes = (
            self.latest,
            self.open_chunks,
            self.heads,
            self.chunks,
            self._depth,
            self._size,
        )
        self._compressor = zstandard.ZstdCompressor()
        self._recycler = Recycler(self._depth * self._size)

    def __getstate__(self) -> dict[str, Any]:
        made = "_tapes", "_compressor", "_recycler"
        return {name: value for name, value in vars(self).items() if name not in made}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare()

    @property
    def nbytes(self) -> int:
        chunks = sum(map(len, self.chunks.values())) + _ENTRY_BYTES * len(self.chunks)
        return (
            chunks + sys.getsizeof(self.chunks) + self.latest.nbytes + int(self.heads[:, 1].sum())
        )

    def checked(self, name: str, given: Any, count: int) -> NDArray[Any]:
        stacks = given if type(given) is np.ndarray else as_array(given)
        if stacks.shape != (count, *self.shape):
            raise ArgumentError(
                f"{name} must have the shape {(count, *self.shape)}, not {stacks.shape}."
            )
        if stacks.dtype != self.dtype:
            with np.errstate(invalid="ignore"):
                exact = stacks.astype(self.dtype) if stacks.dtype.kind in "biuf" else None
            if exact is None or not (self.dtype.kind == "f" or (exact == stacks).all()):
                raise ArgumentTypeError(
                    f"{name} must be {self.dtype}, as the envs give it, and is {stacks.dtype}."
                )
            return exact
        return stacks

    def push(self, ids: Ints, *batches: NDArray[Any]) -> tuple[Ints, Bytes]:
        """For each `checked` batch: its stacks' ends, and how many of their frames were new.

        Two batches at once are faster, since each env's tape is then still in the cache.
        """
        if self._channels_last:
            batches = tuple(stacks.transpose(0, 3, 1, 2) for stacks in batches)
        ends, shifts = (
            np.empty(shape := (len(batches), len(ids)), np.int64),
            np.empty(shape, np.uint8),
        )
        for key in push_stacks(
            *self._tapes, ids, ends, shifts, *map(np.ascontiguousarray, batches)
        ):
            chunk = self.chunks[key]
            if len(packed := self._compressor.compress(chunk)) < len(chunk):
                self.chunks[key] = bytes(memoryview(packed))  # it has the room of the worst case
        return ends, shifts

    def forget_before(self, ids: Ints, ends: Ints) -> None:
        """No stack that ends before these will be read again."""
        kept, count = (ends - self._depth) // tape.CHUNK, len(self.heads)
        for env, first, end in zip(
            *(a.tolist() for a in (ids, self.first_chunks[ids], kept)), strict=True
        ):
            for number in range(first, end):
                self.chunks.pop(number * count + env, None)
            self.first_chunks[env] = max(first, end)

    def check_out(self, out: Any, count: int) -> list[NDArray[Any]]:
        if not isinstance(out, tuple | list) or len(out) != 2:
            raise ArgumentTypeError("out must be a pair of arrays, for obs and for next_obs.")
        arrays = []
        for given in out:
            on_cpu = hasattr(given, "detach") and given.device.type == "cpu"
            arrays.append(array := given.detach().numpy() if on_cpu else given)
            if not isinstance(array, np.ndarray) or array.dtype != self.dtype:
                raise ArgumentTypeError(f"out must hold arrays or CPU tensors of {self.dtype}.")
            if array.shape != (count, *self.shape):
                raise ArgumentError(
                    f"out must have the shape {(count, *self.shape)}, not {array.shape}."
                )
            if not (array.flags.c_contiguous and array.flags.writeable):
                raise ArgumentError("out must be C-contiguous and writable.")
        if np.may_share_memory(*arrays):
            raise ArgumentError("The two arrays of out overlap.")
        return arrays

    def read(self, ids: Ints, ends: Ints, next_ends: Ints, out: Any = None) -> list[NDArray[Any]]:
        """Two stacks from each of these tapes."""
        if out is None:
            out = self._new_pair(len(ids), self.shape)
        if not self._channels_last:
            self._read(ids, ends, next_ends, *out)
            return list(out)
        planes = self._new_pair(len(ids), (self._depth, *self.shape[:2]))
        self._read(ids, ends, next_ends, *planes)
        for source, target in zip(planes, out, strict=True):
            np.stack(list(source.swapaxes(0, 1)), -1, out=target)
        return list(out)

    def _new_pair(self, count: int, shape: tuple[int, ...]) -> list[NDArray[Any]]:
        both = self._recycler.empty((2 * count, *shape), self.dtype)
        return [both[:count], both[count:]]

    def _read(self, *columns: NDArray[Any]) -> None:
        count = len(columns[0])
        threads = max(1, min(_cores(os.getpid()), _MOST_THREADS, count // _ROWS_A_PART))

        parts = iter(range(0, count, _ROWS_A_PART))  # a thread on a busy core takes fewer

        def read() -> None:
            for start in parts:
                ids, ends, next_ends, stacks, next_stacks = (
                    column[start : start + _ROWS_A_PART] for column in columns
                )
                read_stacks(*self._tapes, _zstd(), ids, ends, next_ends, stacks, next_stacks)

        others = [_helpers(os.getpid()).submit(read) for _ in range(1, threads)]
        try:
            read()
        finally:
            wait(others)
        for each in others:
            each.result()


@cache
def _cores(pid: int) -> int:
    return usable_cores()


@cache
def _helpers(pid: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(_MOST_THREADS - 1, "envserver-replay")


@cache
def _zstd() -> tuple[int, ...]:
    """C calls the library itself, so that it can decode without the GIL."""
    from zstandard._cffi import ffi, lib

    names = "ZSTD_createDCtx", "ZSTD_decompressDCtx", "ZSTD_freeDCtx"
    return tuple(int(ffi.cast("intptr_t", ffi.addressof(lib, name))) for name in names)
