from typing import Any

import numpy as np
from numpy.typing import NDArray

STATUS_COLUMNS: dict[str, int]
"""The column of the status array for each field of the C struct `Status`."""

TABLE_FIELDS: dict[str, int]
"""The row of a table of results for each name of table.py."""
SERVE_TASK: int
SERVE_CLOSED: int

def uses_avx2() -> bool: ...
def translation_refused() -> bool:
    """Whether the interpreter must run only because the system refuses executable memory."""

def new_painter(
    order_pooling_and_interpolation: tuple[str, str, str],
    colours: NDArray[np.uint8],
    grays: NDArray[np.uint8],
    rows: int,
    width: int,
    height: int,
    /,
) -> object: ...
def paint(
    kernel: object,
    first: NDArray[np.uint8],
    second: NDArray[np.uint8],
    out: NDArray[np.uint8],
    changed: NDArray[np.uint64] | None = None,
    third: NDArray[np.uint8] = ...,
    /,
) -> None: ...

_ConsoleSpec = tuple[int, int | None, int, object | None]
"""A console's index, mode, difficulty and painter's kernel."""

class Batch:
    def __new__(
        cls,
        games: tuple[tuple[str, bytes, tuple[_ConsoleSpec, ...]], ...],
        sticky_threshold: int,
        status: NDArray[np.int64],
        ram: NDArray[np.uint8],
        frames: NDArray[np.uint8],
        frame_limits: NDArray[np.int64],
        /,
    ) -> Batch: ...
    def seed(self, index: int, seed: int, /) -> None: ...
    def reseed(self, index: int, seed: int, /) -> None: ...
    def new_game(self, index: int, /) -> None: ...
    def run(
        self, indices: bytes, actions: bytes, frames: int, life_stop: int, capture: bool, /
    ) -> list[int]: ...
    def hold(self, index: int, first: int, second: int, /) -> None: ...
    def paint(self, index: int, first: int, second: int, /) -> None: ...
    def picture(self, index: int, slot: int, /) -> bytearray: ...
    def poke(self, index: int, address: int, value: int, /) -> None: ...
    def save(self, index: int, /) -> bytes: ...
    def load(self, index: int, state: bytes, /) -> None: ...
    def fast_paths(self, index: int, /) -> dict[str, int]: ...

_Ints = NDArray[np.int64]

def save_states(
    batch: Batch,
    frames: NDArray[Any],
    oldest: _Ints,
    rows: _Ints,
    numbers: _Ints,
    rarities: list[bytes],
    /,
) -> list[bytes]:
    """The states of these envs: see state/state.h. `frames` and `oldest` are their stacks."""

def read_states(
    batch: Batch,
    frames: NDArray[Any],
    oldest: _Ints,
    rows: _Ints,
    numbers: _Ints,
    states: list[Any],
    loads: bool,
    /,
) -> list[tuple[int, bytes | None]]:
    """Fill in `numbers`, and load the states if `loads`. States of format 1 are passed over.

    Returns the place of each state that has rarities, with them; and of each of format 1, with
    None. A state that does not fit raises ValueError with the reason and its row.
    """

class Stepper:
    """Plays the ordinary steps of a batch: see pool/step.h."""

    def __new__(
        cls,
        batch: Batch,
        frames: int,
        life_stop: int,
        capture: bool,
        max_steps: int,
        arrays: tuple[NDArray[Any], ...],
        /,
    ) -> Stepper:
        """`arrays` are the action codes, both switches, the table, and the newest frames."""

    def step(self, rows: _Ints | None, actions: _Ints | bytes, /) -> list[int]:
        """Return the rows that need the episode rules. A bad argument moves no env."""

class Threads:
    """The queues of an in-process pool's threads: see pool/threads.h."""

    def __new__(
        cls,
        shards: tuple[tuple[Any, NDArray[np.uint8], _Ints], ...],
        num_envs: int,
        depth: int,
        table: _Ints,
        ram: NDArray[np.uint8] | None,
        autoreset: bool,
        past_cache: bool,
        /,
    ) -> Threads:
        """Each shard is its `Stepper`, and the two arrays of its stacks."""

    def step_all(self, actions: _Ints, out: NDArray[Any], /) -> bool:
        """As `DirectStepper.step`."""

    def send_steps(
        self,
        shard: int,
        rows: _Ints | None,
        actions: _Ints,
        out: NDArray[Any] | None,
        places: _Ints | None,
        /,
    ) -> None: ...
    def send_task(self, shard: int, /) -> None: ...
    def jobs_sent(self, shard: int, /) -> int: ...
    def jobs_done(self, shard: int, /) -> int: ...
    def serve(self, shard: int, /) -> int:
        """For the shard's own thread: a row that needs the rules, SERVE_TASK or SERVE_CLOSED."""

    def steps_sent(self) -> int: ...
    def progress(self) -> int:
        """The jobs that all shards have done."""

    def wait_past(self, progress: int, /) -> None:
        """Wait a moment at most for one more job to be done."""

    def close(self) -> None: ...

class AleConsole:
    """One console of a batch, played as ALE is: see console/ale_console.h."""

    def __new__(
        cls,
        batch: Batch,
        index: int,
        seed: int,
        frame_skip: int,
        frame_limit: int,
        reward_min: int,
        reward_max: int,
        /,
    ) -> AleConsole:
        """This loads the ROM. A frame limit below 1 is none."""

    def act(self, action: int, /) -> int | None:
        """The reward, or None if nothing was played, because a stale mask would have shown."""

    def reset(self) -> None: ...
    def take_log(self) -> bytes:
        """The action in force on each frame since the last call or reset."""

    def draw(self, table: bytes, out: NDArray[np.uint8], /) -> None: ...
    def ram(self) -> bytearray: ...
    def poke(self, address: int, value: int, /) -> None: ...
    def switches(self) -> tuple[int, int]:
        """The mode and the difficulty."""

    def set_switches(self, mode: int, difficulty: int, /) -> None: ...
    def clone(self, with_generator: bool, /) -> bytes: ...
    def restore(self, state: bytes, with_generator: bool, /) -> bool: ...
    def has_stale_masks(self) -> bool: ...
    def in_frame(self) -> bool: ...
    def has_paddles(self) -> bool: ...
    def game_over(self, with_truncation: bool, /) -> bool: ...
    def game_truncated(self) -> bool: ...
    def lives(self) -> int: ...
    def getFrameNumber(self) -> int: ...
    def getEpisodeFrameNumber(self) -> int: ...
