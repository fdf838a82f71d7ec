"""How many workers a pool gets, and the limits of memory, clients and open files."""

import subprocess
import sys

import numpy as np
import pytest

import envserver
from benchmarks.faults import Broker
from envserver.transport.keyring import Keyring
from envserver_client.errors import LimitError
from tests.client.runs import digest


@pytest.mark.parametrize(("cores", "workers"), [(1, 2), (2, 2), (3, 3)])
def test_a_small_batch_size_takes_no_more_workers(cores, workers):
    with (
        Broker(cores=cores, max_workers=16) as broker,
        envserver.connect(broker.address, "Pong", 64, batch_size=4) as envs,
    ):
        assert envs.settings["num_workers"] == workers
        envs.async_reset(seed=0)
        seen = set()
        for _ in range(200):
            ids = envs.recv()[4]["env_id"]
            seen.update(ids.tolist())
            envs.send(np.zeros(4, int), ids)
        assert len(seen) == 64


def test_workers_count_in_the_estimate_of_memory():
    with Broker(cores=8, max_pool_memory=100) as broker:
        with envserver.connect(broker.address, "Pong", 64, batch_size=4) as envs:
            assert envs.settings["num_workers"] == 2
        with pytest.raises(LimitError, match=r"workers would need .*--max-pool-memory"):
            envserver.connect(broker.address, "Pong", 64, num_workers=4)
        with pytest.raises(LimitError, match=r"of which 99 for its workers.*--max-pool-memory"):
            envserver.connect(broker.address, "Pong", 64, num_workers=3)


def test_each_daemon_counts_only_its_own_part_of_a_pool():
    with Broker(cores=1, max_pool_memory=70) as one, Broker(cores=1, max_pool_memory=70) as other:
        with pytest.raises(LimitError):
            envserver.connect(one.address, "Pong", 200)
        with envserver.connect([one.address, other.address], "Pong", 200) as envs:
            assert len(envs.reset()[0]) == 200


def python(code, *arguments):
    command = sys.executable, "-c", f"import envserver, resource, sys\n{code}", *arguments
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


def test_one_clients_share_is_capped_over_all_of_its_pools():
    with (
        Broker(cores=4, max_client_workers=3) as broker,
        envserver.connect(broker.address, "Pong", 2),
        envserver.connect(broker.address, "Pong", 8) as second,
    ):
        assert second.settings["num_workers"] == 1
        with pytest.raises(LimitError, match="--max-client-workers"):
            envserver.connect(broker.address, "Pong", 1, timeout=2)
        code = "print(envserver.connect(sys.argv[1], 'Pong', 8).settings['num_workers'])"
        assert python(code, broker.address).stdout == "3\n"


def test_with_keys_a_client_is_its_key(tmp_path):
    keyring = Keyring(tmp_path / "keys")
    for name in "ab":
        keyring.add_client(name, tmp_path / f"{name}.key")
    code = "envserver.connect(sys.argv[1], 'Pong', key=sys.argv[2], timeout=4)"
    with (
        Broker(max_client_workers=1, keys=str(keyring.folder)) as broker,
        envserver.connect(broker.address, "Pong", key=tmp_path / "a.key"),
    ):
        assert "--max-client-workers" in python(code, broker.address, tmp_path / "a.key").stderr
        assert python(code, broker.address, tmp_path / "b.key").returncode == 0


def test_one_shard_holds_more_consoles_than_one_line_cache_can(open_pool):
    options = {"obs_type": "ram", "noop_max": 0}
    large, small = open_pool("Pong", 6000, **options), open_pool("Pong", 1, **options)
    large.reset(seed=0), small.reset(seed=5999)
    for action in range(6):
        assert digest(large.step([action] * 6000)[0][-1:]) == digest(small.step([action])[0])


@pytest.mark.parametrize("limit", [8, 20, 40, 60, 90])
@pytest.mark.parametrize("hard", [False, True])
def test_a_low_limit_on_open_files_is_raised_or_named(limit, hard):
    done = python(f"""
hard = {limit} if {hard} else resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, ({limit}, hard))
try:
    with envserver.make("Pong", 4, num_workers=4, relay=True) as envs:
        envs.reset()
    print("opened")
except envserver.EnvServerError as error:
    print(error)
""")
    assert done.stdout == "opened\n" or (hard and f"(ulimit -n) is {limit}" in done.stdout), done


@pytest.mark.parametrize("workers", [0, 2])
def test_a_huge_stack_costs_the_learner_a_few_copies_of_itself(workers):
    done = python(f"""
import tracemalloc
tracemalloc.start()
options = dict(frame_stack=16, screen_size=1024, obs_type="rgb", num_workers={workers})
with envserver.make("Pong", 2, **options) as envs:
    obs = envs.reset()[0]
    assert envs.observation_space.shape == obs.shape and envs.observation_space.high.max() == 255
    print(tracemalloc.get_traced_memory()[1] / obs.nbytes)
""")
    assert float(done.stdout) < 3, done


@pytest.mark.parametrize(("spare_mb", "fits"), [(1400, True), (100, False)])
def test_all_games_open_within_a_limit_on_address_space_or_the_error_names_it(spare_mb, fits):
    done = python(f"""
import psutil
from envserver_client.catalogue.games import GAMES
envserver.make("Pong", num_workers=0).close()
process = psutil.Process()
process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + ({spare_mb} << 20),) * 2)
try:
    with envserver.make(list(GAMES), num_workers=0, num_threads=2) as envs:
        print(len(envs.reset()[0]))
except envserver.EnvServerError as error:
    print(error)
""")
    assert (done.stdout == "104\n") if fits else ("ulimit -v is" in done.stdout), done
