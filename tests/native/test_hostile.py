"""No state, RAM, ROM or call may crash the engine. sanitize.sh runs these under the sanitizers."""

import struct
import threading

import numpy as np
import pytest

from envserver.engines.base import LifeStop, PictureSlot
from envserver.engines.native import NativeEngine
from envserver_client.catalogue.games import GAMES
from tests.native.consoles import CARTRIDGES, console, every_path, started, step

HEADER_BYTES, RAM_BYTES, CHIP_BYTES, STATE_BYTES = 64, 128, 432, 5568
VERSION_AT, SIZE_AT = 16, 20
each_cartridge = pytest.mark.parametrize("name", CARTRIDGES.values(), ids=CARTRIDGES)


def sealed(body):
    """A state's bytes with the size and checksum that make it look intact."""
    body = bytearray(body)
    struct.pack_into("<I", body, SIZE_AT, len(body) + 8)
    total = len(body)
    for word in np.frombuffer(body + bytes(-len(body) % 8), "<u8").tolist():
        total = (((total << 29 | total >> 35) ^ word) * 0x9E3779B97F4A7C15) % 2**64
    return bytes(body) + struct.pack("<Q", total)


def assert_survive_alike(engines, action):
    for engine in engines:
        step(engine, action, frames=2)
    state = engines[0].save(0)
    assert state == engines[1].save(0)
    engines[0].load(0, state)


@each_cartridge
def test_a_forged_state_is_refused_or_played(name):
    engines, rng = every_path(name), np.random.default_rng(0)
    original = engines[0].save(0)
    assert sealed(original[:-8]) == original
    refused = 0
    for _ in range(60):
        body = bytearray(original[:-8])
        for at in rng.integers(CHIP_BYTES, size=rng.integers(1, 12)):
            body[HEADER_BYTES + RAM_BYTES + at] = rng.choice([0, 1, 0x7F, 0xFF, rng.integers(256)])
        state, before = sealed(body), engines[0].save(0)
        try:
            engines[0].load(0, state)
        except ValueError:
            assert engines[0].save(0) == before
            refused += 1
            continue
        engines[1].load(0, state)
        assert_survive_alike(engines, rng.integers(18))
    assert 0 < refused < 60


def test_forged_pictures_are_refused():
    engine = started("seaquest")
    body = engine.save(0)[:-8]
    rows_at = HEADER_BYTES + STATE_BYTES
    first_codes = [body[:rows_at] + bytes([code]) + body[rows_at + 161 :] for code in (1, 2, 3)]
    for forged in body[:-1], body + b"\1", body[:rows_at], body[: rows_at + 50], *first_codes:
        with pytest.raises(ValueError, match="malformed"):
            engine.load(0, sealed(forged))


@pytest.mark.parametrize("version", [0, 2, 2**32 - 1])
def test_an_unknown_format_is_refused_by_its_version(version):
    engine = started("boxing")
    body = bytearray(engine.save(0)[:-8])
    struct.pack_into("<I", body, VERSION_AT, version)
    with pytest.raises(ValueError, match=r"format version .* Upgrade"):
        engine.load(0, sealed(body))


def test_damage_anywhere_is_noticed():
    engine = started("boxing")
    state = engine.save(0)
    for at in range(0, len(state), 7):
        with pytest.raises(ValueError, match="state"):
            engine.load(0, state[:at] + bytes([state[at] ^ 0x10]) + state[at + 1 :])
        with pytest.raises(ValueError, match="state"):
            engine.load(0, state[:at])


@each_cartridge
def test_any_ram_can_be_played(name):
    engines, rng = every_path(name), np.random.default_rng(1)
    for _ in range(6):
        ram = rng.bytes(RAM_BYTES)
        for engine in engines:
            engine.seed(0, 0)
            engine.new_game(0)
            for address, value in enumerate(ram):
                engine.poke(0, address, value)
        for action in rng.integers(18, size=3):
            assert_survive_alike(engines, action)


@each_cartridge
def test_a_rom_of_noise_can_be_played(name):
    noise = np.random.default_rng(2).bytes(len(GAMES[name].read_rom()))
    without_jams = bytes(byte | 4 if byte & 0x0F == 2 else byte for byte in noise)
    for rom in noise, without_jams:
        assert_survive_alike(every_path(name, rom), 1)


def test_a_rom_of_the_wrong_size_is_refused():
    with pytest.raises(ValueError, match="wrong size"):
        NativeEngine([console("pitfall2", bytes(4096))], 0)


def test_a_console_that_was_never_seeded_is_harmless():
    engine = NativeEngine([console("montezuma_revenge")], 0)
    step(engine, 0)
    assert engine.picture(0, PictureSlot.PENDING).shape == (210, 160)


def test_a_bad_call_changes_nothing():
    engine = started("boxing", count=2)
    before = engine.save(0)
    both, noops, never = np.arange(2), np.zeros(2, np.uint8), LifeStop.NEVER
    for error, arguments in [
        (IndexError, (np.array([0, 2]), noops, 4, never)),
        (IndexError, (np.array([0, -1]), noops, 4, never)),
        (ValueError, (both, np.array([0, 18], np.uint8), 4, never)),
        (ValueError, (both, noops[:1], 4, never)),
        (ValueError, (both.astype(np.int32), noops, 4, never)),
        (ValueError, (both, noops, -1, never)),
        (ValueError, (both, noops, 4, 3)),
    ]:
        with pytest.raises(error):
            engine.run(*arguments, capture=True)
    with pytest.raises(ValueError, match="one action"):
        engine.run(both, noops, 4, never, True, np.ones(3, np.float32))
    with pytest.raises(ValueError, match="picture"):
        engine.hold(0, PictureSlot.SCREEN, 4)
    assert engine.save(0) == before


def test_other_threads_run_during_a_step_but_may_not_use_the_engine():
    engine = started("seaquest", count=4)
    done = threading.Event()

    def play():
        for _ in range(10_000):
            if not done.is_set():
                step(engine, 0, frames=200)

    player = threading.Thread(target=play)
    player.start()
    refusal = ""
    while not refusal and player.is_alive():
        try:
            engine.picture(0, PictureSlot.SCREEN)
        except RuntimeError as error:
            refusal = str(error)
    done.set()
    player.join()
    assert "another thread" in refusal
