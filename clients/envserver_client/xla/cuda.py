"""Takes a call's buffers between a GPU and pinned memory, through NVIDIA's driver."""

import ctypes
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_size_t, c_uint, c_void_p
from functools import cache, cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver_client.errors import EnvServerError

LIBRARY = "libcuda.so.1"
_COPY = c_void_p, c_void_p, c_size_t, c_void_p
_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "cuStreamGetCtx": (c_void_p, c_void_p),
    "cuCtxPushCurrent_v2": (c_void_p,),
    "cuCtxPopCurrent_v2": (c_void_p,),
    "cuMemHostAlloc": (c_void_p, c_size_t, c_uint),
    "cuMemFreeHost": (c_void_p,),
    "cuMemcpyDtoHAsync_v2": _COPY,
    "cuMemcpyHtoDAsync_v2": _COPY,
    "cuStreamSynchronize": (c_void_p,),
}
_FOR_EVERY_CONTEXT = 1
_CACHE_LINE = 64


def is_device_memory(stream: int) -> bool:
    """XLA's work on a GPU is never on the default stream, which is 0."""
    return stream != 0


@cache
def _driver() -> Any:
    driver = ctypes.CDLL(LIBRARY)

    def check(status: Any, function: Any, _: Any) -> Any:
        if status:
            driver.cuGetErrorName(status, byref(name := c_char_p()))
            cause = (name.value or b"an unknown error").decode()
            raise EnvServerError(f"CUDA's {function.__name__} has failed with {cause}.")

    for name, types in _ARGUMENTS.items():
        function = getattr(driver, name)
        function.argtypes, function.errcheck = types, check
    return driver


@contextmanager
def _within(context: c_void_p) -> Iterator[Any]:
    (driver := _driver()).cuCtxPushCurrent_v2(context)
    try:
        yield driver
    finally:
        driver.cuCtxPopCurrent_v2(byref(c_void_p()))


def _free(context: c_void_p, address: c_void_p) -> None:
    with _within(context) as driver:
        driver.cuMemFreeHost(address)


class Staging:
    """Pinned memory for one call's arguments and results. It is taken when it is first needed."""

    def __init__(self, arguments: Sequence[Any], results: Sequence[Any]) -> None:
        self._shapes, self._split = [*arguments, *results], len(arguments)
        self._context, self._stream = c_void_p(), 0
        self._lock = threading.Lock()

    @cached_property
    def _arrays(self) -> list[tuple[NDArray[Any], int]]:
        """Each with its address."""
        sizes = [each.size * each.dtype.itemsize for each in self._shapes]
        *starts, end = accumulate((size + -size % _CACHE_LINE for size in sizes), initial=0)
        _driver().cuMemHostAlloc(byref(address := c_void_p()), end, _FOR_EVERY_CONTEXT)
        memory = (ctypes.c_char * end).from_address(address.value or 0)
        weakref.finalize(memory, _free, c_void_p(self._context.value), address).atexit = False
        arrays: list[NDArray[Any]] = [
            np.ndarray(each.shape, each.dtype, memoryview(memory), start)
            for each, start in zip(self._shapes, starts, strict=True)
        ]
        return [(array, array.ctypes.data) for array in arrays]

    def run(
        self,
        run: Callable[..., None],
        stream: int,
        arguments: Sequence[int],
        results: Sequence[int],
    ) -> None:
        """The copies of the results are left on the stream. The next call waits for them."""
        with self._lock:
            _driver().cuStreamGetCtx(stream, byref(self._context))
            with _within(self._context) as driver:
                if self._stream not in (0, stream):
                    driver.cuStreamSynchronize(self._stream)
                self._stream = stream
                given, made = self._arrays[: self._split], self._arrays[self._split :]
                for (array, host), device in zip(given, arguments, strict=True):
                    driver.cuMemcpyDtoHAsync_v2(host, device, array.nbytes, stream)
                driver.cuStreamSynchronize(stream)
                run([array for array, _ in given], [array for array, _ in made])
                for (array, host), device in zip(made, results, strict=True):
                    driver.cuMemcpyHtoDAsync_v2(device, host, array.nbytes, stream)
