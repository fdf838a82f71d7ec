import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

import envserver
import envserver_client
from tests.builds import build_problems
from tests.daemons import Daemon
from tests.places import Place

pytest_plugins = ["tests.reporting"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A script's background job ignores Ctrl-C, and so would every program that a test sends it to.
signal.signal(signal.SIGINT, signal.default_int_handler)


# Each of these takes minutes, and would leave the other processes idle if it came last.
LONGEST_FILES = "test_ray", "test_wheels", "test_interrupts", "test_examples", "test_install"


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in LONGEST_FILES)


def pytest_sessionstart():
    """Without this, tests would skip a missing extension, or pass on an old one."""
    folders = (Path(package.__file__).parent for package in (envserver, envserver_client))
    if problems := build_problems(*folders):
        rebuild = "Run `make test`, or `python setup.py build_ext --inplace`."
        raise pytest.UsageError(" ".join([*problems, rebuild]))


@pytest.fixture(scope="session", autouse=True)
def _private_home(tmp_path_factory):
    """Tests see none of the user's daemons, keys or settings, and leave none."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("home")))
        for name in os.environ.keys() - {"ENVSERVER_PORTABLE"}:
            if name.startswith("ENVSERVER_"):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def daemon(_private_home):
    """One daemon for every test that does it no harm."""
    with Daemon("--allow-pickle") as shared:
        yield shared


@pytest.fixture
def connect(daemon):
    """`envserver.connect` to that daemon, with one worker by default. Pools close with the test."""
    pools = []

    def connect(env_id, num_envs=None, **options):
        pools.append(
            envserver.connect(daemon.address, env_id, num_envs, **{"num_workers": 1, **options})
        )
        return pools[-1]

    yield connect
    for envs in pools:
        envs.close()


@pytest.fixture(
    scope="module", params=[pytest.param("daemon", marks=pytest.mark.slow), "in process"]
)
def place(request):
    """Each kind of pool in turn. On a daemon, every pool starts processes."""
    return Place(request.getfixturevalue("daemon").address if request.param == "daemon" else None)


@pytest.fixture
def open_pool(place):
    """`place.open`, for pools that close with the test."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(place.open(*arguments, **options))
