"""The C pixel kernel against the NumPy painter, on both instruction paths."""

import os
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envserver.atari.palettes import colours, grays
from envserver.atari.pixels import KernelPainter, NumpyPainter
from envserver.native import _core
from tests.envs.looks import LOOKS

USUAL = "gray_first", "max", "area"
both_paths = pytest.mark.parametrize("portable", ["0", "1"])
cases = given(
    look=LOOKS,
    tv=st.sampled_from(["ntsc", "pal"]),
    height=st.sampled_from([210, 214, 220, 230, 250, 256]),
    seed=st.integers(0, 2**32),
)


def painters(portable, look, tv, height):
    with mock.patch.dict(os.environ, ENVSERVER_PORTABLE=portable):
        return KernelPainter(look, tv, height), NumpyPainter(look, tv, height)


def scribble(rng, pictures, count):
    """Draw flat boxes and patches of noise, on one picture or on both."""
    for _ in range(count):
        top, left = rng.integers(pictures.shape[1]), rng.integers(160)
        rows, columns = rng.choice([1, 3, 12, 200], size=2)
        which = (slice(0, 1), slice(1, 2), slice(0, 2))[rng.integers(3)]
        box = pictures[which, top : top + rows, left : left + columns]
        box[...] = rng.integers(256, size=box.shape[1:] if rng.random() < 0.1 else 1)


def assert_paints(general, pictures, frame):
    expected = np.empty_like(frame)
    general.paint(*pictures, expected)
    assert np.array_equal(frame, expected)


@both_paths
@settings(derandomize=True, max_examples=150, deadline=None)
@cases
def test_noise_and_flat_scenes_match_numpy(portable, look, tv, height, seed):
    kernel, general = painters(portable, look, tv, height)
    rng = np.random.default_rng(seed)
    noise = rng.integers(256, size=(2, height, 160), dtype=np.uint8)
    stripes = noise[:, :1].repeat(height, axis=1)
    scene = np.full_like(noise, rng.integers(256))
    scribble(rng, scene, 30)
    for pictures in noise, noise & 0xFE, stripes, scene:
        frame = np.empty(kernel.shape, np.uint8)
        kernel.paint(*pictures, frame)
        assert_paints(general, pictures, frame)


@both_paths
@settings(derandomize=True, max_examples=120, deadline=None)
@cases
def test_repainting_changed_rows_matches_numpy(portable, look, tv, height, seed):
    kernel, general = painters(portable, look, tv, height)
    rng = np.random.default_rng(seed)
    pictures, frame = np.zeros((2, height, 160), np.uint8), np.empty(kernel.shape, np.uint8)
    kernel.paint(*pictures, frame)
    for count in 8, 0, 1, 4, 2:
        before = pictures.copy()
        scribble(rng, pictures, count)
        changed = np.zeros(256, bool)
        changed[:height] = (before != pictures).any(axis=(0, 2))
        mask = np.packbits(changed, bitorder="little").view("<u8")
        _core.paint(kernel.kernel, *pictures, frame, mask)
        assert_paints(general, pictures, frame)


def test_rows_outside_the_mask_are_left_alone():
    kernel = _core.new_painter(USUAL, colours("ntsc"), grays("ntsc"), 210, 84, 84)
    black, frame = np.zeros((210, 160), np.uint8), np.ones((84, 84), np.uint8)
    _core.paint(kernel, black, black, frame, np.array([1 << 2, 0, 0, 1 << 63], np.uint64))
    assert frame.any(axis=1).tolist() == [False] * 2 + [True] * 82


def test_the_environment_forces_the_portable_path(monkeypatch):
    monkeypatch.setenv("ENVSERVER_PORTABLE", "1")
    assert not _core.uses_avx2()


@pytest.mark.parametrize(
    ("order", "entries", "sizes", "message"),
    [
        ("sepia", 256, (210, 84, 84), "order"),
        ("gray_first", 128, (210, 84, 84), "palette"),
        ("gray_first", 256, (257, 84, 84), "256 rows"),
        ("gray_first", 256, (210, 0, 84), "from 1 to 1024"),
        ("gray_first", 256, (210, 1025, 84), "from 1 to 1024"),
        ("gray_first", 256, (0, 84, 84), "256 rows"),
    ],
)
def test_a_bad_plan_is_refused(order, entries, sizes, message):
    with pytest.raises(ValueError, match=message):
        _core.new_painter((order, *USUAL[1:]), colours("ntsc")[:entries], grays("ntsc"), *sizes)


def test_bad_buffers_are_refused():
    kernel = _core.new_painter(USUAL, colours("ntsc"), grays("ntsc"), 210, 84, 84)
    picture, frame = np.zeros((210, 160), np.uint8), np.zeros((84, 84), np.uint8)
    for arguments, message in [
        ((picture[1:], picture, frame), "short"),
        ((picture, picture, frame[1:]), "wrong size"),
        ((picture, picture, frame, np.zeros(3, np.uint64)), "four"),
        ((picture[::-1], picture, frame), "contiguous"),
    ]:
        with pytest.raises(ValueError, match=message):
            _core.paint(kernel, *arguments)
    with pytest.raises(TypeError, match="new_painter"):
        _core.paint(object(), picture, picture, frame)
