"""Steps that have been sent go on while the learner does other things, several to a worker."""

import os
import signal
import threading
from unittest.mock import patch

import gymnasium
import numpy as np
import pytest

import envserver
from envserver_client.frames import stacks
from envserver_client.transport import zmtp
from tests.client.runs import STICKY, digest, script
from tests.daemons import wait_until

N = 48
OPTIONS = {**STICKY, "autoreset_mode": "same_step", "max_episode_frames": 60}
GROUPS = np.arange(N).reshape(-1, 2).T


def receivers():
    return [each for each in threading.enumerate() if each.name == "envserver receiver"]


@pytest.fixture
def calm():
    with envserver.make("Seaquest", N, num_workers=0, num_threads=1, **OPTIONS) as calm:
        calm.reset(seed=0)
        yield calm


def send_groups(envs, calm, actions):
    """Returns each group's expected result, and the array that it is being written to."""
    sent = []
    for ids in GROUPS:
        expected = calm.step(actions[ids], ids)
        envs.send(actions[ids], ids, out=(out := np.zeros_like(expected[0])))
        sent.append((expected, out))
    return sent


def have_arrived(sent):
    return all(np.array_equal(expected[0], out) for expected, out in sent)


def test_replies_are_decoded_while_the_learner_makes_no_call(connect, calm):
    """race_check.sh runs this under ThreadSanitizer."""
    envs = connect("Seaquest", N, num_workers=2, num_threads=3, **OPTIONS)
    envs.reset(seed=0)
    for turn, actions in enumerate(script(envs, 40)):
        sent = send_groups(envs, calm, actions)
        if turn % 8 == 0:
            wait_until(lambda sent=sent: have_arrived(sent))
        assert [digest(envs.recv()) for _ in sent] == [digest(each) for each, _ in sent]
    assert (len(receivers()), envs.stats()["recoveries"]) == (2, 0)
    envs.close()
    wait_until(lambda: not receivers())


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["before", "after they are decoded", "with the replies lost"])
def test_a_worker_is_lost_with_several_steps_in_flight(connect, calm, moment):
    envs = connect("Seaquest", N, num_workers=2, num_threads=2, **OPTIONS)
    envs.reset(seed=0)
    for turn, actions in enumerate(script(envs, 20)):
        victim = envs.stats()["workers"][0]["pid"] if turn == 5 else None
        if victim and moment == "before":
            os.kill(victim, signal.SIGKILL)
        sent = send_groups(envs, calm, actions)
        if victim and moment != "before":
            wait_until(lambda sent=sent: have_arrived(sent))
            os.kill(victim, signal.SIGKILL)
            if moment == "with the replies lost":
                envs._pool._dispatcher.exchanges[0].connection.reopen()
        assert [digest(envs.recv()) for _ in sent] == [digest(each) for each, _ in sent]
    assert envs.snapshot() == calm.snapshot()
    assert (envs.stats()["steps"], envs.stats()["recoveries"]) == (20 * N, 1)


@pytest.mark.slow
def test_more_steps_than_a_worker_takes_at_once_and_a_client_without_c(connect, calm):
    with patch.object(zmtp, "AVAILABLE", False), patch.object(stacks, "_COMPILED", False):
        plain = connect("Seaquest", N, **OPTIONS)
    pools = plain, connect("Seaquest", N, **OPTIONS)
    for envs in pools:
        envs.reset(seed=0)
    for actions in script(calm, 20):
        groups = np.split(np.arange(N), 12)
        expected = [digest(calm.step(actions[ids], ids)) for ids in groups]
        for envs in pools:
            for ids in groups:
                envs.send(actions[ids], ids)
            assert [digest(envs.recv()) for _ in groups] == expected


@pytest.mark.slow
def test_a_learner_that_can_start_no_thread_decodes_for_itself(connect, calm):
    envs = connect("Seaquest", N, **OPTIONS)
    envs.reset(seed=0)
    with patch.object(threading.Thread, "start", side_effect=RuntimeError):
        for actions in script(envs, 3):
            envs.send(actions)
            assert digest(envs.recv()) == digest(calm.step(actions))


def test_with_a_batch_size_an_env_is_ready_before_the_rest_of_its_shard(open_pool, tmp_path):
    class Slow(gymnasium.Wrapper):
        """Action 1 waits for a file."""

        def step(self, action):
            import time

            time.sleep(0.01)
            while action and not (tmp_path / "go").exists():
                time.sleep(0.01)
            return super().step(action)

    envs = open_pool(lambda: Slow(gymnasium.make("CartPole-v1")), 4, batch_size=2, timeout=20)
    envs.reset(seed=0)
    envs.send([0] * 4, range(4))
    envs.recv(), envs.recv()
    envs.send([0], [0])
    envs.send([0, 1], [1, 2])
    assert envs.recv()[-1]["env_id"].tolist() == [0, 1]
    (tmp_path / "go").touch()
    assert envs.recv()[-1]["env_id"].tolist() == [2]
