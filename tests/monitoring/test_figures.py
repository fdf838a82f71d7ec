import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envserver.monitoring.figures import (
    CpuUsage,
    History,
    Rate,
    format_speed,
    printable,
    scores,
    seconds_left,
)
from envserver.monitoring.meter import Meter


@given(st.lists(st.lists(st.integers(-(10**6), 10**6), max_size=8), min_size=1, max_size=3))
def test_scores_over_shards(shards):
    meters = [Meter() for _ in shards]
    for meter, games in zip(meters, shards, strict=True):
        for score in games:
            meter.count_game(score)
    found = scores([meter.values for meter in meters])
    for meter in meters:
        meter.close()
    if not (games := [score for shard in shards for score in shard]):
        assert found is None
        return
    assert (found["min"], found["max"]) == (min(games), max(games))
    assert found["mean"] == pytest.approx(statistics.fmean(games))
    assert found["std"] == pytest.approx(statistics.pstdev(games), abs=0.05)


def test_a_rate_starts_true_and_dies_away():
    rate = Rate(0)
    rate.update(30, 0)
    rate.update(31, 500)
    assert rate.per_second == pytest.approx(500)
    rate.update(32, 500)
    assert 0 < rate.per_second < 500
    rate.update(100, 500)
    assert rate.per_second == 0


def test_cpu_usage_ignores_readings_that_are_too_close():
    cpu = CpuUsage(10)
    cpu.update(12, 1.0)
    cpu.update(12.01, 1.01)
    assert cpu.share == 0.5
    cpu.update(16, 2.0)
    assert cpu.share == 0.25
    cpu.update(17, 0.0)  # a dead worker has no CPU time
    assert cpu.share == 0


def test_time_remaining():
    assert format_speed(1000, seconds_left(500, 3_726_500, 1000)) == "1,000 steps/s, 1:02:06 left"
    assert [seconds_left(5, total, 0) for total in (None, 6, 5)] == [None, None, 0]


def test_a_history_covers_a_long_run_in_few_points():
    history, total = History(0), 0
    for second in range(1, 20_001):  # a game a second, which scores the time
        total += second
        history.update(second, 100 * second, second, total)
    report = history.report()
    assert report["rates"] == [100] * 120
    assert 60 <= len(report["scores"]) <= 120
    assert report["scores"][-1][0] > 0.98 * 2_000_000
    before = 0
    for steps, mean in report["scores"]:
        assert mean == pytest.approx((before + 1 + steps / 100) / 2)
        before = steps / 100


@given(st.text("a \\\n\0\x1b\x9b\u202eé"))
def test_printable(text):
    assert printable(text).isprintable()
    assert printable(text) == text or not text.isprintable()
