"""No state in format 2 or 3 may take the core out of bounds. sanitize.sh runs these."""

from contextlib import suppress

import numpy as np
import pytest

from envserver.factory import ShardFactory
from envserver_client.errors import CallOrderError, SnapshotError
from envserver_client.options.settings import ResetRule
from envserver_client.pool.moves import Reset

WORD = (1 << 64) - 1


def sealed(rest):
    """A state with the checksum that docs/formats.md describes."""
    total = len(rest)
    for word in np.frombuffer(rest + bytes(-len(rest) % 8), "<u8").tolist():
        total = (((total << 29 | total >> 35) & WORD) ^ word) * 0x9E3779B97F4A7C15 & WORD
    return ((total ^ total >> 32) & 0xFFFFFFFF).to_bytes(4, "little") + rest


def played(game, **options):
    shard = ShardFactory([game] * 2, options, 0, False, lambda estimate: None).make(range(2))
    shard.reset(None, Reset([1, 2**80], None, ResetRule.NEW_GAME))
    for step in range(70):
        shard.step(None, np.array([step % 3, 1]))
    return shard


@pytest.mark.parametrize(
    ("game", "options"),
    [
        ("Enduro", {"repeat_action_probability": 0.25}),
        ("Pitfall2", {"obs_type": "ram", "profile": "envpool"}),
        ("Klax", {"obs_type": "rgb", "screen_size": [7, 30]}),
    ],
)
def test_a_forged_state_is_refused_or_plays_on(game, options):
    shard, rng, accepted = played(game, **options), np.random.default_rng(0), 0
    states = shard.snapshot(None)
    assert [sealed(state[4:]) for state in states] == states
    for turn in range(300):
        forged = np.frombuffer(states[turn % 2][4:], np.uint8).copy()
        places = rng.integers(12, len(forged), size=rng.integers(1, 6))
        forged[places] = rng.choice([0, 1, 0x40, 0x80, 0xFF, rng.integers(256)], len(places))
        forged = forged[: rng.integers(len(forged))] if turn % 10 == 0 else forged
        before = shard.snapshot(None)
        try:
            shard.load(None, [states[1], sealed(forged.tobytes())])
        except SnapshotError:
            assert shard.snapshot(None) == before
            continue
        accepted += 1
        with suppress(CallOrderError):
            shard.step(None, np.array([0, 1]))
    assert 30 < accepted < 300


def test_a_newer_format_says_to_upgrade():
    shard = played("Pong")
    newer = sealed(b"\4" + shard.snapshot(None)[0][5:])
    with pytest.raises(SnapshotError, match="Upgrade envserver"):
        shard.load(np.array([0]), [newer])


def test_a_section_of_a_later_release_says_to_upgrade():
    shard = played("Pong")
    newer = sealed(shard.snapshot(None)[0][4:] + bytes([40, 1, 0]))
    with pytest.raises(SnapshotError, match="Upgrade envserver"):
        shard.load(np.array([0]), [newer])
