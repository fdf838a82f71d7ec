import json

import pytest
from typer.testing import CliRunner

from envserver.cli import app
from envserver.verify import runner
from envserver.verify.trial import Difference, Result
from envserver_client.catalogue.games import GAMES


def run(*arguments):
    return CliRunner().invoke(app, ["verify", *arguments])


def test_games_that_match():
    result = run("Pong", "ALE/Boxing-v5", "pong", "--frames", "200", "--jobs", "2")
    assert result.exit_code == 0
    assert sorted(line.split(" on ")[0] for line in result.stdout.splitlines()) == [
        "boxing: same",
        "pong: same",
    ]
    assert "2 of 2 match" in result.stderr


def test_json_has_a_line_for_each_mode():
    result = run("pong", "--all-modes", "--difficulty", "3", "--frames", "100", "--json")
    assert result.exit_code == 0
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert sorted((r["mode"], r["difficulty"]) for r in records) == [(0, 3), (1, 3)]
    assert " ".join(records[0]) == "game mode difficulty frames seed methods games_ended difference"
    assert all(r["difference"] is None and r["frames"] >= 100 for r in records)


def test_a_damaged_recording_is_named(tmp_path):
    arguments = "pong", "--frames", "100", "--recordings", str(tmp_path / "new")
    assert run(*arguments).exit_code == 0
    (path,) = (tmp_path / "new").iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    result = run(*arguments)
    assert result.exit_code == 2
    assert f"{path} is not a whole recording" in result.stderr


def test_a_difference_is_named_and_fails(monkeypatch):
    def differing(trials, jobs, recordings, progress):
        found = Difference(5, "held", 123, "lives", "capturing", "native 2, ALE 3")
        yield Result(trials[0], 123, 0, found)

    monkeypatch.setattr(runner, "run_trials", differing)
    result = run("pong", "--mode", "1")
    assert result.exit_code == 1
    assert result.stdout == (
        "pong mode 1: DIFFERENT lives at frame 123 of seed 5 (held, capturing): native 2, ALE 3\n"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pomg"], "pong"),
        (["pong", "--mode", "9"], "pong has no mode 9"),
        (["pong", "--difficulty", "-1"], "pong has no difficulty -1"),
        (["pong", "--method", "luck"], "'luck' is not a method"),
        (["pong", "--method", "search", "--recordings", "unmade"], "cannot be recorded"),
        (["pong", "--recordings", __file__], "is a file"),
        (["pong", "--frames", "0"], "frames"),
        (["pong", "--seed", str(2**31)], "seed"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    result = run(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr.lower()


def test_no_names_means_every_game():
    assert [trial.game for trial in runner.plan([], (None, None), False, 1, 0, ())] == list(GAMES)
