/* Cartridges. The processor sees 4 kB of one at a time: the view that its `mapping` picks. */
#ifndef ENVSERVER_CARTRIDGE_H
#define ENVSERVER_CARTRIDGE_H

#include <stddef.h>

#include "../games/games.h"
#include "dpc.h"
#include "twister.h"

enum {
    VIEW_SIZE = 0x1000,
    CARTRIDGE_RAM_SIZE = 128, /* written at the start of the view, and read just after */
    MOST_MAPPINGS = 512,
    FE_VIEW_BIT = 0x2000, /* an FE cartridge has no switch: this address bit picks the view */
};

typedef struct {
    Dpc dpc;
    uint8_t ram[CARTRIDGE_RAM_SIZE];
    uint32_t mapping;
    uint32_t unused;
} Cartridge;

/* What the consoles of one game share. */
typedef struct {
    Banking banking;
    unsigned mappings, first_mapping;
    unsigned plain_start, plain_end;   /* offsets where a read gives the view's byte and no more */
    unsigned switch_start, switch_end; /* offsets where any access changes the mapping */
    bool has_ram;
    uint8_t *image;
    uint8_t *views; /* E0's, each put together when first wanted; the others' lie in `image` */
    bool assembled[MOST_MAPPINGS];
} Rom;

bool rom_fits(Banking banking, size_t size);
/* The image must fit. Returns false when out of memory; `rom_close` is needed either way. */
bool rom_open(Rom *rom, Banking banking, const uint8_t *image, size_t size);
void rom_close(Rom *rom);
const uint8_t *rom_view(Rom *rom, unsigned mapping);

static inline bool rom_switches_at(const Rom *rom, unsigned offset) {
    return offset >= rom->switch_start && offset < rom->switch_end;
}

/* The mapping after an access to a switch. */
unsigned rom_switch(const Rom *rom, unsigned mapping, unsigned offset);

/* The mapping through which `address` is read. */
static inline unsigned cartridge_mapping(const Cartridge *cartridge, const Rom *rom,
                                         unsigned address) {
    return rom->banking == BANKING_FE ? !(address & FE_VIEW_BIT) : cartridge->mapping;
}

void cartridge_reset(Cartridge *cartridge, const Rom *rom, Twister *random);
uint8_t cartridge_read(Cartridge *cartridge, Rom *rom, unsigned address, uint32_t cycle);
void cartridge_write(Cartridge *cartridge, const Rom *rom, unsigned address, uint8_t value);

#endif
