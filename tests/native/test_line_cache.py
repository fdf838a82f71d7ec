"""The line cache gives the bytes that sweeping every line gives.

Steps have several frames, so frames that are played but never shown are covered too.
"""

from random import Random

import pytest

from envserver_client.games import GAMES
from tests.native.consoles import CARTRIDGES, fast_paths, play_alike, started
from tests.native.programs import noisy_rom, random_rom

LDA, LDX, LDA_RAM, STA, EOR_RAM, INC_RAM = 0xA9, 0xA2, 0xA5, 0x85, 0x45, 0xE6
EOR, ASL, DEX, BNE, JMP, NOP = 0x49, 0x0A, 0xCA, 0xD0, 0x4C, 0xEA
VSYNC, WSYNC, NUSIZ0, COLUP0, RESP0, GRP0 = 0x00, 0x02, 0x04, 0x06, 0x10, 0x1B
HMP0, HMM0, RESMP0, HMOVE, HMCLR, CXCLR = 0x20, 0x22, 0x28, 0x2A, 0x2B, 0x2C
COLUBK, ENAM0, VDELP0 = 0x09, 0x1D, 0x25
FRAME_COUNT = 0x80


def compare(name, rom=None, *, steps, frames=4, portable=False):
    """Play with the cache on and off, and return what the cache did when it was on."""
    on = started(name, rom, portable=portable)
    off = started(name, rom, portable=portable, line_cache=False)
    play_alike([on, off], steps, frames=frames)
    assert fast_paths(off)["cached_lines"] == 0
    return fast_paths(on)


def _random_line(rng):
    """A few writes, mostly to registers whose effect depends on positions or motions."""
    code, kind, side = [STA, WSYNC], rng.random(), rng.randrange(2)
    if kind < 0.1:  # an HMOVE that ends a line, then a starfield if missile 0's motion is 7
        return [*code, *[NOP] * 35, STA, HMOVE, *[NOP] * 8, LDA, 0x60, STA, HMM0]
    if kind < 0.2:  # a hidden player's reset, which delays the next write if it falls on a copy
        code += [LDA, 0, STA, GRP0 + side, STA, VDELP0 + side, STA, WSYNC, LDA, rng.randrange(256)]
        return [*code, *[NOP] * rng.randrange(10, 25), STA, RESP0 + side, STA, COLUBK]
    if kind < 0.3:  # a missile that is unlocked from a hidden player
        code += [LDA, 2, STA, RESMP0 + side, STA, ENAM0 + side, LDA, 0, STA, GRP0 + side]
        return [*code, STA, WSYNC, STA, RESMP0 + side]
    for _ in range(rng.randrange(5)):
        register = rng.choice(
            [
                RESP0 + rng.randrange(5),
                RESMP0 + rng.randrange(2),
                HMP0 + rng.randrange(5),
                GRP0 + rng.randrange(5),
                GRP0 + rng.randrange(5),
                rng.choice([HMOVE, HMOVE, HMCLR, CXCLR]),
                rng.randrange(NUSIZ0, CXCLR),
            ]
        )
        code += [NOP] * rng.choice([0, 0, 3, 9, 14])
        code += [LDA, rng.choice([0, 0, 0, 0xFF, rng.randrange(256)]), STA, register]
    return code


def moving_objects_rom(seed):
    """Every frame has the same lines, but the objects enter them with other positions and motions.

    A position that is wrongly left out of a line's key then gives a wrong hit.
    """
    rng = Random(seed)
    code = [LDA, 2, STA, VSYNC, STA, WSYNC, STA, WSYNC, LDA, 0, STA, VSYNC, INC_RAM, FRAME_COUNT]
    code += [LDX, 36, STA, WSYNC, DEX, BNE, 0xFB]
    for register in range(COLUP0, COLUP0 + 4):
        code += [LDA, rng.randrange(256), STA, register]
    for _ in range(16):
        for register in range(HMP0, HMP0 + 5):
            code += [LDA_RAM, FRAME_COUNT, *[ASL] * 4, EOR, rng.randrange(256), STA, register]
        code += [STA, WSYNC, STA, HMOVE]
        for _ in range(4):
            code += _random_line(rng)
        for register in range(8):  # keep the collisions in RAM
            code += [LDA_RAM, register, EOR_RAM, 0x90 + register, STA, 0x90 + register]
    code += [JMP, 0x00, 0xF0]
    assert len(code) <= 0xFFC
    return bytes(code).ljust(0xFFC, b"\0") + b"\x00\xf0" * 2


@pytest.mark.parametrize("name", GAMES)
def test_a_game_plays_alike_with_the_cache_off(name):
    assert compare(name, steps=40)["cached_lines"] > 0


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_moving_objects_play_alike_with_the_cache_off(seed, portable):
    rom = moving_objects_rom(seed)
    assert compare("seaquest", rom, steps=15, frames=3, portable=portable)["cached_lines"] > 0


@pytest.mark.parametrize("cut_frames", [False, True])
@pytest.mark.parametrize("name", CARTRIDGES.values(), ids=CARTRIDGES)
def test_random_programs_play_alike_with_the_cache_off(name, cut_frames):
    size = len(GAMES[name].read_rom())
    roms = [random_rom(seed, size, cut_frames) for seed in range(4)]
    assert sum(compare(name, rom, steps=5, frames=5)["cached_lines"] for rom in roms) > 0


@pytest.mark.parametrize("frames", [1, 4, 7])
def test_noise_that_fills_and_bypasses_the_cache_plays_alike_with_it_off(frames):
    rom = noisy_rom(len(GAMES["fishing_derby"].read_rom()))
    assert compare("fishing_derby", rom, steps=600, frames=frames)["collections"] > 1
