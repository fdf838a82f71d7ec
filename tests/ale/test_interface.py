"""`envserver.ALEInterface` beside ale-py's."""

import gc
import itertools
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from ale_py import Action, ALEState
from hypothesis import given, settings
from hypothesis import strategies as st

import envserver
from envserver_client.catalogue.games import GAMES
from tests.ale.twins import Original, Twins
from tests.sampling import SAMPLE, sampled

# Each kind of cartridge and controller, and every game of which ALE's states lose something.
ODD_GAMES = (
    *("pong", "breakout", "backgammon", "skiing", "adventure", "double_dunk", "berzerk"),
    *("montezuma_revenge", "pitfall2", "robotank", "elevator_action", "qbert", "yars_revenge"),
    *("chopper_command", "atlantis2", "video_checkers", "miniature_golf"),
)
SETTINGS = st.fixed_dictionaries(
    {"random_seed": st.integers(-(2**31), 2**31 - 1).filter(lambda seed: seed != -1)},
    optional={
        "repeat_action_probability": st.sampled_from([0.0, 0.1, 0.6]),
        "frame_skip": st.integers(0, 5),
        "max_num_frames_per_episode": st.sampled_from([0, 45, 108_000]),
        "reward_min": st.integers(-1, 1),
        "reward_max": st.just(1),
    },
)
GETTERS = (
    *("getScreenRGB", "getScreenGrayscale", "getScreenDims", "getAudio", "getAudioSize"),
    *("getRAMSize", "getLegalActionSet", "getMinimalActionSet", "getAvailableModes"),
    "getAvailableDifficulties",
)


def random_call(twins, game, states, rng):
    kind = rng.integers(100)
    if kind < 28:
        twins.play(rng.integers(1, 25), rng)
    elif kind < 36:
        twins.play(
            rng.integers(1, 9), rng, rng.choice([rng.random(), rng.normal(), rng.integers(9) / 8])
        )
    elif kind < 44:
        twins.call(rng.choice(GETTERS))
    elif kind < 60:
        states.append(twins.clone(bool(rng.integers(2)), pickled=rng.integers(2)))
    elif kind < 80 and states:
        if kind < 65:
            twins.call("reset_game")
        twins.restore(states[rng.integers(len(states))][::-1])  # each gets the other's
        if kind % 4 == 0:
            twins.clone()
        if kind == 79:
            twins.call("reset_game")
    elif kind < 85:
        twins.call("setMode", rng.choice([*GAMES[game].modes, 999]))
    elif kind < 90:
        twins.call("setDifficulty", rng.integers(5))
    elif kind < 93:  # one bit of a byte low in RAM, so that the game goes on
        address = rng.integers(96)
        twins.call("setRAM", address, twins.theirs.getRAM()[address] ^ 1)
    elif kind < 99:
        twins.call("reset_game")
    else:
        twins.load(game, random_seed=int(rng.integers(100)))
    twins.compare()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:envserver")
@settings(max_examples=50)
@given(st.sampled_from(ODD_GAMES) | st.sampled_from(list(GAMES)), SETTINGS, st.integers(0, 2**32))
def test_any_calls_give_what_ale_py_gives(game, chosen, seed):
    twins, rng, states = Twins(game, **chosen), np.random.default_rng(seed), []
    for _ in range(60):
        random_call(twins, game, states, rng)


@pytest.mark.parametrize("game", sampled(list(GAMES), 13))
def test_every_game_under_any_calls(game):
    twins, rng, states = Twins(game), np.random.default_rng(SAMPLE), []
    for _ in range(150):
        random_call(twins, game, states, rng)
    assert twins.native


@pytest.mark.parametrize("game", sampled(list(GAMES), 13))
def test_states_hold_each_games_variables_whatever_is_in_ram(game):
    twins, rng = Twins(game), np.random.default_rng(SAMPLE)
    states = [twins.clone()]
    for _ in range(40):
        twins.restore(states[rng.integers(len(states)) * rng.integers(2)][::-1])
        for address in rng.integers(128, size=rng.choice([8, 200])):
            twins.call("setRAM", address, rng.choice([0, 1, 5, 255, rng.integers(256)]))
        for action in rng.integers(18, size=2):  # a crashed game's screen may differ: drop-in.md
            twins.call("act", action)
        states.append(twins.clone())


@pytest.mark.parametrize("game", ["yars_revenge", "montezuma_revenge", "pitfall2", "hangman"])
def test_a_search_stays_on_the_native_engine(game):
    twins, rng = Twins(game), np.random.default_rng(0)
    archive = [twins.clone()]
    for turn in range(60):
        twins.restore(archive[rng.integers(len(archive))])
        twins.play(rng.integers(1, 25), rng)
        archive.append(twins.clone(include_rng=turn % 2 == 0))
    assert twins.native


