/* ALE draws each object from a mask, which it looks up whenever the object's position or size is
 * set. Its saved states leave the masks out. So after `restoreState` an object is still drawn where
 * it was before, until the game next sets it, as nearly every game does before each picture.
 *
 * This engine has no such masks. It notes what the stale ones were looked up for, and sweeps every
 * line without the line cache for as long as there are any. */
#ifndef ENVSERVER_STALE_MASKS_H
#define ENVSERVER_STALE_MASKS_H

#include "../chips/tia_rules.h"

typedef struct {
    uint8_t objects; /* a bit for each movable object whose mask is stale */
    uint8_t x[MOVABLE_OBJECTS], size[MOVABLE_OBJECTS];
    uint8_t unused;
} StaleMasks;

TIA_RULE uint8_t *size_register(Tia *tia, Object object) {
    return object == BALL ? &tia->registers.ctrlpf : &tia->registers.nusiz[object % 2];
}

/* `before` is about to be replaced by `restored`. */
static inline void stale_masks_restore(StaleMasks *masks, Tia before, Tia restored) {
    for (Object object = 0; object < MOVABLE_OBJECTS; object++) {
        unsigned bit = 1 << object;
        if (!(masks->objects & bit)) {
            masks->x[object] = before.objects.x[object];
            masks->size[object] = *size_register(&before, object);
        }
        bool differs = masks->x[object] != restored.objects.x[object] ||
                       masks->size[object] != *size_register(&restored, object);
        masks->objects = (uint8_t)((masks->objects & ~bit) | (differs ? bit : 0));
    }
}

/* Call this before the write is applied. */
TIA_RULE void stale_masks_write(StaleMasks *masks, const TiaRegisters *registers, Write write) {
    unsigned reg = write_register(write);
    switch (reg) {
    case NUSIZ0 ... NUSIZ1:
        masks->objects &= ~((1 << PLAYER0 | 1 << MISSILE0) << (reg - NUSIZ0));
        break;
    case CTRLPF: masks->objects &= ~(1 << BALL); break;
    case RESP0 ... RESBL: masks->objects &= ~(1 << (reg - RESP0)); break;
    case RESMP0 ... RESMP1:
        if (registers->missile_locked[reg - RESMP0] && !(uint8_t)write)
            masks->objects &= ~(1 << (MISSILE0 + reg - RESMP0));
        break;
    case HMOVE: masks->objects = 0;
    }
}

TIA_RULE void stale_masks_close_line(StaleMasks *masks, const TiaRegisters *registers) {
    masks->objects &= ~(1 << PLAYER0 | 1 << PLAYER1 | (registers->starfield != 0) << MISSILE0);
}

/* The chip from which this object is drawn. It may be put into `room`. */
TIA_RULE const Tia *as_drawn(const Tia *tia, const StaleMasks *masks, Object object, Tia *room) {
    if (!masks || object == PLAYFIELD || !(masks->objects >> object & 1))
        return tia;
    *room = *tia;
    room->objects.x[object] = masks->x[object];
    *size_register(room, object) = masks->size[object];
    return room;
}

#endif
