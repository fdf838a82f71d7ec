/* Works out which chip an instruction's operand is in, as far as that is known before it runs. */
#ifndef ENVSERVER_CLASSIFY_H
#define ENVSERVER_CLASSIFY_H

#include "fetch.h"

CartridgeMap cartridge_map(const Rom *rom);

/* False if the instruction's access must always be left to the interpreter. */
bool can_translate_access(const Fetched *fetched);

Access classify_read(const Fetched *fetched);
Access classify_write(const Fetched *fetched);

/* The mapping once an access has been made. */
unsigned mapping_after_access(const Rom *rom, unsigned mapping, const Access *access);

#endif
