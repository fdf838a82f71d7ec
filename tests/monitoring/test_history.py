"""The history's file under locks, full disks, damage and other versions."""

import logging
import random
import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from envserver.monitoring import history, history_file
from envserver.monitoring.history import History
from envserver.monitoring.meter import Meter
from envserver.monitoring.saved_run import SavedRun
from tests.daemons import wait_until

FIRST_SCHEMA = Path(__file__).parents[1] / "released/history0/stopped/history.sqlite3"
NAMES = ["lost", "failed", "closed"]


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(history_file, "_LOCK_SECONDS", 0.01)
    monkeypatch.setattr(history, "_RETRY_SECONDS", 0.01)


@pytest.fixture(params=["first schema", "this schema"])
def path(request, tmp_path):
    """A history of three runs."""
    path = shutil.copy(FIRST_SCHEMA, tmp_path / "history.sqlite3")
    if request.param == "this schema":
        History(path, "migrator").close()
    return path


def opened(path, owner="owner", running=set):
    return closing(History(path, owner, running))


def names(runs):
    return [each["name"] for each in runs.ended(0, 20)]


def new_run(name, ended=2e9, **state):
    return SavedRun({"run": name, "name": name, "ended_at": ended}, state)


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path, 60, isolation_level=None)) as database:
        return database.execute(statement, parameters).fetchall()


def warnings(caplog):
    return [record.message for record in caplog.records if record.levelno >= logging.WARNING]


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, 60, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def full(path):
    """No file of this process may grow to twice the history's size."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * path.stat().st_size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize("trouble", [locked, full])
def test_runs_stay_visible_in_trouble_and_are_written_after_it(path, trouble, caplog):
    with opened(path) as runs:
        with trouble(path):
            runs.save(new_run("new", large="x" * 200_000), is_open=False)
            wait_until(lambda: warnings(caplog))
            assert names(runs) == ["new", *NAMES]
        wait_until(lambda: sql(path, "SELECT open FROM runs WHERE run = 'new'") == [(0,)])
    assert (len(warnings(caplog)), list(path.parent.iterdir())) == (1, [path])


def test_a_daemon_that_starts_and_stops_under_a_lock_sees_and_keeps_its_runs(path):
    with locked(path), opened(path) as runs:
        assert names(runs) == NAMES
        runs.save(new_run("new"), is_open=False)
    with opened(path, "next") as runs:
        assert names(runs) == ["new", *NAMES]
    assert (sql(path, "SELECT count(*) FROM runs"), list(path.parent.iterdir())) == ([(4,)], [path])


DAMAGE = [
    *(f"{column} = CAST(x'ff' AS TEXT) || {column}" for column in ("run", "owner", "summary")),
    "owner = replace(owner, ' ', '!') || '?'",
    "open = 'no'",
    "ended = ended + 1",
    "summary = substr(summary, 2)",
    "summary = '[]'",
    "summary = replace(summary, '\"per_game\"', '\"per_gamd\"')",
    "summary = json_set(summary, '$.steps', 'many')",
    "summary = json_set(summary, '$.reason', 'faimed')",
    "state = 7",
    "state = json_set(state, '$.charts.latest.Pong', json('[]'))",
]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_row_is_one_warning_and_is_skipped(path, damage, caplog):
    sql(path, f"UPDATE runs SET {damage} WHERE summary LIKE '%ValueError%'")
    with opened(path) as runs:
        runs.save(new_run("new"), is_open=False)
        assert (names(runs), runs.count_ended()) == (["new", "lost", "closed"], 3)
    (warning,) = warnings(caplog)
    assert str(path) in warning
    assert sql(path, "SELECT count(*) FROM runs") == [(4,)]


def test_no_flipped_bit_shows_a_wrong_run(tmp_path):
    sound = shutil.copy(FIRST_SCHEMA, tmp_path / "sound")
    with opened(sound) as runs:
        expected = [runs.find(each["run"]) for each in runs.ended(0, 20)]
    rng, data, skipped = random.Random(0), sound.read_bytes(), 0
    for trial in range(100):
        flipped = bytearray(data)
        flipped[rng.randrange(len(data) if trial % 4 else 120)] ^= 1 << rng.randrange(8)
        (path := tmp_path / f"flipped {trial}").write_bytes(flipped)
        with opened(path) as runs:
            found = [runs.find(each["run"]) for each in runs.ended(0, 20)]
        assert all(each in expected for each in found)
        skipped += len(found) < len(expected)
    assert skipped


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.write_bytes(b"junk" * 500), "not a database"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "malformed"),
        (lambda path: sql(path, "PRAGMA user_version = 2"), "a later release"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_alone_and_costs_no_later_run(
    path, spoil, words, caplog
):
    spoil(path)
    before = path.read_bytes()
    with opened(path) as runs:
        runs.save(new_run("new"), is_open=False)
    (warning,) = warnings(caplog)
    assert (str(path) in warning, words in warning) == (True, True)
    with opened(path, "next") as runs:
        assert (names(runs)[0], path.read_bytes()) == ("new", before)
        path.rename(path.with_name("moved away"))
    assert ("new",) in sql(path, "SELECT run FROM runs")


def test_the_file_has_a_version_and_no_write_ahead_log(path):
    for file in (path, path.with_name("new")):
        History(file).close()
        assert sql(file, "PRAGMA journal_mode") == [("delete",)]
        assert sql(file, "PRAGMA user_version") == [(1,)]


def test_the_history_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "MOST_RUNS", 5)
    with opened(path := tmp_path / "history") as runs:
        runs.save(new_run("0", 0), is_open=True)
        for number in range(1, 9):
            runs.save(new_run(str(number), number), is_open=False)
        assert (names(runs), runs.count_ended()) == (list("87654"), 5)
        assert runs.find("0") == new_run("0", 0)
    assert sorted(sql(path, "SELECT run FROM runs")) == [(name,) for name in "045678"]


def test_the_games_in_a_meters_copy_are_added_once(path):
    with opened(path, "killed") as runs, closing(Meter()) as meter:
        summary, state = runs.find(runs.ended(0, 1)[0]["run"])
        meter.keep_copy_in(file := runs.meter_file(summary["run"]))
        meter.name_games(["Breakout"])
        meter.count_game(0, 1)
        state["meters"] = {meter.file_name: meter.reading()}
        runs.save(SavedRun(summary, state), is_open=True)
        meter.count_game(0, 30)
    copy = file.read_bytes()
    with opened(path, "neighbour", lambda: {"killed"}) as runs:
        assert (names(runs), file.exists()) == ([], True)
    for owner in ("next", "after that"):
        file.write_bytes(copy)
        with opened(path, owner) as runs:
            found = runs.ended(0, 1)[0]
        assert (found["games"], found["score"]["max"]) == (summary["games"] + 1, 30)
        assert not file.exists()
