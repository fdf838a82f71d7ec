"""Opening and closing pools, from programs written as users write them."""

import os
import re
import signal
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import envserver
from envserver import EnvServerError
from envserver_client.catalogue.games import GAMES, find_game
from envserver_client.transport.addresses import parse_address
from tests.client.runs import digest
from tests.daemons import Daemon, is_gone, unused_port, wait_until


def program(source):
    command = [sys.executable, "-c", "import envserver, sys\n" + source]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@given(st.sampled_from(list(GAMES.values())), st.sampled_from([str, str.lower, str.upper]))
def test_games_may_be_written_in_many_ways(game, case):
    name = game.name
    for text in (f"ALE/{name}-v5", f"{name}-v5", f"{name}NoFrameskip-v4", name, game.rom_id):
        assert find_game(case(text)) is game


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("tcp://host:6000", "tcp://host:6000"),
        ("host:6000", "tcp://host:6000"),
        (" host ", "tcp://host:5555"),
        ("::1", "tcp://[::1]:5555"),
        ("[::1]:6000", "tcp://[::1]:6000"),
    ],
)
def test_addresses_may_be_written_in_many_ways(text, address):
    assert str(parse_address(text)) == address


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"frame_skp": 4}, "Did you mean 'frame_skip'"),
        ({"num_worker": 4}, "Did you mean 'num_workers'"),
        ({"num_envs": 0}, "num_envs must be at least 1"),
        ({"num_envs": 2.0}, "whole number"),
        ({"batch_size": 2}, "batch_size is 2"),
        ({"timeout": 0}, "timeout must be"),
        ({"profile": "sb2"}, "must be one of"),
        ({"repeat_action_probability": 1.5}, "from 0 to 1"),
        ({"env_id": 7}, "Expected an env id"),
        ({"env_id": ["Pong", "Pong"], "num_envs": 3}, "2 ids or factories for 3 envs"),
        ({"address": "http://localhost:1"}, "not an address"),
        ({"address": "localhost:port"}, "not an address"),
        ({"address": None}, "ENVSERVER_ADDRESS"),
        ({"env_id": "ALE/SpaceInvader-v5"}, "Did you mean 'SpaceInvaders'"),
        ({"env_id": "ALE/Combat-v5"}, "two-player"),
        ({"mode": 9}, "Pong has no mode 9"),
    ],
)
def test_a_bad_argument_is_named_and_leaves_no_pool(daemon, arguments, says):
    before = len(daemon.status()["pools"])
    with pytest.raises(ValueError, match=says) as caught:
        envserver.connect(**{"address": daemon.address, "env_id": "Pong", **arguments})
    assert isinstance(caught.value, EnvServerError)
    assert len(daemon.status()["pools"]) == before


def test_none_is_refused_with_the_value_for_off(open_pool):
    off = {"pooling": "none", "frame_stack": 1, "frame_skip": 1, "noop_max": 0}
    off |= {"repeat_action_probability": 0, "autoreset_mode": "Disabled"}
    off |= dict.fromkeys(["fire_reset", "episodic_life", "clip_rewards", "info_ram"], False)
    for name, value in off.items():
        with pytest.raises(TypeError, match=re.escape(f"Pass {name}={value!r} to turn it off")):
            open_pool("Pong", **{name: None})
    assert off.items() <= open_pool("Pong", **off).settings.items()


@pytest.mark.parametrize("name", ["timeout", "recover", "pin_workers", "allow_pickle"])
def test_none_is_refused_for_the_clients_options(open_pool, name):
    with pytest.raises(TypeError, match=f"Pass {name}=(False|1000000000) to turn it off"):
        open_pool("Pong", **{name: None})


def test_none_is_refused_by_make_vec():
    with pytest.raises(TypeError, match="repeat_action_probability=0"):
        gymnasium.make_vec("envserver/Pong-v5", num_workers=0, repeat_action_probability=None)


