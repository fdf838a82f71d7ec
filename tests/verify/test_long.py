import shutil

import pytest

from envserver.engines.native import NativeEngine
from envserver.engines.verified import LIST_PATH, read_list
from envserver.verify.__main__ import main
from envserver.verify.long import long_stages, update_list
from envserver.verify.trial import Result, run_trial
from envserver_client.catalogue.games import GAMES

PONG = GAMES["pong"]


class WrongByte(NativeEngine):
    def new_game(self, index):
        super().new_game(index)
        self.poke(index, 0, int(self.ram[index, 0]) ^ 1)


def trials_of(*games):
    return [trial for stage in long_stages(games, None) for trial in stage.trials]


def match(trial):
    return Result(trial, trial.frames, 0, None)


def test_the_list_is_what_the_writer_makes_of_a_run_without_differences(tmp_path):
    update_list(tmp_path / "list.json", list(map(match, trials_of())))
    assert (tmp_path / "list.json").read_bytes() == LIST_PATH.read_bytes()


@pytest.mark.parametrize(
    ("differs", "listed"),
    [
        (lambda trial: (trial.mode, trial.difficulty) == (1, 2), ([0], [0, 1, 3])),
        (lambda trial: (trial.mode, trial.difficulty) == (0, 0), None),
        (lambda trial: "search" in trial.methods, None),
        (lambda trial: "poke" in trial.methods, None),
    ],
)
def test_a_planted_difference_is_taken_off_the_list(tmp_path, differs, listed):
    results = [run_trial(t, WrongByte) if differs(t) else match(t) for t in trials_of("pong")]
    path = shutil.copy(LIST_PATH, tmp_path / "list.json")
    update_list(path, results)
    before, after = read_list(LIST_PATH), read_list(path)
    del before[PONG.md5]
    entry = after.pop(PONG.md5, None)
    assert (entry and (entry["modes"], entry["difficulties"])) == listed
    assert after == before


def test_what_was_not_played_is_not_listed(tmp_path):
    results = [match(trial) for trial in trials_of("pong") if trial.difficulty != 3]
    update_list(tmp_path / "list.json", results)
    assert 3 not in read_list(tmp_path / "list.json")[PONG.md5]["difficulties"]


def test_a_shortened_run_writes_a_list_but_not_the_real_one(tmp_path):
    arguments = ["long", "amidar", "--recordings", str(tmp_path), "--divide-frames", "200"]
    with pytest.raises(SystemExit):
        main(arguments)
    assert main([*arguments, "--jobs", "1", "--list", str(tmp_path / "list.json")]) == 0
    md5 = GAMES["amidar"].md5
    assert read_list(tmp_path / "list.json") == {md5: read_list(LIST_PATH)[md5]}
