"""The long form, whose results decide what `engine="auto"` plays on the native engine."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path

from envserver.engines.verified import Entry, read_list, write_list
from envserver.verify.methods import RECORDABLE
from envserver.verify.runner import DEFAULTS, plan, run_native
from envserver.verify.stages import Stage
from envserver.verify.trial import Result, Trial
from envserver_client.catalogue.games import GAMES, Game

GAME_FRAMES = 200_000
SEARCH_FRAMES = 40_000
MODE_FRAMES = 1000


def long_stages(names: Sequence[str], recordings: Path, divisor: int = 1) -> list[Stage]:
    """`divisor` shortens every trial."""

    def trials(all_modes: bool, frames: int, *methods: str) -> list[Trial]:
        return plan(names, DEFAULTS, all_modes, max(1, frames // divisor), 0, methods)

    recorded, live = partial(run_native, recordings), partial(run_native, None)
    modes = trials(True, MODE_FRAMES, "random", "held")
    return [
        Stage("Long play, against recordings", trials(False, GAME_FRAMES, *RECORDABLE), recorded),
        Stage("Search from snapshots, beside ALE", trials(False, SEARCH_FRAMES, "search"), live),
        Stage("Every mode and difficulty, beside ALE", modes, live),
    ]


def update_list(path: Path, results: Sequence[Result]) -> None:
    """List the games that were played by what they passed. Other games keep their entries."""
    entries = read_list(path) if path.exists() else {}
    played = {result.trial.game for result in results}
    entries = {md5: entry for md5, entry in entries.items() if entry["game"] not in played}
    for name in played:
        game = GAMES[name]
        if entry := _entry(game, [result for result in results if result.trial.game == name]):
            entries[game.md5] = entry
    write_list(path, entries)


def _entry(game: Game, results: Sequence[Result]) -> Entry | None:
    """A pairing that did not pass takes both its mode and its difficulty off the list.

    A caller may name only one of the two, and get the default for the other.
    """
    played = {(result.trial.mode, result.trial.difficulty) for result in results}
    failed = {(each.trial.mode, each.trial.difficulty) for each in results if each.difference}
    passed = played - failed
    if not passed >= {DEFAULTS, (game.modes[0], game.difficulties[0])}:
        return None
    unproven = set(product(game.modes, game.difficulties)) - passed
    return Entry(
        game=game.rom_id,
        modes=[each for each in game.modes if all(each != mode for mode, _ in unproven)],
        difficulties=[
            each for each in game.difficulties if all(each != other for _, other in unproven)
        ],
    )
