"""`envserver replay`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from envserver.cli.filming import Frames, film, video_path
from envserver_client import Recording
from envserver_client.catalogue.games import find_game
from envserver_client.errors import ArgumentError
from envserver_client.recording.reader import Game
from envserver_client.recording.screens import screens

_CONSOLE_FPS, _GIF_FPS = 60, 30  # viewers slow down a gif of over 50 frames a second


def replay(
    file: Annotated[Path, Argument(help="A recording, from evaluate or Recorder.")],
    output: Annotated[
        Path | None,
        Option(help="Film a game to this .mp4 or .gif file. Without it, list the games."),
    ] = None,
    game: Annotated[
        str | None,
        Option(help="A game's number in the list, or a name such as Pong for the best of those."),
    ] = None,
    zoom: Annotated[int, Option(min=1, max=16, help="Enlarge each pixel this many times.")] = 2,
) -> None:
    """Play a recording again and check it. List its games, or film the best or a chosen one."""
    output, recording = output and video_path(output, "replay"), Recording(file)
    if not recording.complete:
        echo(f"The recording was cut off. It has its first {len(recording):,} steps.", err=True)
    games = recording.games()
    numbers = _chosen(games, game)
    if output is None:
        print(f"{'Number':>6}  {'Game':<18}{'Env':>5}{'Score':>10}{'Steps':>9}")
        for number in numbers:
            name, env, score, length, *_ = games[number]
            figures = f"{number:>6}  {name:<18}{env:>5}{score:>10}{length:>9}"
            print(figures + _remark(games[number]))
        echo("The replay agrees with the recording.", err=True)
        return
    number = max(numbers, key=lambda k: (games[k].finished, games[k].unbroken, games[k].score))
    best, every = games[number], _CONSOLE_FPS // _GIF_FPS if output.suffix.lower() == ".gif" else 1
    title = f"Game {number}: {best.name} in env {best.env}, with a score of {best.score}."
    echo(title + _remark(best), err=True)
    film(_frames(recording, best, every), None, "frames", output, _CONSOLE_FPS // every, zoom)


def _chosen(games: Sequence[Game], asked: str | None) -> list[int]:
    if not games:
        raise ArgumentError("The recording has no steps.")
    if asked is None:
        return list(range(len(games)))
    name = None if asked.isdecimal() else find_game(asked).name
    found = [k for k, game in enumerate(games) if game.name == name or str(k) == asked]
    if not found:
        names = ", ".join(sorted({game.name for game in games}))
        raise ArgumentError(
            f"There is no game {asked}. They are 0 to {len(games) - 1}, of {names}."
        )
    return found


def _remark(game: Game) -> str:
    return " Unfinished." * (not game.finished) + " Not from its start." * (not game.unbroken)


def _frames(recording: Recording, game: Game, every: int) -> Frames:
    for number, picture in enumerate(screens(recording, game)):
        if number % every == 0:
            yield [picture]
