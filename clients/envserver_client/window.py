"""`render_mode="human"`: a window on the learner's machine, wherever the envs run."""

import math
from collections.abc import Sequence
from contextlib import closing
from importlib.util import find_spec
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import HumanRendering

from envserver_client.errors import ArgumentError
from envserver_client.frames.deltas import Bytes
from envserver_client.operations import Operations
from envserver_client.options.settings import frames_a_step
from envserver_client.pool.base import Pool
from envserver_client.pool.guard import Guard
from envserver_client.pool.results import Infos, Step
from envserver_client.vector_env import RemoteVectorEnv

_ATARI_FRAMES_A_SECOND = 60
_MOST_ENVS = 16


def require_pygame() -> None:
    if find_spec("pygame") is None:
        raise ArgumentError("render_mode='human' needs pygame. Run `pip install pygame-ce`.")


class _Picture(gymnasium.Env[Any, Any]):  # type: ignore[misc, unused-ignore]
    """An env that only shows the picture that it is given as its action."""

    render_mode = "rgb_array"

    def __init__(self, per_second: float) -> None:
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": per_second}

    def step(self, action: Bytes) -> Any:
        self._picture = action

    def render(self) -> Any:
        return self._picture


class Window:
    def __init__(self, pool: Pool) -> None:
        """Atari is shown at the speed of the real console."""
        if pool.spec.is_atari:
            per_second = _ATARI_FRAMES_A_SECOND / frames_a_step(pool.spec.settings)
        else:
            per_second = pool.spec.metadata.get("render_fps", _ATARI_FRAMES_A_SECOND)
        self._wrapper = HumanRendering(_Picture(per_second))

    def show(self, pictures: Sequence[Bytes]) -> None:
        self._wrapper.step(_tiled(pictures))

    def close(self) -> None:
        self._wrapper.close()  # type: ignore[no-untyped-call, unused-ignore]


def _tiled(pictures: Sequence[Bytes]) -> Bytes:
    height, width = (max(each.shape[axis] for each in pictures) for axis in (0, 1))
    columns = math.ceil(math.sqrt(len(pictures)))
    sheet = np.zeros((-(-len(pictures) // columns) * height, columns * width, 3), np.uint8)
    for place, picture in enumerate(pictures):
        top, left = place // columns * height, place % columns * width
        sheet[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
    return sheet


class _ShownOperations(Operations):
    def __init__(self, pool: Pool, guard: Guard) -> None:
        super().__init__(pool, guard)
        self.window, self.step = Window(pool), self._step
        self._pictures: dict[int, Bytes] = {}
        self._shown = np.arange(min(pool.layout.num_envs, _MOST_ENVS))

    def _show(self, infos: Infos) -> None:
        moved = np.intersect1d(infos.get("env_id", self._shown), self._shown)
        if len(moved):
            pictures = self.call("render", env_ids=moved)
            self._pictures.update(zip(moved.tolist(), pictures, strict=True))
            blank = np.zeros_like(pictures[0])
            self.window.show([self._pictures.get(env, blank) for env in self._shown.tolist()])

    def observe(self, ids: Any, mask: Any = None) -> tuple[Any, Infos]:
        seen = super().observe(ids, mask)
        self._show(seen[1])
        return seen

    def _step(self, actions: Any, env_ids: Any = None, out: Any = None) -> Step:
        result = self.steps.step(actions, env_ids, out)
        self._show(result[4])
        return result

    def recv(self, out: Any = None) -> Step:
        result = super().recv(out)
        self._show(result[4])
        return result


class WindowedVectorEnv(RemoteVectorEnv):
    """A pool that shows its first envs after each call that moves any."""

    _operations: _ShownOperations

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool, _ShownOperations)
        if self.render_mode != "rgb_array":
            self.close_extras()
            raise ArgumentError(
                "With render_mode='human', a factory must make its env with "
                "render_mode='rgb_array'. The window is then opened on this machine."
            )
        self.render_mode = self.settings["render_mode"] = "human"
        self.metadata["render_modes"] = ["human", "rgb_array"]

    def render(self) -> Any:
        """As in Gymnasium, the window is drawn by `step` and `reset`, and this returns None."""

    def close_extras(self, **kwargs: Any) -> None:
        with closing(self._operations.window):
            super().close_extras(**kwargs)
