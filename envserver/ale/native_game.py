"""A ROM that an `ALEInterface` has loaded on the native engine, and its handover to ale-py."""

from functools import cache

from envserver.ale import history as h
from envserver.ale.consoles import Loan
from envserver.ale.settings import Settings
from envserver.ale.state import ALEState, Saved, make_state
from envserver.atari import palettes
from envserver.engines.alepy.original import ALEInterface as Original
from envserver.native import _core
from envserver_client.catalogue.games import Game


@cache
def _tables(tv: palettes.Tv) -> dict[str, bytes]:
    """By the method that reads such a screen, what `AleConsole.draw` makes of each index."""
    return {
        "getScreen": bytes(range(256)) + b"\0",
        "getScreenRGB": palettes.colours(tv).tobytes() + b"\0",
        "getScreenGrayscale": palettes.grays(tv).tobytes() + b"\0",
    }


class NativeGame:
    def __init__(self, game: Game, rom: bytes, settings: Settings) -> None:
        self.game, self.rom, self.settings, self.tables = game, rom, settings, _tables(game.tv)
        sticky, seed = settings["repeat_action_probability"], settings["random_seed"]
        self._loan = loan = Loan(game.rom_id, rom, sticky)
        limits = (settings[k] for k in ("max_num_frames_per_episode", "reward_min", "reward_max"))
        self.console = _core.AleConsole(
            loan.batch, loan.index, seed % 2**32, settings["frame_skip"], *limits
        )
        self._origin = h.Origin(sticky, seed, b"", *self.console.switches())
        self._begin(self._origin)

    def _begin(self, origin: h.Origin) -> None:
        self._history = h.History(origin)
        self._restored: ALEState | None = None
        """The state that was last restored in this episode."""
        self._before_restore = self._history
        """What ALE's pictures and masks came from, when it was."""
        self._played = False
        """Whether a frame has been played since then."""

    def history(self) -> h.History:
        if frames := self.console.take_log():
            self._history = self._history.after([frames])
            self._played = self._played or min(frames) < h.NOT_PLAYED
        return self._history

    def note(self, *call: object) -> None:
        self._history = self.history().after([call])

    def set_switches(self, mode: int | None, difficulty: int | None) -> None:
        old = self.console.switches()
        self.console.set_switches(
            old[0] if mode is None else mode, old[1] if difficulty is None else difficulty
        )

    def reset(self) -> None:
        console, (sticky, seed, *_) = self.console, self._origin
        machine = console.clone(True)
        self._begin(h.Origin(sticky, seed, machine, *console.switches(), console.in_frame()))
        console.reset()

    def clone(self, with_generator: bool) -> ALEState:
        machine, switches = self.console.clone(with_generator), self.console.switches()
        saved = Saved(self.game.rom_id, machine, with_generator, *switches)
        return make_state(saved, self.console.in_frame(), self.history())

    def restore(self, state: ALEState) -> bool:
        """Return False, with nothing changed, if only ale-py can tell what would follow."""
        history, console, saved = self.history(), self.console, state.saved
        if self._played and console.has_stale_masks():  # they would be of two earlier moments
            return False
        if not console.restore(saved.machine, saved.with_generator):
            return False
        console.set_switches(saved.mode, saved.difficulty)
        if self._restored is None or self._played:
            self._before_restore = history
        self._history, self._restored, self._played = state.history, state, False
        if console.in_frame() != state.in_frame:
            self.note(h.SET_PHASE, console.in_frame())
        return True

    def hand_over(self, ale: Original) -> None:
        """Bring ale-py to where this game is, in the parts that its states leave out as well."""
        history, restored, machine = self.history(), self._restored, self.console.clone(True)
        first = history if restored is None else self._before_restore
        unstick = restored is not None and self.settings["repeat_action_probability"] > 0
        h.begin(ale, self.game.rom_id, self.rom, first.origin, self.settings)
        h.play(ale, first.records(), unstick, played_only=False)
        if restored is not None:
            Original.restoreState(ale, restored.original())
            since = history.records()[len(restored.history.records()) :]
            since = [record for record in since if record[0] != h.SET_PHASE]  # ALE has kept its own
            h.play(ale, since, unstick, played_only=False)
            h.set_generator(ale, h.generator_of(machine))
        h.check_arrival(ale, machine)
