"""Each game's score, lives and end rules against ALE's, on made-up contents of RAM.

Play reaches few of a game's endings. Here ALE's processor is parked in a loop, so that its rules
judge whatever is written to RAM, and ours are called on the same bytes with no emulator.
"""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
from functools import cache
from itertools import islice
from pathlib import Path
from random import Random

import pytest

from envserver.engines.alepy import state as ale_state
from envserver.engines.alepy.emulator import make_emulator
from envserver.engines.base import NOOP, RAM_SIZE
from envserver_client.catalogue.games import GAMES
from tests.engines.oracle import console

pytestmark = pytest.mark.slow

SOURCES = sorted((Path(__file__).parents[2] / "envserver/native/games").glob("*.c"))
FRAMES = 600
LOOP_BYTES = 5
QUIET_ADDRESS = 0x79  # a loop here ends no game
UNSAVED_CLOCKS = ("hangman", "video_cube")  # ALE leaves these out of a state
CARTRIDGE_RAM = b"CartridgeF6SC", 2
REWARD, OVER, FIRST_MEMO = 0, 3, 4  # words of a GameState


def fill(first, last, value):
    return dict.fromkeys(range(first, last + 1), value)


# What chance would never arrange, by address. Cartridge RAM follows the console's, at 0x100.
SCENES = {
    "atlantis": [{0xF1: 0xFF}],
    "atlantis2": [{0xF1: 0xFF}],
    "backgammon": [
        fill(0x80, 0x9B, 0) | {0x80: -15, 0x85: 15},
        fill(0x80, 0x9B, 0) | {0x8E: 15, 0x9B: -15},
        fill(0x80, 0x9B, 0) | {0x80: -14, 0x81: -1, 0x8E: 14, 0x8F: 1},
    ],
    "blackjack": [{0x86: 0x0B, 0x89: 0xBB}, {0x86: 0x09, 0x89: 0x99}, {0x86: 0x10, 0x89: 0}],
    "boxing": [{0x92: 0xC0}, {0x93: 0xC0}],
    "casino": [{0x8C: 0, 0x95: 0}, {0xD4: 3, 0x9E: 0xAA}],
    "darkchambers": [{0xD5: 0, 0xCF: 0, 0xCC: 0}, {0xD5: 0xFF, 0xCF: 0xFF, 0xCC: 0xFF, 0xCA: 0x20}],
    "demon_attack": [{0x81: 0xAB, 0x83: 0xCD, 0x85: 0xEA}],
    "donkey_kong": [{0xA3: 0, 0x8F: 0x03, 0x8B: 0x1F}],
    "et": [{0xE5: 0xFF, 0x80: 8}],
    "hangman": [{0xEB: 0, 0xEC: 0, 0xF1: clock} for clock in (0xFF, 0)],
    "journey_escape": [{0x90: high, 0x91: 0, 0x92: 0} for high in (0, 5)],
    "kaboom": [fill(0xA3, 0xA5, 0x99)],
    "klax": [
        *(fill(0xB3, 0xCB, 1) | {0xA8: 4, 0xCB: cell} for cell in (0, 1, 2, 6, 10, 14, 18)),
        {0x169: 3, 0x16E: 3},
        {0x169: 0, 0x16E: 0},
        {0x11D: 0x99},
    ],
    "krull": [{0x9F: 0, 0xA2: 0x03, 0x80: 0x80}],
    "lost_luggage": [{0xCA: 0, 0xC8: 0x0A, 0xA5: 0, 0xA9: 0}],
    "othello": [{0xC0: 0}],
    "phoenix": [{0xCC: 0x80}],
    "pitfall2": [{0xC7: 0x19, 0xC8: 0x90, 0xC9: 0}],
    "riverraid": [{0xC0: 0x59}, {0xC0: 0x58}],
    "superman": [{0x9F: 0x40, 0x81: 0xF2, 0x80: 0xAC}],
    "tennis": [{0xC7: ours, 0xC8: theirs} for ours in range(4, 8) for theirs in range(4, 8)],
    "tic_tac_toe_3d": [fill(0x9A, 0xD9, 1), *({0xFF: 0xF3, 0xFE: 0x10, 0xE1: n} for n in (1, 8))],
    "venture": [{0xC6: 0, 0xCD: 0xFF, 0xBF: 0x80}],
    "video_checkers": [
        fill(0x80, 0xA3, 0) | {first: black, last: white}
        for black, white in [(0x10, 0), (0x20, 0), (0, 0x90), (0, 0xA0), (0x10, 0xA0), (0, 0)]
        for first, last in [(0x80, 0xA2), (0x88, 0x89)]
    ],
    "video_cube": [fill(0xA0, 0xD5, 3), fill(0xA0, 0xD5, 3) | {0xD5: 4}],
}


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    compiler = shlex.split(os.environ.get("CC", "cc"))
    if not shutil.which(compiler[0]):
        pytest.skip("there is no C compiler")
    library = tmp_path_factory.mktemp("rules") / "rules.so"
    flags = "-shared", "-fPIC", "-funsigned-char"  # as on Arm Linux, where the rules must hold too
    subprocess.run([*compiler, *flags, "-o", library, *SOURCES], check=True)
    return ctypes.CDLL(str(library))


