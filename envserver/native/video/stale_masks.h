/* ALE draws each object from a mask, which it looks up whenever the object's position or size is
 * set. Its saved states leave the masks out. So after `restoreState` an object still has the mask
 * from before, until the game next sets it, as nearly every game does before each picture.
 *
 * This engine has no masks. These functions find the rare frames in which a stale one would show.
 * A set of masks has a bit for each Object. */
#ifndef ENVSERVER_STALE_MASKS_H
#define ENVSERVER_STALE_MASKS_H

#include "video.h"

unsigned masks_that_differ(const Tia *one, const Tia *other);

/* Follows the writes of the run that has just ended, which began with `tia`. Removes from `stale`
 * the masks that they set, and returns whether one may have been drawn before that. */
bool stale_masks_show(unsigned *stale, Tia tia, const Write *log, const Video *video);

#endif
