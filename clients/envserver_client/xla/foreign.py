"""A JAX primitive that calls Python through XLA's foreign function interface.

Unlike `io_callback`, it hands Python the program's own buffers, and makes no JAX arrays.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import count
from typing import Any

import jax
import numpy as np
from jax.experimental import io_callback
from numpy.typing import NDArray

from envserver_client.xla import cuda

try:
    from envserver_client.frames import _stream
except ImportError:
    IS_AVAILABLE = False
else:
    IS_AVAILABLE = jax.__version_info__ >= (0, 10)  # the oldest that has been tried

Shapes = Sequence[jax.ShapeDtypeStruct]
Run = Callable[[Sequence[Any], Sequence[Any]], None]
"""It is given arrays of the arguments, and arrays for the results. Neither outlive the call."""

_TARGETS = {"cpu": "envserver_on_host", "cuda": "envserver_on_gpu"}
_KEPT_VIEWS = 8
_numbers = count()
_calls: "weakref.WeakValueDictionary[int, Call]" = weakref.WeakValueDictionary()


class Call:
    """A function with arguments and results of fixed shapes. Its programs keep it alive."""

    def __init__(self, run: Run, arguments: Shapes, results: Shapes, ordered: bool) -> None:
        self.run, self.results, self.ordered = run, results, ordered
        self.number = next(_numbers)
        self.bind: Callable[..., list[Any]] = partial(_primitive().bind, call=self)
        self.compiled = jax.jit(self.bind)
        # In a loop, XLA gives the same addresses every time.
        self._arguments = lru_cache(_KEPT_VIEWS)(partial(_views, arguments))
        self._results = lru_cache(_KEPT_VIEWS)(partial(_views, results))
        self._staging = cuda.Staging(arguments, results)
        _calls[self.number] = self

    def __call__(self, stream: int, arguments: tuple[int, ...], results: tuple[int, ...]) -> None:
        if cuda.is_device_memory(stream):
            self._staging.run(self.run, stream, arguments, results)
        else:
            self.run(self._arguments(arguments), self._results(results))


def on_copies(run: Run, shapes: Shapes, *arguments: Any) -> list[NDArray[Any]]:
    """For `io_callback`, which serves where the handlers cannot."""
    results = [np.empty(each.shape, each.dtype) for each in shapes]
    run(arguments, results)
    return results


def _views(shapes: Shapes, addresses: tuple[int, ...]) -> list[NDArray[Any]]:
    def view(like: jax.ShapeDtypeStruct, address: int) -> NDArray[Any]:
        memory = (ctypes.c_char * (like.size * like.dtype.itemsize)).from_address(address)
        return np.ndarray(like.shape, like.dtype, memory if like.size else None)

    return list(map(view, shapes, addresses))


def _dispatch(number: int, *arguments: Any) -> bytes | None:
    try:
        _calls[number](*arguments)
    except Exception as error:
        return ascii(error).encode() if not str(error) else str(error).encode(errors="replace")
    return None


@cache
def _effect(ordered: bool) -> Any:
    """`io_callback`'s own. JAX keeps what has it, and threads a token through the ordered one."""
    (effect,) = jax.make_jaxpr(lambda: io_callback(print, None, ordered=ordered))().effects
    return effect


def _abstract(*_: Any, call: Call) -> tuple[list[Any], set[Any]]:
    results = [jax.core.ShapedArray(each.shape, each.dtype) for each in call.results]
    return results, {_effect(call.ordered)}


def _run_at_once(*arguments: Any, call: Call) -> Any:
    with jax.disable_jit(False):
        return call.compiled(*arguments)


def _lower(target: str | None, context: Any, *operands: Any, call: Call) -> Any:
    from jax.interpreters import mlir

    module = context.module_context
    # In a program for several devices, each of them would call a handler.
    if target is None or getattr(module.axis_context, "num_devices", None) != 1:
        callback = partial(on_copies, call.run, call.results)
        function = partial(io_callback, callback, call.results, ordered=call.ordered)
        return mlir.lower_fun(function)(context, *operands)
    module.add_host_callback(call)
    build = jax.ffi.build_ffi_lowering_function(target, has_side_effect=True)
    if not call.ordered:
        return build(context, *operands, number=np.int64(call.number)).results
    effect, tokens = _effect(True), context.tokens_in
    (kind,) = jax.make_jaxpr(jax.lax.create_token)().out_avals
    wider = context.replace(
        avals_in=[kind, *context.avals_in], avals_out=[kind, *context.avals_out]
    )
    token, *results = build(
        wider, tokens.get(effect), *operands, number=np.int64(call.number)
    ).results
    context.set_tokens_out(tokens.update_tokens(mlir.TokenSet({effect: token})))
    return results


@cache
def _primitive() -> Any:
    from jax.extend.core import Primitive
    from jax.interpreters import mlir

    primitive = Primitive("envserver_call")
    primitive.multiple_results = True
    primitive.def_impl(_run_at_once)
    primitive.def_effectful_abstract_eval(_abstract)
    mlir.register_lowering(primitive, partial(_lower, None), cacheable=False)
    on_host, on_gpu = _stream.xla_handlers(_dispatch)
    jax.ffi.register_ffi_target(_TARGETS["cpu"], on_host, platform="cpu")
    jax.ffi.register_ffi_target(_TARGETS["cuda"], on_gpu, platform="CUDA")
    for platform, target in _TARGETS.items():
        mlir.register_lowering(primitive, partial(_lower, target), platform, cacheable=False)
    return primitive
