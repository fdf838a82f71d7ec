/* What a thread needs to play consoles, and cannot share with other threads: a line cache, and the
 * logs of the latest frames. A console's pictures lie in its workspace's cache.
 *
 * One thread at a time may use a workspace and its consoles. But any other may take a console that
 * is not being played out of it, with `workspace_take`. */
#ifndef ENVSERVER_CONSOLE_WORKSPACE_H
#define ENVSERVER_CONSOLE_WORKSPACE_H

#include <pthread.h>

#include "../video/video.h"

enum { BOARD_PICTURES = 2, CONSOLE_PICTURES = 5 };
enum { MOST_WORKSPACE_CONSOLES = 4096 }; /* a line cache's 32-bit offsets reach about 5,800 */

/* All of a console's pictures. They must not move. */
typedef struct {
    Picture *pictures[CONSOLE_PICTURES];
} ConsolePictures;

typedef struct {
    size_t shard; /* whose thread uses it */
    LineCache line_cache;
    pthread_mutex_t lock; /* guards `consoles`, and keeps the cache from being collected */
    ConsolePictures *consoles;
    size_t count, room;
    Write logs[LOGS][LOG_SIZE]; /* the TIA writes of the latest frames, in turn */
    Write *log;                 /* that of the last */
    uint64_t runs;
} Workspace;

/* It has `room` for so many consoles, and a cache that suits the `usual` number. All of their games
 * must agree on `hmove_blanks`. Returns NULL when out of memory. */
Workspace *workspace_new(size_t shard, size_t room, size_t usual, bool hmove_blanks);
void workspace_free(Workspace *workspace);

/* Keeps a console's pictures valid whenever the cache is collected. False if there is no room. */
bool workspace_add(Workspace *workspace, ConsolePictures console);

/* Moves a console's pictures here from another workspace. False if there is no room. */
bool workspace_take(Workspace *workspace, Workspace *from, ConsolePictures console);

/* Collects the line cache if it is full, which invalidates every ref outside the consoles'
 * pictures. Call it before anything that adds lines to the cache. */
void workspace_make_room(Workspace *workspace);

#endif
