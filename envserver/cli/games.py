"""`envserver games`."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated, Any

import typer

from envserver.engines.choice import why_not_native
from envserver_client.catalogue.games import GAMES, Game


def games(
    as_json: Annotated[bool, typer.Option("--json/--no-json", help="Print JSON.")] = False,
) -> None:
    """List the games, with their actions, modes, difficulties and engine."""
    entries = [_describe(game) for game in GAMES.values()]
    if as_json:
        print(json.dumps(entries, indent=2))
        return
    print(f"{'GAME':<18}{'ACTIONS':<9}{'ENGINE':<8}{'DIFFICULTIES':<14}MODES")
    for entry in entries:
        modes = _ranges(entry["modes"])
        levels = _ranges(entry["difficulties"])
        print(f"{entry['game']:<18}{entry['actions']:<9}{entry['engine']:<8}{levels:<14}{modes}")


def _describe(game: Game) -> dict[str, Any]:
    return {
        "game": game.name,
        "actions": len(game.actions),
        "modes": game.modes,
        "difficulties": game.difficulties,
        "engine": "ale" if why_not_native() else "native",
    }


def _ranges(numbers: Sequence[int]) -> str:
    """Such as `0-3,8`."""
    runs = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    spans = [[number for _, number in run] for _, run in runs]
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
