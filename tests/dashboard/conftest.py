import pytest

from tests.daemons import Daemon


@pytest.fixture(scope="module")
def watched():
    """A daemon with a dashboard, at `url`."""
    with Daemon("--dashboard") as daemon:
        daemon.url = daemon.status()["dashboard"]
        yield daemon
