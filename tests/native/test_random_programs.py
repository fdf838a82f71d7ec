"""Made-up programs reach quirks of ALE's chips that no game does."""

import numpy as np
import pytest
from ale_py import ALEInterface, LoggerMode

from envserver.engines.base import PictureSlot
from envserver.envs.games import GAMES
from tests.native.consoles import started, step
from tests.native.programs import random_rom


# ALE takes a game's rules from the file's name, and the television from how its frames end.
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("cut_frames", [False, True])
def test_a_random_program_runs_as_on_ale(seed, cut_frames, tmp_path):
    name = "fishing_derby" if seed % 2 or cut_frames else "laser_gates"
    rom = random_rom(seed, len(GAMES[name].read_rom()), cut_frames)
    path = tmp_path / f"{name}.bin"
    path.write_bytes(rom)
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(path)
    ale.reset_game()
    engine = started(name, rom, sticky=0)
    for frame in range(60):
        assert np.array_equal(engine.ram[0], ale.getRAM()), f"frame {frame}"
        assert np.array_equal(engine.picture(0, PictureSlot.SCREEN), ale.getScreen()), (
            f"frame {frame}"
        )
        ale.act(frame % 18)
        step(engine, frame % 18, frames=1)
