"""Between tensors and arrays, wherever they lie in a call's arguments or in its result."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

CACHE_LINE = 64


def as_arrays(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.numpy(force=True)
    if isinstance(value, dict):
        return {name: as_arrays(each) for name, each in value.items()}
    return tuple(map(as_arrays, value)) if isinstance(value, tuple) else value


def share(result: Any) -> Any:
    """With tensors on the CPU, in the arrays' own memory."""
    return _replace(result, torch.from_numpy)


def upload(result: Any, device: torch.device) -> Any:
    """With tensors on the device. They all cross in one copy."""
    groups: dict[tuple[Any, ...], list[NDArray[Any]]] = defaultdict(list)

    def kind(array: NDArray[Any]) -> tuple[Any, ...]:
        return array.dtype if holds(device, array.dtype) else np.dtype(np.float32), *array.shape

    _replace(result, lambda array: groups[kind(array)].append(array))
    if not groups:
        return result
    sizes = [len(arrays) * arrays[0].size * key[0].itemsize for key, arrays in groups.items()]
    *starts, end = accumulate(map(whole_lines, sizes), initial=0)
    staged = new_staging(end, device)
    host = staged.numpy()
    for ((dtype, *shape), arrays), start in zip(groups.items(), starts, strict=True):
        rows: NDArray[Any] = np.ndarray((len(arrays), *shape), dtype, host, start)
        for place, array in enumerate(arrays):
            rows[place] = array
    moved, tensors = staged.to(device, non_blocking=is_pinned_for(device)), {}
    for (key, arrays), start, size in zip(groups.items(), starts, sizes, strict=True):
        group = moved[start : start + size].view(torch_dtype(key[0]))
        tensors[key] = iter(group.view(len(arrays), *key[1:]).unbind())
    return _replace(result, lambda array: next(tensors[kind(array)]))


def is_pinned_for(device: torch.device) -> bool:
    """Only then may a copy not block: PyTorch keeps a pinned source until the copy is done."""
    return device.type == "cuda"


def new_staging(size: int, device: torch.device) -> torch.Tensor:
    """Bytes on the host, for a copy to the device. PyTorch recycles pinned ones."""
    return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=is_pinned_for(device))


def holds(device: torch.device, dtype: np.dtype[Any]) -> bool:
    return device.type != "mps" or dtype != np.float64


@cache
def torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


def whole_lines(size: int) -> int:
    return size + -size % CACHE_LINE


def _replace(value: Any, convert: Callable[[NDArray[Any]], Any]) -> Any:
    """Convert each array of numbers."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "O":
            return np.fromiter((_replace(each, convert) for each in value), object, len(value))
        return convert(value) if value.dtype.kind in "biuf" else value
    if isinstance(value, dict):
        return {name: _replace(each, convert) for name, each in value.items()}
    if isinstance(value, tuple):
        return tuple([_replace(each, convert) for each in value])
    return value
