#include "wire.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { SHORT_HEAD = 2, LONG_HEAD = 9, NUMBER_BYTES = 8, USUAL_ROOM = 1 << 16, KEPT_ROOM = 1 << 22 };

/* A frame in a box is this name, a nonce, a tag, and then its flags and its bytes, encrypted. */
static const char BOX_NAME[] = {7, 'M', 'E', 'S', 'S', 'A', 'G', 'E'};
enum { TAG_AT = sizeof BOX_NAME + NUMBER_BYTES, TAG_BYTES = 16, BOX_HEAD = TAG_AT + TAG_BYTES + 1 };
enum { BOXED_MORE = 1, BOXED_COMMAND = 2 };

typedef struct {
    char purpose[16];
    uint8_t number[NUMBER_BYTES];
} Nonce;

void frames_append(Frames *frames, Frame *frame) {
    frame->next = NULL;
    *(frames->count++ ? &frames->last->next : &frames->first) = frame;
    frames->last = frame;
}

Frame *frames_pop(Frames *frames) {
    Frame *frame = frames->first;
    if (frame) {
        frames->first = frame->next;
        frames->count--;
    }
    return frame;
}

void frames_free(Frames *frames) {
    while (frames->count)
        free(frames_pop(frames));
}

static Frame *new_frame(size_t size) {
    Frame *frame = malloc(sizeof *frame + size);
    if (frame) {
        frame->start = frame->bytes;
        frame->end = frame->bytes + size;
    }
    return frame;
}

static void put_number(uint8_t *at, uint64_t number) {
    for (int byte = NUMBER_BYTES; byte--; number >>= 8)
        at[byte] = (uint8_t)number;
}

static uint64_t number_at(const uint8_t *at) {
    uint64_t number = 0;
    for (int byte = 0; byte < NUMBER_BYTES; byte++)
        number = number << 8 | at[byte];
    return number;
}

static Nonce nonce_of(bool of_server, uint64_t number) {
    Nonce nonce;
    memcpy(nonce.purpose, of_server ? "CurveZMQMESSAGES" : "CurveZMQMESSAGEC",
           sizeof nonce.purpose);
    put_number(nonce.number, number);
    return nonce;
}

static int unless_blocked(int error) {
    return error == EAGAIN || error == EINTR ? 0 : error;
}

/* Sending */

/* The frame's bytes lie after room for BOX_HEAD. */
static bool seal(Cipher *cipher, uint8_t *box, uint8_t flags, size_t size) {
    Nonce nonce = nonce_of(cipher->is_server, ++cipher->own_nonce);
    memcpy(box, BOX_NAME, sizeof BOX_NAME);
    memcpy(box + sizeof BOX_NAME, nonce.number, NUMBER_BYTES);
    box[BOX_HEAD - 1] = flags & FRAME_COMMAND ? BOXED_COMMAND : 0;
    return !cipher->seal(box + TAG_AT, box + BOX_HEAD - 1, size + 1, (uint8_t *)&nonce,
                         cipher->key);
}

int wire_add(Wire *wire, uint8_t flags, const void *bytes, size_t size) {
    size_t box_head = wire->cipher.seal ? BOX_HEAD : 0;
    Frame *frame = new_frame(LONG_HEAD + box_head + size);
    if (!frame)
        return ENOMEM;
    frame->bytes[0] = FRAME_LONG | (box_head ? 0 : flags);
    put_number(frame->bytes + 1, box_head + size);
    memcpy(frame->bytes + LONG_HEAD + box_head, bytes, size);
    if (box_head && !seal(&wire->cipher, frame->bytes + LONG_HEAD, flags, size)) {
        free(frame);
        return EMSGSIZE;
    }
    frames_append(&wire->unsent, frame);
    return 0;
}

int wire_flush(Wire *wire) {
    for (Frame *frame; (frame = wire->unsent.first); free(frames_pop(&wire->unsent))) {
        ssize_t sent = send(wire->fd, frame->start, frame->end - frame->start, 0);
        if (sent < 0)
            return unless_blocked(errno);
        if ((frame->start += sent) < frame->end)
            break;
    }
    return 0;
}

/* Reading */

/* A box must have a higher nonce than the last, so that none can be played again. */
static bool unseal(Cipher *cipher, const uint8_t *box, size_t size, Frame *frame) {
    if (size < BOX_HEAD || memcmp(box, BOX_NAME, sizeof BOX_NAME))
        return false;
    uint64_t number = number_at(box + sizeof BOX_NAME);
    Nonce nonce = nonce_of(!cipher->is_server, number);
    if (number <= cipher->peer_nonce ||
        cipher->open(frame->bytes, box + TAG_AT, size - TAG_AT, (uint8_t *)&nonce, cipher->key))
        return false;
    cipher->peer_nonce = number;
    uint8_t flags = *frame->start++;
    frame->flags =
        (flags & BOXED_MORE ? FRAME_MORE : 0) | (flags & BOXED_COMMAND ? FRAME_COMMAND : 0);
    frame->end = frame->start + (size - BOX_HEAD);
    return true;
}

static int take_frames(Wire *wire, Frames *frames) {
    const uint8_t *at = wire->unread, *end = at + wire->filled;
    for (size_t head;
         at < end && (size_t)(end - at) >= (head = *at & FRAME_LONG ? LONG_HEAD : SHORT_HEAD);) {
        uint64_t size = head == LONG_HEAD ? number_at(at + 1) : at[1];
        if (size > wire->largest)
            return EMSGSIZE;
        if (size > (size_t)(end - at) - head)
            break;
        Frame *frame = new_frame(size);
        if (!frame)
            return ENOMEM;
        frame->flags = *at & (FRAME_MORE | FRAME_COMMAND);
        if (!wire->cipher.open) {
            memcpy(frame->bytes, at + head, size);
        } else if (!unseal(&wire->cipher, at + head, size, frame)) {
            free(frame);
            return EBADMSG;
        }
        frames_append(frames, frame);
        at += head + size;
    }
    if (at != wire->unread)
        memmove(wire->unread, at, wire->filled = end - at);
    return 0;
}

/* The room grows with what has come, and not with what a frame's head promises. */
static bool fit_room(Wire *wire) {
    size_t room = wire->room;
    if (room < USUAL_ROOM || (!wire->filled && room > KEPT_ROOM))
        room = USUAL_ROOM;
    else if (wire->filled == room)
        room *= 2;
    uint8_t *unread = room == wire->room ? wire->unread : realloc(wire->unread, room);
    if (unread) {
        wire->unread = unread;
        wire->room = room;
    }
    return unread;
}

int wire_read(Wire *wire, Frames *frames) {
    size_t before = frames->count;
    int error;
    do {
        if (!fit_room(wire))
            return ENOMEM;
        size_t wanted = wire->room - wire->filled;
        ssize_t got = recv(wire->fd, wire->unread + wire->filled, wanted, 0);
        if (got <= 0 && (error = got ? unless_blocked(errno) : ECONNRESET))
            return error;
        wire->filled += got > 0 ? got : 0;
        error = take_frames(wire, frames);
    } while (!error && frames->count == before && wire->filled == wire->room);
    return error;
}

void wire_free(Wire *wire) {
    frames_free(&wire->unsent);
    free(wire->unread);
}