def test_none_works_where_it_is_a_value_or_the_default(open_pool):
    unset = dict.fromkeys(["engine", "render_mode", "name", "batch_size", "env_kwargs"])
    atari = dict.fromkeys(["profile", "mode", "difficulty", "ram_labels", "max_episode_frames"])
    envs = open_pool("Pong", screen_size=None, **atari, **unset)
    assert envs.single_observation_space.shape == (4, 210, 160)
    assert envs.settings["max_episode_frames"] is None
    envs = open_pool("CartPole-v1", frame_stack=None, **unset)
    assert envs.single_observation_space.shape == (4,)


@pytest.mark.parametrize("env_id", ["Pong", "CartPole-v1"])
def test_numpy_seeds_mean_what_pythons_do(open_pool, env_id):
    envs = open_pool(env_id, 2)
    for seed in (np.uint8(255), np.int32(2**31 - 1), np.uint64(2**64 - 1)):
        first = digest(envs.reset(seed=seed)[0])
        assert envs.np_random_seed == (int(seed), int(seed) + 1)
        assert digest(envs.reset(seed=int(seed))[0]) == first
    envs.reset(seed=np.array([2**32 + 5, 7]))
    assert envs.np_random_seed == (2**32 + 5, 7)


@pytest.mark.parametrize("name", ["combat", "Joust", "ALE/MazeCraze-v5", "warlords"])
def test_two_player_games_are_refused(name):
    with pytest.raises(ValueError, match="two-player"):
        find_game(name)


def test_nothing_listening():
    with pytest.raises(EnvServerError, match="Nothing is listening"):
        envserver.connect(f"127.0.0.1:{unused_port()}", "Pong")


def test_several_games_at_once_by_the_address_in_the_environment(daemon, monkeypatch):
    monkeypatch.setenv("ENVSERVER_ADDRESS", f"localhost:{daemon.port}")
    with envserver.connect(None, "Pong") as pong, envserver.connect(None, "Alien") as alien:
        assert pong.reset()[1]["lives"].tolist() == [0]
        assert alien.reset()[1]["lives"].tolist() == [3]
        assert {"Pong", "Alien"} <= {pool["env_id"] for pool in daemon.status()["pools"]}
        assert pong.settings["rom_md5"] == GAMES["pong"].md5
        assert pong.settings["versions"]["ale-py"] == "0.12.1"


def test_a_dropped_pool_frees_its_workers(daemon):
    envs = envserver.connect(daemon.address, "Pong")
    pid = envs.stats()["workers"][0]["pid"]
    del envs
    assert is_gone(pid)


def test_a_private_server_outlives_its_thread_and_not_its_program():
    learner = program(
        "import threading, psutil\n"
        "pools = []\n"
        "thread = threading.Thread(target=lambda: pools.append(envserver.make('Pong')))\n"
        "thread.start(); thread.join()\n"
        "pools[0].reset(); pools[0].step([0])\n"
        "assert not pools[0].stats()['recoveries']\n"
        "print(*(child.pid for child in psutil.Process().children(True)), flush=True)\n"
        "input()"
    )
    with learner:
        pids = list(map(int, learner.stdout.readline().split()))
        learner.kill()
    assert len(pids) == 2
    wait_until(lambda: all(map(is_gone, pids)))


@pytest.mark.parametrize("stopped", [False, True])
def test_a_program_that_raises_with_a_step_pending_exits(stopped):
    with Daemon() as daemon:
        learner = program(
            f"envs = envserver.connect({daemon.address!r}, 'Pong', timeout=1000); envs.reset()\n"
            "print(envs.stats()['workers'][0]['pid'], flush=True); input()\n"
            "envs.send([0]); raise SystemExit(7)"
        )
        pids = int(learner.stdout.readline()), daemon.process.pid
        for pid in pids if stopped else ():
            os.kill(pid, signal.SIGSTOP)
        try:
            learner.communicate("\n", timeout=30)
        finally:
            daemon.process.send_signal(signal.SIGCONT)
        assert learner.returncode == 7
        assert stopped or not daemon.status()["pools"]
