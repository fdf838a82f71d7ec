"""Made-up programs reach quirks of ALE's chips that no game does.

ALE takes a game's rules from the file's name, the kind of cartridge from the file's bytes, and the
television standard from how its frames end. The native engine takes all three from the name, so
each program is played under the name of a game that agrees with it.
"""

from random import Random

import numpy as np
import pytest
from ale_py import ALEInterface, LoggerMode

from envserver.engines.base import GAME_OVER, PLAYED, PictureSlot
from envserver_client.catalogue.games import GAMES
from tests.native.consoles import started, step
from tests.native.programs import KINDS, cartridge_rom, noisy_rom, random_rom

# For each kind of cartridge: a game, and the bytes that keep it out of its menu and from ending.
HOSTS = {
    "2K": ("fishing_derby", {}),
    "4K": ("trondead", {}),
    "F8": ("krull", {}),
    "F8SC": ("elevator_action", {0x83: 1}),
    "F6": ("road_runner", {0xC4: 1}),
    "F6SC": ("klax", {0xF069: 0, 0xF06A: 0}),
    "E0": ("montezuma_revenge", {}),
    "FE": ("robotank", {}),
    "DPC": ("pitfall2", {}),
}

# A step of three frames or more has frames that are played and not shown.
each_step_length = pytest.mark.parametrize(
    "lengths", [(1,), (2, 3, 4, 5, 6)], ids=["every frame", "skipping"]
)


def started_ale(name, rom, folder):
    path = folder / f"{name}.bin"
    path.write_bytes(rom)
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(path)
    ale.reset_game()
    return ale


def play_as_ale(engines, ale, lengths, steps):
    """Compare RAM and the screen after each step, and the two pictures that it holds."""
    rng, endings = Random(0), 0
    for number in range(steps):
        for engine in engines:
            assert np.array_equal(engine.ram[0], ale.getRAM()), f"before step {number}"
            screen = engine.picture(0, PictureSlot.SCREEN)
            assert np.array_equal(screen, ale.getScreen()), f"before step {number}"
        action, frames, screens = number % 18, rng.choice(lengths), []
        while len(screens) < frames and not (screens and ale.game_over()):
            ale.act(action)
            screens.append(ale.getScreen())
        for engine in engines:
            step(engine, action, frames)
            assert engine.status[0, PLAYED] == len(screens), f"step {number}"
            assert engine.status[0, GAME_OVER] == ale.game_over(), f"step {number}"
            if ale.game_over():
                engine.new_game(0)
                continue
            held = [engine.picture(0, slot) for slot in (PictureSlot.FIRST, PictureSlot.SECOND)]
            assert np.array_equal(held, [screens[-2:][0], screens[-1]]), f"step {number}"
        if ale.game_over():
            endings += 1
            ale.reset_game()
    assert endings < steps / 2, "a game that is over plays no frames"


@each_step_length
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("cut_frames", [False, True])
def test_a_random_program_runs_as_on_ale(seed, cut_frames, lengths, tmp_path):
    name = "fishing_derby" if seed % 2 or cut_frames else "laser_gates"
    rom = random_rom(seed, len(GAMES[name].read_rom()), cut_frames)
    steps = 60 // lengths[0]
    play_as_ale([started(name, rom, sticky=0)], started_ale(name, rom, tmp_path), lengths, steps)


def test_frames_of_any_length_show_what_skipped_frames_left_as_on_ale(tmp_path):
    name = "fishing_derby"
    rom = noisy_rom(len(GAMES[name].read_rom()))
    play_as_ale([started(name, rom, sticky=0)], started_ale(name, rom, tmp_path), range(3, 7), 200)


# Seed 1 is left out because, on E0, one of its random accesses switches the program away.
@pytest.mark.parametrize("seed", [0, 2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_cartridge_runs_as_on_ale_translated_and_interpreted(kind, seed, tmp_path):
    name, constants = HOSTS[kind]
    rom = cartridge_rom(kind, seed, sync=GAMES[name].tv != "pal", constants=constants)
    ale = started_ale(name, rom, tmp_path)
    assert f"Cartridge{kind}".encode() in ale.cloneState().serialize()
    engines = [started(name, rom, sticky=0, portable=portable) for portable in (False, True)]
    play_as_ale(engines, ale, range(1, 7), 15)
    before = ale.getRAM()
    ale.act(0)
    assert not np.array_equal(ale.getRAM(), before), "the program has crashed"
