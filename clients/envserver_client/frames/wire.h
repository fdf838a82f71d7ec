/* ZeroMQ's frames on a socket that does not block, after the handshake: plain (RFC 23), or in
 * CURVE's boxes (RFC 26). One thread may add or flush while another reads. Functions return 0, or
 * an errno once the connection is of no more use. */
#ifndef ENVSERVER_FRAMES_WIRE_H
#define ENVSERVER_FRAMES_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { FRAME_MORE = 1, FRAME_LONG = 2, FRAME_COMMAND = 4, KEY_BYTES = 32 };

typedef struct Frame {
    struct Frame *next;
    uint8_t *start, *end;
    uint8_t flags; /* FRAME_MORE and FRAME_COMMAND */
    uint8_t bytes[];
} Frame;

typedef struct {
    Frame *first, *last;
    size_t count;
} Frames;

void frames_append(Frames *frames, Frame *frame);

/* The caller frees it. NULL if there is none. */
Frame *frames_pop(Frames *frames);
void frames_free(Frames *frames);

/* libsodium's `crypto_box_easy_afternm`, or `crypto_box_open_easy_afternm`. */
typedef int Box(uint8_t *out, const uint8_t *in, unsigned long long size, const uint8_t *nonce,
                const uint8_t *key);

typedef struct {
    Box *seal, *open; /* NULL without keys */
    uint8_t key[KEY_BYTES];
    bool is_server;
    uint64_t own_nonce, peer_nonce; /* the latest that each end has used */
} Cipher;

typedef struct {
    int fd;
    size_t largest; /* a larger frame ends the connection */
    Cipher cipher;
    Frames unsent;
    uint8_t *unread; /* from malloc */
    size_t filled, room;
} Wire;

/* Appends a frame to `unsent`. */
int wire_add(Wire *wire, uint8_t flags, const void *bytes, size_t size);

/* Sends as much of `unsent` as the socket takes. */
int wire_flush(Wire *wire);

/* Reads until a frame is complete or nothing is left, and appends the complete ones. */
int wire_read(Wire *wire, Frames *frames);

/* The socket stays open. */
void wire_free(Wire *wire);

#endif
