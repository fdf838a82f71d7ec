"""A vector wrapper that takes and returns PyTorch's tensors."""

from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium.vector
import torch

from envserver_client.adapters.envpool.flavours import GymnasiumEnvPool
from envserver_client.adapters.torch.sink import DeviceSink
from envserver_client.adapters.torch.trees import as_arrays, share, upload
from envserver_client.errors import ArgumentError, ArgumentTypeError
from envserver_client.pool.guard import guarded
from envserver_client.vector_env import RemoteVectorEnv

__all__ = ["TorchVectorEnv"]

if TYPE_CHECKING:
    _Wrapper = gymnasium.vector.VectorWrapper[Any, Any, Any]
else:
    _Wrapper = getattr(gymnasium.vector, "VectorWrapper", None) or gymnasium.vector.VectorEnvWrapper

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
        self._sink: DeviceSink | None = None
        self._shares_memory = True
        if self.device.type != "cpu":
            self._use_device()

    def _use_device(self) -> None:
        self._shares_memory = False
        if (pool := _pool_of_observations(self.env)) and DeviceSink.suits(pool, self.device):
            bare = type(self.env) is RemoteVectorEnv
            self._sink, self._steps = DeviceSink(pool, self.device, bare), pool._operations.steps

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        return self._call("reset", args, kwargs, None)

    def step(self, actions: Any, *args: Any, out: torch.Tensor | None = None, **kwargs: Any) -> Any:
        return self._call("step", (actions, *args), kwargs, out)

    def send(
        self, actions: Any, *args: Any, out: torch.Tensor | None = None, **kwargs: Any
    ) -> None:
        self._call("send", (actions, *args), kwargs, out)

    def recv(self, *, out: torch.Tensor | None = None) -> Any:
        return self._call("recv", (), {}, out)

    def async_reset(self, **kwargs: Any) -> None:
        self._call("async_reset", (), kwargs, None)

    def _call(self, name: str, args: Any, kwargs: Any, out: torch.Tensor | None) -> Any:
        """Straight on a pool or an adapter, the conversion is part of its call."""
        method, args, kwargs = (
            getattr(self.env, name),
            as_arrays(args),
            kwargs and as_arrays(kwargs),
        )
        if out is not None:
            kwargs["out"] = self._given(out)
        if not (hasattr(method, "__wrapped__") and "_guard" in vars(self.env)):
            return self._convert(method, args, kwargs, out)
        self._guard = vars(self.env)["_guard"]
        return self._convert_guarded(partial(method.__wrapped__, self.env), args, kwargs, out)

    def _given(self, out: object) -> Any:
        if not isinstance(out, torch.Tensor):
            raise ArgumentTypeError(f"out must be a tensor, not {type(out).__name__}.")
        if out.device != self.device:
            raise ArgumentError(f"out must be on {self.device}, not on {out.device}.")
        if self._shares_memory:
            return out.detach().numpy()
        if not self._sink:
            raise ArgumentError(
                "On a device, out is for observations that are arrays which the device can hold, "
                "and that no wrapper changes."
            )
        return out

    @guarded
    def _convert_guarded(self, *arguments: Any) -> Any:
        return self._convert(*arguments)

    def _convert(self, method: Any, args: Any, kwargs: Any, out: torch.Tensor | None) -> Any:
        if self._shares_memory:
            result = share(method(*args, **kwargs))
            return result if out is None or result is None else (out, *result[1:])
        if not (sink := self._sink):
            return upload(method(*args, **kwargs), self.device)
        try:
            self._steps.sink = sink
            result = method(*args, **kwargs)
        finally:
            self._steps.sink, sink.out = sink.host, None
        if result is None or type(result[1]) is torch.Tensor:
            return result
        return upload(result, self.device)

    def __enter__(self) -> "TorchVectorEnv":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()  # type: ignore[no-untyped-call, unused-ignore]


def _pool_of_observations(envs: Any) -> RemoteVectorEnv | None:
    """The pool whose observations these envs return unchanged, if there is one."""
    while type(envs).__name__ in _LEAVE_OBSERVATIONS_ALONE and type(envs).__module__.startswith(
        "gymnasium."
    ):
        envs = envs.env
    pool = envs.pool if type(envs) is GymnasiumEnvPool else envs
    return pool if isinstance(pool, RemoteVectorEnv) else None
