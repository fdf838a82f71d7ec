"""`envserver verify`: the native engine against the installed ale-py."""

import json
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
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
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", help="Play only by these: random, held, search, poke."),
    ] = None,
    recordings: Annotated[
        Path | None,
        typer.Option(
            file_okay=False,
            metavar="FOLDER",
            help="Keep ALE's side here, and play against it next time. Leaves out search.",
        ),
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, max=256, help="Processes to use.")] = 1,
    as_json: Annotated[
        bool, typer.Option("--json/--no-json", help="Print a line of JSON for each result.")
    ] = False,
) -> None:
    """Play the native engine beside ale-py, and report the first frame and field that differ."""
    from concurrent.futures.process import BrokenProcessPool

    from envserver import native
    from envserver.engines.ale_version import require_reference
    from envserver_client.errors import EnvServerError

    try:
        require_reference("Verification")
    except EnvServerError as error:
        _fail(str(error))
    from envserver.verify.runner import choose_methods, plan

    if not native.AVAILABLE:
        _fail("the native engine is not built; reinstall envserver with a C compiler")
    try:
        chosen = choose_methods(methods or [], recorded=recordings is not None)
        trials = plan(games or [], (mode, difficulty), all_modes, frames, seed, chosen)
    except ValueError as error:
        _fail(str(error))
    try:
        if recordings is not None:
            recordings.mkdir(parents=True, exist_ok=True)
        results = _run(trials, jobs, recordings, as_json)
    except (EnvServerError, OSError) as error:
        _fail(str(error))
    except BrokenProcessPool:
        _fail("a worker process died; rerun the unfinished games one at a time to find which")
    matched = sum(result.difference is None for result in results)
    played = sum(result.frames for result in results)
    typer.echo(f"{matched} of {len(results)} match ALE, over {played:,} frames", err=True)
    if matched < len(results):
        raise typer.Exit(DIFFERENT)


def _fail(message: str) -> NoReturn:
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(FAILED)


def _run(
    trials: "list[Trial]", jobs: int, recordings: Path | None, as_json: bool
) -> "list[Result]":
    from rich.console import Console
    from rich.progress import Progress

    from envserver.verify.runner import run_trials

    console = Console(stderr=True)
    bar = Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    )
    task = bar.add_task("Verifying", total=sum(trial.frames for trial in trials))
    results = []
    running = run_trials(trials, jobs, recordings, lambda frames: bar.advance(task, frames))
    with bar, closing(running):
        for result in running:
            results.append(result)
            bar.advance(task, result.trial.frames - result.frames)
            bar.stop()  # so that the line does not land in the bar
            typer.echo(_json_line(result) if as_json else result.describe())
            bar.start()
    return results


def _json_line(result: "Result") -> str:
    record = asdict(result)
    del record["trial"]["stickiness"]  # no option sets it
    return json.dumps({**record.pop("trial"), **record})
