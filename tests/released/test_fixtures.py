"""What earlier releases saved must open, and play on, for ever."""

import json
import pickle
import re
import zlib
from functools import cache, partial
from pathlib import Path

import ale_py
import lz4.block
import msgpack
import numpy as np
import pytest

import envserver
from envserver_client.catalogue.games import GAMES, find_game
from envserver_client.protocol.checkpoints import VERSION
from tests.released import ale_states
from tests.released.digests import digest, play_on, restore_file
from tests.released.generate_objects import figures
from tests.sampling import sampled

HERE = Path(__file__).parent
FORMATS = sorted(HERE.glob("format*"))
FIXTURES = {
    folder / name: fixture
    for folder in FORMATS
    for name, fixture in json.loads((folder / "index.json").read_text())["fixtures"].items()
}
STATES, EVALUATIONS = (
    {
        index.with_name(name): fixture
        for index in sorted(HERE.glob("objects*/index.json"))
        for name, fixture in json.loads(index.read_text())[kind].items()
    }
    for kind in ("states", "evaluations")
)
PROFILES = {"gymnasium", "sb3", "cleanrl", "envpool", "ale"}  # those of the first release
ENGINES = ["native", "ale"]
TERMINATED, GAME_OVER = 1, 7  # places in a state's table
CARTRIDGE_KINDS = {"2K", "4K", "F8", "F6", "F8SC", "F6SC", "E0", "FE", "DPC"}

SAVED = sorted({(path.parent, fixture["options"]["engine"]) for path, fixture in FIXTURES.items()})
each_format = pytest.mark.parametrize(("folder", "engine"), SAVED, ids=lambda each: Path(each).name)
each_engine = pytest.mark.parametrize("engine", ENGINES)


def each_file(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.name}")


@each_file(FIXTURES)
def test_a_saved_pool_plays_on_as_it_did_in_its_release(path):
    check_fixture(partial(envserver.make, num_workers=0), path)


@pytest.mark.slow
@pytest.mark.parametrize("path", sampled(FIXTURES, 4, lambda p: f"{p.parent.name}/{p.name}"))
def test_it_does_so_on_a_daemon_too(connect, path):
    check_fixture(connect, path)


def check_fixture(open_pool, path):
    fixture = FIXTURES[path]
    with open_pool(fixture["games"], **fixture["options"]) as envs:
        assert play_on(envs, restore_file(envs, path)) == fixture["expected"]
    assert min(fixture["expected"]["episodes"]) > 0, "an env was never reset"


@each_file([path for path, each in FIXTURES.items() if each["options"].get("continuous")])
def test_a_pool_with_continuous_actions_moves_to_the_native_engine(open_pool, path):
    fixture = FIXTURES[path]
    envs = open_pool(fixture["games"], **{**fixture["options"], "engine": "auto"})
    assert envs.settings["engine"] == "native"
    assert play_on(envs, restore_file(envs, path)) == fixture["expected"]


