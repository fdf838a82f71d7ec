import json
from pathlib import Path

import pytest

from envserver.verify.__main__ import main
from envserver.verify.digests import read_digests, write_digests
from envserver.verify.short import record_digests, short_stages, stored_trials
from envserver.verify.stages import Stage, run_stages
from envserver.verify.trial import runs_of
from envserver_client.catalogue.games import GAMES
from tests.verify.faulty import report_switch

DIGESTS = Path(__file__).with_name("digests.json")
GAME = "boxing"


def short(digests):
    return main(["short", GAME, "--digests", str(digests), "--jobs", "1"])


def test_the_file_has_exactly_the_runs_of_the_short_form():
    runs = [run for trial in stored_trials([]) for run in runs_of(trial)]
    stored = read_digests(DIGESTS)
    assert stored.keys() == {run.name for run in runs}
    assert all(stored[run.name].frames >= run.frames for run in runs)
    assert len({run.trial.game for run in runs if stored[run.name].games_ended}) >= 80


def test_every_stage_has_every_game():
    stages = short_stages([], DIGESTS)
    assert all({trial.game for trial in stage.trials} == GAMES.keys() for stage in stages)
    last = stages[-1].trials
    for name, game in GAMES.items():
        assert {trial.mode for trial in last if trial.game == name} == set(game.modes)
        assert {trial.difficulty for trial in last if trial.game == name} == set(game.difficulties)
    switches = {name for stage in stages for name in stage.switches}
    assert switches == {"ENVSERVER_PORTABLE", "ENVSERVER_NO_TRANSLATOR"}


@pytest.mark.slow
def test_a_game_passes_every_stage(capsys):
    assert short(DIGESTS) == 0
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.startswith("In all, 8 of 8 match ALE")
    assert last.endswith("in 1 of 1 games")


@pytest.mark.slow
def test_recording_a_game_again_gives_the_same_file(tmp_path):
    path, stored = tmp_path / "digests.json", read_digests(DIGESTS)
    write_digests(path, {name: stored[name] for name in stored if not name.startswith(GAME)})
    record_digests([GAME], path, 1)
    assert path.read_bytes() == DIGESTS.read_bytes()


def changed(change):
    entries = json.loads(DIGESTS.read_text())
    change(entries, runs_of(stored_trials([GAME])[0])[0].name)
    return json.dumps(entries)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        (lambda entries, name: entries.pop(name), 2, "lacks the run"),
        (lambda entries, name: entries[name].pop("digests"), 2, "cannot read"),
        (lambda entries, name: entries[name]["digests"].update(capturing="0"), 1, "is stale"),
    ],
)
def test_a_missing_or_stale_entry_fails(tmp_path, capsys, change, status, message):
    (tmp_path / "digests.json").write_text(changed(change))
    assert short(tmp_path / "digests.json") == status
    assert message in "".join(capsys.readouterr())


def test_a_missing_or_truncated_file_fails(tmp_path, capsys):
    (tmp_path / "truncated.json").write_bytes(DIGESTS.read_bytes()[:-200])
    for name in ("missing.json", "truncated.json"):
        assert short(tmp_path / name) == 2
        assert "make verify-digests" in capsys.readouterr().err


def test_only_a_portable_stage_sets_the_switch(monkeypatch):
    monkeypatch.delenv("ENVSERVER_PORTABLE", raising=False)
    trials = stored_trials([GAME])[:1]
    stages = [Stage("", trials, report_switch, each) for each in (("ENVSERVER_PORTABLE",), ())]
    assert [result.frames for result in run_stages(stages, 1, False)] == [1, 0]
