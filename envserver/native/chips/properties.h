/* What the chips must be told of a cartridge, since its ROM does not say. */
#ifndef ENVSERVER_PROPERTIES_H
#define ENVSERVER_PROPERTIES_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    BANKING_4K,
    BANKING_2K,
    BANKING_F8,
    BANKING_F8SC, /* F8 with 128 bytes of RAM */
    BANKING_F6,
    BANKING_F6SC, /* F6 with 128 bytes of RAM */
    BANKING_E0,
    BANKING_FE,
    BANKING_DPC,
} Banking;

/* ALE finds the television standard of every one of these cartridges by trial: it resets the
 * chips, runs 60 frames with no input applied, and resets the chips again. `pal` and `height` are
 * the outcome, but those frames leave their mark on RAM, so a new console must run them too. A PAL
 * cartridge is still 210 lines high while they run. */
typedef struct {
    Banking banking;
    int first_line;
    int height;
    bool pal;
    bool hmove_blanks;
    bool starts_at_a;   /* both difficulty switches are at A until input is first applied */
    bool left_paddles;  /* otherwise a joystick. If set, actions turn a paddle */
    bool right_paddles; /* otherwise a joystick */
    bool swap_paddles;  /* the two paddles of each pair change places */
    bool swap_ports;    /* the two controllers change sockets */
    int paddle_min;     /* the range of a paddle's position; a reset puts it at (min + max) / 2 */
    int paddle_max;
} CartridgeProperties;

#endif
