"""`envserver.ALEInterface` beside ale-py's."""

import gc
import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from ale_py import Action
from hypothesis import given, settings
from hypothesis import strategies as st

import envserver
from envserver_client.catalogue.games import GAMES
from tests.ale.twins import Original, Twins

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
    if kind < 35:
        twins.play(rng.integers(1, 25), rng)
    elif kind < 36:
        twins.play(3, rng, rng.random())
    elif kind < 50:
        twins.call(rng.choice(GETTERS))
    elif kind < 65:
        states.append(twins.clone(bool(rng.integers(2)), pickled=rng.integers(2)))
    elif kind < 80 and states:
        twins.restore(states[rng.integers(len(states))])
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


@pytest.mark.parametrize(
    "game", ["pong", "montezuma_revenge", "chopper_command", "pitfall2", "qbert"]
)
def test_a_search_stays_on_the_native_engine(game):
    twins, rng = Twins(game), np.random.default_rng(0)
    archive = [twins.clone()]
    for turn in range(60):
        twins.restore(archive[rng.integers(len(archive))])
        twins.play(12, rng)
        archive.append(twins.clone(include_rng=turn % 2 == 0))
    assert twins.native
    with one_warning("ale-py saved"):  # and ale-py can still take over
        twins.restore([archive[-1][1]] * 2)
    twins.restore(archive[-2])
    assert twins.ours.cloneState(True) != archive[-4][0]
    assert archive[-2][0] == archive[-2][1] or game == "pitfall2"  # whose music ALE rounds
    twins.play(20, rng)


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
        with pytest.raises(RuntimeError, match=r"state is (of pong|not of Boxing)"):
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


@pytest.mark.parametrize("restores", [False, True])
@pytest.mark.parametrize("game", ["pong", "kaboom"])
def test_a_paddle_strength_hands_a_game_over_in_mid_episode(game, restores):
    twins, rng = Twins(game, frame_skip=3, reward_min=0), np.random.default_rng(0)
    for _ in range(2):
        twins.call("reset_game")
        twins.play(150, rng)
        earlier = twins.clone()
        twins.play(120, rng)
    if restores:
        twins.restore(earlier)
    twins.call("setInt", "frame_skip", 7)  # which is only for the next ROM
    with one_warning("paddle strength") as caught:
        twins.play(100, rng, 0.4)
        twins.restore(earlier)
        twins.play(30, rng, 0.7)
    assert len(caught) == 1
    twins.call("getInt", "frame_skip")
    twins.call("getString", "rom_file")


def test_a_strength_means_nothing_to_a_joystick():
    twins = Twins("boxing")
    twins.play(50, np.random.default_rng(0), 0.3)
    assert twins.native


def test_a_state_that_ale_py_saved_is_restored_by_ale_py():
    twins, rng = Twins("seaquest"), np.random.default_rng(0)
    twins.play(50, rng)
    _, theirs = twins.clone()
    twins.play(50, rng)
    with one_warning("ale-py saved"):
        twins.restore([theirs, theirs])
    twins.play(50, rng)


def test_a_stale_mask_is_left_to_ale_py():
    twins, rng = Twins("yars_revenge"), np.random.default_rng(0)
    twins.call("reset_game")
    twins.play(100, rng)
    with one_warning("video chip"):
        for _ in range(30):
            state = twins.clone()
            twins.play(rng.integers(1, 60), rng)
            twins.restore(state)
            twins.play(rng.integers(1, 30), rng)


def test_a_replay_that_strays_is_an_error_and_the_game_stays_as_it_was():
    twins = Twins("pong")
    twins.play(50, np.random.default_rng(0))
    twins.ours._native.console.poke(5, 77)  # behind the history's back
    twins.theirs.setRAM(5, 77)
    with one_warning("paddle"), pytest.raises(RuntimeError, match="did not reach the same"):
        twins.ours.act(3, 0.5)
    twins.play(10, np.random.default_rng(0))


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
