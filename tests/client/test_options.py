"""The options as editors, type checkers and `help` see them."""

import json
import pydoc
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

import envserver
from envserver.atari.profiles import PROFILES
from envserver_client.adapters import envpool, tianshou
from envserver_client.adapters.cleanrl import make_atari_envs
from envserver_client.options.declared import Options, choices
from envserver_client.options.protocols import PROTOCOLS

ROOT = Path(__file__).parents[2]
SCRIPT = """
from pathlib import Path
from gymnasium.vector import AutoresetMode
import envserver
from envserver_client.adapters import envpool
from envserver_client.adapters.cleanrl import make_atari_envs

envserver.make("Pong", 8, num_workers=0, frame_stack=4, screen_size=(96, 72), profile="sb3")
envserver.make(["Pong", "Boxing"], mode=[0, None], autoreset_mode=AutoresetMode.SAME_STEP)
envserver.connect("host", "Pong", key=Path("learner.key"), total_steps=1e7, protocol="dopamine")
envserver.make("CartPole-v1", env_kwargs={"max_episode_steps": 5}, render_mode="human")
make_atari_envs("Pong", 8, num_workers=0)
envpool.make("Pong-v5", "gym", num_envs=8, stack_num=2, address="host").reward_range
envserver.Recording("run").steps(obs_type="rgb", num_workers=2)
envs = envserver.make("Pong", 2)
obs, rewards, terminated, _, info = envs.step([0], env_ids=range(1))
print(obs.shape, rewards.sum(), terminated.any(), info["lives"], envs.stats()["workers"][0]["pid"])
envs.reset(seed=[1, None])
obs.shap  # wrong
envs.stats()["step"]  # wrong
envs.reset(seed=0.5)  # wrong
envs.reset()[0].to("cuda")  # wrong
envpool.make_gymnasium("Pong-v5", frame_stack=2)  # wrong
envpool.make("Pong-v5", "gymnasum")  # wrong
envserver.Recording("run").steps(frame_skip=2)  # wrong
envserver.make("Pong", frame_stak=4)  # wrong
envserver.make("Pong", profile="sb4")  # wrong
envserver.make("Pong", frame_skip="4")  # wrong
envserver.make("Pong", episodic_life=None)  # wrong
envserver.connect("host", "Pong", protocol="mnih")  # wrong
envserver.connect("host", "Pong", seed=1)  # wrong
make_atari_envs("Pong", 8, obs_type="gray")  # wrong
"""


@pytest.mark.heavy
def test_mypy_flags_each_planted_mistake_and_nothing_else(tmp_path):
    (script := tmp_path / "user.py").write_text(SCRIPT)
    run = subprocess.run([sys.executable, "-m", "mypy", script], cwd=ROOT, capture_output=True)
    flagged = {int(line) for line in re.findall(rb"user.py:(\d+): error", run.stdout)}
    planted = {at for at, line in enumerate(SCRIPT.split("\n"), 1) if line.endswith("# wrong")}
    assert flagged == planted, run.stdout.decode()


def test_help_and_the_reference_explain_every_option():
    reference = (ROOT / "docs/api.md").read_text()
    for name in Options.__annotations__.keys() - {"env_kwargs"}:
        assert f"`{name}`" in reference
        for function in envserver.make, envserver.connect, make_atari_envs:
            assert re.search(rf"^ +{name}( \(.*\))?: \w", pydoc.plaintext.document(function), re.M)


def test_help_explains_envpools_keys():
    for function in envpool.make, envpool.make_dm, tianshou.make_async_envs:
        for name in "stack_num", "address", "timeout":
            assert re.search(rf"^ +{name}: \w", pydoc.plaintext.document(function), re.M)


@pytest.mark.parametrize(("name", "known"), [("profile", PROFILES), ("protocol", PROTOCOLS)])
def test_the_literals_are_the_choices_that_exist(name, known):
    assert set(choices(get_args(Options.__annotations__[name])[0])) == set(known)


def test_one_error_names_all_unknown_options():
    advice = {
        "sticky_actions": "repeat_action_probability=0.25",
        "num_players": "one player",
        "life_loss_info": "info['life_lost']",
        "stack_num": "frame_stack",
    }
    with pytest.raises(TypeError) as caught:
        envserver.make("Pong", **dict.fromkeys(advice, 1))
    for (name, words), line in zip(advice.items(), str(caught.value).splitlines(), strict=True):
        assert line.startswith(f"Unknown option {name!r}.")
        assert words in line


def test_a_configuration_for_a_daemon_serves_a_pool_in_process():
    config = {"name": "run", "total_steps": 1e7, "key": "absent.key", "recover": False}
    with envserver.make("Pong", 2, num_workers=0, relay=True, pin_workers=False, **config) as envs:
        assert envs.reset(seed=0)[0].shape == (2, 4, 84, 84)


@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("Breakout", {"profile": "sb3", "screen_size": (64, 48), "mode": 8}),
        ("ALE/Pong-v5", {"protocol": "dopamine", "engine": "ale"}),
        (["Pong", "Boxing"], {"full_action_space": False}),
        ("CartPole-v1", {"frame_stack": 2}),
        ("CartPole-v1", {}),
    ],
)
@pytest.mark.parametrize("workers", [0, 1])
def test_a_pools_settings_open_another_such_pool(env_id, options, workers):
    with (
        envserver.make(env_id, 2, num_workers=workers, **options) as first,
        envserver.make(env_id, **json.loads(json.dumps(first.settings))) as second,
    ):
        assert second.settings == first.settings
        assert (second.reset(seed=1)[0] == first.reset(seed=1)[0]).all()


def test_a_fact_alone_is_no_option():
    with pytest.raises(TypeError, match="The first argument names the envs"):
        envserver.make("Pong", game="Breakout")


def test_the_repr_says_what_a_pool_is(daemon):
    pong = "<Pool of 2 envs of Pong, profile gymnasium, engine native, {}>"
    with envserver.make("Pong", 2, num_workers=0) as envs:
        assert repr(envs) == pong.format("in this process")
    assert repr(envs) == pong.format("closed")
    with envserver.connect(daemon.address, "Pong", 2, num_workers=1) as envs:
        assert repr(envs) == pong.format(f"on {daemon.address}")
    with envserver.make("CartPole-v1") as envs:
        assert repr(envs) == "<Pool of 1 env of CartPole-v1, engine gymnasium, on a private server>"
