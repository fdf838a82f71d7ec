import hashlib
import os
import signal

import gymnasium
import numpy as np
import pytest

import envserver
from envserver.monitoring.screen_reader import MAX_WATCHED_ENVS
from envserver.monitoring.screenshot_buffer import MAX_BUFFER_BYTES, ScreenshotBuffer
from envserver.monitoring.screenshots import CompressedImage
from envserver_client.errors import AccessError, LimitError, ProtocolError
from tests.watching import pool_named, viewing

TIMEOUT = 20
ALL = [0, 1, 2]


@pytest.fixture(scope="module", params=["auto", "ale"])
def envs(daemon, request):
    options = {"num_workers": 2, "name": "peeked", "engine": request.param}
    with envserver.connect(daemon.address, "Breakout", 3, **options) as pool:
        yield pool


@pytest.fixture
def peek(daemon, envs):
    pool = pool_named(daemon, "peeked")
    with viewing(daemon) as viewer:
        yield lambda seconds=TIMEOUT, **query: viewer.peek(pool, seconds, **query)


def rgb(screenshot):
    return CompressedImage(*screenshot["picture"]).rgb()


def test_watching_changes_no_trajectory(envs, peek):
    def digest(between_steps):
        total, actions, games = hashlib.sha256(), np.random.default_rng(0), 0
        envs.reset(seed=5)
        for _ in range(260):
            envs.send(actions.integers(0, 4, 3))
            between_steps()
            *arrays, info = envs.recv()
            games += arrays[2].sum()
            for array in (*arrays, *(info[key] for key in sorted(info))):
                total.update(array.tobytes())
        assert games, "no autoreset was watched"
        return total.hexdigest()

    def watch():
        assert len(peek(tiles=ALL, focus=[1], film=ALL, camera="digest")["tiles"]) == 3

    assert digest(lambda: None) == digest(watch)
    assert envs.stats()["recoveries"] == 0


def test_the_pictures_are_what_the_learner_gets(envs, peek):
    envs.reset(seed=1)
    for _ in range(12):
        obs, *_, info = envs.step(np.array([1, 2, 3]))
    seen = peek(tiles=[*ALL, 3, -1], focus=[2])
    assert sorted(seen["tiles"]) == ALL
    np.testing.assert_array_equal([rgb(seen["tiles"][env]) for env in ALL], envs.render())
    np.testing.assert_array_equal(
        [CompressedImage(*layer).rgb()[..., 0] for layer in seen["focus"]["stack"]], obs[2]
    )
    assert (seen["focus"]["lives"], seen["focus"]["step"]) == (info["lives"][2], 12)


def test_a_buffer_has_each_step_once(envs, peek):
    envs.reset(seed=2)
    peek(focus=[0], film=[0], camera="once")
    screens = []
    for action in [1, 2, 2, 3, 3, 3]:
        envs.step(np.full(3, action))
        screens.append(envs.render()[0])
    seen = peek(replay=[0], film=[0], camera="once")
    np.testing.assert_array_equal([rgb(screenshot) for screenshot in seen["film"][0]], screens)
    np.testing.assert_array_equal(
        [rgb(screenshot) for screenshot in seen["replay"]["shots"][-6:]], screens
    )
    assert peek(film=[0], camera="once")["film"] == {0: []}


def test_a_stuck_worker_holds_up_only_its_own_tiles(daemon, envs, peek):
    envs.reset(seed=0)
    stuck = pool_named(daemon, "peeked")["workers"][0]["pid"]
    os.kill(stuck, signal.SIGSTOP)
    try:
        assert peek(0.05, tiles=[0])["tiles"] == {}
        assert list(peek(tiles=ALL)["tiles"]) == [2]
    finally:
        os.kill(stuck, signal.SIGCONT)
    assert list(peek(tiles=[0])["tiles"]) == [0]


@pytest.mark.parametrize("token", ["", "0" * 32])
def test_only_the_operator_may_look(daemon, envs, token):
    with viewing(daemon, token) as viewer, pytest.raises(AccessError, match="started a daemon"):
        viewer.peek(pool_named(daemon, "peeked"), TIMEOUT, tiles=[0])


@pytest.mark.parametrize(
    "query", [{"tiles": [0] * (MAX_WATCHED_ENVS + 1)}, {"focus": [0, 1]}, {"film": [0.0]}]
)
def test_a_peek_is_bounded(envs, peek, query):
    with pytest.raises(ProtocolError, match="at most"):
        peek(**query)
    envs.reset()


def test_other_envs_show_their_observations_and_buffers_are_bounded(daemon, connect):
    class Painted(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 255, (300, 20, 3), np.uint8)
        action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return np.full((300, 20, 3), [9, 8, 7], np.uint8), {}

        def render(self):
            raise SystemExit("watching ran the user's code")

    envs = connect(Painted, 1, name="painted")
    pool = pool_named(daemon, "painted")
    with viewing(daemon) as viewer:
        assert viewer.peek(pool, TIMEOUT, tiles=[0])["tiles"] == {0: None}
        envs.reset()
        screenshot = viewer.peek(pool, TIMEOUT, focus=[0])["focus"]
        np.testing.assert_array_equal(rgb(screenshot), np.full((150, 10, 3), [9, 8, 7]))
        with pytest.raises(LimitError, match="at once"):  # noqa: PT012
            for camera in range(20 * MAX_WATCHED_ENVS):
                viewer.peek(pool, TIMEOUT, str(camera), film=[0])


def record(buffer, seconds, steps_per_second, cost, size=1):
    """Returns the time spent."""
    spent = 0
    for step in range(seconds * steps_per_second):
        if buffer.wants_more(now := step / steps_per_second):
            buffer.add(
                {"step": step, "picture": CompressedImage(1, 1, "gray", bytes(size))}, now, cost
            )
            spent += cost
            steps = [screenshot["step"] for screenshot in buffer.replay()]
            assert steps == list(range(steps[0], steps[0] + len(steps)))
    return spent


def test_a_buffer_of_a_fast_env_pauses_and_never_skips():
    buffer = ScreenshotBuffer(20, 0.01, 0.0)
    assert 0.008 < record(buffer, 20, 2000, 1e-4) / 20 < 0.011
    assert len(buffer.replay()) == 20
    assert buffer.replay()[0]["step"] > 19 * 2000


def test_a_buffer_of_a_slow_env_is_up_to_date():
    record(buffer := ScreenshotBuffer(20, 0.01, 0.0), 5, 50, 1e-4)
    assert [screenshot["step"] for screenshot in buffer.replay()] == list(range(230, 250))


def test_a_buffer_is_bounded_in_bytes():
    record(buffer := ScreenshotBuffer(20, 0.01, 0.0), 1, 10, 1e-4, size=MAX_BUFFER_BYTES // 3)
    assert len(buffer.replay()) == 3