@each_engine
def test_a_checkpoint_with_default_settings_plays_on(open_pool, engine):
    envs = open_pool("ALE/Breakout-v5", 2, **({"engine": "ale"} if engine == "ale" else {}))
    envs.load(HERE / "breakout" / f"v1-{engine}.envs")
    script = (np.arange(2) + step * step // 7 for step in range(100))
    expected = json.loads((HERE / "breakout" / f"v1-{engine}.json").read_text())["sequel"]
    assert digest([envs.step(actions % 4)[:4] for actions in script]) == expected


@each_format
def test_a_pickle_gives_a_snapshot_that_knows_its_envs(folder, engine):
    whole = pickle.loads((folder / f"{engine}-whole.pickle").read_bytes())
    indexed = pickle.loads((folder / f"{engine}-indexed.pickle").read_bytes())
    assert type(whole) is type(indexed) is envserver.Snapshot
    assert (whole.env_ids, whole[1].env_ids, indexed.env_ids) == ((0, 1), (1,), (1,))
    assert (len(whole), len(indexed)) == (2, 1)


@each_file(STATES)
@pytest.mark.parametrize("interface", [envserver.ALEInterface, ale_py.ALEInterface])
def test_a_pickled_ale_state_plays_on_as_it_did_in_its_release(path, interface):
    state, fixture = pickle.loads(path.read_bytes()), STATES[path]
    assert isinstance(state, ale_py.ALEState)
    assert ale_states.play_on(interface, fixture["game"], state) == fixture["expected"]


@each_file(EVALUATIONS)
def test_a_saved_evaluation_has_the_figures_of_its_release(path, tmp_path):
    result = envserver.Evaluation.load(path)
    assert figures(result) == EVALUATIONS[path]
    assert figures(envserver.Evaluation.load(result.save(tmp_path / "again"))) == EVALUATIONS[path]


# The rest checks that the fixtures hold what they should. It reads them as docs/formats.md
# describes, without the project's own reader.


def test_every_version_of_the_file_has_fixtures():
    versions = {path.read_bytes()[8] for path in FIXTURES if path.suffix == ".envs"}
    assert versions == set(range(1, VERSION + 1))


def contents(path):
    """The settings in a fixture, and each env's state, decompressed."""
    if path.suffix == ".envs":
        body = msgpack.unpackb(path.read_bytes()[12:-32])
        settings, states = body["settings"], body["states"]
    else:
        snapshot = pickle.loads(path.read_bytes())
        settings, states = snapshot._settings, snapshot._states
    return settings, [
        each if each[7] == 0xFF else lz4.block.decompress(each[4:]) for each in states
    ]


def table_in(state):
    if state[7] != 0xFF:
        return np.frombuffer(msgpack.unpackb(state)["env"]["table"], "<i8")
    # In format 3 the table is the second section, and both have a byte each of tag and length.
    start, skipped = (16, 5) if state[4] == 2 else (12 + state[9], 0)
    varints = re.findall(rb"[\x80-\xff]*[\0-\x7f]", state[start:])[skipped : skipped + 13]
    numbers = [sum((byte & 127) << 7 * k for k, byte in enumerate(each)) for each in varints]
    return [number >> 1 ^ -(number & 1) for number in numbers]


def saved_settings(folder, engine):
    every = [contents(path)[0] for path in FIXTURES if path.parent == folder]
    return [settings for settings in every if settings["engine"] == engine]


def listed(setting):
    return setting if isinstance(setting, list) else [setting]


@cache
def cartridge_kind(name):
    """ALE names the kind of cartridge in its own saved state."""
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale = ale_py.ALEInterface()
    ale.loadROM(str(find_game(name).rom_path))
    state = ale.cloneState().serialize()
    start = state.index(b"Cartridge")
    return state[start : start + state[start - 4]].decode().removeprefix("Cartridge")


@each_format
def test_the_fixtures_cover_every_cartridge_kind_and_profile(folder, engine):
    pools = saved_settings(folder, engine)
    games = {game for settings in pools for game in listed(settings["game"])}
    assert set(map(cartridge_kind, games)) == CARTRIDGE_KINDS
    assert {find_game(game).tv for game in games} == {"ntsc", "pal"}
    assert {settings["profile"] for settings in pools} >= PROFILES
    assert {settings["obs_type"] for settings in pools} == {"grayscale", "rgb", "ram"}
    for name in ("mode", "difficulty"):
        assert any(any(listed(settings[name])) for settings in pools)
    assert all(settings["repeat_action_probability"] > 0 for settings in pools)


@pytest.mark.heavy
def test_no_game_has_another_kind_of_cartridge():
    assert {cartridge_kind(game.name) for game in GAMES.values()} == CARTRIDGE_KINDS


@each_format
@pytest.mark.parametrize("profile", sorted(PROFILES - {"sb3"}))  # sb3 resets at once
def test_the_fixtures_hold_a_lost_life_and_an_ended_game(folder, engine, profile):
    _, states = contents(folder / f"{engine}-profile-{profile}.envs")
    flags = [(column[TERMINATED], column[GAME_OVER]) for column in map(table_in, states)]
    assert flags == [(0, 0), (1, 0), (1, 1)]


def holds_part_of(rom, data):
    """Whether 32 varied bytes of the ROM are in `data`, as bytes or as ALE's 32-bit fields."""
    pieces = [rom[at : at + 32] for at in range(0, len(rom), 32)]
    views = [data, *(data[offset::4] for offset in range(4))]
    return any(piece in view for piece in pieces if len(set(piece)) >= 16 for view in views)


def test_no_fixture_holds_rom_bytes():
    for path, fixture in FIXTURES.items():
        data = b"".join(contents(path)[1])
        for game in set(fixture["games"]):
            assert not holds_part_of(find_game(game).read_rom(), data), (path.name, game)


def unpacked(path):
    """A pickled `ALEState`, with its body decompressed if it is a native one."""
    data = path.read_bytes()
    _, tag, body = data.partition(b"envserver state\1")
    return zlib.decompressobj().decompress(body) if tag else data


def test_no_ale_state_or_evaluation_holds_rom_bytes():
    for path, fixture in STATES.items():
        assert not holds_part_of(find_game(fixture["game"]).read_rom(), unpacked(path)), path.name
    for path, fixture in EVALUATIONS.items():
        for game in set(fixture["games"]) - {"CartPole-v1"}:
            assert not holds_part_of(find_game(game).read_rom(), path.read_bytes()), path.name


def test_the_ale_states_are_of_both_emulators_and_the_generator_counts():
    folder = HERE / "objects1"
    assert b"Cartridge" in unpacked(folder / "handed-over.pickle")
    plain, whole = folder / "native.pickle", folder / "native-with-generator.pickle"
    assert [msgpack.unpackb(unpacked(path))[0][2] for path in (plain, whole)] == [False, True]
    assert STATES[plain]["expected"]["ram"] == STATES[whole]["expected"]["ram"]
    assert STATES[plain]["expected"]["frames"] != STATES[whole]["expected"]["frames"]


def test_rom_bytes_would_be_found():
    rom = find_game("Pong").read_rom()
    assert holds_part_of(rom, b"x" + rom[100:200])
    assert holds_part_of(rom, b"x" + np.array(list(rom[100:200]), "<i4").tobytes())
