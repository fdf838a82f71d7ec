"""The threads of an in-process pool, under load and under misuse. race_check.sh runs these too."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import envserver
from tests.client.runs import STICKY, digest, play, script

OPTIONS = {**STICKY, "episodic_life": True, "max_episode_frames": 200}


def make(num_envs, threads, game="Breakout", **options):
    return envserver.make(game, num_envs, num_workers=0, num_threads=threads, **OPTIONS, **options)


def run(num_envs, threads, steps=80, **options):
    with make(num_envs, threads, **options) as envs:
        return digest(envs.reset(seed=0), play(envs, steps))


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_many_more_threads_than_cores(mode):
    assert run(12, 12, autoreset_mode=mode) == run(12, 1, autoreset_mode=mode)


def test_envs_move_to_the_threads_that_have_time_and_give_the_same_bytes():
    """The games have both kinds of line cache, and a cartridge whose views are made as needed."""
    games = ["MarioBros"] * 6 + ["MontezumaRevenge", "MsPacman"] * 2 + ["Othello"] * 6
    options = {"game": games, "info_rgb": True, "profile": "sb3", "full_action_space": True}
    rng, sizes = np.random.default_rng(0), set()
    with make(16, 4, **options) as envs, make(16, 1, **options) as plain:
        assert digest(envs.reset(seed=0)) == digest(plain.reset(seed=0))
        for turn in range(2000):
            ids = np.arange(4) + rng.integers(13) if turn % 4 else np.arange(16)
            actions = rng.integers(18, size=len(ids))
            envs.send(actions, ids)
            assert digest(envs.recv()) == digest(plain.step(actions, ids))
            sizes.add(tuple(envs._pool._core.shard_sizes()))
            if len(sizes) > 10 and turn > 100:
                break
        assert envs.snapshot() == plain.snapshot()
    assert len(sizes) > 10
    assert {sum(each) for each in sizes} == {16}


def test_a_step_too_long_for_the_learner_to_finish_itself():
    with (
        make(8, 2, frame_skip=1000, game="Pong") as envs,
        make(8, 1, frame_skip=1000, game="Pong") as sent,
    ):
        for pool in (envs, sent):
            pool.reset(seed=0)
        sent.send([2] * 8)
        assert digest(envs.step([2] * 8)) == digest(sent.recv())


def test_the_threads_copy_a_large_result_into_the_array_that_recv_is_given():
    with make(45, 3) as envs, make(45, 1) as plain:
        out = np.zeros_like(envs.reset(seed=0)[0])
        plain.reset(seed=0)
        for turn, actions in enumerate(script(envs, 6)):
            ids = np.arange(45)[::-1] if turn % 2 else None
            envs.send(actions, ids)
            assert digest(envs.recv(out=out)) == digest(plain.step(actions, ids))


def test_two_pools_on_two_threads():
    with ThreadPoolExecutor(2) as executor:
        together = list(executor.map(lambda game: run(4, 2, game=game), ["Breakout", "Pong"]))
    assert together == [run(4, 1), run(4, 1, game="Pong")]


@pytest.mark.parametrize(("batch_size", "threads"), [(3, 2), (2, 3), (1, 1)])
def test_first_ready_batches_through_resets(batch_size, threads):
    with make(6, 1) as plain:
        actions = script(plain, 70)
        expected = [plain.reset(seed=0)[0], *(plain.step(each)[0] for each in actions)]
    with make(6, threads, batch_size=batch_size) as envs:
        envs.async_reset(seed=0)
        times = np.zeros(6, int)
        while (times < len(expected)).any():
            obs, *_, info = envs.recv()
            ids = info["env_id"]
            for env, stack in zip(ids, obs, strict=True):
                assert np.array_equal(stack, expected[times[env]][env])
            times[ids] += 1
            if len(going := ids[times[ids] < len(expected)]):
                envs.send(actions[times[going] - 1, going], going)


def test_closing_or_dropping_a_pool_with_a_step_under_way_ends_its_threads():
    before = set(threading.enumerate())
    for drop in (False, True):
        envs = make(16, 4)
        envs.reset(seed=0)
        assert len(set(threading.enumerate()) - before) == 4
        envs.send([1] * 16)
        if not drop:
            envs.close()
            assert set(threading.enumerate()) <= before
        del envs
        assert set(threading.enumerate()) <= before
