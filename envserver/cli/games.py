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
        if entry["engine"] == "native" and entry["on_ale"]:
            pairs = ", ".join(f"{mode}/{difficulty}" for mode, difficulty in entry["on_ale"])
            modes += f" (on ale, by mode/difficulty: {pairs})"
        levels = _ranges(entry["difficulties"])
        print(f"{entry['game']:<18}{entry['actions']:<9}{entry['engine']:<8}{levels:<14}{modes}")


def _describe(game: Game) -> dict[str, Any]:
    rom = game.read_rom()

    def on_ale(mode: int | None, difficulty: int | None) -> bool:
        return why_not_native([(game.name, rom, mode, difficulty)]) is not None

    return {
        "game": game.name,
        "actions": len(game.actions),
        "modes": game.modes,
        "difficulties": game.difficulties,
        "engine": "ale" if on_ale(None, None) else "native",
        "on_ale": [(m, d) for m in game.modes for d in game.difficulties if on_ale(m, d)],
    }


def _ranges(numbers: Sequence[int]) -> str:
    """Such as `0-3,8`."""
    runs = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    spans = [[number for _, number in run] for _, run in runs]
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
