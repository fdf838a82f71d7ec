"""Calls from a compiled JAX program back to a pool."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
from jax.experimental import io_callback
from numpy.typing import NDArray

from envserver_client.errors import ArgumentError
from envserver_client.pool.base import Pool
from envserver_client.pool.results import Results
from envserver_client.xla import foreign
from envserver_client.xla.arguments import pack, unpack
from envserver_client.xla.barrier import HANDLE, barrier_of


def new_handle(pool: Pool) -> Any:
    """From now on, the pool's own methods wait for the calls that JAX has yet to make."""
    barrier_of(pool)()
    pool.check_open()
    return jax.numpy.asarray(HANDLE)


class _IntoProgram:
    """The sink of one call. The observations go straight into the program's own buffer."""

    borrows = True

    def __init__(self, results: Results, buffer: NDArray[Any]) -> None:
        self._results, self._buffer = results, buffer
        self.step, self.observe, self.forget = results.step, results.observe, results.forget
        self.check_out = results.check_out

    def new_stacks(self, count: int) -> NDArray[Any]:
        return self._buffer if count == len(self._buffer) else self._results.new_stacks(count)

    def new_whole(self) -> NDArray[Any]:
        return self._buffer


class HostFunction:
    """`function`, for use in a traced program, where it gives a handle and its result.

    It is given NumPy arrays. Its result must have the structure and the shapes of `example`, and is
    converted to its dtypes. Calls are never dropped, merged or reordered.
    """

    def __init__(
        self, envs: Any, function: Callable[..., Any], example: Any, observations: Any = None
    ) -> None:
        """`observations` is the part of `example` that has those of a step."""
        self._function, self._barrier = function, barrier_of(envs._pool)
        self._steps, self._results = envs._operations.steps, envs._operations.results
        self._structure: Any
        leaves, self._structure = jax.tree_util.tree_flatten((HANDLE, example))
        self._shapes = [_shape_of(leaf) for leaf in leaves]
        cache = envs._pool.observations
        fits = jax.ShapeDtypeStruct((envs.batch_size, *cache.shape), cache.dtype)
        places = (k for k, leaf in enumerate(leaves) if leaf is observations)
        self._observations = next((k for k in places if self._shapes[k] == fits), None)
        """Which of the results the pool can write itself."""
        self._calls: dict[Any, foreign.Call] = {}

    def __call__(self, *arguments: Any) -> tuple[Any, Any]:
        order = self._barrier.order
        leaves, structure = jax.tree_util.tree_flatten(
            (None if order is None else order[...], pack(arguments))
        )
        run = partial(self._run, structure)
        if foreign.IS_AVAILABLE:
            leaves = list(map(jax.numpy.asarray, leaves))
            key = structure, tuple(map(_shape_of, leaves))
            if key not in self._calls:
                self._calls[key] = foreign.Call(run, key[1], self._shapes, ordered=order is None)
            results = self._calls[key].bind(*leaves)
        else:
            callback = partial(foreign.on_copies, run, self._shapes)
            results = io_callback(callback, self._shapes, *leaves, ordered=order is None)
        if order is not None:
            order[...] = results[0]
        handle, result = self._structure.unflatten(results)
        return handle, result

    def _run(self, structure: Any, leaves: Sequence[Any], buffers: Sequence[Any]) -> None:
        if not self._barrier.run(self._fill, structure.unflatten(leaves)[1], buffers):
            for buffer in buffers:
                buffer[...] = 0

    def _fill(self, arguments: Any, buffers: Sequence[Any]) -> None:
        steps, results, place = self._steps, self._results, self._observations
        try:
            steps.sink = results if place is None else _IntoProgram(results, buffers[place])
            result = self._function(*unpack(arguments))
        finally:
            steps.sink = results
        for buffer, leaf in zip(
            buffers, self._structure.flatten_up_to((HANDLE, result)), strict=True
        ):
            if leaf is not buffer:
                if leaf.shape != buffer.shape:
                    raise ArgumentError(
                        f"A compiled call needs results of the shape {buffer.shape}, and this one "
                        f"has {leaf.shape}. Its envs must number batch_size."
                    )
                buffer[...] = leaf


def _shape_of(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, jax.dtypes.canonicalize_dtype(array.dtype))
