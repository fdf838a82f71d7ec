"""The envs' frame stacks on a device.

They are a ring of blocks, each with one frame of every env. So the copy from the host is all that a
step of the whole pool needs to bring them up to date.
"""

from typing import Any

import torch

from envserver_client.adapters.torch.block import Layout
from envserver_client.adapters.torch.trees import is_pinned_for


class DeviceStacks:
    def __init__(
        self, layout: Layout, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device
    ) -> None:
        """`layout` is for all envs, and `shape` is a stack's."""
        depth, *self._frame_shape = shape
        self._dtype, self._device, self._non_blocking = dtype, device, is_pinned_for(device)
        with torch.inference_mode(False):  # or they could be written only in that mode
            self._ring = ring = torch.zeros((depth, layout.size), dtype=torch.uint8, device=device)
            self._blocks, self._rests = ring.unbind(), layout.rest_of(ring).unbind()
            self._words = _as_words(layout.frames_of(ring))
            frames = self._shaped(self._words)
        self._oldest_first = [frames[slot + 1 :] + frames[: slot + 1] for slot in range(depth)]
        self._newest = depth - 1
        self._stream = current_stream(device)

    def follow_stream(self) -> None:
        """Before any other method, in each call."""
        if (stream := current_stream(self._device)) != self._stream:
            stream.wait_stream(self._stream)
            keep_for(self._ring, stream)
            self._stream = stream

    def push_all(self, block: torch.Tensor) -> torch.Tensor:
        """Returns a copy of what follows the frames in the block."""
        self._newest = slot = (self._newest + 1) % len(self._blocks)
        self._blocks[slot].copy_(block, self._non_blocking)
        return self._rests[slot].clone()

    def push_some(self, block: torch.Tensor, layout: Layout) -> torch.Tensor:
        block = block.to(self._device, non_blocking=self._non_blocking)
        rest = layout.rest_of(block).clone()
        ids = layout.ids(rest)
        words = self._words.index_select(1, ids).roll(-1, 0)
        words[self._newest] = layout.frames_of(block).view(words.dtype)
        self._words[:, ids] = words
        return rest

    def pad(self, ids: torch.Tensor, repeats: torch.Tensor) -> None:
        newest = self._words[self._newest].index_select(0, ids)
        self._words[:, ids] = newest * repeats[:, None].to(newest.dtype)
        self._words[self._newest, ids] = newest

    def write(self, ids: torch.Tensor, stacks: torch.Tensor) -> None:
        """`stacks` are bytes, as `(envs, depth, size)`."""
        words = stacks.view(self._words.dtype).transpose(0, 1)
        self._words[:, ids] = words.roll(self._newest + 1, 0)

    def read(self, ids: torch.Tensor | None, out: torch.Tensor | None) -> torch.Tensor:
        if ids is None:
            return torch.cat(self._oldest_first[self._newest], 1, out=out)
        frames, oldest = self._shaped(self._words.index_select(1, ids)), self._newest + 1
        return torch.cat(frames[oldest:] + frames[:oldest], 1, out=out)

    def _shaped(self, words: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Each slot's frames, as stacks of one."""
        return words.view(self._dtype).view(*words.shape[:2], 1, *self._frame_shape).unbind()


def _as_words(frames: torch.Tensor) -> torch.Tensor:
    """Indexing moves an element at a time, whatever its size."""
    return frames if frames.shape[-1] % 8 else frames.view(torch.int64)


def current_stream(device: torch.device) -> Any:
    return torch.cuda.current_stream(device) if device.type == "cuda" else None


def keep_for(tensor: torch.Tensor, stream: Any) -> None:
    """Once it is freed, its memory is not used again before the stream has done with it."""
    tensor.record_stream(stream)
