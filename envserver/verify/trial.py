"""A trial: one game in one mode and difficulty, played by some methods from one or more seeds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random

import ale_py

from envserver.engines.base import ConsoleConfig
from envserver.envs.games import find_game
from envserver.envs.pixels import FrameFormat, make_painter
from envserver.verify.duel import Duel, Mismatch
from envserver.verify.methods import METHODS
from envserver.verify.recording import NEW_GAME, POKE, Recorder, Recording, matches, moves_of
from envserver.verify.reference import Reference
from envserver.verify.rivals import EngineType, make_rivals

Progress = Callable[[int], None]
"""Is told now and then how many more frames have been played."""

FRAMES_PER_SEED = 20_000  # at least, since ALE is slow to load a ROM
MOST_SEEDS = 3
STICKINESS = (0.25, 0.0)  # by turns, from seed to seed
REPORT_EVERY = 1000  # frames
USUAL_LOOK = FrameFormat(colour=False, size=(84, 84), pooling="max", order="gray_first", rows=None)


@dataclass(frozen=True)
class Trial:
    game: str
    mode: int | None
    difficulty: int | None
    frames: int
    seed: int
    """The first of the trial's seeds, which are consecutive."""
    methods: tuple[str, ...] = tuple(METHODS)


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


@dataclass(frozen=True)
class Round:
    """The part of a trial that is played from one seed."""

    trial: Trial
    console: ConsoleConfig
    seed: int
    sticky: float
    frames: int


def _ignore(frames: int) -> None:
    pass


def rounds_of(trial: Trial) -> list[Round]:
    game = find_game(trial.game)
    painter = make_painter(USUAL_LOOK, game.tv, game.height)
    console = ConsoleConfig(
        game.rom_id, game.read_rom(), str(game.rom_path), trial.mode, trial.difficulty, painter
    )
    count = min(MOST_SEEDS, max(1, trial.frames // FRAMES_PER_SEED))
    frames = -(-trial.frames // count)
    return [
        Round(trial, console, trial.seed + turn, STICKINESS[turn % len(STICKINESS)], frames)
        for turn in range(count)
    ]


def run_trial(
    trial: Trial,
    engine_type: EngineType,
    progress: Progress = _ignore,
    recordings: Path | None = None,
) -> Result:
    """Play a trial beside ALE, or against the recordings in a folder, making any that it lacks."""
    frames = games_ended = 0
    for round_ in rounds_of(trial):
        if recordings is None:
            result = _duel(round_, engine_type, partial(_play, round_, progress))
        else:
            result = _against_recording(round_, engine_type, progress, recordings)
        frames += result.frames
        games_ended += result.games_ended
        if result.difference:
            break
    return Result(trial, frames, games_ended, result.difference)


def _play(round_: Round, progress: Progress, player: Reference) -> Iterator[str]:
    """Yields the name of each method, and plays it when resumed."""
    rng, reported, shares = Random(round_.seed), 0, 0
    chosen = {name: METHODS[name] for name in METHODS if name in round_.trial.methods}
    for name, (method, share) in chosen.items():
        yield name
        shares += share
        until = round_.frames * shares // sum(share for _, share in chosen.values())
        player.new_game()
        steps = method(player, rng, until)
        while player.frames < until:
            next(steps)
            if player.frames - reported >= REPORT_EVERY:
                progress(player.frames - reported)
                reported = player.frames
    progress(player.frames - reported)


def _follow(recording: Recording, duel: Duel) -> Iterator[str]:
    """As `_play`, but by a script."""
    for name, script in recording.scripts.items():
        yield name
        for kind, first, second in moves_of(script):
            if kind == NEW_GAME:
                duel.new_game()
            elif kind == POKE:
                duel.poke(first, second)
            else:
                duel.step(first)


def _duel(round_: Round, engine_type: EngineType, play: Callable[[Duel], Iterator[str]]) -> Result:
    duel = Duel(engine_type, round_.console, round_.seed, round_.sticky)
    begun, difference = ["load"], None
    try:
        duel.compare()
        for name in play(duel):
            begun.append(name)
    except Mismatch as found:
        details = found.field, found.running, found.detail
        difference = Difference(round_.seed, begun[-1], duel.frames, *details)
    return Result(round_.trial, duel.frames, duel.games_ended, difference)


def recording_path(round_: Round, folder: Path) -> Path:
    """Named for all that decides what ALE does."""
    trial = round_.trial
    parts = trial.game, trial.mode, trial.difficulty, round_.seed, round_.sticky, round_.frames
    name = "-".join(map(str, (*parts, *trial.methods, ale_py.__version__)))
    return folder / f"{name}.msgpack"


def record(round_: Round, progress: Progress) -> Recording:
    """Play a round on ALE alone."""
    recorder = Recorder(round_.console, round_.seed, round_.sticky)
    for name in _play(round_, progress, recorder):
        recorder.begin_method(name)
    return recorder.recording()


def _against_recording(
    round_: Round, engine_type: EngineType, progress: Progress, folder: Path
) -> Result:
    path = recording_path(round_, folder)
    if not path.exists():
        record(round_, progress).write(path)
        progress = _ignore
    recording = Recording.read(path)
    rivals = make_rivals(engine_type, round_.console, round_.seed, round_.sticky)
    if matches(recording, rivals, progress):
        return Result(round_.trial, recording.frames, recording.games_ended, None)
    live = _duel(round_, engine_type, partial(_follow, recording))
    if live.difference:
        return live
    detail = f"the same moves match ALE itself, so {path} is stale or the engine is not repeatable"
    difference = Difference(round_.seed, "recording", live.frames, "digest", "replayed", detail)
    return Result(round_.trial, live.frames, live.games_ended, difference)
