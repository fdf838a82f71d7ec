"""The line cache gives the bytes that sweeping every line gives.

Steps have several frames, so frames that are played but never shown are covered too.
"""

from random import Random

import pytest

from envserver_client.catalogue.games import GAMES
from tests.native.consoles import CARTRIDGES, fast_paths, play_alike, started, step
from tests.native.programs import noisy_rom, random_rom

LDA, LDX, LDA_RAM, STA, EOR_RAM, INC_RAM = 0xA9, 0xA2, 0xA5, 0x85, 0x45, 0xE6
EOR, ASL, DEX, BEQ, BNE, JMP, NOP = 0x49, 0x0A, 0xCA, 0xF0, 0xD0, 0x4C, 0xEA
VSYNC, WSYNC, NUSIZ0, COLUP0, RESP0, GRP0 = 0x00, 0x02, 0x04, 0x06, 0x10, 0x1B
HMP0, HMM0, RESMP0, HMOVE, HMCLR, CXCLR = 0x20, 0x22, 0x28, 0x2A, 0x2B, 0x2C
COLUBK, CTRLPF, PF0, ENAM0, VDELP0 = 0x09, 0x0A, 0x0D, 0x1D, 0x25
CXP0FB, ROL_RAM, FRAME_COUNT = 0x02, 0x26, 0x80
NEW_FRAME = [LDA, 2, STA, VSYNC, STA, WSYNC, STA, WSYNC, LDA, 0, STA, VSYNC]
KEEP_PLAYING = [LDA, 0, STA, 0xA3]  # Seaquest's game is over unless this byte is zero


def compare(name, rom=None, *, steps, frames=4, portable=False):
    """Play with the cache on and off, and return what the cache did when it was on."""
    on = started(name, rom, portable=portable)
    off = started(name, rom, portable=portable, line_cache=False)
    play_alike([on, off], steps, frames=frames)
    assert fast_paths(off)["cached_lines"] == 0
    return fast_paths(on)


def _rom(code):
    assert len(code) <= 0xFFC
    return bytes(code).ljust(0xFFC, b"\0") + b"\x00\xf0" * 2


def _wait(lines):
    return [LDX, lines % 256, STA, WSYNC, DEX, BNE, 0xFB]


def _random_line(rng):
    """A few writes, mostly to registers whose effect depends on the objects' state."""
    code, kind, side = [STA, WSYNC], rng.random(), rng.randrange(2)
    if kind < 0.1:  # an HMOVE that ends a line, then a starfield if missile 0's motion is 7
        return [*code, *[NOP] * 35, STA, HMOVE, *[NOP] * 8, LDA, 0x60, STA, HMM0]
    if kind < 0.2:  # a hidden player's reset, which delays the next write if it falls on a copy
        code += [LDA, 0, STA, GRP0 + side, STA, VDELP0 + side, STA, WSYNC, LDA, rng.randrange(256)]
        return [*code, *[NOP] * rng.randrange(10, 25), STA, RESP0 + side, STA, COLUBK]
    if kind < 0.3:  # a missile that is unlocked from a hidden player
        code += [LDA, 2, STA, RESMP0 + side, STA, ENAM0 + side, LDA, 0, STA, GRP0 + side]
        return [*code, STA, WSYNC, STA, RESMP0 + side]
    if kind < 0.4:  # a delay that shows an old graphic, which is another in every frame
        code += [LDA, 0, STA, VDELP0 + side, LDA_RAM, FRAME_COUNT, STA, GRP0 + side]
        code += [LDA, 0, STA, GRP0 + 1 - side, STA, WSYNC, STA, GRP0 + side, STA, WSYNC]
        code += [LDA, 1, *[NOP] * rng.randrange(10), STA, VDELP0 + side]
        return code + [*[NOP] * 20, LDA, 0, STA, VDELP0 + side] * rng.randrange(2)
    for _ in range(rng.randrange(5)):
        register = rng.choice(
            [
                RESP0 + rng.randrange(5),
                RESMP0 + rng.randrange(2),
                HMP0 + rng.randrange(5),
                GRP0 + rng.randrange(5),
                GRP0 + rng.randrange(5),
                rng.choice([COLUP0 + rng.randrange(4), PF0 + rng.randrange(3), CTRLPF]),
                rng.choice([HMOVE, HMOVE, HMCLR, CXCLR]),
                rng.randrange(NUSIZ0, CXCLR),
            ]
        )
        code += [NOP] * rng.choice([0, 0, 3, 9, 14])
        code += [LDA, rng.choice([0, 0, 0, 0xFF, rng.randrange(256)]), STA, register]
    return code


