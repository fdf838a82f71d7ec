"""Ways of playing a player. Each yields after every step, for as long as it is asked to."""

from collections.abc import Callable, Iterator
from random import Random

from envserver.engines.base import RAM_SIZE
from envserver.verify.duel import Duel, compare_ram
from envserver.verify.reference import ACTION_COUNT, STEP_FRAMES, Reference
from envserver.verify.search import Search

Method = Callable[[Reference, Random, int], Iterator[None]]
"""Its last argument is the count of the player's frames at which it will be stopped."""

LONGEST_HOLD = 300  # steps
STEPS_BETWEEN_POKES = 16
POKES_IN_A_GAME = 16
EDGE_VALUES = (0x00, 0x01, 0x02, 0x09, 0x90, 0x98, 0x99, 0x99, 0x99, 0xFF)


def _play(player: Reference, action: int) -> None:
    if player.over:
        player.new_game()
    player.step(action)


def random_actions(player: Reference, rng: Random, until: int) -> Iterator[None]:
    """Whole games, with a new action on every step."""
    while True:
        _play(player, rng.randrange(ACTION_COUNT))
        yield


def held_actions(player: Reference, rng: Random, until: int) -> Iterator[None]:
    """Whole games, with actions held for long enough to cross a screen."""
    while True:
        action = rng.randrange(ACTION_COUNT)
        for _ in range(round(LONGEST_HOLD ** rng.random())):
            _play(player, action)
            yield


def searched_routes(player: Reference, rng: Random, until: int) -> Iterator[None]:
    """Routes found on a native console. Where each leg ended there also tests its snapshots."""
    assert isinstance(player, Duel)
    search = Search(player.stepped, rng)
    while True:
        if player.over:
            player.new_game()
        for leg in search.route((until - player.frames) // STEP_FRAMES + 1):
            for action in leg.actions:
                player.step(action)
                yield
            compare_ram(leg.ram, player.shown[-1].ram, "from snapshots")


def poked_ram(player: Reference, rng: Random, until: int) -> Iterator[None]:
    """Short games with bytes written into RAM: the score and lives, and any other for the level."""
    telling = player.telling_addresses()
    while True:
        for _ in range(POKES_IN_A_GAME):
            for _ in range(STEPS_BETWEEN_POKES):
                _play(player, rng.randrange(ACTION_COUNT))
                yield
            if telling and rng.random() < 0.6:
                value = rng.choice(EDGE_VALUES)
                for address in rng.sample(telling, rng.randint(1, min(3, len(telling)))):
                    player.poke(address, value)
            else:
                address = rng.randrange(RAM_SIZE)
                rise = rng.randint(1, rng.choice((4, 16, 255)))
                player.poke(address, (int(player.ale.getRAM()[address]) + rise) % 256)
        player.new_game()


METHODS: dict[str, tuple[Method, int]] = {
    "random": (random_actions, 35),
    "held": (held_actions, 20),
    "search": (searched_routes, 25),
    "poke": (poked_ram, 20),
}
"""In the order of play, each with its share of the frames. Poking is last: it leaves marks."""

RECORDABLE = ("random", "held", "poke")
"""Those that need no native console to choose their moves."""
