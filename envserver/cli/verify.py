"""`envserver verify`: the native engine against the installed ale-py."""

import json
from contextlib import closing
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from envserver.verify.trial import Result, Trial

LAST_SEED = 2**31 - 4  # ALE takes a signed 32-bit seed, and a trial uses up to three
DIFFERENT, FAILED = 1, 2


def verify(
    games: Annotated[
        list[str] | None, typer.Argument(help="Games to check; all if none.", metavar="[GAME]...")
    ] = None,
    frames: Annotated[
        int, typer.Option(min=1, help="Frames to compare for each game, mode and difficulty.")
    ] = 4000,
    seed: Annotated[int, typer.Option(min=0, max=LAST_SEED, help="The first seed.")] = 0,
    mode: Annotated[int | None, typer.Option(help="A mode other than the default.")] = None,
    difficulty: Annotated[
        int | None, typer.Option(help="A difficulty other than the default.")
    ] = None,
    all_modes: Annotated[bool, typer.Option(help="Check every mode at every difficulty.")] = False,
    jobs: Annotated[int, typer.Option(min=1, max=256, help="Processes to use.")] = 1,
    as_json: Annotated[
        bool, typer.Option("--json/--no-json", help="Print a line of JSON for each result.")
    ] = False,
) -> None:
    """Play the native engine beside ale-py, and report the first frame and field that differ."""
    from concurrent.futures.process import BrokenProcessPool

    from envserver import native
    from envserver.verify.sweep import plan
    from envserver_client.protocol.errors import EnvServerError

    if not native.AVAILABLE:
        _fail("the native engine is not built; reinstall envserver with a C compiler")
    try:
        trials = plan(games or [], (mode, difficulty), all_modes, frames, seed)
    except ValueError as error:
        _fail(str(error))
    try:
        results = _run(trials, jobs, as_json)
    except EnvServerError as error:
        _fail(str(error))
    except BrokenProcessPool:
        _fail("a worker process died; rerun the unfinished games one at a time to find which")
    matched = sum(result.difference is None for result in results)
    played = sum(result.frames for result in results)
    typer.echo(f"{matched} of {len(results)} match ALE, over {played:,} frames", err=True)
    if matched < len(results):
        raise typer.Exit(DIFFERENT)


def _fail(message: str) -> NoReturn:
    typer.echo(f"error: {message}", err=True)
    raise typer.Exit(FAILED)


def _run(trials: "list[Trial]", jobs: int, as_json: bool) -> "list[Result]":
    from rich.console import Console
    from rich.progress import Progress

    from envserver.verify.sweep import sweep

    console = Console(stderr=True)
    bar = Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    )
    task = bar.add_task("Verifying", total=sum(trial.frames for trial in trials))
    results = []
    with bar, closing(sweep(trials, jobs, lambda frames: bar.advance(task, frames))) as running:
        for result in running:
            results.append(result)
            bar.advance(task, result.trial.frames - result.frames)
            bar.stop()  # so that the line does not land in the bar
            typer.echo(_json_line(result) if as_json else _line(result))
            bar.start()
    return results


def _json_line(result: "Result") -> str:
    record = asdict(result)
    return json.dumps({**record.pop("trial"), **record})


def _line(result: "Result") -> str:
    trial, found = result.trial, result.difference
    settings = {"mode": trial.mode, "difficulty": trial.difficulty}
    name = trial.game + "".join(f" {k} {v}" for k, v in settings.items() if v is not None)
    if found is None:
        return f"{name}: same on {result.frames:,} frames; games ended: {result.games_ended}"
    where = f"frame {found.frame} of seed {found.seed} ({found.method}, {found.running})"
    return f"{name}: DIFFERENT {found.field} at {where}: {found.detail}"
