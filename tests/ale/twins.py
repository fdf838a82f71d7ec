"""Our `ALEInterface` and ale-py's, given the same calls."""

import pickle

import numpy as np
from ale_py._ale_py import ALEInterface as Original
from ale_py._ale_py import ALEState, LoggerMode

import envserver
from envserver.ale.native_game import NativeGame
from envserver_client.catalogue.games import GAMES

Original.setLoggerMode(LoggerMode.Error)

SETTERS = {bool: "setBool", int: "setInt", float: "setFloat", str: "setString"}
READINGS = (
    *("getScreen", "getRAM", "lives", "game_over", "game_truncated"),
    *("getFrameNumber", "getEpisodeFrameNumber"),
)


def outcome(ale, method, *arguments, **keywords):
    try:
        result = getattr(ale, method)(*arguments, **keywords)
    except (TypeError, RuntimeError) as error:
        return type(error)
    if isinstance(result, np.ndarray):
        flags = result.flags
        return result.dtype, result.shape, flags.writeable, flags.c_contiguous, result.tobytes()
    return type(result), result


def differences(one, other):
    """The first few fields in which two states differ, each with its offset."""
    one, other = one.serialize(), other.serialize()
    if one == other:
        return []
    places = [at for at, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]]
    return [len(one), len(other), *((at, one[at], other[at]) for at in places[:12])]


class Twins:
    def __init__(self, game, **settings):
        self.ours, self.theirs = envserver.ALEInterface(), Original()
        self.load(game, **{"random_seed": 1, **settings})

    @property
    def native(self):
        return type(self.ours._envserver_game) is NativeGame

    def load(self, game, **settings):
        for key, value in settings.items():
            self.call(SETTERS[type(value)], key, value)
        self.call("loadROM", GAMES[game].rom_path if game in GAMES else game)

    def call(self, method, *arguments, **keywords):
        both = [outcome(ale, method, *arguments, **keywords) for ale in (self.ours, self.theirs)]
        same = both[0] == both[1]  # pytest would take minutes to explain two screens
        assert same, (method, arguments, *(repr(each)[:80] for each in both))
        return both[0]

    def compare(self):
        for method in READINGS:
            self.call(method)

    def play(self, frames, rng, *strength):
        for action in rng.integers(18, size=frames // 3 + 1).repeat(3)[:frames]:
            self.call("act", action, *strength)
            self.compare()

    def clone(self, include_rng=False, pickled=False):
        states = [ale.cloneState(include_rng=include_rng) for ale in (self.ours, self.theirs)]
        states = pickle.loads(pickle.dumps(states)) if pickled else states
        assert type(states[0]) is ALEState
        assert differences(*states) == []
        return states

    def restore(self, states):
        self.ours.restoreState(states[0])
        self.theirs.restoreState(states[1])
        self.compare()
