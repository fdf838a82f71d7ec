"""A stage of the short or the long form: some trials, and the way in which they are checked."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from envserver.verify.runner import in_workers
from envserver.verify.trial import Progress, Result, Trial, no_progress

Check = Callable[[Trial, Progress], Result]


@dataclass(frozen=True)
class Stage:
    title: str
    trials: list[Trial]
    check: Check
    switches: tuple[str, ...] = ()
    """Environment variables to set, each of which turns a fast path off."""


def run_stages(stages: Sequence[Stage], jobs: int, stop_at_difference: bool) -> list[Result]:
    """Print each difference as it is found, and a summary of each stage."""
    results: list[Result] = []
    for stage in stages:
        print(stage.title, flush=True)
        first = len(results)
        check = partial(_check_with, stage.switches, stage.check)
        with closing(in_workers(check, stage.trials, jobs, no_progress)) as running:
            for result in running:
                results.append(result)
                if result.difference:
                    print(result.describe(), flush=True)
                    if stop_at_difference:
                        return results
        print(f"  {summary(results[first:])}", flush=True)
    return results


def _check_with(
    switches: tuple[str, ...], check: Check, trial: Trial, progress: Progress
) -> Result:
    os.environ.update(dict.fromkeys(switches, "1"))  # in a worker, which ends with its stage
    return check(trial, progress)


def summary(results: Sequence[Result]) -> str:
    matched = sum(result.difference is None for result in results)
    frames = sum(result.frames for result in results)
    endings = sum(result.games_ended for result in results)
    games = {result.trial.game for result in results}
    ended = {result.trial.game for result in results if result.games_ended}
    return (
        f"{matched:,} of {len(results):,} match ALE, over {frames:,} frames; "
        f"{endings:,} endings, in {len(ended)} of {len(games)} games"
    )
