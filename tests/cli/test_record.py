import sys

import numpy as np
import pytest

import envserver
from envserver.cli.video import Video, mosaic
from envserver.monitoring.viewer import Viewer
from tests.watching import decoded, playing

pytestmark = pytest.mark.slow

STEPS = 24


@pytest.fixture(scope="module")
def envs(daemon):
    with envserver.connect(daemon.address, "Seaquest", 3, num_workers=2, name="filmed") as pool:
        yield pool


@pytest.fixture(scope="module")
def screens(envs):
    """What `record Seaquest --num-envs 3 --seed 4` must show."""
    envs.reset(seed=4)
    envs.action_space.seed(4)
    return np.array([envs.step(envs.action_space.sample()) and envs.render() for _ in range(STEPS)])


def tiles(frame):
    return np.array([frame[:210, :160], frame[:210, 162:], frame[212:, :160]])


def test_a_gif_has_each_step_in_its_own_colours(cli, daemon, screens, tmp_path):
    path = tmp_path / "a: 100%d.gif"
    flags = "--steps", STEPS, "--num-envs", 3, "--seed", 4, "--zoom", 1, "--output", path
    result = cli("record", "Seaquest", *flags, "--address", daemon.address)
    assert (result.code, result.out) == (0, f"{path}\n")
    shown = [tiles(frame) for frame in decoded(path)]
    assert np.shape(shown) == screens.shape
    assert np.abs(np.array(shown, np.int16) - screens).max() <= 2
    assert list(tmp_path.iterdir()) == [path]


def test_an_mp4_has_each_step(cli, screens, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("record", "ALE/Seaquest-v5", "--steps", STEPS, "--num-envs", 3, "--seed", 4)
    assert result.out == "Seaquest-v5.mp4\n"
    frames = decoded(tmp_path / "Seaquest-v5.mp4")
    assert np.shape(frames) == (STEPS, 2 * 422, 2 * 322, 3)
    for step in (4, STEPS // 2, STEPS - 1):
        errors = np.abs(tiles(frames[step][::2, ::2]).astype(np.int16) - screens).mean((1, 2, 3, 4))
        assert errors.argmin() == step
        assert errors.min() < 3


def test_a_running_pool_is_filmed_step_by_step(cli, daemon, envs, tmp_path):
    played, path = [], tmp_path / "pool.gif"
    envs.reset(seed=0)
    played.append(envs.render()[0])
    with playing(envs, lambda: played.append(envs.render()[0])):
        flags = "--steps", 15, "--zoom", 1, "--output", path, "--address", daemon.address
        assert cli("record", "--pool", "filmed", *flags).code == 0
    frames = np.array(decoded(path), np.int16)
    assert len(frames) == 15
    assert (frames != frames[0]).any()
    starts = range(len(played) - 14)
    assert any(np.abs(frames - played[start : start + 15]).max() <= 2 for start in starts)


def test_a_pool_that_closes_leaves_the_steps_so_far(cli, daemon, connect, tmp_path, monkeypatch):
    envs, path = connect("Seaquest", 1, name="brief"), tmp_path / "brief.mp4"
    envs.reset(seed=0)
    peek, received = Viewer.peek, []

    def peek_and_play(*arguments, **query):
        """The learner takes a step after each screenshot, and closes after the fifth."""
        reply = peek(*arguments, **query)
        if screenshots := reply["film"].get(0):
            received.extend(screenshots)
            envs.step([0]) if len(received) < 5 else envs.close()
        return reply

    monkeypatch.setattr(Viewer, "peek", peek_and_play)
    flags = "--steps", 10**6, "--output", path, "--address", daemon.address
    result = cli("record", "--pool", "brief", *flags)
    assert result.code == 1
    assert "Recorded 5 of 1,000,000 steps.\nError: The pool closed" in result.err
    assert len(decoded(path)) == 5


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--pool", "flimed"], "(filmed)"),
        (["--pool", "filmed", "--num-envs", 4], "has 3 envs"),
        (["Pnog"], "Pong"),
    ],
)
def test_a_failed_recording_leaves_an_older_file_alone(cli, daemon, envs, tmp_path, flags, said):
    (path := tmp_path / "clip.mp4").write_text("older")
    result = cli("record", *flags, "--output", path, "--address", daemon.address)
    assert result.code == 1
    assert said in result.err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["older"]


@pytest.mark.parametrize(("name", "shape"), [("odd.mp4", (10, 38, 3)), ("odd.GIF", (9, 38, 3))])
def test_odd_sizes_unlike_screens_and_still_frames(tmp_path, name, shape):
    video = Video(tmp_path / name, 50, 1)
    for _ in range(5):
        video.add(mosaic([np.zeros((9, 18, 3), np.uint8), np.ones((5, 7, 3), np.uint8)]))
    video.close()
    assert np.shape(decoded(tmp_path / name)) == (5, *shape)


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    assert "pip install '.[video]'" in cli("record", "Pong").err
