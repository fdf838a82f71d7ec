"""The reset cache: however often a game is reset, it starts as it does in ALE."""

import ale_py
import numpy as np
import pytest

import envserver
from envserver_client.catalogue.games import find_game


# Breakout's resets are all alike. The next two keep a trace of the timer, of which there are 75;
# Berzerk's menus are random, and Elevator Action's cartridge starts with random RAM.
@pytest.mark.parametrize("game", ["Breakout", "Seaquest", "Assault", "Berzerk", "ElevatorAction"])
def test_many_resets_are_ales(game):
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    both, rng = (envserver.ALEInterface(), ale_py.ALEInterface()), np.random.default_rng(0)
    for ale in both:
        ale.setInt("random_seed", 3)
        ale.loadROM(find_game(game).rom_path)
    modes = both[1].getAvailableModes()[:2]
    for turn in range(130):
        actions, shown = rng.integers(18, size=rng.integers(1, 8)).tolist(), ([], [])
        for ale, seen in zip(both, shown, strict=True):
            ale.setMode(modes[-(turn % 10 == 9)])
            ale.reset_game()
            for action in actions:
                seen += ale.getRAM().tobytes(), ale.getScreen().tobytes(), ale.getFrameNumber()
                seen += ale.act(action), ale.lives()
        assert shown[0] == shown[1], turn
