"""Plans trials, and runs them in worker processes."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from functools import partial
from itertools import product
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TypeVar

from envserver.engines.choice import make_engine
from envserver.verify.methods import METHODS, RECORDABLE
from envserver.verify.trial import Progress, Result, Trial, run_trial
from envserver_client.catalogue.games import GAMES, Game, find_game

T = TypeVar("T")
Variant = tuple[int | None, int | None]
"""A mode and a difficulty. None is the game's default."""

DEFAULTS: Variant = (None, None)
NATIVE = partial(make_engine, "native")

_POLL_SECONDS = 0.2

_progress: Connection  # a worker's pipe to its parent


def choose_methods(asked: Sequence[str], recorded: bool) -> tuple[str, ...]:
    """The methods asked for, or all that are possible, in the order of play."""
    possible = RECORDABLE if recorded else tuple(METHODS)
    for name in asked:
        if name not in possible:
            why = "cannot be recorded" if name in METHODS else "is not a method"
            raise ValueError(f"{name!r} {why}: choose from {', '.join(possible)}")
    return tuple(name for name in possible if name in asked or not asked)


def plan(
    names: Sequence[str],
    variant: Variant,
    all_modes: bool,
    frames: int,
    seed: int,
    methods: tuple[str, ...],
) -> list[Trial]:
    """Trials of the named games, or of all. Raises ValueError for what a game does not have.

    With `all_modes`, a mode or difficulty that is None stands for each of the game's in turn.
    """
    games = [find_game(name) for name in names] or list(GAMES.values())
    trials = (
        Trial(game.rom_id, mode, difficulty, frames, seed, methods)
        for game in games
        for mode, difficulty in product(
            _choices(game, "mode", game.modes, variant[0], all_modes),
            _choices(game, "difficulty", game.difficulties, variant[1], all_modes),
        )
    )
    return list(dict.fromkeys(trials))


def _choices(
    game: Game, kind: str, available: Sequence[int], asked: int | None, every: bool
) -> Sequence[int | None]:
    if asked is None:
        return available if every else [None]
    if asked not in available:
        raise ValueError(f"{game.rom_id} has no {kind} {asked}: choose from {list(available)}")
    return [asked]


def run_trials(
    trials: Sequence[Trial], jobs: int, recordings: Path | None, progress: Progress
) -> Generator[Result, None, None]:
    """Compare the native engine with ALE, or with the recordings in a folder."""
    return in_workers(partial(run_native, recordings), trials, jobs, progress)


def run_native(recordings: Path | None, trial: Trial, progress: Progress) -> Result:
    return run_trial(trial, NATIVE, progress, recordings)


def in_workers(
    task: Callable[[Trial, Progress], T], trials: Sequence[Trial], jobs: int, progress: Progress
) -> Generator[T, None, None]:
    """Yield each trial's result as it comes. Closing the generator ends the workers at once.

    ALE holds the GIL and may end its process, so even one job gets a process of its own.
    """
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    workers = min(jobs, len(trials))
    with theirs, ProcessPoolExecutor(workers, context, _start_worker, (theirs,)) as pool, ours:
        pending = {pool.submit(_run, task, trial) for trial in trials}
        while pending:
            done, pending = wait(pending, _POLL_SECONDS, FIRST_COMPLETED)
            while ours.poll():
                progress(ours.recv())
            for future in done:
                yield future.result()


def _start_worker(pipe: Connection) -> None:
    global _progress
    _progress = pipe
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(pipe,), daemon=True).start()


def _exit_with_parent(pipe: Connection) -> None:
    """The parent never writes, so the pipe is readable only once its end is closed."""
    pipe.poll(None)
    os._exit(0)


def _run(task: Callable[[Trial, Progress], T], trial: Trial) -> T:
    return task(trial, _progress.send)
