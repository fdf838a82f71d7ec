/* Cartridges. The processor sees 4 kB of a cartridge at a time, which is called its view. The
 * `mapping` says which banks are in the view, and an access to a hotspot changes it. */
#ifndef ENVSERVER_CARTRIDGE_H
#define ENVSERVER_CARTRIDGE_H

#include <stdatomic.h>
#include <stddef.h>

#include "dpc.h"
#include "properties.h"
#include "twister.h"

enum {
    VIEW_SIZE = 0x1000,
    CARTRIDGE_RAM_SIZE = 128,
    CARTRIDGE_RAM_WRITE_PORT = 0, /* offsets in the view */
    CARTRIDGE_RAM_READ_PORT = CARTRIDGE_RAM_SIZE,
    MOST_MAPPINGS = 512,
    FE_VIEW_BIT = 0x2000, /* an FE cartridge has no hotspots: this address bit picks the view */
};

/* An E0 view is four slices. The last is fixed, and three bits of the mapping pick each of the
 * others. */
enum { SLICE_BITS = 3, LAST_SLICE = 7, SWITCHED_SLICES = 3 };

typedef struct {
    Dpc dpc;
    uint8_t ram[CARTRIDGE_RAM_SIZE];
    uint32_t mapping;
    /* ALE restores which slices an E0 cartridge has chosen, but does not map them. Until the game
     * chooses again, these are the bits in which its choice differs from `mapping`. */
    uint32_t unmapped;
} Cartridge;

/* What the consoles of one game share. */
typedef struct {
    Banking banking;
    unsigned mappings, first_mapping;
    unsigned plain_start, plain_end;     /* offsets of plain ROM, where a read has no side effect */
    unsigned hotspot_start, hotspot_end; /* offsets where any access changes the mapping */
    bool has_ram;
    const uint8_t *logged_bits; /* of a write to each of the TIA's registers */
    uint8_t *image;
    uint8_t *views; /* E0 only: each view, assembled on first use. Other views are in `image` */
    atomic_uchar assembly[MOST_MAPPINGS]; /* how far each of those has got */
} Rom;

bool rom_fits(Banking banking, size_t size);
/* The image must fit. Returns false when out of memory; `rom_close` is needed either way. */
bool rom_open(Rom *rom, Banking banking, const uint8_t *image, size_t size);
void rom_close(Rom *rom);
const uint8_t *rom_view(Rom *rom, unsigned mapping);

static inline bool rom_is_hotspot(const Rom *rom, unsigned offset) {
    return offset >= rom->hotspot_start && offset < rom->hotspot_end;
}

/* The mapping after an access to a hotspot. */
unsigned rom_mapping_after(const Rom *rom, unsigned mapping, unsigned offset);

/* The mapping through which `address` is read. */
static inline unsigned cartridge_mapping(const Cartridge *cartridge, const Rom *rom,
                                         unsigned address) {
    return rom->banking == BANKING_FE ? !(address & FE_VIEW_BIT) : cartridge->mapping;
}

void cartridge_reset(Cartridge *cartridge, const Rom *rom, Twister *random);
uint8_t cartridge_read(Cartridge *cartridge, Rom *rom, unsigned address, uint32_t cycle);
void cartridge_write(Cartridge *cartridge, const Rom *rom, unsigned address, uint8_t value);

#endif
