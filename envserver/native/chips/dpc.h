/* The Display Processor Chip in Pitfall II's cartridge. It has a random number generator and eight
 * data fetchers, each of which counts down through the display data. In music mode, the last three
 * fetchers are square-wave voices instead. */
#ifndef ENVSERVER_DPC_H
#define ENVSERVER_DPC_H

#include <stdint.h>

enum { DPC_FETCHERS = 8, DPC_DISPLAY_BYTES = 2048, DPC_READ_END = 0x40, DPC_WRITE_END = 0x80 };

typedef struct {
    double music_fraction; /* of a tick of the music clock: from 0 to below 1 */
    uint32_t music_cycle;  /* when the voices were last brought up to date */
    uint16_t counts[DPC_FETCHERS];
    uint8_t tops[DPC_FETCHERS], bottoms[DPC_FETCHERS];
    uint8_t windows[DPC_FETCHERS]; /* flags: all ones while a count is from top to bottom */
    uint8_t voices;                /* a bit for each fetcher that plays music */
    uint8_t random;
    uint8_t unused[2];
} Dpc;

/* Steps the random number generator, as every access that the chip sees does. `dpc_read` calls it.
 */
void dpc_clock_random(Dpc *dpc);
uint8_t dpc_read(Dpc *dpc, const uint8_t *display, unsigned offset, uint32_t cycle);
void dpc_write(Dpc *dpc, unsigned offset, uint8_t value);

#endif
