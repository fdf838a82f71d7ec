"""A trial: one game in one mode and difficulty, played by some methods from one or more seeds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from random import Random

import ale_py

from envserver.atari.pixels import FrameFormat, make_painter
from envserver.engines.base import ConsoleConfig
from envserver.verify.comparison import Comparison, Mismatch
from envserver.verify.engines import EngineType, make_engines
from envserver.verify.methods import METHODS, Player
from envserver.verify.recording import NEW_GAME, POKE, Recorder, Recording, Replayer, moves_of
from envserver_client.catalogue.games import find_game

Progress = Callable[[int], None]
"""Called now and then with the number of frames played since the last call."""
Moves = Callable[[Player], Iterator[str]]
"""`play` or `_follow`, given all its arguments but the player."""

FRAMES_PER_SEED = 20_000  # at least, since ALE is slow to load a ROM
MOST_SEEDS = 3
REPORT_EVERY = 1000  # frames
FRAME_FORMAT = FrameFormat(
    colour=False, size=(84, 84), pooling="max", order="gray_first", rows=None
)


@dataclass(frozen=True)
class Trial:
    game: str
    mode: int | None
    difficulty: int | None
    frames: int
    seed: int
    """The first of the trial's seeds, which are consecutive."""
    methods: tuple[str, ...] = tuple(METHODS)
    stickiness: tuple[float, ...] = (0.25, 0.0)
    """The seeds take these in turn."""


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
    """The frames played. A trial ends on a whole step, or at its first difference."""
    games_ended: int
    difference: Difference | None

    def describe(self) -> str:
        trial, found = self.trial, self.difference
        settings = {"mode": trial.mode, "difficulty": trial.difficulty}
        name = trial.game + "".join(f" {k} {v}" for k, v in settings.items() if v is not None)
        if found is None:
            return f"{name}: same on {self.frames:,} frames; games ended: {self.games_ended}"
        where = f"frame {found.frame} of seed {found.seed} ({found.method}, {found.running})"
        return f"{name}: DIFFERENT {found.field} at {where}: {found.detail}"


@dataclass(frozen=True)
class Run:
    """The part of a trial that is played from one seed."""

    trial: Trial
    console: ConsoleConfig
    seed: int
    sticky: float
    frames: int

    @property
    def name(self) -> str:
        """Names everything that decides what ALE does, so that no other run's digests are used."""
        trial = self.trial
        parts = trial.game, trial.mode, trial.difficulty, self.seed, self.sticky, self.frames
        return "-".join(map(str, (*parts, *trial.methods, ale_py.__version__)))

    def replayer(self, engine_type: EngineType, status_addresses: list[int]) -> Replayer:
        engines = make_engines(engine_type, self.console, self.seed, self.sticky)
        return Replayer(engines, status_addresses)


def no_progress(frames: int) -> None:
    pass


def runs_of(trial: Trial) -> list[Run]:
    game = find_game(trial.game)
    painter = make_painter(FRAME_FORMAT, game.tv, game.height)
    console = ConsoleConfig(
        game.rom_id, game.read_rom(), str(game.rom_path), trial.mode, trial.difficulty, painter
    )
    count = min(MOST_SEEDS, max(1, trial.frames // FRAMES_PER_SEED))
    frames = -(-trial.frames // count)
    return [
        Run(trial, console, trial.seed + turn, sticky, frames)
        for turn, sticky in zip(range(count), cycle(trial.stickiness))
    ]


def run_trial(
    trial: Trial,
    engine_type: EngineType,
    progress: Progress = no_progress,
    recordings: Path | None = None,
) -> Result:
    """Play a trial beside ALE, or against the recordings in a folder, making any that it lacks."""
    if recordings is None:
        return check_runs(
            trial, lambda run: compare(run, engine_type, partial(play, run, progress))
        )
    return check_runs(trial, lambda run: _check_recording(run, engine_type, progress, recordings))


def check_runs(trial: Trial, check: Callable[[Run], Result]) -> Result:
    """Add up the results of a trial's runs, as far as the first difference."""
    frames = games_ended = 0
    for run in runs_of(trial):
        result = check(run)
        frames += result.frames
        games_ended += result.games_ended
        if result.difference:
            break
    return Result(trial, frames, games_ended, result.difference)


def play(run: Run, progress: Progress, player: Player) -> Iterator[str]:
    """Draw the moves from the run's seed. Yields each method's name, and plays it when resumed."""
    rng, reported, shares = Random(run.seed), 0, 0
    chosen = {name: METHODS[name] for name in METHODS if name in run.trial.methods}
    for name, (method, share) in chosen.items():
        yield name
        shares += share
        until = run.frames * shares // sum(share for _, share in chosen.values())
        player.new_game()
        steps = method(player, rng, until)
        while player.frames < until:
            next(steps)
            if player.frames - reported >= REPORT_EVERY:
                progress(player.frames - reported)
                reported = player.frames
    progress(player.frames - reported)


def _follow(recording: Recording, progress: Progress, player: Player) -> Iterator[str]:
    """As `play`, but with the moves of a recording."""
    reported = 0
    for name, script in recording.scripts.items():
        yield name
        for kind, first, second in moves_of(script):
            if kind == NEW_GAME:
                player.new_game()
            elif kind == POKE:
                player.poke(first, second)
            else:
                player.step(first)
            if player.frames - reported >= REPORT_EVERY:
                progress(player.frames - reported)
                reported = player.frames
    progress(player.frames - reported)


def compare(
    run: Run, engine_type: EngineType, moves: Moves, status_addresses: list[int] | None = None
) -> Result:
    """Play the moves on ALE and the native engine together."""
    comparison = Comparison(engine_type, run.console, run.seed, run.sticky, status_addresses)
    begun, difference = ["load"], None
    try:
        comparison.compare()
        for name in moves(comparison):
            begun.append(name)
    except Mismatch as found:
        details = found.field, found.running, found.detail
        difference = Difference(run.seed, begun[-1], comparison.frames, *details)
    return Result(run.trial, comparison.frames, comparison.games_ended, difference)


def locate_difference(
    run: Run,
    engine_type: EngineType,
    moves: Moves,
    source: Path,
    status_addresses: list[int] | None = None,
) -> Result:
    """Find the frame and field behind a digest that differs. The result is never a match."""
    live = compare(run, engine_type, moves, status_addresses)
    if live.difference:
        return live
    detail = (
        f"the same moves match ALE itself, so {source} is stale or the engine is not repeatable"
    )
    difference = Difference(run.seed, "recording", live.frames, "digest", "replayed", detail)
    return Result(run.trial, live.frames, live.games_ended, difference)


def record(run: Run, progress: Progress) -> Recorder:
    """Play a run on ALE alone."""
    recorder = Recorder(run.console, run.seed, run.sticky)
    for name in play(run, progress, recorder):
        recorder.begin_method(name)
    return recorder


def _check_recording(run: Run, engine_type: EngineType, progress: Progress, folder: Path) -> Result:
    path = folder / f"{run.name}.msgpack"
    if not path.exists():
        record(run, progress).recording().write(path)
        progress = no_progress
    recording = Recording.read(path)
    replayer = run.replayer(engine_type, [])
    for _ in _follow(recording, progress, replayer):
        pass
    if replayer.digests() == recording.digests:
        return Result(run.trial, recording.frames, recording.games_ended, None)
    return locate_difference(run, engine_type, partial(_follow, recording, no_progress), path)
