import pytest

from benchmarks import chaos

pytestmark = pytest.mark.slow

FAULTS = {"drop": 8, "delay": 8, "duplicate": 8, "cut": 8, "kill": 3, "suspend": 1, "restart": 1}
FAULTS |= {kind: 1 for kind in chaos.SHARES if kind.startswith("pause")}


def test_a_short_storm_changes_no_byte(tmp_path):
    """The shards are large enough for the client's threads to decode their replies."""
    options = {"threads": 2, "keys": tmp_path, "autoreset_mode": "same_step"}
    outcome = chaos.run(FAULTS, seed=1, gap=10, num_envs=20, long_pause=1, **options)
    assert outcome.struck == FAULTS
    assert outcome.digest == outcome.undisturbed
    assert outcome.stats["steps"] == outcome.steps
    assert outcome.stats["recoveries"] >= 5
