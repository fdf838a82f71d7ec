"""Ways of choosing moves. Each is an endless generator that yields after every step."""

from collections.abc import Callable, Iterator
from random import Random
from typing import Protocol

from envserver.engines.base import RAM_SIZE
from envserver.verify.comparison import Comparison, compare_ram
from envserver.verify.reference import ACTION_COUNT, STEP_FRAMES
from envserver.verify.search import Search


class Player(Protocol):
    """What a method plays on: ALE, the native engine, or both. `Reference` defines the moves."""

    frames: int

    @property
    def over(self) -> bool: ...
    def new_game(self) -> None: ...
    def step(self, action: int) -> None: ...
    def peek(self, address: int) -> int: ...
    def poke(self, address: int, value: int) -> None: ...
    def status_addresses(self) -> list[int]: ...


Method = Callable[[Player, Random, int], Iterator[None]]
"""The last argument is the value of `player.frames` at which the caller will stop."""

LONGEST_HOLD = 300  # steps
STEPS_BETWEEN_POKES = 16
POKES_IN_A_GAME = 16
EDGE_VALUES = (0x00, 0x01, 0x02, 0x09, 0x90, 0x98, 0x99, 0x99, 0x99, 0xFF)


def _play(player: Player, action: int) -> None:
    if player.over:
        player.new_game()
    player.step(action)


def random_actions(player: Player, rng: Random, until: int) -> Iterator[None]:
    """Whole games, with a new action on every step."""
    while True:
        _play(player, rng.randrange(ACTION_COUNT))
        yield


def held_actions(player: Player, rng: Random, until: int) -> Iterator[None]:
    """Whole games, with actions held for long enough to cross a screen."""
    while True:
        action = rng.randrange(ACTION_COUNT)
        for _ in range(round(LONGEST_HOLD ** rng.random())):
            _play(player, action)
            yield


def searched_routes(player: Player, rng: Random, until: int) -> Iterator[None]:
    """Routes found on a native console. Comparing each segment's RAM tests its snapshots too."""
    assert isinstance(player, Comparison)
    search = Search(player.stepwise, rng)
    while True:
        if player.over:
            player.new_game()
        for segment in search.route((until - player.frames) // STEP_FRAMES + 1):
            for action in segment.actions:
                player.step(action)
                yield
            compare_ram(segment.ram, player.last_frames[-1].ram, "from snapshots")


def poked_ram(player: Player, rng: Random, until: int) -> Iterator[None]:
    """Short games with bytes written into RAM, to reach last lives, roll-overs and late levels."""
    addresses = player.status_addresses()
    while True:
        for _ in range(POKES_IN_A_GAME):
            for _ in range(STEPS_BETWEEN_POKES):
                _play(player, rng.randrange(ACTION_COUNT))
                yield
            if addresses and rng.random() < 0.6:
                value = rng.choice(EDGE_VALUES)
                for address in rng.sample(addresses, rng.randint(1, min(3, len(addresses)))):
                    player.poke(address, value)
            else:
                address = rng.randrange(RAM_SIZE)
                rise = rng.randint(1, rng.choice((4, 16, 255)))
                player.poke(address, (player.peek(address) + rise) % 256)
        player.new_game()


METHODS: dict[str, tuple[Method, int]] = {
    "random": (random_actions, 35),
    "held": (held_actions, 20),
    "search": (searched_routes, 25),
    "poke": (poked_ram, 20),
}
"""In the order of play, with their shares of the frames. Pokes are last: they outlive a reset."""

RECORDABLE = ("random", "held", "poke")
"""The methods that need no native console to choose their moves."""
