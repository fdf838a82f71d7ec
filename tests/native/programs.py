"""Random 6502 programs that keep running, and that use every instruction and video register."""

from dataclasses import dataclass
from random import Random

JAMS = {0x02, 0x12, 0x22, 0x32, 0x42, 0x52, 0x62, 0x72, 0x92, 0xB2, 0xD2, 0xF2}
BRK, JSR, RTI, JMP, RTS, JMP_INDIRECT = 0x00, 0x20, 0x40, 0x4C, 0x60, 0x6C
BRANCHES = range(0x10, 0x100, 0x20)
STRAIGHT = sorted({*range(256)} - JAMS - {BRK, JSR, RTI, JMP, RTS, JMP_INDIRECT, *BRANCHES})
LDA, LDX, STA, STX, TXS, CLD, DEX, BNE, NOP = 0xA9, 0xA2, 0x85, 0x86, 0x9A, 0xD8, 0xCA, 0xD0, 0xEA
LDA_RAM, ADC_RAM, EOR_RAM, INC_RAM, ASL, SEC, TAX = 0xA5, 0x65, 0x45, 0xE6, 0x0A, 0x38, 0xAA
VSYNC, VBLANK, WSYNC, HMOVE, CXCLR = 0x00, 0x01, 0x02, 0x2A, 0x2C
LDA_ABSOLUTE, LDA_ABSOLUTE_X, STA_ABSOLUTE, STA_ABSOLUTE_X = 0xAD, 0xBD, 0x8D, 0x9D
COLUPF, COLUBK, PF1 = 0x08, 0x09, 0x0E
START, SUBROUTINE, END = 0xF110, 0xF700, 0xF6C0
_SYNC = [LDA, 2, STA, VSYNC, STA, WSYNC, STA, WSYNC, LDA, 0, STA, VSYNC]


def _length(opcode):
    column = opcode >> 2 & 7
    if column in (3, 7) or (column == 6 and opcode & 1):
        return 3
    return 1 if column in (2, 6) and not opcode & 1 else 2


def _word(number):
    return [number & 0xFF, number >> 8]


def _instruction(rng):
    opcode = rng.choice(STRAIGHT)
    page = rng.choice([0x00, 0x00, 0x01, 0x02, 0x10, 0xF0, 0xF3, 0xD5, 0xFF])
    return [opcode, rng.randrange(256), page][: _length(opcode)]


def _piece(rng, here, hotspots=range(0xFFE0, 0xFFFA)):
    """A few instructions, to be placed at `here`, that end by running on."""
    kind = rng.random()
    if kind < 0.35:
        return _instruction(rng)
    if kind < 0.65:
        return [LDA, rng.randrange(256), STA, rng.randrange(4, CXCLR + 1)]
    if kind < 0.72:
        return [STA, WSYNC, STA, HMOVE][: rng.choice([2, 4])]
    if kind < 0.78:  # keep a collision or an input in RAM
        return [LDA_RAM, rng.randrange(16), STA, rng.randrange(0x80, 0x100)]
    if kind < 0.80:
        return [LDA, rng.choice([0, 0, 0, 2, 0x80]), STA, VBLANK]
    if kind < 0.82:  # set the timer, and wait for it
        wait = [rng.choice([0xAD, 0xAE, 0x2C]), rng.choice([0x84, 0x85]), 2]
        return [LDA, rng.randrange(1, 9), 0x8D, rng.choice([0x95, 0x96]), 2, *wait, 0x10, 0xFB]
    if kind < 0.84:
        return [LDX, rng.randrange(0x82, 0x100), TXS, JSR, *_word(SUBROUTINE)]
    if kind < 0.85:
        low, high = _word(here + 11)
        return [LDA, low, STA, 0x90, LDA, high, STA, 0x91, JMP_INDIRECT, 0x90, 0]
    if kind < 0.88:
        return [CLD, LDX, rng.randrange(1, 9), DEX, BNE, 0xFD]
    if kind < 0.89:  # switch banks
        return [rng.choice([LDA_ABSOLUTE, STA_ABSOLUTE]), *_word(rng.choice(hotspots))]
    skipped = _instruction(rng)
    return [rng.choice(BRANCHES), len(skipped), *skipped]


def _cut_frame(rng, here):
    """A frame that ends near the top of the picture, anywhere in a line."""
    code = [LDA, 2, STA, VSYNC, LDX, rng.randrange(32, 37), STA, WSYNC, DEX, BNE, 0xFB]
    code += rng.choice([[STA, WSYNC, STA, HMOVE], [STA, HMOVE], [STA, WSYNC]])
    if rng.random() < 0.5:
        code += [LDX, rng.randrange(1, 15), DEX, BNE, 0xFD]
    for _ in range(rng.randrange(6)):
        read = [rng.choice([LDA_RAM, 0xB5]), rng.randrange(16)]
        write = [LDA, rng.randrange(256), STA, rng.randrange(4, CXCLR + 1)]
        code += rng.choice([read, read, write, write, [NOP], [STA, HMOVE]])
    return [*code, STX, VSYNC]


