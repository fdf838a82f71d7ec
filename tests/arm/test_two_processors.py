"""Pools on this machine and on an emulated AArch64 one. `make test-arm` runs these."""

import os
import subprocess
from contextlib import contextmanager

import pytest

import envserver
from tests.client.runs import ENGINES, STICKY, digest, play, script

ARM_PYTHON = os.environ.get("ARM_PYTHON")
pytestmark = [pytest.mark.heavy, pytest.mark.skipif(not ARM_PYTHON, reason="needs `make test-arm`")]

GAMES = ["Seaquest", "Breakout"] * 2
LOOKS = {
    "usual": {},
    "colour": {"obs_type": "rgb", "screen_size": 64, "pooling": "mean"},
    "linear": {"profile": "sb3", "interpolation": "linear", "screen_size": (96, 230)},
}


@contextmanager
def arm_daemon():
    command = [ARM_PYTHON, "-m", "envserver", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


@pytest.fixture(scope="module")
def arm():
    found = subprocess.check_output([ARM_PYTHON, "-c", "import os; print(os.uname().machine)"])
    assert found == b"aarch64\n"
    with arm_daemon() as (_, address):
        yield address


def opened(address, workers, **options):
    envs = envserver.connect(address, GAMES, num_workers=workers, timeout=200, **STICKY, **options)
    assert envs.settings["engine"] == "native"
    return envs


@pytest.mark.parametrize("look", LOOKS.values(), ids=LOOKS)
def test_a_checkpoint_crosses_in_both_directions(daemon, arm, look, tmp_path):
    with opened(daemon.address, 1, **look) as here, opened(arm, 1, **look) as there:
        assert digest(here.reset(seed=0)) == digest(there.reset(seed=0))
        assert play(here, 100) == play(there, 100)
        for saver, loader in (here, there), (there, here):
            play(saver, 30, 1)
            loader.load(saver.save(tmp_path / "pool.envs"))
            assert play(loader, 50, 2) == play(saver, 50, 2)


@pytest.mark.parametrize("engine", ENGINES)
def test_qbert_loses_every_life_on_both(daemon, arm, engine, tmp_path):
    """Its counter of lives goes below zero, which ale-py's own build for Arm misreads."""
    options = {"num_envs": 1, "engine": engine, "timeout": 200, **STICKY}
    with (
        envserver.connect(daemon.address, "Qbert", **options) as here,
        envserver.connect(arm, "Qbert", **options) as there,
    ):
        assert digest(here.reset(seed=0)) == digest(there.reset(seed=0))
        seen = [4]
        for actions in script(here, 500):
            result = here.step(actions)
            assert digest(result) == digest(there.step(actions))
            if (lives := int(result[-1]["lives"][0])) != seen[-1]:
                seen.append(lives)
                there.load(here.save(tmp_path / "pool.envs"))
                here.load(there.save(tmp_path / "pool.envs"))
        assert seen[:6] == [4, 3, 2, 1, 0, 4]


def test_a_pool_across_both_survives_losing_one(daemon):
    with (
        arm_daemon() as (process, address),
        opened([daemon.address, address], 2) as both,
        opened(daemon.address, 1) as alone,
    ):
        assert {each["broker"] for each in both.stats()["workers"]} == {daemon.address, address}
        assert digest(both.reset(seed=0)) == digest(alone.reset(seed=0))
        assert play(both, 300) == play(alone, 300)
        process.kill()
        assert play(both, 100, 1) == play(alone, 100, 1)
        assert {each["broker"] for each in both.stats()["workers"]} == {daemon.address}
