"""A trial: one game in one mode and difficulty, played by every method from one or more seeds."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from envserver.engines.base import Console
from envserver.envs.games import find_game
from envserver.envs.pixels import Look, make_painter
from envserver.verify.duel import Duel, EngineType, Mismatch
from envserver.verify.methods import METHODS

FRAMES_PER_SEED = 20_000  # at least, since ALE is slow to load a ROM
MOST_SEEDS = 3
STICKINESS = (0.25, 0.0)  # by turns, from seed to seed
REPORT_EVERY = 1000  # frames
USUAL_LOOK = Look(colour=False, size=(84, 84), pooling="max", order="gray_first", rows=None)


@dataclass(frozen=True)
class Trial:
    game: str
    mode: int | None
    difficulty: int | None
    frames: int
    seed: int
    """The first of the trial's seeds, which are consecutive."""


@dataclass(frozen=True)
class Difference:
    seed: int
    method: str
    frame: int
    """Frames played from this seed, the differing one included."""
    field: str
    running: str
    """How the native console was being run."""
    detail: str


@dataclass(frozen=True)
class Result:
    trial: Trial
    frames: int
    """Those played: a trial ends on a whole step, or at its first difference."""
    games_ended: int
    difference: Difference | None


def run_trial(
    trial: Trial, engine_type: EngineType, progress: Callable[[int], None] = lambda frames: None
) -> Result:
    """Play a trial, telling `progress` now and then how many more frames have been compared."""
    game = find_game(trial.game)
    painter = make_painter(USUAL_LOOK, game.tv, game.height)
    console = Console(
        game.rom_id, game.read_rom(), str(game.rom_path), trial.mode, trial.difficulty, painter
    )
    seeds = min(MOST_SEEDS, max(1, trial.frames // FRAMES_PER_SEED))
    frames = games_ended = 0
    difference = None
    for turn in range(seeds):
        seed = trial.seed + turn
        duel = Duel(engine_type, console, seed, STICKINESS[turn % len(STICKINESS)])
        difference = _play(duel, seed, -(-trial.frames // seeds), progress)
        frames += duel.frames
        games_ended += duel.games_ended
        if difference:
            break
    return Result(trial, frames, games_ended, difference)


def _play(duel: Duel, seed: int, frames: int, progress: Callable[[int], None]) -> Difference | None:
    rng = Random(seed)
    name, percent, reported = "load", 0, 0
    try:
        duel.compare()
        for name, (method, share) in METHODS.items():  # noqa: B007 (a mismatch is given the name)
            percent += share
            until = frames * percent // 100
            duel.new_game()
            steps = method(duel, rng, until)
            while duel.frames < until:
                next(steps)
                if duel.frames - reported >= REPORT_EVERY:
                    progress(duel.frames - reported)
                    reported = duel.frames
    except Mismatch as found:
        return Difference(seed, name, duel.frames, found.field, found.running, found.detail)
    finally:
        progress(duel.frames - reported)
    return None
