"""The sink for a device, which keeps the frame stacks, so that a frame crosses only once."""

from functools import lru_cache, partial
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from envserver_client import table as t
from envserver_client.adapters.torch.block import Frames, Layout
from envserver_client.adapters.torch.stacks import DeviceStacks
from envserver_client.adapters.torch.trees import holds, torch_dtype, upload
from envserver_client.errors import ArgumentError, ArgumentTypeError
from envserver_client.options.settings import SAME_STEP
from envserver_client.pool.results import EPISODE_ENDED, Infos, Step
from envserver_client.table import Flags, Ints
from envserver_client.vector_env import RemoteVectorEnv

_KEPT_LAYOUTS = 16


class DeviceSink:
    """Its observations are tensors. So is the rest of a result, if the block has all of that."""

    borrows = False

    @staticmethod
    def suits(envs: RemoteVectorEnv, device: torch.device) -> bool:
        cache = envs._pool.observations
        return cache.has_frames and holds(device, cache.dtype)

    def __init__(self, envs: RemoteVectorEnv, device: torch.device, bare: bool) -> None:
        """Unless the pool is `bare`, a wrapper reads the results on the host."""
        spec, self._cache = envs._pool.spec, envs._pool.observations
        self.host, self._device, self._stacked = envs._operations.results, device, spec.is_atari
        self.out: torch.Tensor | None = None
        """The present call's."""
        self._same_step = spec.settings["autoreset_mode"] == SAME_STEP
        more_infos = any(map(spec.settings.get, ("ram_labels", "info_ram", "info_rgb")))
        self._block_has_all = (
            bare and spec.is_atari and not more_infos and holds(device, np.dtype(float))
        )
        self._layout = lru_cache(_KEPT_LAYOUTS)(partial(Layout, frame_bytes=spec.frame_bytes))
        self._whole, self._dtype = self._layout(envs.num_envs), torch_dtype(self._cache.dtype)
        shape = self._cache.shape if self._stacked else (1, *self._cache.shape)
        self._stacks = DeviceStacks(self._whole, shape, self._dtype, device)
        self._stale = np.ones(envs.num_envs, bool)
        """The envs whose latest stack is not on the device."""
        self._any_stale = True

    def check_out(self, out: torch.Tensor, count: int) -> None:
        if out.dtype != self._dtype:
            raise ArgumentTypeError(f"out must have the dtype {self._dtype}, not {out.dtype}.")
        if out.shape != (shape := (count, *self._cache.shape)):
            raise ArgumentError(f"out must have the shape {shape}, not {tuple(out.shape)}.")
        if out.requires_grad or (0 in out.stride() and count and not out.is_contiguous()):
            raise ArgumentError("out cannot be written: it requires a gradient, or is expanded.")
        if out.is_inference() and not torch.is_inference_mode_enabled():
            raise ArgumentError("out was made in inference mode, and can be written only there.")
        self.out = out

    def new_stacks(self, count: int) -> Frames:
        return self._layout(count).new(self._device, self.out)

    def new_whole(self) -> Frames:
        return self._whole.new(self._device, self.out)

    def forget(self, ids: Ints | None) -> None:
        self._begin()
        self._stale[t.select(ids)] = self._any_stale = True
        self.host.follower = self

    def _begin(self) -> None:
        """Until the caller takes the follower's place again, an interrupt leaves all stale."""
        if self.host.follower is not self:
            self._stale[:] = self._any_stale = True
        self.host.follower = None
        self._stacks.follow_stream()

    def observe(self, ids: Ints | None, mask: Flags | None = None) -> tuple[Any, Infos]:
        if not self._stacked or (ids is not None and not len(ids)):
            return self.host.observe(ids, mask)
        self._begin()
        self._send_stale(ids)
        seen = self._read(upload(ids, self._device), None), self.host.infos(ids, mask)
        self.host.follower = self
        return seen

    def step(self, ids: Ints | None, stacks: NDArray[Any]) -> Step:
        frames, kept = cast(Frames, stacks), self._stacks
        out = frames.out if self.out is None else self.out
        if not len(frames):
            none, *others = self.host.step(ids, frames)
            return cast(Step, (none if out is None else out, *others))
        self._begin()
        layout = self._whole if ids is None else self._layout(len(ids))
        seen, padded = layout.fill(frames, self._cache.table, ids)
        rest = kept.push_all(frames.block) if ids is None else kept.push_some(frames.block, layout)
        restarted = self._same_step and seen & EPISODE_ENDED
        if self._stacked and padded:
            kept.pad(*layout.padded(rest, padded))
        if self._stacked and (self._any_stale or restarted):
            self._send_unpadded(ids)
        obs = self._read(None if ids is None else layout.ids(rest), out)
        if self._block_has_all and not restarted:
            step = layout.step(obs, rest, ids is not None, seen & 1 << t.GAME_ENDED)
        else:
            step = obs, *self.host.step(ids, frames)[1:]
        self.host.follower = self
        return step

    def _send_unpadded(self, ids: Ints | None) -> None:
        """A padded stack needs nothing but its newest frame. A restarted one has two new ones."""
        envs = t.select(ids)
        stale = self._stale[envs] | self.host.restarted()[envs]
        self._stale[envs] = stale & (self._cache.table[t.PADDING, envs] == t.PAD_NONE)
        self._send_stale(ids)

    def _send_stale(self, ids: Ints | None) -> None:
        envs = np.flatnonzero(self._stale) if ids is None else ids[self._stale[ids]]
        if len(envs):
            self._stacks.write(*upload((envs, self._cache.stacks.read(envs)), self._device))
            self._stale[envs] = False
        self._any_stale = bool(self._stale.any())

    def _read(self, ids: torch.Tensor | None, out: torch.Tensor | None) -> Any:
        if self._stacked:
            return self._stacks.read(ids, out)
        stacks = self._stacks.read(ids, None if out is None else out[:, None])
        return stacks[:, 0] if out is None else out
