"""`close` lets users' envs finish their work, and reports what went wrong."""

import os
import signal
import subprocess
import sys
import threading
import time

import gymnasium
import pytest

from envserver import EnvServerError
from tests.daemons import is_gone, wait_until


def writing(folder, count, failing=(), gated=()):
    """Envs that write their count of steps as they close. A `gated` one steps once it is let."""

    class Writing(gymnasium.Wrapper):
        def __init__(self, number):
            super().__init__(gymnasium.make("CartPole-v1"))
            self.number, self.steps = number, 0

        def step(self, action):
            (folder / "stepping").touch()
            while self.number in gated and not (folder / "gate").exists():
                time.sleep(0.01)
            self.steps += 1
            return super().step(action)

        def close(self):
            (folder / f"{self.number}.txt").write_text(str(self.steps))
            if self.number in failing:
                raise OSError(f"no room for video {self.number}")

    return [lambda number=number: Writing(number) for number in range(count)]


def written(folder):
    return {int(file.stem): file.read_text() for file in folder.glob("*.txt")}


def test_a_step_under_way_is_waited_for(open_pool, tmp_path):
    envs = open_pool(writing(tmp_path, 4, gated=range(4)), shards=2)
    envs.reset(seed=0)
    envs.send([0] * 4)
    threading.Timer(0.2, (tmp_path / "gate").touch).start()
    envs.close()
    assert written(tmp_path) == dict.fromkeys(range(4), "1")


def test_an_error_is_raised_once_and_skips_no_env(open_pool, tmp_path):
    envs = open_pool(writing(tmp_path, 4, failing=(0, 1)), shards=2)
    pids = [worker["pid"] for worker in envs.stats()["workers"]]
    with pytest.raises(OSError, match=r"(?s)Env 0 .*video 0.*Env 1 .*video 1") as caught:
        envs.close()
    assert isinstance(caught.value, EnvServerError)
    assert written(tmp_path) == dict.fromkeys(range(4), "0")
    wait_until(lambda: all(map(is_gone, pids)))
    envs.close()
    assert envs.closed


def test_a_stuck_shard_is_named_and_the_others_close(open_pool, tmp_path, caplog):
    envs = open_pool(writing(tmp_path, 4, gated=[0]), shards=2)
    envs.reset(seed=0)
    envs.send([0] * 4)
    with pytest.raises(KeyboardInterrupt), envs:
        raise KeyboardInterrupt
    assert written(tmp_path) == {2: "1", 3: "1"}
    assert "Envs 0 to 1 could not be closed" in caplog.text
    (tmp_path / "gate").touch()


def test_a_dead_worker_is_named_and_the_others_close(connect, tmp_path, caplog):
    envs = connect(writing(tmp_path, 4, gated=[0]), num_workers=2)
    envs.reset(seed=0)
    envs.send([0] * 4)
    os.kill(envs.stats()["workers"][0]["pid"], signal.SIGKILL)
    envs.close()
    assert written(tmp_path) == {2: "1", 3: "1"}
    assert "Envs 0 to 1 could not be closed. The worker" in caplog.text


@pytest.mark.parametrize("closer", ["handler", "thread"])
def test_closing_ends_the_wait_of_a_call(open_pool, tmp_path, closer):
    """The step could never end by itself, since its gate opens only once it has been given up."""
    envs = open_pool(writing(tmp_path, 2, gated=[0, 1]), timeout=1e6)
    envs.reset(seed=0)

    def close():
        wait_until((tmp_path / "stepping").exists)
        threading.Thread(target=open_the_gate).start()
        envs.close() if closer == "thread" else os.kill(os.getpid(), signal.SIGUSR1)

    def open_the_gate():
        wait_until(lambda: envs._pool._closing)
        (tmp_path / "gate").touch()

    usual = signal.signal(signal.SIGUSR1, lambda *_: envs.close())
    (thread := threading.Thread(target=close)).start()
    try:
        with pytest.raises(EnvServerError, match="closed"):
            envs.step([0, 0])
    finally:
        thread.join()
        signal.signal(signal.SIGUSR1, usual)
    assert (written(tmp_path), envs.closed) == ({0: "1", 1: "1"}, True)


LEARNER = """
import ctypes, sys, time, gymnasium, envserver

class Talking(gymnasium.Wrapper):
    def step(self, action):
        print("stepped")
        ctypes.CDLL(None).puts(b"from C")
        self.log, self.itself = open(path, "w"), self
        self.log.write("never flushed")
        return super().step(action)

    def close(self):
        time.sleep(seconds)
        print("closed", end="")

workers, path, ending, seconds = int(sys.argv[1]), sys.argv[2], sys.argv[3], float(sys.argv[4])
envs = envserver.make(lambda: Talking(gymnasium.make("CartPole-v1")), num_workers=workers)
envs.reset(seed=0)
envs.send([0])
exec(ending)
"""


@pytest.mark.parametrize(
    ("workers", "ending", "seconds"),
    [(1, "envs.close()", 0), (1, "with envs: 1 / 0", 2), (1, "", 0), (0, "", 2)],
)
def test_no_output_is_lost_however_the_program_ends(tmp_path, workers, ending, seconds):
    command = sys.executable, "-c", LEARNER, str(workers), tmp_path / "log", ending, str(seconds)
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    output = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=buffered
    ).stdout
    assert all(text in output for text in ("stepped\n", "from C\n", "closed")), output
    assert not workers or (tmp_path / "log").read_text() == "never flushed"
