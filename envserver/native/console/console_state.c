#include "console_state.h"

#include "../chips/tia_rules.h"

static bool cpu_valid(const Cpu *cpu) {
    Cpu tidy = *cpu;
    cpu_normalize_flags(&tidy);
    return !memcmp(cpu, &tidy, sizeof tidy);
}

static bool objects_valid(const ObjectState *objects) {
    for (int object = 0; object < MOVABLE_OBJECTS; object++)
        if (objects->x[object] >= LINE_PIXELS || objects->motion[object] >= MOTIONS)
            return false;
    return true;
}

static bool raster_valid(const Raster *raster, uint32_t cycle) {
    return objects_valid(&raster->tia.objects) && raster->front <= 1 &&
           raster->line <= cycle / LINE_CYCLES && raster->clock <= LINE_CLOCKS + RESET_OVERRUN;
}

static bool machine_valid(const Machine *machine, const Rom *rom) {
    const Dpc *dpc = &machine->cartridge.dpc;
    return cpu_valid(&machine->cpu) && machine->cycle < LAST_CYCLE &&
           machine->riot.shift <= RIOT_LONGEST_SHIFT && machine->timing.origin < LINE_CYCLES &&
           (machine->timing.grounded & ~VBLANK_GROUNDS_PADDLES) == 0 &&
           raster_valid(&machine->raster, machine->cycle) &&
           machine->cartridge.mapping < rom->mappings && dpc->music_fraction > -1 &&
           dpc->music_fraction < 1;
}

bool console_state_valid(const ConsoleState *state) {
    return machine_valid(&state->board.machine, state->board.rom) && state->action >= 0 &&
           state->action < ACTIONS && state->sticky.used <= TWISTER_WORDS &&
           state->power_on.used <= TWISTER_WORDS;
}
