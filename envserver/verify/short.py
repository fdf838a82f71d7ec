"""The short form: as much of every game as two cores can check in five minutes."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from envserver.verify.digests import check_trial, read_digests, record_trial, write_digests
from envserver.verify.methods import RECORDABLE
from envserver.verify.runner import DEFAULTS, NATIVE, in_workers, plan, run_native
from envserver.verify.stages import Stage
from envserver.verify.trial import Trial, no_progress
from envserver_client.catalogue.games import GAMES, Game, find_game

STORED_FRAMES = 20_000  # record the digests again after changing this
PORTABLE_FRAMES = 3000
NOT_STICKY_FRAMES = 5000
MODE_FRAMES = 200


def stored_trials(names: Sequence[str]) -> list[Trial]:
    return plan(names, DEFAULTS, False, STORED_FRAMES, 0, RECORDABLE)


def short_stages(names: Sequence[str], digests: Path) -> list[Stage]:
    """The stages that find most for their time come first. Each has a seed of its own."""
    stored = stored_trials(names)
    games = [GAMES[trial.game] for trial in stored]
    portable = [
        Trial(game.rom_id, game.modes[-1], game.difficulties[-1], PORTABLE_FRAMES, 1, RECORDABLE)
        for game in games
    ]
    not_sticky = [
        Trial(game.rom_id, None, None, NOT_STICKY_FRAMES, 2, stickiness=(0.0,)) for game in games
    ]
    modes = [
        Trial(game.rom_id, mode, difficulty, MODE_FRAMES, 3, ("random",))
        for game in games
        for mode, difficulty in _covering_pairings(game)
    ]
    live = partial(run_native, None)
    return [
        Stage("Long play, against stored digests", stored, partial(check_trial, digests, NATIVE)),
        Stage("The portable code, beside ALE", portable, live, ("ENVSERVER_PORTABLE",)),
        Stage("The interpreter, beside ALE", portable, live, ("ENVSERVER_NO_TRANSLATOR",)),
        Stage("No sticky actions, beside ALE", not_sticky, live),
        Stage("Modes and difficulties, beside ALE", modes, live),
    ]


def _covering_pairings(game: Game) -> Iterator[tuple[int, int]]:
    """The fewest pairings that use each mode and each difficulty."""
    count = max(len(game.modes), len(game.difficulties))
    return islice(zip(cycle(game.modes), cycle(game.difficulties)), count)


def record_digests(names: Sequence[str], path: Path, jobs: int) -> None:
    """Replace the digests of the named games, or the whole file if none is named."""
    games = {find_game(name).rom_id for name in names}
    old = read_digests(path) if names else {}
    entries = {name: entry for name, entry in old.items() if name.split("-")[0] not in games}
    for recorded in in_workers(record_trial, stored_trials(names), jobs, no_progress):
        entries.update(recorded)
    write_digests(path, entries)
