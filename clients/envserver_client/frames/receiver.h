/* A thread that reads a connection, and decodes its replies as they come. It never needs the GIL,
 * so it works while the learner is busy. It passes every frame on, and only does early what the
 * learner's thread would otherwise do on taking it. It also sends whatever is left unsent. */
#ifndef ENVSERVER_FRAMES_RECEIVER_H
#define ENVSERVER_FRAMES_RECEIVER_H

#include "decoder.h"

#include <pthread.h>

#include "wire.h"

enum { MOST_EXPECTED = 32, MOST_MARK_BYTES = 48 };

/* A reply whose header starts with the mark, after the map's first byte, has a delta for the target
 * as its first part. */
typedef struct {
    Target *target;
    size_t size;
    char mark[MOST_MARK_BYTES];
} Expected;

typedef struct {
    int own_end, learners_end;        /* of a pair of sockets, by which each wakes the other */
    pthread_mutex_t running;          /* held by the thread */
    pthread_mutex_t sending;          /* guards the wire's `unsent`, and the next */
    size_t blocked;                   /* the frames that the latest flush has left */
    pthread_mutex_t lock;             /* guards the rest */
    Expected expected[MOST_EXPECTED]; /* a ring */
    size_t added, passed;             /* the thread is done with those before `passed` */
    Frames inbox;
    int error;
    bool closed;
} Receiver;

/* The thread's whole work. It returns once the connection fails, or the receiver is closed. */
void receiver_run(Receiver *receiver, Wire *wire);

/* For either thread. */
int receiver_flush(Receiver *receiver, Wire *wire, size_t *blocked);

/* The rest is for the learner's thread. */

/* There must be room in the ring. */
void receiver_expect(Receiver *receiver, const Expected *expected);
void receiver_wake(Receiver *receiver);
size_t receiver_passed(Receiver *receiver);

/* Takes the frames that have come. Returns the connection's error, if it has one and no frames. */
int receiver_take(Receiver *receiver, Frames *frames);

/* Waits until the thread has left, or can no longer start. */
void receiver_close(Receiver *receiver);

#endif
