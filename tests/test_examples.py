"""Each example runs, briefly."""

import csv
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import envserver
from tests.sampling import every_other_run

EXAMPLES = Path(__file__).parents[1] / "clients" / "examples"


def run(name, *arguments, then=""):
    """`then` is a program that runs afterwards, and sees the example's globals."""
    path = str(EXAMPLES / name)
    program = f"import runpy; globals().update(runpy.run_path({path!r}, run_name='__main__'))"
    command = [sys.executable, "-c", f"{program}\n{then}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done


def test_the_random_agent_starts_its_own_server():
    printed = run("random_agent.py", "Breakout", "--num-envs", 1, "--games", 3).stdout
    assert 0 <= float(re.match(r"Breakout: 3 games, mean ([\d.]+),", printed)[1]) < 6


PPO_PREFERS_WHAT_PAID = """
agent, actions = Agent(RECIPES["small"], 4), torch.arange(64) % 4
stacks = torch.randint(256, (1, 2, 42, 42), dtype=torch.uint8).repeat(64, 1, 1, 1)
before = agent(stacks)[0][0].detach()
gains, counts = (actions == 2) + 9.0 * (actions == 0), (actions != 0).float()
loss_of(agent, [stacks, actions, before[actions], gains, torch.zeros(64), counts]).backward()
torch.optim.SGD(agent.policy.parameters(), 0.001).step()
assert (agent(stacks)[0][0] - before).argmax() == 2
"""
SB3_HAS_PLAYED_AND_LEARNT = """
assert model.rollout_buffer.observations.any() and model.rollout_buffer.episode_starts.sum() > 1
assert model.policy.action_net.bias.isfinite().all() and model.policy.action_net.bias.any()
"""
PQN_HAS_MOVED_EVERY_LAYER = """
first = list(map(jax.nn.initializers.he_normal(), jax.random.split(key, 4), shapes))
first[-1] *= 0.01
assert all(0 < abs(now - then).max() < 1 for now, then in zip(weights, first, strict=True))
"""


@pytest.mark.heavy
def test_ppo_logs_its_curve_and_prefers_what_paid(daemon, tmp_path):
    log = tmp_path / "curve.csv"
    flags = "--address", daemon.address, "--num-envs", 2, "--steps", 640, "--log", log
    done = run("ppo.py", *flags, then=PPO_PREFERS_WHAT_PAID)
    assert done.stdout.startswith("Breakout: 640 steps, mean score")
    assert "640/640" in done.stderr
    assert list(csv.DictReader(log.read_text().splitlines()))[-1]["steps"] == "640"


@pytest.mark.heavy
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_ppo_saves_the_usual_network_and_scores_it(device, tmp_path):
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    agent, flags = tmp_path / "agent.pt", ("--device", device, "--num-envs", 1)
    printed = run("ppo.py", *flags, "--recipe", "nature", "--steps", 192, "--save", agent).stdout
    assert re.search(r"That took [\d.]+ s, at \d+ steps/s", printed)
    weights = torch.load(agent)["weights"]
    assert weights["body.0.weight"].shape == (32, 4, 8, 8)
    assert weights["policy.bias"].isfinite().all()
    assert weights["policy.bias"].any()
    printed = run("ppo.py", *flags, "--evaluate", agent).stdout
    assert re.fullmatch(r"Breakout: 1 games, mean score [\d.]+\n", printed)


@pytest.mark.heavy
def test_dqn_saves_on_a_signal_and_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    flags = "--device", "cpu", "--steps", "200", "--learning-starts", "32", "--folder"
    whole = run("dqn.py", *flags, tmp_path / "whole").stdout.splitlines()[-1]
    command = [sys.executable, EXAMPLES / "dqn.py", *flags, tmp_path / "cut"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        process.stdout.readline()
        time.sleep(0.3)
        process.send_signal(signal.SIGTERM)
        step = int(re.match(r"Saved at step (\d+)", process.stdout.read())[1])
    assert process.returncode == 0
    assert step < 200
    assert run("dqn.py", *flags, tmp_path / "cut").stdout == f"Starting at step {step}.\n{whole}\n"
    assert sorted(file.name for file in (tmp_path / "cut").iterdir()) == ["200.replay", "run.envs"]


@pytest.mark.heavy
def test_minari_loads_a_recording_with_its_frames(tmp_path, monkeypatch):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    options = {"frame_stack": 1, "obs_type": "rgb", "max_episode_frames": 90, "num_workers": 0}
    with envserver.Recorder(envserver.make("Alien", **options), tmp_path / "run") as envs:
        seen = [envs.reset(seed=0)[0], *(envs.step([k % 18])[0] for k in range(50))]
    run("to_minari.py", tmp_path / "run", "atari/alien-v0")
    episodes = list(minari.load_dataset("atari/alien-v0"))
    assert len(episodes) > 2
    assert np.array_equal(np.concatenate([each.observations for each in episodes]), np.vstack(seen))
    assert all(each.truncations.sum() == each.truncations[-1] == 1 for each in episodes)
    assert episodes[0].actions[:5].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.heavy
def test_sb3s_ppo_trains(daemon):
    flags = "--address", daemon.address, "--num-envs", 1, "--steps", 128
    printed = run("sb3_ppo.py", *flags, then=SB3_HAS_PLAYED_AND_LEARNT).stdout
    assert re.search(r"total_timesteps +\| 128", printed)


@every_other_run(0)
@pytest.mark.heavy
def test_pqn_trains_in_jax(daemon):
    flags = "--address", daemon.address, "--num-envs", 4, "--steps", 2048
    printed = run("jax_pqn.py", *flags, then=PQN_HAS_MOVED_EVERY_LAYER).stdout
    assert re.fullmatch(r"Breakout: 2048 steps, mean score [\d.]+\n", printed)


@pytest.mark.slow
def test_go_explore_leaves_the_first_room_by_a_route_that_replays():
    printed = run("go_explore.py").stdout
    best, replayed = re.findall(r"scores (\d+).* to room (\d+)", printed)
    assert best == replayed
    assert int(best[0]) >= 400
    assert best[1] != "1"