class Judge:
    """Our rules of one game, and its tally."""

    def __init__(self, rules, game):
        self.rules, self.facts = rules, ctypes.create_string_buffer(1024)
        self.tally = (ctypes.c_int32 * 8)()
        assert rules.game_find(game.encode(), self.facts) & 1
        rules.game_restart(self.facts, self.tally)

    def __call__(self, memory):
        views = (ctypes.c_char_p * 2)(bytes(memory[:RAM_SIZE]), bytes(memory[RAM_SIZE:]))
        self.rules.game_step(self.facts, self.tally, views)
        lives = self.rules.game_lives(self.facts, self.tally)
        return self.tally[REWARD], lives, bool(self.tally[OVER])


@cache
def numbers_in_rules(game):
    """As hints at which bytes matter, and at which values. All the others vary too."""
    source = "".join(path.read_text() for path in SOURCES)
    body = re.search(rf"void {game}\(GameState.*?\n}}", source, re.DOTALL)[0]
    numbers = {int(text, 0) for text in re.findall(r"\b(?:0x\w\w|\d{1,3})\b", body)}
    values = {(number + step) % 256 for number in numbers for step in (-1, 0, 0, 1)}
    return sorted(n - 0x80 for n in numbers if 0x80 <= n < 0x100), sorted(values | {0x10, 0x24})


def memories(game, rng, start):
    """Each is near the one before, so that rules which compare two frames come into play."""
    addresses, values = numbers_in_rules(game)
    memory, scenes = bytearray(start), SCENES.get(game)
    while True:
        if rng.random() < 0.1:
            memory[:] = rng.choice([start, rng.randbytes(len(memory))])
        for address in addresses:
            if rng.random() < 0.4:
                choices = 0, 0, 1, 0xFF, rng.choice(values), rng.choice(values), rng.randrange(256)
                memory[address] = rng.choice([*choices, (memory[address] - 1) % 256])
        if scenes and rng.random() < (0.98 if game == "othello" else 0.4):
            for address, value in rng.choice(scenes).items():
                memory[address - 0x80] = value % 256
        yield memory


def parked(state, memory, at, game):
    """A state with this memory, whose processor waits for line after line at RAM address `at`."""
    memory[at : at + LOOP_BYTES] = bytes([0x85, 0x02, 0x4C, 0x80 + at, 0x00])
    state = ale_state.with_ram(state, 0, memory[:RAM_SIZE])
    if game == "klax":
        state = ale_state.with_fields(state, CARTRIDGE_RAM, *memory[RAM_SIZE:])
    return ale_state.with_fields(state, ale_state.PROGRAM_COUNTER, 0x80 + at)


@pytest.mark.parametrize(
    ("game", "mode"), [*((game, None) for game in GAMES), ("video_checkers", 11)]
)
def test_rules_equal_ales_on_any_ram(rules, game, mode):
    machine, judge, rng = make_emulator(console(game, mode), 0.0), Judge(rules, game), Random(0)
    machine.reset_from(machine.clone())
    judge.tally[FIRST_MEMO] |= mode is not None  # choosing the mode notes that the aim is to lose

    def judge_both(memory, at):
        machine._restore(parked(state, memory, at, game))
        reward = machine.act(NOOP, 1.0)
        assert machine.ale.getRAM().tobytes() == memory[:RAM_SIZE]
        return judge(memory), (reward, machine.ale.lives(), machine.ale.game_over())

    start = bytearray(machine.ale.getRAM().tobytes() + bytes(RAM_SIZE))
    if game == "word_zapper":
        start[0x4F] = 1  # start its clock, or ALE goes on paying a reward from the reset
    state = machine.clone()
    judge(start)
    judge_both(start.copy(), QUIET_ADDRESS)
    first = state, tally = machine.clone(), judge.tally[:]
    endings = 0
    for memory in islice(memories(game, rng, start), FRAMES):
        ours, theirs = judge_both(memory.copy(), rng.randrange(RAM_SIZE - LOOP_BYTES + 1))
        assert ours == theirs
        if not machine.ale.game_over():
            state, tally = machine.clone(), judge.tally[:]
            continue
        endings += 1
        state, tally = first if rng.random() < 0.2 else (state, tally)
        undone = FIRST_MEMO if game in UNSAVED_CLOCKS else len(tally)
        judge.tally[:undone] = tally[:undone]
    assert 0 < endings < FRAMES
