"""Painters against the peers' own steps, on real and made-up pictures."""

import os
import platform
from unittest import mock

import cv2
import numpy as np
import pytest
from ale_py import ALEState
from hypothesis import given, settings
from hypothesis import strategies as st

from envserver.atari import pixels
from envserver.atari.palettes import colours, grays
from envserver.atari.pixels import FrameFormat, KernelPainter, NumpyPainter, make_painter, to_rgb
from envserver.engines.alepy.state import with_program
from tests.engines.oracle import load_ale, random_actions
from tests.envs.looks import LOOKS, ORDERS

USUAL = FrameFormat(False, (84, 84), "max", "gray_first", None)
POOLS = {
    "max": lambda layers: np.max(layers, axis=0),
    "mean": lambda layers: np.ceil(np.mean(layers, axis=0)).astype(np.uint8),
    "none": lambda layers: layers[-1],
}


def recipe(look, rgbs, ale_grays):
    def resize(image):
        method = {"area": cv2.INTER_AREA, "linear": cv2.INTER_LINEAR}[look.interpolation]
        return cv2.resize(image, look.size, interpolation=method) if look.size else image

    rgb, gray = (POOLS[look.pooling](layers)[: look.rows] for layers in (rgbs, ale_grays))
    if look.colour:
        return resize(rgb)
    if look.order == "gray_first":
        return resize(gray)
    if look.order == "pool_first":
        return resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
    return cv2.cvtColor(resize(rgb), cv2.COLOR_RGB2GRAY)


def painted(painter, *pictures):
    out = np.empty(painter.shape, np.uint8)
    (painter.paint if len(pictures) == 2 else painter.paint_three)(*pictures, out)
    return out


@pytest.mark.parametrize(
    ("game", "tv"), [("ms_pacman", "ntsc"), ("enduro", "ntsc"), ("air_raid", "pal")]
)
def test_real_frames_match_ales_own_colours_and_grays(game, tv):
    ale = load_ale(game)
    looks = [
        FrameFormat(False, (84, 84), "max", order, rows) for order in ORDERS for rows in (None, 210)
    ]
    for step in range(25):
        shots = []
        for action in random_actions(12, step):
            ale.act(action)
            shots.append((ale.getScreen(), ale.getScreenRGB(), ale.getScreenGrayscale()))
        pictures, rgbs, ale_grays = zip(*shots[-2:], strict=True)
        assert np.array_equal(to_rgb(pictures[1], tv), rgbs[1])
        for look in looks:
            frame = painted(make_painter(look, tv, len(pictures[0])), *pictures)
            assert np.array_equal(frame, recipe(look, rgbs, ale_grays))


@pytest.mark.parametrize(("game", "tv", "stride"), [("pong", "ntsc", 2), ("air_raid", "pal", 1)])
def test_every_index_that_a_game_can_draw_has_ales_colour_and_gray(game, tv, stride):
    """PAL loses its colour, and gives odd indices, after a frame with an odd number of lines."""
    ale = load_ale(game)
    start, seen = ale.cloneState().serialize(), set()
    for lines in 250, 251:
        program = bytes.fromhex(
            "a902 8500 8502 8502 a900 8500"  # VSYNC
            f"8501 a0{lines:02x}"  # no blanking
            "8502 8609 e8 e8 88 d0f7"  # the next background colour on each line
            "4c8000"
        )
        ale.restoreState(ALEState(with_program(start, program)))
        for _ in range(5):
            ale.act(0)
            picture = ale.getScreen()
            seen.update(np.unique(picture).tolist())
            assert np.array_equal(to_rgb(picture, tv), ale.getScreenRGB())
            assert np.array_equal(grays(tv)[picture], ale.getScreenGrayscale())
    assert seen >= set(range(0, 256, stride))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="OpenCV rounds differently here")
@pytest.mark.parametrize("path", ["numpy", "vector", "portable"])
@settings(max_examples=300)
@given(
    LOOKS, st.sampled_from(["ntsc", "pal"]), st.sampled_from([210, 214, 250]), st.integers(0, 99)
)
def test_any_look_has_opencvs_bytes(path, look, tv, height, seed):
    with mock.patch.dict(os.environ, ENVSERVER_PORTABLE=str(int(path == "portable"))):
        painter = (NumpyPainter if path == "numpy" else KernelPainter)(look, tv, height)
    noise = np.random.default_rng(seed).integers(256, size=(3, height, 160), dtype=np.uint8)
    blocks = noise[[0, 0, 1], : height // 2, :8].repeat(2, axis=1).repeat(20, axis=2)
    for some in [noise[:2], blocks[:2], blocks[1:]] + [noise] * (look.pooling == "max"):
        expected = recipe(look, colours(tv)[some], grays(tv)[some])
        assert np.array_equal(painted(painter, *some), expected)


def test_only_an_install_without_the_c_core_paints_with_numpy(monkeypatch):
    assert type(make_painter(USUAL, "ntsc", 210)) is KernelPainter
    monkeypatch.setattr(pixels.native, "AVAILABLE", False)
    assert type(make_painter.__wrapped__(USUAL, "ntsc", 210)) is NumpyPainter
