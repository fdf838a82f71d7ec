/* A CUDA driver whose device memory is the host's. It refuses what the real one would get wrong,
 * and a copy to the host happens only once its stream is waited for. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define STREAM 0x123400005678
#define CONTEXT 0x432100008765
enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, MOST = 256 };

static _Thread_local uint64_t current;
static struct { char *start; size_t size; } pinned[MOST];
static struct { void *to, *from; size_t size; } waiting[MOST];
static int blocks, copies;
int uploads, broken;

static int is_pinned(const char *start, size_t size) {
    for (int k = 0; k < blocks; k++)
        if (start >= pinned[k].start && start + size <= pinned[k].start + pinned[k].size)
            return 1;
    return 0;
}

static int check(uint64_t stream, int fits) {
    return current != CONTEXT ? INVALID_CONTEXT : stream == STREAM && fits ? 0 : INVALID_VALUE;
}

int cuGetErrorName(int status, const char **name) {
    *name = status == INVALID_VALUE ? "CUDA_ERROR_INVALID_VALUE" : "CUDA_ERROR_INVALID_CONTEXT";
    return 0;
}

int cuStreamGetCtx(uint64_t stream, uint64_t *context) {
    *context = CONTEXT;
    return stream != STREAM || broken;
}

int cuCtxPushCurrent_v2(uint64_t context) { return (current = context) != CONTEXT; }
int cuCtxPopCurrent_v2(uint64_t *context) { *context = current; return current = 0; }

int cuMemHostAlloc(char **start, size_t size, unsigned flags) {
    pinned[blocks].start = *start = malloc(size);
    pinned[blocks++].size = size;
    return check(STREAM, flags == 1);
}

int cuMemFreeHost(void *start) { free(start); return check(STREAM, 1); }

int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t size, uint64_t stream) {
    waiting[copies].to = to, waiting[copies].from = from, waiting[copies++].size = size;
    return check(stream, is_pinned(to, size));
}

int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t size, uint64_t stream) {
    memcpy(to, from, size);
    uploads++;
    return check(stream, is_pinned(from, size));
}

int cuStreamSynchronize(uint64_t stream) {
    while (copies--)
        memcpy(waiting[copies].to, waiting[copies].from, waiting[copies].size);
    copies = 0;
    return check(stream, 1);
}
