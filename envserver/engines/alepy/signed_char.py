"""ALE with the rules that it has on x86-64, on every machine.

The rules of E.T. and Q*bert keep a count of lives in a plain C `char`. Where that is unsigned, as
on Arm Linux, ALE misses Q*bert's third lost life, and can miss the end of its game.
"""

from locale import CHAR_MAX

from envserver.engines.alepy.original import Action, ALEInterface, ALEState
from envserver.engines.alepy.state import last_game_fields, with_last_game_fields

_HIGHEST_SIGNED = 127


def _signed(byte: int) -> int:
    return byte - 256 if byte > _HIGHEST_SIGNED else byte


class _Et(ALEInterface):
    def lives(self) -> int:
        return _signed(super().lives())


class _Qbert(ALEInterface):
    """ALE's state ends with the last frame's counter, and the lives. Both are put right there."""

    def act(self, action: Action | int, paddle_strength: float = 1.0) -> int:
        before, _ = last_game_fields(self.cloneState().serialize(), 2)
        reward = super().act(action, paddle_strength)
        state = self.cloneState().serialize()
        byte, lives = last_game_fields(state, 2)
        if (counter := _signed(byte)) != byte:
            lost_life = counter == before - 1
            self.restoreState(ALEState(with_last_game_fields(state, counter, lives - lost_life)))
        return reward


_CORRECTED: dict[str, type[ALEInterface]] = {"et": _Et, "qbert": _Qbert}


def make_interface(game: str) -> ALEInterface:
    """An interface for this game, whose `frame_skip` must stay at 1. It has no ROM yet."""
    return _CORRECTED.get(game, ALEInterface)() if CHAR_MAX > _HIGHEST_SIGNED else ALEInterface()
