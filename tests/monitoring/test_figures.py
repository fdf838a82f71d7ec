import json
from itertools import pairwise
from statistics import fmean, pstdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envserver.monitoring.charts import Charts
from envserver.monitoring.figures import (
    CpuUsage,
    Pace,
    Rate,
    format_speed,
    printable,
    seconds_left,
    statistics,
)
from envserver.monitoring.meter import Meter, Tally

GAME = st.tuples(st.integers(0, 2), st.integers(-(10**6), 10**6))


@given(st.lists(st.lists(GAME, max_size=8), min_size=1, max_size=3))
def test_scores_over_shards(shards):
    names, found = ["Pong", "é" * 30, "Pong"], {}
    for games in shards:
        meter = Meter()
        meter.name_games(names)
        for row, score in [*games, (0, float("nan")), (1, float("-inf"))]:
            meter.count_game(row, score)
        meter.name_games(names)  # as a new worker does
        for name, tally in meter.tallies().items():
            found[name] = found.get(name, Tally()).plus(tally)
        meter.close()
    for name, tally in found.items():
        assert tally.envs == names.count(name) * len(shards)
        games = [score for shard in shards for row, score in shard if names[row] == name]
        expected = games and [min(games), max(games), fmean(games), pstdev(games)]
        assert list((statistics(tally) or {}).values()) == pytest.approx(expected, abs=0.05)


def test_a_meter_lumps_together_the_games_that_it_has_no_room_for():
    meter = Meter()
    meter.name_games([f"Env{number}" for number in range(200)])
    meter.count_game(199, 5)
    assert meter.tallies()["Other envs"] == Tally(73, 1, 5, 25, 5, 5)
    meter.close()


def paces(schedule):
    """At each tick of a run of (seconds, steps a second): the time, and the pace."""
    pace, now, steps = Pace(0, 0), 0, 0
    for seconds, rate in schedule:
        for _ in range(round(4 * seconds)):
            now, steps = now + 0.25, steps + rate / 4
            pace.update(now, steps)
            yield now, pace.per_second


@given(st.sampled_from([0.25, 1, 5, 30]), st.sampled_from([1, 8, 45]), st.integers(0, 100))
def test_the_pace_is_steady_from_the_second_burst_on(burst, pause, start):
    cycle = burst + pause
    seen = paces([(start, 0), *[(burst, 1000), (pause, 0)] * 25])
    later = [pace for now, pace in seen if now > start + cycle]
    assert later == pytest.approx([1000 * burst / cycle] * len(later))


def test_a_long_pause_gives_no_estimate_and_spoils_no_later_one():
    loop = [(1, 900), (8, 0)] * 5
    seen = dict(paces([*loop, (3600, 0), *loop]))
    assert (seen[90], seen[200], seen[3600]) == (100, 0, 0)
    assert {pace for now, pace in seen.items() if now > 3645} == {100}


def test_the_pace_follows_a_lasting_change():
    seen = dict(paces([(600, 1000), (1000, 200)]))
    assert (seen[600], seen[1600]) == pytest.approx((1000, 200))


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


def test_charts_cover_a_long_run_in_few_points():
    charts, total = Charts(0), 0
    for second in range(1, 20_001):  # a game a second, which scores the time
        total += second
        charts.update(second, 100 * second, {"Pong": Tally(1, second, total), "Qbert": Tally(1)})
        if second == 7000:
            charts = Charts(second, json.loads(json.dumps(charts.save())))
    report, brief = charts.report(), charts.brief()
    assert brief["rates"] == [100] * 120
    assert {point[3] for point in report["rates"]} == {100}
    assert (charts.recent("Pong"), charts.recent("Qbert")) == (
        {"games": 100, "mean": 19_950.5},
        None,
    )
    assert report["scores"]["Qbert"] == []
    for points in (brief["scores"], [point[1::2] for point in report["scores"]["Pong"]]):
        assert 120 <= len(points) <= 240
        assert points[-1][0] == 2_000_000
        assert max(b[0] - a[0] for a, b in pairwise(points)) < 50_000
        for (before, _), (steps, mean) in pairwise(points):
            assert mean == pytest.approx((before / 100 + 1 + steps / 100) / 2)


@given(st.text("a \\\n\0\x1b\x9b\u202eé"))
def test_printable(text):
    assert printable(text).isprintable()
    assert printable(text) == text or not text.isprintable()
