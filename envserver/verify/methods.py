"""Ways of playing a duel. Each yields after every step, for as long as it is asked to."""

from collections.abc import Callable, Iterator
from random import Random

from envserver.engines.base import GAME_OVER, LIVES, NOOP, RAM_SIZE, REWARD, Engine
from envserver.verify.duel import ACTION_COUNT, STEP_FRAMES, Duel, compare_ram, play_step
from envserver.verify.search import Search

Method = Callable[[Duel, Random, int], Iterator[None]]
"""Its last argument is the count of the duel's frames at which it will be stopped."""

LONGEST_HOLD = 300  # steps
STEPS_BETWEEN_POKES = 16
POKES_IN_A_GAME = 16
EDGE_VALUES = (0x00, 0x01, 0x02, 0x09, 0x90, 0x98, 0x99, 0x99, 0x99, 0xFF)


def _play(duel: Duel, action: int) -> None:
    if duel.over:
        duel.new_game()
    duel.step(action)


def random_actions(duel: Duel, rng: Random, until: int) -> Iterator[None]:
    """Whole games, with a new action on every step."""
    while True:
        _play(duel, rng.randrange(ACTION_COUNT))
        yield


def held_actions(duel: Duel, rng: Random, until: int) -> Iterator[None]:
    """Whole games, with actions held for long enough to cross a screen."""
    while True:
        action = rng.randrange(ACTION_COUNT)
        for _ in range(round(LONGEST_HOLD ** rng.random())):
            _play(duel, action)
            yield


def searched_routes(duel: Duel, rng: Random, until: int) -> Iterator[None]:
    """Routes found on a native console. Where each leg ended there also tests its snapshots."""
    search = Search(duel.stepped, rng)
    while True:
        if duel.over:
            duel.new_game()
        for leg in search.route((until - duel.frames) // STEP_FRAMES + 1):
            for action in leg.actions:
                duel.step(action)
                yield
            compare_ram(leg.ram, duel.ram, "from snapshots")


def poked_ram(duel: Duel, rng: Random, until: int) -> Iterator[None]:
    """Short games with bytes written into RAM: the score and lives, and any other for the level."""
    telling = _telling_addresses(duel.stepped)
    while True:
        for _ in range(POKES_IN_A_GAME):
            for _ in range(STEPS_BETWEEN_POKES):
                _play(duel, rng.randrange(ACTION_COUNT))
                yield
            if telling and rng.random() < 0.6:
                value = rng.choice(EDGE_VALUES)
                for address in rng.sample(telling, rng.randint(1, min(3, len(telling)))):
                    duel.poke(address, value)
            else:
                address = rng.randrange(RAM_SIZE)
                rise = rng.randint(1, rng.choice((4, 16, 255)))
                duel.poke(address, (int(duel.ram[address]) + rise) % 256)
        duel.new_game()


def _telling_addresses(engine: Engine) -> list[int]:
    """The bytes that, changed now, change the reward, the lives or the end of the next step."""
    start = engine.save(0)

    def outcome(address: int, flip: int) -> list[int]:
        engine.poke(0, address, int(engine.ram[0, address]) ^ flip)
        play_step(engine, NOOP, capture=False)
        status = [int(engine.status[0, column]) for column in (REWARD, LIVES, GAME_OVER)]
        engine.load(0, start)
        return status

    untouched = outcome(0, 0)
    return [address for address in range(RAM_SIZE) if outcome(address, 0x19) != untouched]


METHODS: dict[str, tuple[Method, int]] = {
    "random": (random_actions, 35),
    "held": (held_actions, 20),
    "search": (searched_routes, 25),
    "poke": (poked_ram, 20),
}
"""In the order of play, each with its percentage of the frames. Poking is last: it leaves marks."""
