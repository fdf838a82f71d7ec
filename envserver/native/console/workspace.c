#include "workspace.h"

#include <stdlib.h>

enum { LEAST_CACHE = 3 << 20, CACHE_PER_CONSOLE = 96 << 10, MOST_CACHE = 12 << 20 };

Workspace *workspace_new(size_t shard, size_t room, size_t usual, bool hmove_blanks) {
    assert(room <= MOST_WORKSPACE_CONSOLES);
    Workspace *workspace = calloc(1, sizeof *workspace);
    if (!workspace)
        return NULL;
    workspace->shard = shard;
    workspace->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    workspace->room = room;
    size_t budget = LEAST_CACHE + usual * CACHE_PER_CONSOLE;
    if ((workspace->consoles = calloc(room, sizeof *workspace->consoles)) &&
        line_cache_open(&workspace->line_cache, budget < MOST_CACHE ? budget : MOST_CACHE,
                        room * CONSOLE_PICTURES, hmove_blanks))
        return workspace;
    workspace_free(workspace);
    return NULL;
}

void workspace_free(Workspace *workspace) {
    if (!workspace)
        return;
    line_cache_close(&workspace->line_cache);
    free(workspace->consoles);
    free(workspace);
}

bool workspace_add(Workspace *workspace, ConsolePictures console) {
    pthread_mutex_lock(&workspace->lock);
    bool fits = workspace->count < workspace->room;
    if (fits)
        workspace->consoles[workspace->count++] = console;
    pthread_mutex_unlock(&workspace->lock);
    return fits;
}

/* A console's pictures have many lines in common, and each of those is copied once. */
static void copy_pictures(LineCache *cache, const LineCache *from, ConsolePictures console) {
    Picture old[CONSOLE_PICTURES];
    for (int index = 0; index < CONSOLE_PICTURES; index++) {
        Ref *lines = console.pictures[index]->lines;
        old[index] = *console.pictures[index];
        for (int y = 0; y < PICTURE_ROWS; y++)
            __builtin_prefetch(line_cache_at(from, lines[y]));
        for (int y = 0; y < PICTURE_ROWS; y++) {
            int same = 0;
            while (old[same].lines[y] != lines[y])
                same++;
            if (same < index)
                lines[y] = console.pictures[same]->lines[y];
            else if (y && lines[y] == old[index].lines[y - 1])
                lines[y] = lines[y - 1];
            else if (lines[y])
                lines[y] = line_cache_copy_pixels(cache, from, lines[y]);
        }
    }
}

bool workspace_take(Workspace *workspace, Workspace *from, ConsolePictures console) {
    workspace_make_room(workspace);
    if (!workspace_add(workspace, console))
        return false;
    pthread_mutex_lock(&from->lock);
    copy_pictures(&workspace->line_cache, &from->line_cache, console);
    ConsolePictures *entry = from->consoles;
    while (entry->pictures[0] != console.pictures[0])
        entry++;
    *entry = from->consoles[--from->count];
    pthread_mutex_unlock(&from->lock);
    return true;
}

void workspace_make_room(Workspace *workspace) {
    if (!line_cache_full(&workspace->line_cache))
        return;
    pthread_mutex_lock(&workspace->lock);
    line_cache_collect(&workspace->line_cache, (Picture **)workspace->consoles,
                       workspace->count * CONSOLE_PICTURES);
    pthread_mutex_unlock(&workspace->lock);
}
