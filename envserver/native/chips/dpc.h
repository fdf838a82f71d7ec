/* The chip in Pitfall II's cartridge: eight counters into a picture ROM, of which the last three
 * can be square-wave voices instead, and a random number. */
#ifndef ENVSERVER_DPC_H
#define ENVSERVER_DPC_H

#include <stdint.h>

enum { DPC_COUNTERS = 8, DPC_PICTURE_BYTES = 2048, DPC_READ_END = 0x40, DPC_WRITE_END = 0x80 };

typedef struct {
    double music_fraction; /* of a tick of the music clock: from 0 to below 1 */
    uint32_t music_cycle;  /* when the voices were last brought up to date */
    uint16_t counts[DPC_COUNTERS];
    uint8_t tops[DPC_COUNTERS], bottoms[DPC_COUNTERS];
    uint8_t windows[DPC_COUNTERS]; /* all ones from when a count meets its top until its bottom */
    uint8_t voices;                /* a bit for each counter that plays music */
    uint8_t random;
    uint8_t unused[2];
} Dpc;

/* Every access that the chip sees stirs the random number, before it takes effect. */
void dpc_stir(Dpc *dpc);
uint8_t dpc_read(Dpc *dpc, const uint8_t *pictures, unsigned offset, uint32_t cycle);
void dpc_write(Dpc *dpc, unsigned offset, uint8_t value);

#endif
