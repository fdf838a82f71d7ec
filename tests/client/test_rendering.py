"""Gymnasium's own rendering wrappers, over the client."""

import numpy as np
import pytest
from gymnasium.wrappers import vector

from tests.watching import decoded

pytestmark = pytest.mark.heavy


def test_record_video(open_pool, tmp_path):
    pool = open_pool("Seaquest", 2)
    envs = vector.RecordVideo(
        pool, str(tmp_path / "videos"), record_first_only=True, video_length=100
    )
    envs.reset(seed=0)
    screens = [pool.render()[0]]
    for _ in range(20):
        envs.step(np.array([5, 3]))
        screens.append(pool.render()[0])
    envs.close()
    (path,) = tmp_path.glob("videos/*.mp4")
    frames = decoded(path)
    assert len(frames) == len(screens)
    errors = np.abs(frames[-1].astype(np.int16) - screens).mean((1, 2, 3))
    assert errors[-1] < min(errors[0], 8)


def test_human_rendering(open_pool, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    import pygame

    pool = open_pool("Seaquest", 4)
    envs = vector.HumanRendering(pool, screen_size=(320, 420))
    envs.reset(seed=0)
    for _ in range(3):
        envs.step(np.array([0, 2, 3, 5]))
    window = pygame.surfarray.array3d(envs.window).transpose(1, 0, 2)
    np.testing.assert_array_equal(window[210:, 160:], pool.render()[3])
    envs.close()
