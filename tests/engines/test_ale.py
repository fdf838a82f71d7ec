"""What only the ale engine does: paddle strengths, and rebuilding a console from its input log."""

import zlib

import msgpack
import numpy as np
import pytest

from envserver.engines.alepy import input_log, snapshot
from envserver.engines.alepy.engine import AleEngine
from tests.engines.oracle import (
    assert_same,
    console,
    load_ale,
    play_both,
    random_actions,
    run,
)


def started(game):
    """An engine of two consoles, and an ALE that is where the first is."""
    engine, ale = AleEngine([console(game)] * 2, 0.25), load_ale(game, 0, 0.25)
    engine.seed(0, 0)
    engine.new_game(0)
    ale.reset_game()
    return engine, ale


def edited(state, edit):
    """A state with a field changed and a checksum that fits."""
    header = snapshot._HEADER
    identity, fields = msgpack.unpackb(state[header.size :])
    edit(fields)
    body = msgpack.packb([identity, fields])
    return header.pack(*header.unpack_from(state)[:2], zlib.crc32(body)) + body


def test_paddle_strengths_stick_and_are_saved():
    engine, ale = started("breakout")
    strengths = np.random.default_rng(0).random(200, np.float32).tolist()
    for step, (action, strength) in enumerate(zip(random_actions(200), strengths, strict=True)):
        if step == 100:
            engine.load(1, engine.save(0))
        run(engine, action, index=step // 100, strength=strength)
        for _ in range(4):
            ale.act(action, strength)
        assert_same(engine, ale, step // 100)


def test_a_very_long_game_keeps_a_bounded_log(monkeypatch):
    monkeypatch.setattr(input_log, "_MAX_LOG", 300)
    engine, ale = started("boxing")
    sizes = []
    for turn in range(8):
        play_both(engine, ale, random_actions(65, turn))
        sizes.append(len(engine._consoles[0].logger.log.records))
    assert max(sizes) < 600
    engine.load(1, engine.save(0))
    play_both(engine, ale, random_actions(50), index=1)


@pytest.fixture(scope="module")
def seaquest():
    engine, ale = started("seaquest")
    play_both(engine, ale, random_actions(80))
    return engine, ale, engine.save(0)


def other_last_action(fields):
    log = fields["tape"]["log"]
    fields["tape"]["log"] = log[:-8] + bytes((action + 1) % 18 for action in log[-8:])


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (other_last_action, "exactly$"),
        (lambda fields: fields.update(screen=bytes(len(fields["screen"]))), "exactly$"),
        (lambda fields: fields["tape"].update(origin=b"not ALE's"), "exactly$"),
        (lambda fields: fields["tape"].update(origin=fields["machine"][:-900]), "exactly$"),
        (lambda fields: fields["tape"].update(log=b"\x12"), "malformed"),
        (lambda fields: fields["tape"].update(checkpoint_at=1), "malformed"),
        (lambda fields: fields["tape"].update(seed=-1), "malformed"),
        (lambda fields: fields.update(action=18), "malformed"),
        (lambda fields: fields.update(status=[0]), "malformed"),
        (lambda fields: fields.update(pair=[]), "malformed"),
        (lambda fields: fields.update(generator=b"\xff" * 2500), "malformed"),
        (lambda fields: fields.pop("tape"), "malformed"),
    ],
)
def test_a_state_that_cannot_be_rebuilt_exactly_is_refused(seaquest, edit, reason):
    engine, ale, state = seaquest
    with pytest.raises(ValueError, match=reason):
        engine.load(0, edited(state, edit))
    play_both(engine, ale, random_actions(5))


def test_a_flipped_bit_is_refused(seaquest):
    engine, _, state = seaquest
    with pytest.raises(ValueError, match="checksum"):
        engine.load(0, state[:-1] + bytes([state[-1] ^ 1]))


def with_version(state, version):
    header = snapshot._HEADER
    tag, _, checksum = header.unpack_from(state)
    return header.pack(tag, version, checksum) + state[header.size :]


@pytest.mark.parametrize("version", [0, snapshot._VERSION + 1])
def test_an_unknown_version_is_refused_by_number(seaquest, version):
    engine, _, state = seaquest
    with pytest.raises(ValueError, match=f"format version {version}; this engine reads"):
        engine.load(1, with_version(state, version))


def test_the_format_has_a_key_for_every_field():
    assert [*snapshot._CONSOLE_KEYS.values()] == [*snapshot.SavedConsole.__annotations__]
    assert [*snapshot._INPUT_LOG_KEYS.values()] == [*input_log.InputLog.__annotations__]