def test_a_restore_right_after_a_reset_that_leaves_a_frame_unfinished():
    twins = Twins("qbert", repeat_action_probability=0.0)
    for _ in range(30):
        twins.call("act", 0)
    state = twins.clone()
    twins.call("reset_game")
    twins.restore(state)
    for _ in range(4):
        twins.call("act", 0)
        twins.compare()
    assert twins.native


def test_a_search_that_drops_equal_states_keeps_as_many():
    def counts(ale):
        level, found = {ale.cloneState().serialize()}, []
        for _ in range(3):
            level, parents = set(), level
            for parent, action in itertools.product(parents, (0, 2, 5, 1, 3, 4)):
                ale.restoreState(ALEState(parent))
                for _ in range(4):
                    ale.act(action)
                level.add(ale.cloneState().serialize())
            found.append(len(level))
        return found

    twins = Twins("freeway", repeat_action_probability=0.0)
    assert counts(twins.ours) == counts(twins.theirs) == [5, 9, 14]


@pytest.mark.heavy
def test_a_state_is_ale_pys_own_object(tmp_path):
    import torch

    state = Twins("pong").ours.cloneState()
    assert {state: 1}[state]
    assert ALEState(state.serialize()).equals(state)
    assert state.__getstate__() == state.serialize()
    torch.save(state, tmp_path / "state")
    with torch.serialization.safe_globals([ALEState]):
        assert torch.load(tmp_path / "state") == state


def test_a_state_does_not_grow_with_its_episode():
    ale = Twins("pitfall", frame_skip=100).ours
    first = len(pickle.dumps(ale.cloneState()))
    for turn in range(300):
        ale.act(turn % 2)
    assert ale.getEpisodeFrameNumber() > 20_000
    assert len(pickle.dumps(ale.cloneState())) == first < 8500


def test_a_state_brings_its_paddles_limits():
    other = Original()
    other.setInt("paddle_min", 300_000), other.setInt("paddle_max", 400_000)
    other.loadROM(GAMES["breakout"].rom_path)
    twins, rng = Twins("breakout"), np.random.default_rng(0)
    twins.restore([other.cloneState()] * 2)
    twins.play(60, rng)
    twins.call("reset_game")
    twins.play(60, rng)
    twins.clone()


def test_a_subclass_keeps_its_names_and_its_overrides_are_not_called():
    class Mine(envserver.ALEInterface):
        def __init__(self):
            self._game = self._path = self._screen = self._native = "mine"
            super().__init__()

    def refuse(*_):
        raise AssertionError("an override was called")

    names = [name for name in dir(Original) if name[0] != "_"]
    for name in names:
        setattr(Mine, name, refuse)
    ale, base = Mine(), envserver.ALEInterface
    base.loadROM(ale, GAMES["pong"].rom_path)
    base.setMode(ale, 1), base.setDifficulty(ale, 1), base.reset_game(ale)
    base.restoreSystemState(ale, base.cloneSystemState(ale))
    assert (base.getRAMSize(ale), base.getAudioSize(ale), base.act(ale, 0)) == (128, 512, 0)
    assert base.getScreenRGB(ale).any()
    assert {ale._game, ale._path, ale._screen, ale._native} == {"mine"}


def test_rewards_lives_and_an_ending():
    twins, rng = Twins("breakout", frame_skip=4), np.random.default_rng(1)
    rewards = 0
    while not twins.ours.game_over():
        rewards += twins.call("act", Action(rng.integers(5)))[1]
        twins.call("lives")
    twins.play(5, rng)
    twins.call("reset_game")
    twins.play(50, rng)
    assert rewards > 0
    assert twins.native


def test_states_are_equal_when_ale_pys_are():
    twins = Twins("space_invaders", repeat_action_probability=0.0)
    twins.play(200, np.random.default_rng(0))
    root, states = twins.clone(), []
    for actions in ([], [], [0, 0], [2, 5], [3, 3], [3, 3]):  # up and down do nothing here
        twins.restore(root)
        for action in actions * 3:
            twins.call("act", action)
        states += [twins.clone(), twins.clone(include_rng=True, pickled=True)]
    ours, theirs = ([[a[k] == b[k] for a in states] for b in states] for k in (0, 1))
    assert ours == theirs
    assert sum(map(sum, ours)) > len(states)


