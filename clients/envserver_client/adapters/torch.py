"""A vector wrapper that takes and returns PyTorch's tensors."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium.vector
import numpy as np
import torch
from numpy.typing import NDArray

from envserver_client.adapters.envpool.flavours import GymnasiumEnvPool
from envserver_client.errors import ArgumentError, ArgumentTypeError
from envserver_client.pool.guard import guarded
from envserver_client.vector_env import RemoteVectorEnv

__all__ = ["TorchVectorEnv"]

if TYPE_CHECKING:
    _Wrapper = gymnasium.vector.VectorWrapper[Any, Any, Any]
else:
    _Wrapper = getattr(gymnasium.vector, "VectorWrapper", None) or gymnasium.vector.VectorEnvWrapper

_ALIGNMENT = 16
_LEAVE_OBSERVATIONS_ALONE = {
    "RecordEpisodeStatistics",
    "ClipReward",
    "TransformReward",
    "NormalizeReward",
}


class TorchVectorEnv(_Wrapper):
    """Every array of a result, in the infos too, becomes a tensor on `device`."""

    def __init__(self, envs: Any, device: Any = "cpu") -> None:
        if not isinstance(envs, gymnasium.vector.VectorEnv):
            raise ArgumentTypeError(f"TorchVectorEnv wraps a vector env, not {envs!r}.")
        super().__init__(envs)
        try:
            self.device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            raise ArgumentError(f"PyTorch cannot use the device {device!r}: {error}") from None
        self._transfer = None if self.device.type == "cpu" else Transfer(envs, self.device)

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        return self._tensors(self.env.reset(*_arrays(args), **_arrays(kwargs)), stepped=False)

    def step(self, actions: Any, *args: Any, out: torch.Tensor | None = None, **kwargs: Any) -> Any:
        return self._take("step", (actions, *args), kwargs, out)

    def send(self, actions: Any, *args: Any, **kwargs: Any) -> None:
        self._member("send")(*_arrays((actions, *args)), **_arrays(kwargs))

    def recv(self, *, out: torch.Tensor | None = None) -> Any:
        return self._take("recv", (), {}, out)

    def async_reset(self, **kwargs: Any) -> None:
        self._member("async_reset")(**_arrays(kwargs))

    def _member(self, name: str) -> Any:
        return getattr(self.env, name)

    def _take(self, name: str, args: Any, kwargs: Any, out: torch.Tensor | None) -> Any:
        """Straight on a pool or an adapter, the conversion is part of its call."""
        method = self._member(name)
        if not (hasattr(method, "__wrapped__") and "_guard" in vars(self.env)):
            return self._convert(method, args, kwargs, out)
        self._guard = vars(self.env)["_guard"]
        return self._convert_guarded(partial(method.__wrapped__, self.env), args, kwargs, out)

    @guarded
    def _convert_guarded(self, *arguments: Any) -> Any:
        return self._convert(*arguments)

    def _convert(self, method: Any, args: Any, kwargs: Any, out: torch.Tensor | None) -> Any:
        if out is None:
            return self._tensors(method(*_arrays(args), **_arrays(kwargs)), stepped=True)
        if self._transfer or not isinstance(out, torch.Tensor) or out.device != self.device:
            raise ArgumentError("out is for a tensor on the CPU, with device='cpu'.")
        result = method(*_arrays(args), **_arrays(kwargs), out=out.detach().numpy())
        return out, *self._tensors(result[1:], stepped=True)

    def _tensors(self, result: Any, stepped: bool) -> Any:
        if self._transfer:
            return self._transfer.result(result, stepped)
        return _replace(result, map(torch.from_numpy, _leaves(result)))

    def __enter__(self) -> "TorchVectorEnv":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()  # type: ignore[no-untyped-call, unused-ignore]


class Transfer:
    """Moves results to a device that keeps the frame stacks, so that a frame crosses only once."""

    def __init__(self, envs: Any, device: torch.device) -> None:
        self._device, self._pool = device, _pool_of_stacks(envs)
        self._stacks: torch.Tensor | None = None
        self._known = np.zeros(envs.num_envs, bool)
        """The envs whose latest stack is in `_stacks`."""
        self._results_seen = 0

    def result(self, result: Any, stepped: bool) -> Any:
        if self._pool is None:
            return _replace(result, iter(self.upload(list(_leaves(result)))))
        stacks, rest, results = result[0], result[1:], self._pool._operations.results
        ids = np.asarray(result[-1].get("env_id", np.arange(len(stacks))), np.int64)
        if results.count != self._results_seen + 1:  # someone has used the pool itself
            self._known[:] = False
        pushed = results.pushed(ids) & self._known[ids] & stepped
        new = stacks.shape[1] // self._pool.settings["frame_stack"]  # EnvPool's colour has three
        newest = stacks[:, -new:] if pushed.all() else stacks[pushed, -new:]
        parts = [ids, ids[pushed], newest, ids[~pushed], stacks[~pushed], *_leaves(rest)]
        envs, pushed_envs, frames, other_envs, wholes, *others = self.upload(parts)
        if self._stacks is None:
            self._stacks = wholes.new_zeros((len(self._known), *stacks.shape[1:]))
        self._stacks[pushed_envs] = torch.cat([self._stacks[pushed_envs, new:], frames], dim=1)
        self._stacks[other_envs] = wholes
        self._known[ids], self._results_seen = True, results.count
        return self._stacks[envs], *_replace(rest, iter(others))

    def upload(self, arrays: list[NDArray[Any]]) -> list[torch.Tensor]:
        """In one copy that does not block. PyTorch keeps its pinned source until it is done."""
        if self._device.type == "mps":  # which has no float64
            arrays = [a.astype(np.float32) if a.dtype == np.float64 else a for a in arrays]
        ends = np.cumsum([-(-a.nbytes // _ALIGNMENT) * _ALIGNMENT for a in arrays]).tolist()
        starts = [0, *ends[:-1]]
        staged = torch.empty(ends[-1], dtype=torch.uint8, pin_memory=self._device.type == "cuda")
        host = staged.numpy()
        views = [
            host[start : start + a.nbytes].view(a.dtype).reshape(a.shape)
            for start, a in zip(starts, arrays, strict=True)
        ]
        for view, array in zip(views, arrays, strict=True):
            view[...] = array
        moved = staged.to(self._device, non_blocking=True)
        return [
            moved[start : start + v.nbytes].view(torch.from_numpy(v).dtype).reshape(v.shape)
            for start, v in zip(starts, views, strict=True)
        ]


def _pool_of_stacks(envs: Any) -> RemoteVectorEnv | None:
    """The Atari pool whose stacks these envs return unchanged, if there is one."""
    while type(envs).__name__ in _LEAVE_OBSERVATIONS_ALONE and type(envs).__module__.startswith(
        "gymnasium."
    ):
        envs = envs.env
    pool = envs.pool if type(envs) is GymnasiumEnvPool else envs
    atari = isinstance(pool, RemoteVectorEnv) and pool.settings["engine"] != "gymnasium"
    return pool if atari else None


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def _leaves(value: Any) -> Iterator[NDArray[Any]]:
    """The arrays of numbers in a result, in the order in which `_replace` meets them."""
    if _is_numeric(value):
        yield value
    elif isinstance(value, dict | tuple) or (
        isinstance(value, np.ndarray) and value.dtype == object
    ):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)


def _replace(value: Any, tensors: Iterator[torch.Tensor]) -> Any:
    if _is_numeric(value):
        return next(tensors)
    if isinstance(value, dict):
        return {name: _replace(each, tensors) for name, each in value.items()}
    if isinstance(value, tuple):
        return tuple(_replace(each, tensors) for each in value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.fromiter((_replace(each, tensors) for each in value), object, len(value))
    return value


def _arrays(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.numpy(force=True)
    if isinstance(value, dict):
        return {name: _arrays(each) for name, each in value.items()}
    return tuple(map(_arrays, value)) if isinstance(value, tuple) else value
