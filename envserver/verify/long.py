"""The long form: long play, searches from snapshots, and every mode and difficulty."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from envserver.verify.methods import RECORDABLE
from envserver.verify.runner import DEFAULTS, plan, run_native
from envserver.verify.stages import Stage
from envserver.verify.trial import Trial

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
