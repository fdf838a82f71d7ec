#include "cartridge.h"

#include <assert.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "tia.h"

enum { SLICE_SIZE = 0x400, SLICES = LAST_SLICE + 1 };
enum { E0_FIRST_MAPPING = 4 | 5 << SLICE_BITS | 6 << 2 * SLICE_BITS };
enum { RAM_END = CARTRIDGE_RAM_READ_PORT + CARTRIDGE_RAM_SIZE };
enum { DPC_PROGRAM_BYTES = 2 * VIEW_SIZE, DPC_SNOOP_START = 0xfc0 };

static const struct {
    unsigned size, mappings, first_mapping, hotspot_start, hotspots, plain_start;
} LAYOUTS[] = {
    [BANKING_2K] = {VIEW_SIZE / 2, 1, 0, VIEW_SIZE, 0, 0},
    [BANKING_4K] = {VIEW_SIZE, 1, 0, VIEW_SIZE, 0, 0},
    [BANKING_F8] = {2 * VIEW_SIZE, 2, 1, 0xff8, 2, 0},
    [BANKING_F8SC] = {2 * VIEW_SIZE, 2, 1, 0xff8, 2, RAM_END},
    [BANKING_F6] = {4 * VIEW_SIZE, 4, 0, 0xff6, 4, 0},
    [BANKING_F6SC] = {4 * VIEW_SIZE, 4, 0, 0xff6, 4, RAM_END},
    [BANKING_E0] = {2 * VIEW_SIZE, MOST_MAPPINGS, E0_FIRST_MAPPING, 0xfe0, 3 * SLICES, 0},
    [BANKING_FE] = {2 * VIEW_SIZE, 2, 0, VIEW_SIZE, 0, 0},
    [BANKING_DPC] = {DPC_PROGRAM_BYTES + DPC_DISPLAY_BYTES, 2, 1, 0xff8, 2, DPC_WRITE_END},
};

static_assert(sizeof LAYOUTS / sizeof *LAYOUTS == BANKING_DPC + 1, "every banking needs a layout");
static_assert(MOST_MAPPINGS == 1 << 3 * SLICE_BITS, "E0 has the most mappings");
static_assert(CARTRIDGE_RAM_WRITE_PORT == 0, "`cartridge_write` indexes RAM by the offset");
static_assert((int)RAM_END != DPC_WRITE_END, "`rom_open` finds RAM by where plain ROM starts");

bool rom_fits(Banking banking, size_t size) {
    /* Dumps of the DPC cartridge end in bytes that nothing reads. */
    return banking == BANKING_DPC ? size >= LAYOUTS[banking].size : size == LAYOUTS[banking].size;
}

bool rom_open(Rom *rom, Banking banking, const uint8_t *image, size_t size) {
    assert(rom_fits(banking, size));
    unsigned hotspot_start = LAYOUTS[banking].hotspot_start;
    *rom = (Rom){
        .banking = banking,
        .mappings = LAYOUTS[banking].mappings,
        .first_mapping = LAYOUTS[banking].first_mapping,
        .plain_start = LAYOUTS[banking].plain_start,
        .plain_end = banking == BANKING_DPC ? DPC_SNOOP_START : hotspot_start,
        .hotspot_start = hotspot_start,
        .hotspot_end = hotspot_start + LAYOUTS[banking].hotspots,
        .has_ram = LAYOUTS[banking].plain_start == RAM_END,
        .logged_bits = TIA_VISIBLE_BITS,
        .image = malloc(size < VIEW_SIZE ? VIEW_SIZE : size),
        .views = banking == BANKING_E0 ? malloc(MOST_MAPPINGS * VIEW_SIZE) : NULL,
    };
    if (!rom->image || (banking == BANKING_E0 && !rom->views))
        return false;
    memcpy(rom->image, image, size);
    if (banking == BANKING_2K)
        memcpy(rom->image + size, image, size);
    return true;
}

void rom_close(Rom *rom) {
    free(rom->image);
    free(rom->views);
}

