from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver_client.errors import EnvServerError

STATUS_COLUMNS: dict[str, int]
"""The column of the status array for each field of the C struct `Status`."""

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
        shards: int = 1,
        /,
    ) -> Batch: ...
    def seed(self, index: int, seed: int, /) -> None: ...
    def reseed(self, index: int, seed: int, /) -> None: ...
    def new_game(self, index: int, /) -> None: ...
    def run(
        self,
        indices: bytes,
        actions: bytes,
        frames: int,
        life_stop: int,
        capture: bool,
        strengths: bytes | None = None,
        /,
    ) -> list[int]: ...
    def hold(self, index: int, first: int, second: int, /) -> None: ...
    def paint(self, index: int, first: int, second: int, /) -> None: ...
    def picture(self, index: int, slot: int, /) -> bytearray: ...
    def poke(self, index: int, address: int, value: int, /) -> None: ...
    def save(self, index: int, /) -> bytes: ...
    def load(self, index: int, state: bytes, /) -> None: ...
    def fast_paths(self, index: int, /) -> dict[str, int]: ...

_Ints = NDArray[np.int64]

_Ids = _Ints | None
"""Some envs of a pool, or None for all of them in order."""
_Outcome = bool | EnvServerError
"""False while envs are still being played; then True, or the first error among them."""
_Outputs = tuple[
    _Ints, NDArray[np.uint8] | None, NDArray[np.uint8] | None, NDArray[np.uint8] | None
]
"""The table, and for each env its RAM, its screen in RGB and its stack, if they are wanted."""

def state_checksum(state: bytes, /) -> int:
    """What the first four bytes of a state must be, in formats 2 and 3."""

class Pool:
    """Atari envs with their rules, stacks and queues: see pool/pool.h.

    It is for one caller at a time, beside the threads in `serve`. A call that waits returns after
    50 ms or so, so that Python can look for signals. Seeds are as `pack_seeds` makes them.
    """

    def __new__(
        cls,
        batch: Batch,
        rules: tuple[int, ...],
        actions_and_rgb_kernels: tuple[tuple[bytes, object], ...],
        frames_oldest_depth_size_and_non_temporal: tuple[NDArray[np.uint8], _Ints, int, int, bool],
        latest: _Outputs,
        final: _Outputs,
        rgb_size: int,
        ready: dict[int, Any] | None,
        make_error: Callable[[str], EnvServerError],
        /,
    ) -> Pool:
        """With `ready` or several shards, a thread must `serve` each. Else `wait` plays the envs.

        Without `ready` they make deltas. `final` gets the end of an episode that a reset in the
        same step covers.
        """

    def send(
        self,
        number: int,
        ids: _Ids,
        kind: int,
        rule: int,
        actions_or_seeds: _Ints | bytes | None,
        out: NDArray[Any] | None,
        how: int,
        /,
    ) -> _Outcome:
        """Give idle envs an order, or raise ValueError and give none.

        A row of `out` gets an env's stack, or its newest frame if it has room for only one. `rule`
        is a reset's. For a step it is 1 if each action has a float32 strength in its upper half.
        """

    def wait(self, ids: _Ids, /) -> _Outcome:
        """Once these envs have finished, it lets go of their `out`."""

    def wait_for_ready(self, count: int, /) -> None:
        """Add finished envs to `ready`, with an error or None. Wait until it may have so many."""

    def is_busy(self) -> bool: ...
    def read(self, ids: _Ids, out: NDArray[Any], /) -> None:
        """Have each env's thread write its stack."""

    def save(self, ids: _Ids, /) -> list[bytes]: ...
    def load(
        self,
        number: int,
        ids: _Ids,
        states: tuple[bytes, ...],
        seeds: bytes | None,
        checks_all_first: bool,
        loads: bool,
        /,
    ) -> None:
        """A state that does not fit raises ValueError, with the reason and its env."""

    def delta(self, ids: _Ids, /) -> tuple[bytes, list[int]]:
        """Of these envs' latest moves, and the envs among them whose step has ended an episode."""

    def describe(self, env: int, /) -> tuple[int, int, int, int, bytes, bytes]:
        """As `EpisodeAttributes`. The seed is uint32 words, and the games are pairs of int64."""

    def ram(self, env: int, /) -> bytearray: ...
    def set_switch(self, ids: _Ids, is_clip_rewards: bool, values: bytes, /) -> None: ...
    def set_ram(self, ids: _Ids, ram: bytes, /) -> None: ...
    def abandon(self, ids: _Ids, /) -> None:
        """These envs need a reset."""

    def serve(self, shard: int, /) -> None:
        """Be a shard's thread, without the GIL, until `close`."""

    def counts(self) -> tuple[int, int, int]:
        """The steps sent, the `number` of the latest send or load, and the orders done."""

    def shard_sizes(self) -> list[int]:
        """How many envs each shard has by now."""

    def close(self) -> None: ...

class AleConsole:
    """One console of a batch, played as ALE is: see console/ale_console.h."""

    def __new__(
        cls,
        batch: Batch,
        index: int,
        md5: str,
        seed: int,
        frame_skip: int,
        frame_limit: int,
        reward_min: int,
        reward_max: int,
        /,
    ) -> AleConsole:
        """This loads the ROM. A frame limit below 1 is none."""

    def act(self, action: int, strength: float, never_sticks: bool = False, /) -> int: ...
    def reset(self) -> None: ...
    def draw(self, table: bytes, out: NDArray[np.uint8], /) -> None: ...
    def ram(self) -> bytearray: ...
    def poke(self, address: int, value: int, /) -> None: ...
    def switches(self) -> tuple[int, int]:
        """The mode and the difficulty."""

    def set_switches(self, mode: int, difficulty: int, /) -> None: ...
    def clone(self, with_generator: bool, /) -> bytes:
        """In ALE's own format."""

    def restore(self, state: bytes, exactly: bool = False, /) -> None:
        """A ValueError has the words that follow "The state", and changes nothing."""

    def from_format1(
        self, body: bytes, with_generator: bool, mode: int, difficulty: int, /
    ) -> bytes:
        """A console's body, less its pictures, in ALE's format. This console stays as it is."""

    def console_file(self, action: int, status: bytes, generator: bytes, held: bytes, /) -> bytes:
        """Give the console these parts that a pool has, and save it as `Batch.save` does."""

    def has_paddles(self) -> bool: ...
    def game_over(self, with_truncation: bool, /) -> bool: ...
    def game_truncated(self) -> bool: ...
    def lives(self) -> int: ...
    def getFrameNumber(self) -> int: ...
    def getEpisodeFrameNumber(self) -> int: ...
