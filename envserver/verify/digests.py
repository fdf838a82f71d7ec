"""ALE's side of many runs in one small file, which stands in for ALE in `make verify`.

Unlike a recording, the file holds no moves. They are drawn again from each run's seed, and an
engine that strays from ALE gives other digests whatever moves follow.
"""

import json
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path

from envserver.engines.base import RAM_SIZE
from envserver.verify.engines import EngineType
from envserver.verify.trial import (
    Progress,
    Result,
    Run,
    Trial,
    check_runs,
    locate_difference,
    no_progress,
    play,
    record,
    runs_of,
)
from envserver_client.errors import EnvServerError

_ADVICE = "`make verify-digests` records it again"


@dataclass(frozen=True)
class Expected:
    """What ALE gave in one run."""

    frames: int
    games_ended: int
    digests: dict[str, str]
    status_addresses: list[int]
    """Where the `poke` method aims. Finding these needs ALE."""


def record_trial(trial: Trial, progress: Progress = no_progress) -> dict[str, Expected]:
    """Play a trial on ALE alone. The keys are the names of its runs."""
    entries = {}
    for run in runs_of(trial):
        recorder = record(run, progress)
        digests = recorder.recording().digests
        entries[run.name] = Expected(
            recorder.frames, recorder.games_ended, digests, recorder.found_addresses
        )
    return entries


def write_digests(path: Path, entries: dict[str, Expected]) -> None:
    lines = ",\n".join(f'"{name}": {json.dumps(asdict(entries[name]))}' for name in sorted(entries))
    path.write_text(f"{{\n{lines}\n}}\n")


def read_digests(path: Path) -> dict[str, Expected]:
    try:
        entries = {name: Expected(**each) for name, each in json.loads(path.read_bytes()).items()}
        for expected in entries.values():
            if not all(address in range(RAM_SIZE) for address in expected.status_addresses):
                raise ValueError("an address is outside RAM")
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise EnvServerError(f"cannot read {path} ({error}): {_ADVICE}") from None
    return entries


def check_trial(
    path: Path, engine_type: EngineType, trial: Trial, progress: Progress = no_progress
) -> Result:
    """Play a trial against the digests in a file. Raises EnvServerError if any are missing."""
    return check_runs(trial, partial(_check_run, path, engine_type, progress))


_read_once = cache(read_digests)


def _check_run(path: Path, engine_type: EngineType, progress: Progress, run: Run) -> Result:
    expected = _read_once(path).get(run.name)
    if expected is None:
        raise EnvServerError(f"{path} lacks the run {run.name}: {_ADVICE}")
    replayer = run.replayer(engine_type, expected.status_addresses)
    for _ in play(run, progress, replayer):
        pass
    found = replayer.frames, replayer.games_ended, replayer.digests()
    if found == (expected.frames, expected.games_ended, expected.digests):
        return Result(run.trial, replayer.frames, replayer.games_ended, None)
    moves = partial(play, run, no_progress)
    return locate_difference(run, engine_type, moves, path, expected.status_addresses)
