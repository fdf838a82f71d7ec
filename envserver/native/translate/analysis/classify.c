#include "classify.h"

#include "../../chips/wait_loops.h"

static const Region NO_REGION = {.size = 0};

static AddressRange range_in_view(unsigned start, unsigned end) {
    return (AddressRange){CARTRIDGE_BIT + start, ADDRESS_MASK, end - start};
}

CartridgeMap cartridge_map(const Rom *rom) {
    /* In an FE cartridge the address selects the view, so no range is always in this one. */
    unsigned plain_end = rom->banking == BANKING_FE ? rom->plain_start : rom->plain_end;
    return (CartridgeMap){
        .plain_rom = range_in_view(rom->plain_start, plain_end),
        .hotspots = range_in_view(rom->hotspot_start, rom->hotspot_end),
    };
}

/* The addresses of plain ROM in the view from which the instruction runs. */
static AddressRange plain_rom_beside(const Fetched *fetched) {
    AddressRange range = range_in_view(fetched->rom->plain_start, fetched->rom->plain_end);
    if (fetched->rom->banking == BANKING_FE) {
        range.start += fetched->key.pc & FE_VIEW_BIT;
        range.mask |= FE_VIEW_BIT;
    }
    return range;
}

/* The region that starts at the address in the instruction's operand. */
static Region region_at_operand(const Fetched *fetched, bool writes) {
    const Rom *rom = fetched->rom;
    unsigned address = fetched->operand, offset = address % VIEW_SIZE;
    if (is_ram(address))
        return (Region){IN_RAM, address % RAM_SIZE, RAM_SIZE - address % RAM_SIZE};
    if (!(address & CARTRIDGE_BIT))
        return NO_REGION;
    unsigned port = writes ? CARTRIDGE_RAM_WRITE_PORT : CARTRIDGE_RAM_READ_PORT;
    if (rom->has_ram && offset >= port && offset < port + CARTRIDGE_RAM_SIZE)
        return (Region){IN_CARTRIDGE_RAM, offset - port, port + CARTRIDGE_RAM_SIZE - offset};
    bool in_other_view = rom->banking == BANKING_FE && (address ^ fetched->key.pc) & FE_VIEW_BIT;
    if (writes || offset < rom->plain_start || offset >= rom->plain_end || in_other_view)
        return NO_REGION;
    return (Region){IN_VIEW, offset, rom->plain_end - offset};
}

static bool has_fixed_address(const Fetched *fetched) {
    return fetched->mode == ZERO_PAGE || fetched->mode == ABSOLUTE;
}

bool can_translate_access(const Fetched *fetched) {
    Operation operation = fetched->operation;
    BlockKey key = fetched->key;
    unsigned address = fetched->operand, tia_register = address % TIA_REGISTERS;
    if (fetched->mode == INDIRECT_Y || fetched->mode == INDIRECT)
        return is_ram(address) && is_ram(address + 1);
    if (!has_fixed_address(fetched))
        return true;
    /* The interpreter skips a wait loop, which is faster than running it in any form. */
    if (only_reads(operation))
        return !wait_loop_at(fetched->rom, rom_view(fetched->rom, key.mapping), key.pc).cycles;
    if (!is_tia(address))
        return only_writes(operation) || is_ram(address);
    /* A write in overtime or to VSYNC can end the frame. A write to VBLANK can take a side exit,
     * which would come too late after a read. */
    return !key.overtime && tia_register != VSYNC &&
           (tia_register != VBLANK || only_writes(operation));
}

static ComputedAddress computed_address(const Fetched *fetched) {
    uint16_t base = fetched->operand;
    bool reads = only_reads(fetched->operation);
    switch (fetched->mode) {
    case ZERO_PAGE_X: return (ComputedAddress){ZERO_PAGE_INDEXED, base, GUEST_X, false};
    case ZERO_PAGE_Y: return (ComputedAddress){ZERO_PAGE_INDEXED, base, GUEST_Y, false};
    case ABSOLUTE_X: return (ComputedAddress){ABSOLUTE_INDEXED, base, GUEST_X, reads};
    case ABSOLUTE_Y: return (ComputedAddress){ABSOLUTE_INDEXED, base, GUEST_Y, reads};
    case INDIRECT_X: return (ComputedAddress){INDEXED_INDIRECT, base, GUEST_X, false};
    default:
        assert(fetched->mode == INDIRECT_Y);
        return (ComputedAddress){INDIRECT_INDEXED, base % RAM_SIZE, GUEST_Y, reads};
    }
}

/* An index usually keeps the address in the region and the page of its base. A pointer that is read
 * through usually leads to plain ROM. */
static Access classify_indexed(const Fetched *fetched, bool writes) {
    Access access = {
        .kind = ACCESS_COMPUTED,
        .address = computed_address(fetched),
        .bus = fetched->last_byte,
        .may_log = !fetched->key.overtime,
        .logged_bits = fetched->rom->logged_bits,
    };
    if (modifies(fetched->operation)) {
        access.kind = ACCESS_COMPUTED_RAM;
    } else if (fetched->mode == INDIRECT_Y && !writes) {
        access.kind = ACCESS_LIKELY_ROM;
        access.rom = plain_rom_beside(fetched);
    } else if (fetched->mode != INDIRECT_X && fetched->mode != INDIRECT_Y) {
        unsigned left_in_page = PAGE_BYTES - fetched->operand % PAGE_BYTES;
        access.region = region_at_operand(fetched, writes);
        if (access.region.size > left_in_page)
            access.region.size = left_in_page;
        if (access.region.size)
            access.kind = access.region.size == PAGE_BYTES ? ACCESS_INDEXED : ACCESS_LIKELY_INDEXED;
    }
    return access;
}

Access classify_read(const Fetched *fetched) {
    unsigned address = fetched->operand;
    if (fetched->mode == IMMEDIATE)
        return (Access){.kind = ACCESS_CONSTANT, .number = fetched->operand};
    if (!has_fixed_address(fetched) && fetched->mode != INDIRECT)
        return classify_indexed(fetched, false);
    Region region = region_at_operand(fetched, false);
    if (region.size)
        return (Access){.kind = ACCESS_DIRECT, .region = region};
    if (is_input(address))
        return (Access){ACCESS_INPUT, address % INPUT_PORTS, .bus = fetched->last_byte};
    return (Access){ACCESS_BUS, address, .bus = fetched->last_byte};
}

Access classify_write(const Fetched *fetched) {
    unsigned address = fetched->operand, tia_register = address % TIA_REGISTERS;
    if (!has_fixed_address(fetched))
        return classify_indexed(fetched, true);
    Region region = region_at_operand(fetched, true);
    if (region.size)
        return (Access){.kind = ACCESS_DIRECT, .region = region};
    if (!is_tia(address))
        return (Access){.kind = ACCESS_BUS, .number = address};
    assert(tia_register != VSYNC && !fetched->key.overtime);
    if (tia_register == WSYNC)
        return (Access){.kind = ACCESS_WSYNC};
    return (Access){
        .kind = tia_register == VBLANK ? ACCESS_VBLANK : ACCESS_LOG,
        .number = tia_register,
        .visible_bits = fetched->rom->logged_bits[tia_register],
    };
}

/* No other kind of access can switch banks, because computed ones take a side exit at a hotspot. */
unsigned mapping_after_access(const Rom *rom, unsigned mapping, const Access *access) {
    unsigned offset = access->number % VIEW_SIZE;
    if (access->kind == ACCESS_BUS && access->number & CARTRIDGE_BIT && rom_is_hotspot(rom, offset))
        return rom_mapping_after(rom, mapping, offset);
    return mapping;
}
