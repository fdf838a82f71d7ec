"""How an `ALEInterface` is played from a restored state, and digested.

The stored digests depend on every line of this file, so it must not change. It imports nothing of
the project, because it runs with the code of any release, and with ale-py's own class.
"""

import hashlib

from ale_py import LoggerMode, roms

from tests.released.digests import digest

FRAMES = 400


def load(interface, game, seed):
    interface.setLoggerMode(LoggerMode.Error)
    ale = interface()
    ale.setInt("random_seed", seed)
    ale.setFloat("repeat_action_probability", 0.25)
    ale.loadROM(roms.get_rom_path(game))
    return ale


def play(ale, script, strength=1.0):
    """A digest of arbitrary play. `script` is any word, from which the actions are hashed."""
    actions, frames = ale.getMinimalActionSet(), []
    for noise in hashlib.shake_128(script.encode()).digest(FRAMES):
        reward = ale.act(actions[noise % len(actions)], strength)
        counters = ale.lives(), ale.game_over(), ale.getFrameNumber(), ale.getEpisodeFrameNumber()
        frames.append(digest([reward, counters, ale.getRAM(), ale.getScreen()]))
    return digest(frames)


def play_on(interface, game, state):
    """What follows a restore. The seed is not the state's, so its generator makes a difference."""
    ale = load(interface, game, seed=8)
    ale.restoreState(state)
    getters = "getFrameNumber", "getEpisodeFrameNumber", "getCurrentMode", "getDifficulty"
    record = {"state": [getattr(state, name)() for name in getters], "ram": digest(ale.getRAM())}
    record["frames"] = play(ale, "sequel")
    record["with_paddle_strength"] = play(ale, "gently", 0.5)
    ale.reset_game()
    record["after_reset"] = play(ale, "again")
    return record
