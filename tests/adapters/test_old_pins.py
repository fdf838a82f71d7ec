"""The client alone, on CleanRL's pins, against a daemon on today's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CLIENTS = Path(__file__).parents[2] / "clients"
PINS = "gymnasium==0.29.1", "numpy<2", "gym==0.23.1"

LEARNER = """
import hashlib, json, sys
from importlib.util import find_spec

import gymnasium, numpy as np

import envserver_client
from envserver_client.adapters import cleanrl, envpool

address, digest, facts = sys.argv[1], hashlib.sha256(), {}
game = "BreakoutNoFrameskip-v4"
with cleanrl.make_atari_envs(game, 2, 0, address, max_episode_frames=300) as envs:
    assert isinstance(envs.single_action_space, gymnasium.spaces.Discrete)
    digest.update(envs.reset(seed=1)[0])
    for step in range(80):
        obs, _, _, _, infos = envs.step(np.array([1, step % 4]))
        digest.update(obs)
        for info in infos.get("final_info", ()):
            if info and "episode" in info:
                facts["frames"] = info["episode"]["l"].tolist()
    envs.restore(envs.snapshot())
for flavour in ("gym", "gymnasium"):
    with envpool.make("Pong-v5", flavour, address=address) as envs:
        envs.reset()
        result = envs.step(np.array([2]))
        digest.update(result[0])
        facts[flavour] = len(result)
with envserver_client.connect(address, "CartPole-v1", 2, num_workers=1) as envs:
    push = lambda obs: np.zeros(2, int)
    facts["scores"] = envserver_client.evaluate(envs, push, 2, seed=0).scores.tolist()
Wrapper = getattr(gymnasium.vector, "VectorEnvWrapper", None) or gymnasium.vector.VectorWrapper
for envs in (
    envserver_client.connect(address, "Pong", 1, num_workers=1),
    cleanrl.make_atari_envs("PongNoFrameskip-v4", 1, 0, address),
    envpool.make_gymnasium("Pong-v5", address=address),
):
    wrapper = Wrapper(envs)
    digest.update(wrapper.reset(seed=2)[0])
    digest.update(wrapper.step(np.array([2]))[0])
    wrapper.close()
with cleanrl.make_atari_envs("PongNoFrameskip-v4", 1, 0, address, frame_stack=1) as envs:
    assert envs.single_observation_space.shape == (1, 84, 84)  # as ppo_atari_lstm.py needs
facts["digest"] = digest.hexdigest()
installed = [name for name in ("envserver", "ale_py", "cv2") if find_spec(name)]
versions = [sys.version[:4], gymnasium.__version__, np.__version__[:2]]
print(json.dumps([facts, installed, versions]))
"""


def find_python_3_10():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    named = os.environ.get("TEST_PYTHON_3_10"), shutil.which("python3.10")
    for python in [*named, *pyenv.glob("versions/3.10*/bin/python")]:
        if python and subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return python
    pytest.skip("there is no Python 3.10 in TEST_PYTHON_3_10, on PATH or in pyenv")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=250, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.heavy
def test_the_client_alone_gives_the_same_results(daemon, tmp_path):
    # A copy, since a build leaves files beside its sources.
    source = shutil.copytree(CLIENTS, tmp_path / "clients", ignore=shutil.ignore_patterns("build"))
    alone = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    python = tmp_path / "venv" / "bin" / "python"
    run(find_python_3_10(), "-m", "venv", "--without-pip", tmp_path / "venv", env=alone)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-compile",
        source,
        *PINS,
        env=alone,
    )

    old = json.loads(run(python, "-c", LEARNER, daemon.address, env=alone, cwd=tmp_path))
    new = json.loads(run(sys.executable, "-c", LEARNER, daemon.address))
    assert old == [new[0], [], ["3.10", "0.29.1", "1."]]
    assert (old[0]["frames"], old[0]["gym"], old[0]["gymnasium"]) == ([300], 4, 5)