def random_rom(seed, size, cut_frames=False):
    """Every bank has the same program, among bytes of its own. E0's slices are shuffled anyway."""
    rng = Random(seed)
    program = []
    while START + len(program) < END:
        program += (_cut_frame if cut_frames else _piece)(rng, START + len(program))
    if seed % 2:
        program += _SYNC
    program += [JMP, *_word(START)]
    return _cartridge(program, bytearray(rng.randbytes(size)))


@dataclass(frozen=True)
class Cartridge:
    """A kind of cartridge, and how a program can use what is special about it.

    ALE tells the kinds apart by their size and by sequences of bytes. The addresses here are
    mirrors that are in none of those sequences.
    """

    size: int
    hotspots: range | tuple[int, ...] = (0x7FF8, 0x7FF9)
    ports: int = 0  # bytes of RAM or of registers at the start of the cartridge's addresses
    signature: bytes = b""
    has_ram: bool = False
    subroutine: int = SUBROUTINE


_F6_HOTSPOTS = range(0x7FF6, 0x7FFA)
# The slices that these select for the first two segments hold the same part of the program.
_E0_HOTSPOTS = (0x7FE0, 0x7FE4, 0x7FE9, 0x7FED, *range(0x7FF0, 0x7FF8))
KINDS = {
    "2K": Cartridge(0x800),
    "4K": Cartridge(0x1000),
    "F8": Cartridge(0x2000),
    "F8SC": Cartridge(0x2000, ports=0x100, has_ram=True),
    "F6": Cartridge(0x4000, _F6_HOTSPOTS),
    "F6SC": Cartridge(0x4000, _F6_HOTSPOTS, ports=0x100, has_ram=True),
    "E0": Cartridge(0x2000, _E0_HOTSPOTS, signature=bytes([STA_ABSOLUTE, 0xE0, 0x1F])),
    "FE": Cartridge(0x2000, signature=bytes([JSR, 0, 0xD0, 0xC6, 0xC5]), subroutine=0xD700),
    "DPC": Cartridge(0x2800, ports=0x80),
}


def _cartridge_piece(rng, cartridge):
    """Switches banks or writes to a port, and then keeps a byte of the cartridge in RAM."""
    address = rng.randrange(0xF740, 0xFE00)
    if cartridge.ports and rng.random() < 0.7:
        half = cartridge.ports // 2
        ports = [0xF000 + rng.randrange(half), 0xF000 + half + rng.randrange(half)]
        written, address = ports if cartridge.has_ram else reversed(ports)
        code = [rng.choice([STA_ABSOLUTE, STA_ABSOLUTE_X]), *_word(written)]
    else:
        code = [rng.choice([LDA_ABSOLUTE, STA_ABSOLUTE]), *_word(rng.choice(cartridge.hotspots))]
    code += [rng.choice([LDA_ABSOLUTE, LDA_ABSOLUTE_X]), *_word(address)]
    code += [ADC_RAM, 0x8F, STA, 0x8F]
    if rng.random() < 0.2:
        code += [LDX, 0xFF, TXS, JSR, *_word(cartridge.subroutine)]
    return code


def cartridge_rom(kind, seed, *, sync=True, constants=None):
    """A random program that ALE takes for this kind of cartridge, and that makes much use of it.

    Without `sync` its frames never end by themselves. `constants` are bytes, by address, that it
    stores again and again.
    """
    cartridge, rng = KINDS[kind], Random(seed)
    stores = []
    for address, value in (constants or {}).items():
        stores += [LDA, value, STA_ABSOLUTE, *_word(address)]
    program = list(stores)
    while START + len(program) < END - 0x20:
        if rng.random() < 0.1:
            program += _cartridge_piece(rng, cartridge)
        else:
            program += _piece(rng, START + len(program), cartridge.hotspots)
    program += [*stores, *(_SYNC if sync else []), JMP, *_word(START)]
    assert START + len(program) <= SUBROUTINE
    rom = bytearray(rng.randbytes(cartridge.size))
    rom[0x720 : 0x720 + len(cartridge.signature)] = cartridge.signature
    if cartridge.has_ram:  # ALE looks for a blank area under the RAM's ports
        for bank in range(0, len(rom), 0x1000):
            rom[bank : bank + cartridge.ports] = bytes(cartridge.ports)
    return _cartridge(program, rom)


def noisy_rom(size):
    """Frames of any length, whose every line is new. RAM's first byte seeds them."""
    stir = [LDA_RAM, 0x80, ASL, ASL, SEC, ADC_RAM, 0x80, STA, 0x80, TAX]
    line = [STA, WSYNC, ADC_RAM, 0x81, STA, COLUBK, STA, 0x82, EOR_RAM, 0x80, STA, PF1]
    line += [LDA_RAM, 0x82, STX, COLUPF, DEX, BNE]
    line += [-len(line) - 1 & 0xFF]
    program = [*_SYNC, INC_RAM, 0x81, *stir, *line, JMP, *_word(START)]
    return _cartridge(program, bytearray(size))


def _cartridge(program, rom):
    size = len(rom)
    bank_size = min(size, 0x1000)
    for bank in range(0, size - bank_size + 1, bank_size):
        for address, code in (
            (START, program),
            (SUBROUTINE, [0xE8, RTS]),
            (0xFFFC, _word(START) * 2),
        ):
            at = bank + address % bank_size
            rom[at : at + len(code)] = code
    return bytes(rom)