enum { UNASSEMBLED, ASSEMBLING, ASSEMBLED };

/* Threads share a ROM, and the first to need a view makes it. */
static void assemble_view(Rom *rom, unsigned mapping, uint8_t *view) {
    if (atomic_compare_exchange_strong(&rom->assembly[mapping], &(uint8_t){UNASSEMBLED},
                                       ASSEMBLING)) {
        unsigned slices = mapping | LAST_SLICE << 3 * SLICE_BITS;
        for (int start = 0; start < VIEW_SIZE; start += SLICE_SIZE, slices >>= SLICE_BITS)
            memcpy(view + start, rom->image + slices % SLICES * SLICE_SIZE, SLICE_SIZE);
        rom->assembly[mapping] = ASSEMBLED;
    }
    while (rom->assembly[mapping] != ASSEMBLED)
        sched_yield();
}

const uint8_t *rom_view(Rom *rom, unsigned mapping) {
    assert(mapping < rom->mappings);
    if (!rom->views)
        return rom->image + mapping * VIEW_SIZE;
    uint8_t *view = rom->views + mapping * VIEW_SIZE;
    if (rom->assembly[mapping] != ASSEMBLED)
        assemble_view(rom, mapping, view);
    return view;
}

unsigned rom_mapping_after(const Rom *rom, unsigned mapping, unsigned offset) {
    assert(rom_is_hotspot(rom, offset));
    unsigned number = offset - rom->hotspot_start;
    if (rom->banking != BANKING_E0)
        return number;
    unsigned shift = number / SLICES * SLICE_BITS;
    return (mapping & ~(LAST_SLICE << shift)) | number % SLICES << shift;
}

void cartridge_reset(Cartridge *cartridge, const Rom *rom, Twister *random) {
    cartridge->mapping = rom->first_mapping;
    cartridge->unmapped = 0;
    cartridge->dpc.music_cycle = 0;
    cartridge->dpc.music_fraction = 0;
    for (int index = 0; rom->has_ram && index < CARTRIDGE_RAM_SIZE; index++)
        cartridge->ram[index] = (uint8_t)twister_draw(random);
}

static void switch_banks(Cartridge *cartridge, const Rom *rom, unsigned offset) {
    unsigned chosen = rom_mapping_after(rom, cartridge->mapping ^ cartridge->unmapped, offset);
    cartridge->mapping = rom_mapping_after(rom, cartridge->mapping, offset);
    cartridge->unmapped = cartridge->mapping ^ chosen;
}

uint8_t cartridge_read(Cartridge *cartridge, Rom *rom, unsigned address, uint32_t cycle) {
    unsigned offset = address % VIEW_SIZE;
    if (rom->has_ram && offset >= CARTRIDGE_RAM_READ_PORT && offset < RAM_END)
        return cartridge->ram[offset - CARTRIDGE_RAM_READ_PORT];
    if (rom->banking == BANKING_DPC && offset < DPC_READ_END)
        return dpc_read(&cartridge->dpc, rom->image + DPC_PROGRAM_BYTES, offset, cycle);
    if (rom->banking == BANKING_DPC && (offset < rom->plain_start || offset >= rom->plain_end))
        dpc_clock_random(&cartridge->dpc);
    if (rom_is_hotspot(rom, offset))
        switch_banks(cartridge, rom, offset);
    return rom_view(rom, cartridge_mapping(cartridge, rom, address))[offset];
}

void cartridge_write(Cartridge *cartridge, const Rom *rom, unsigned address, uint8_t value) {
    unsigned offset = address % VIEW_SIZE;
    if (rom->has_ram && offset < CARTRIDGE_RAM_SIZE)
        cartridge->ram[offset] = value;
    if (rom->banking == BANKING_DPC) {
        dpc_clock_random(&cartridge->dpc);
        if (offset >= DPC_READ_END && offset < DPC_WRITE_END)
            dpc_write(&cartridge->dpc, offset, value);
    }
    if (rom_is_hotspot(rom, offset))
        switch_banks(cartridge, rom, offset);
}