@pytest.mark.parametrize("game", ["breakout", "boxing"])
def test_arguments_are_taken_and_refused_alike(game):
    twins = Twins(game)
    for action in (True, np.uint8(3), np.int64(4), np.array(3), 40, -1, 2**32, 1.0, "1", None):
        twins.call("act", action)
        twins.compare()
    for strength in (1, np.float32(1), np.array(1.0), "1", None):
        twins.call("act", action=3, paddle_strength=strength)
    for flag in (True, False, 1, None, np.True_):
        twins.call("game_over", with_truncation=flag)
    for pair in ((127, 255), (128, 0), (-1, 0), (0, 256), (np.int32(1), np.uint8(2)), (0.0, 1)):
        twins.call("setRAM", *pair)
    for method in ("setMode", "setDifficulty", "restoreState", "loadROM"):
        twins.call(method, -1)
    shapes = {"getScreen": (210, 160), "getScreenRGB": (210, 160, 3), "getRAM": (128,)}
    for method, shape in {**shapes, "getScreenGrayscale": (210, 160), "getAudio": (512,)}.items():
        good = np.ones(shape, np.uint8)
        frozen = np.frombuffer(good.tobytes(), np.uint8).reshape(shape)
        strided = np.ones((*shape, 2), np.uint8)[..., 0]
        for bad in (good.astype(int), good[1:], good[None], strided, frozen, good.tolist(), None):
            twins.call(method, bad)
        assert getattr(twins.ours, method)(good) is None
        assert np.array_equal(good, getattr(twins.theirs, method)())
    twins.call("getRAM", bytearray(128))
    for key in ("rom_file", "paddle_max", "random_seed"):
        twins.call("getString", key)
    assert twins.native


def test_a_screenshot_has_the_same_pixels(tmp_path):
    twins = Twins("air_raid")
    twins.play(50, np.random.default_rng(0))
    for name, ale in (("ours", twins.ours), ("theirs", twins.theirs)):
        ale.saveScreenPNG(str(tmp_path / f"{name}.png"))
    ours, theirs = (cv2.imread(str(tmp_path / f"{name}.png")) for name in ("ours", "theirs"))
    assert ours.any()
    assert np.array_equal(ours, theirs)


def test_where_ale_would_end_the_process_it_raises(tmp_path):
    ale = envserver.ALEInterface()
    for method in ("reset_game", "getRAM", "getScreenRGB", "game_over", "cloneState", "lives"):
        with pytest.raises(RuntimeError, match="ROM not set"):
            getattr(ale, method)()
    (tmp_path / "mine.bin").write_bytes(bytes(4096))
    (tmp_path / "pong.bin").write_bytes(b"")
    ale.loadROM(str(GAMES["boxing"].rom_path))
    before, two_players = ale.cloneState(), GAMES["pong"].rom_path.with_name("combat.bin")
    for path in (tmp_path / "none.bin", tmp_path / "mine.bin", tmp_path, two_players):
        with pytest.raises(RuntimeError, match=f"ROM file .*{path.name}"):
            ale.loadROM(path)
    with pytest.raises(RuntimeError, match="action 18"):
        ale.act(18)
    for state in Twins("pong").clone():
        with pytest.raises(
            RuntimeError, match="Boxing is loaded, and this state is of another game"
        ):
            ale.restoreState(state)
    assert ale.cloneState() == before


def one_warning(match):
    return pytest.warns(RuntimeWarning, match=f"on ale-py.*because.*{match}")


@pytest.mark.parametrize(
    "chosen",
    [{"sound_obs": True}, {"color_averaging": True}, {"truncate_on_loss_of_life": True}],
    ids=str,
)
def test_a_setting_that_the_engine_lacks_runs_on_ale_py(chosen):
    with one_warning(*chosen) as caught:
        twins = Twins("breakout", **chosen)
        twins.load("breakout")
    assert len(caught) == 1
    twins.play(150, np.random.default_rng(0))
    twins.call("getAudio")
    twins.load("pong", **dict.fromkeys(chosen, False))
    assert twins.native


def test_a_changed_rom_runs_on_ale_py_and_a_renamed_one_does_not(tmp_path):
    shutil.copy(GAMES["pong"].rom_path, renamed := tmp_path / "My Game (1977).a26")
    assert Twins(renamed).native
    rom = bytearray(renamed.read_bytes())
    rom[-20] ^= 1
    (tmp_path / "pong.bin").write_bytes(rom)
    with one_warning("does not know the ROM"):
        twins = Twins(tmp_path / "pong.bin")
    twins.play(50, np.random.default_rng(0))


@pytest.mark.parametrize("game", ["pong", "kaboom", "boxing"])
def test_any_paddle_strength(game):
    twins, rng = Twins(game, frame_skip=3), np.random.default_rng(0)
    thousandths = np.arange(1, 1000, 13) / 1000  # for many of which the rounding counts
    for strength in (*thousandths, 0, -0.5, 40, 9.3e4, 1e5, 1e30, np.inf, np.nan):
        for action in (3, 4, rng.integers(18)):
            twins.call("act", action, strength)
            twins.clone()
    twins.compare()
    assert twins.native


def test_interfaces_that_share_caches_do_not_disturb_each_other():
    def play(kind):
        ale, seen = kind(), []
        ale.setInt("random_seed", 3)
        ale.loadROM(GAMES["ms_pacman"].rom_path)
        for action in np.random.default_rng(0).integers(9, size=400):
            seen.append((ale.act(action), hash(ale.getScreen().tobytes())))
        gc.collect(0)
        return seen

    with ThreadPoolExecutor(20) as threads:
        results = list(threads.map(play, [Original, *[envserver.ALEInterface] * 40]))
    assert all(result == results[0] for result in results)
