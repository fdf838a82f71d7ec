/* Joysticks, paddles and the console's switches, as ALE's actions work them. Only the first player
 * ever moves. */
#ifndef ENVSERVER_CONTROLLERS_H
#define ENVSERVER_CONTROLLERS_H

#include "properties.h"
#include "riot.h"

enum { ACTIONS = 18, ACTION_NOOP = 0, ACTION_RESET = 40, ACTION_SELECT = -1 };
enum { PADDLE_PINS = 4, TRIGGER_PINS = 2, PIN_HIGH = 0, PIN_LOW = INT32_MAX };

typedef struct {
    int32_t paddle;                   /* the player's position, which is its resistance */
    int32_t resistances[PADDLE_PINS]; /* PIN_HIGH and PIN_LOW do not depend on time */
    uint8_t triggers[TRIGGER_PINS];   /* not zero while pressed */
    uint8_t unused[2];
} Controllers;

/* What ALE keeps of the paddles besides the player's position. */
typedef struct {
    int32_t min, max;
    int32_t other; /* the position of the second player's */
} Paddles;

Paddles paddles_of(const CartridgeProperties *facts);

/* Sets the pins as they are before ALE has applied any input. */
void controllers_plug_in(Controllers *controllers, Riot *riot, const CartridgeProperties *facts);
void controllers_centre(Controllers *controllers, Paddles *paddles);

/* Sets every pin for one frame of an action, ACTION_RESET or ACTION_SELECT. A paddle
 * turns in proportion to the strength. */
void controllers_apply(Controllers *controllers, Riot *riot, const CartridgeProperties *facts,
                       const Paddles *paddles, int action, float strength, int difficulty);

/* How many cycles a paddle's pin takes to go high. */
uint32_t paddle_charge_cycles(int32_t resistance);

#endif