def changing_objects_rom(seed, moves):
    """Every frame has the same lines, but the objects enter them in another state.

    A position, motion, colour or old graphic that is wrongly left out of a line's key then gives a
    wrong hit.
    """
    rng = Random(seed)
    code = [*NEW_FRAME, INC_RAM, FRAME_COUNT]
    code += [*KEEP_PLAYING, *_wait(36)]
    for _ in range(16):
        for register in rng.sample(range(COLUP0, COLUP0 + 4), rng.randrange(3)):
            code += [LDA_RAM, FRAME_COUNT, ASL, EOR, rng.randrange(256), STA, register]
        for register in range(HMP0, HMP0 + 5):
            source = [LDA_RAM, FRAME_COUNT] if moves else [LDA, 0]
            code += [*source, *[ASL] * 4, EOR, rng.randrange(256), STA, register]
        code += [STA, WSYNC, STA, HMOVE]
        for _ in range(4):
            code += _random_line(rng)
        for register in range(8):  # keep the collisions in RAM
            code += [LDA_RAM, register, EOR_RAM, 0x90 + register, STA, 0x90 + register]
        code += [STA, CXCLR] * rng.randrange(2)
    return _rom([*code, JMP, 0x00, 0xF0])


@pytest.mark.parametrize("name", GAMES)
def test_a_game_plays_alike_with_the_cache_off(name):
    assert compare(name, steps=40)["cached_lines"] > 0


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("moves", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_changing_objects_play_alike_with_the_cache_off(seed, moves, portable):
    rom = changing_objects_rom(seed, moves)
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


@pytest.mark.parametrize("side", [0, 1])
def test_a_loaded_state_shows_a_delayed_player(side):
    """The cache's keys have a copy of a delayed graphic, which a saved state does not hold."""
    graphic = 0x81  # once this byte is poked, the program makes it the old graphic
    start = [*KEEP_PLAYING, STA, graphic, LDA, 1, STA, VDELP0 + side, LDA, 0x0E, STA, COLUP0 + side]
    latch = [STA, GRP0 + side, LDA, 0, STA, GRP0 + 1 - side, STA, GRP0 + side, STA, graphic]
    frame = [*NEW_FRAME, LDA_RAM, graphic, BEQ, len(latch), *latch, *_wait(256)]
    rom = _rom([*start, *frame, JMP, len(start), 0xF0])
    kept, loaded = started("seaquest", rom), started("seaquest", rom)
    kept.poke(0, graphic - 0x80, 0xFF)
    step(kept, 0)
    step(loaded, 0)
    assert kept.frames[0].any()
    assert not loaded.frames[0].any()
    loaded.load(0, kept.save(0))
    play_alike([kept, loaded], steps=2)


@pytest.mark.parametrize("side", [0, 1])
def test_a_player_that_only_its_delay_shows_collides_in_a_skipped_frame(side):
    code = [*NEW_FRAME, INC_RAM, FRAME_COUNT]
    code += [*KEEP_PLAYING, LDA_RAM, FRAME_COUNT, STA, GRP0 + side]
    code += [LDA, 0, STA, GRP0 + 1 - side, STA, GRP0 + side, STA, CXCLR]
    code += [LDA, 0xFF, STA, PF0, STA, PF0 + 1, STA, PF0 + 2]
    code += [*_wait(100), STA, VDELP0 + side, STA, WSYNC, LDA, 0, STA, VDELP0 + side, *_wait(100)]
    code += [LDA_RAM, CXP0FB + side, ASL, ROL_RAM, 0x90]  # a bit for each of the last eight frames
    engine = started("seaquest", _rom([*code, JMP, 0x00, 0xF0]))
    step(engine, 0, frames=8)
    assert engine.ram[0, 0x10] == 0xFF


@pytest.mark.parametrize("frames", [1, 4])
@pytest.mark.parametrize("clears", [False, True])
def test_a_moving_players_collisions_count_until_a_later_line_clears_them(clears, frames):
    """The player's lines are looked up late, and the line that clears is guessed at once."""
    code = [*NEW_FRAME, *KEEP_PLAYING, STA, CXCLR, LDA, 0x70, STA, HMP0, STA, WSYNC, STA, HMOVE]
    code += [*_wait(60), LDA, 0xFF, STA, GRP0, STA, PF0 + 1, *_wait(8)]
    code += [LDA, 0, STA, GRP0, STA, PF0 + 1, *_wait(8), *[STA, CXCLR] * clears, *_wait(100)]
    code += [LDA_RAM, CXP0FB, ASL, ROL_RAM, 0x90]  # a bit for each of the last eight frames
    rom = _rom([*code, JMP, 0x00, 0xF0])
    on, off = started("seaquest", rom), started("seaquest", rom, line_cache=False)
    seen = set()
    for _ in range(40):
        for engine in on, off:
            step(engine, 0, frames=frames)
        assert on.ram[0, 0x10] == off.ram[0, 0x10]
        seen.add(on.ram[0, 0x10] & 1)
    assert seen == ({0} if clears else {0, 1})
