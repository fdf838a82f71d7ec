#include "controllers.h"

#include <assert.h>

enum { UP = 1, DOWN = 2, LEFT = 4, RIGHT = 8 }; /* a joystick's pins */
enum { RESET_SWITCH = 1, SELECT_SWITCH = 2, DIFFICULTY_SHIFT = 6, BOTH_AT_A = 3, AT_REST = 0x3f };
enum { FIRE_ALONE = 1, FIRST_MOVE = 2, MOVES = 8, PADDLE_STEP = 23000 };

static_assert(FIRST_MOVE + 2 * MOVES == ACTIONS, "ALE lists the moves, then the moves with fire");
static_assert((int)ACTION_RESET >= ACTIONS, "Reset must not be taken for an action");

static bool fires(int action) {
    return action == FIRE_ALONE || (action >= FIRST_MOVE + MOVES && action < ACTIONS);
}

static unsigned direction_of(int action) {
    static const uint8_t moves[MOVES] = {UP,         RIGHT,     LEFT,         DOWN,
                                         UP | RIGHT, UP | LEFT, DOWN | RIGHT, DOWN | LEFT};
    return action >= FIRST_MOVE && action < ACTIONS ? moves[(action - FIRST_MOVE) % MOVES] : 0;
}

static int32_t centre_of(const Paddles *paddles) {
    return (int32_t)(((int64_t)paddles->min + paddles->max) / 2);
}

Paddles paddles_of(const CartridgeProperties *facts) {
    Paddles paddles = {facts->paddle_min, facts->paddle_max, 0};
    paddles.other = centre_of(&paddles);
    return paddles;
}

void controllers_plug_in(Controllers *controllers, Riot *riot, const CartridgeProperties *facts) {
    *controllers = (Controllers){0};
    for (int pin = 0; pin < PADDLE_PINS; pin++) {
        bool is_players = pin / 2 == facts->swap_ports;
        bool has_paddle = is_players ? facts->left_paddles : facts->right_paddles;
        controllers->resistances[pin] = has_paddle ? PIN_HIGH : PIN_LOW;
    }
    riot->sticks = UINT8_MAX;
    riot->switches = AT_REST | (facts->starts_at_a ? BOTH_AT_A << DIFFICULTY_SHIFT : 0);
}

void controllers_centre(Controllers *controllers, Paddles *paddles) {
    controllers->paddle = paddles->other = centre_of(paddles);
}

/* As on x86-64, a step that is too large for 32 bits, or not a number, becomes the lowest. */
static uint32_t paddle_step(float strength) {
    double step = PADDLE_STEP * (double)__builtin_fabsf(strength);
    return step < INT32_MAX ? (uint32_t)step : (uint32_t)INT32_MIN;
}

static void turn_paddle(Controllers *controllers, const CartridgeProperties *facts,
                        const Paddles *paddles, unsigned direction, float strength) {
    uint32_t step = direction & (LEFT | RIGHT) ? paddle_step(strength) : 0;
    int32_t position = (int32_t)((uint32_t)controllers->paddle + (direction & LEFT ? step : -step));
    position = position < paddles->min ? paddles->min : position;
    controllers->paddle = position > paddles->max ? paddles->max : position;
    int32_t *pair = controllers->resistances + 2 * facts->swap_ports;
    pair[facts->swap_paddles] = controllers->paddle;
    pair[!facts->swap_paddles] = paddles->other;
}

void controllers_apply(Controllers *controllers, Riot *riot, const CartridgeProperties *facts,
                       const Paddles *paddles, int action, float strength, int difficulty) {
    unsigned pressed = direction_of(action);
    if (facts->left_paddles) {
        turn_paddle(controllers, facts, paddles, pressed, strength);
        pressed = !fires(action) ? 0 : facts->swap_paddles ? LEFT : RIGHT;
    } else {
        controllers->triggers[facts->swap_ports] = fires(action);
    }
    riot->sticks = (uint8_t)~(facts->swap_ports ? pressed : pressed << 4);
    unsigned held = action == ACTION_RESET    ? RESET_SWITCH
                    : action == ACTION_SELECT ? SELECT_SWITCH
                                              : 0;
    riot->switches = (uint8_t)((AT_REST & ~held) | (difficulty & BOTH_AT_A) << DIFFICULTY_SHIFT);
}

/* The factors are in ALE's order, which decides the rounding. */
uint32_t paddle_charge_cycles(int32_t resistance) {
    const double time_constants = 1.6, farads = 0.01e-6, cycles_a_second = 1.19e6;
    return (uint32_t)(int32_t)(time_constants * resistance * farads * cycles_a_second);
}
