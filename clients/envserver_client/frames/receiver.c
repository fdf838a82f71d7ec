#include "receiver.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "parts.h"

static void ring(int end) {
    (void)send(end, "", 1, 0); /* if it is full, the other end will wake anyway */
}

static void drain(int end) {
    char rings[256];
    (void)recv(end, rings, sizeof rings, 0);
}

static size_t count_added(Receiver *receiver) {
    pthread_mutex_lock(&receiver->lock);
    size_t added = receiver->added;
    pthread_mutex_unlock(&receiver->lock);
    return added;
}

/* Returns how many are passed after this frame. Replies come in order, so earlier ones are over. */
static size_t decode(Receiver *receiver, const Frame *frame, size_t passed) {
    Span header, part;
    if (frame->flags ||
        !first_part((Span){(char *)frame->start, frame->end - frame->start}, &header, &part))
        return passed;
    for (size_t turn = passed, added = count_added(receiver); turn < added; turn++) {
        const Expected *expected = &receiver->expected[turn % MOST_EXPECTED];
        if (header.size > expected->size &&
            !memcmp(header.start + 1, expected->mark, expected->size)) {
            target_apply(expected->target, (const uint8_t *)part.start, part.size);
            return turn + 1;
        }
    }
    return passed;
}

/* Returns whether to go on. */
static bool pass_on(Receiver *receiver, Frames *frames, size_t passed, int error) {
    bool has_news = frames->count;
    pthread_mutex_lock(&receiver->lock);
    while (frames->count)
        frames_append(&receiver->inbox, frames_pop(frames));
    receiver->passed = passed;
    receiver->error = error;
    bool goes_on = !error && !receiver->closed;
    pthread_mutex_unlock(&receiver->lock);
    if (has_news)
        ring(receiver->own_end);
    return goes_on;
}

int receiver_flush(Receiver *receiver, Wire *wire, size_t *blocked) {
    pthread_mutex_lock(&receiver->sending);
    int error = wire_flush(wire);
    *blocked = receiver->blocked = wire->unsent.count;
    pthread_mutex_unlock(&receiver->sending);
    return error;
}

void receiver_run(Receiver *receiver, Wire *wire) {
    pthread_mutex_lock(&receiver->running);
    struct pollfd watched[] = {{wire->fd, POLLIN, 0}, {receiver->own_end, POLLIN, 0}};
    Frames frames = {0};
    size_t passed = 0;
    int error = 0;
    while (pass_on(receiver, &frames, passed, error)) {
        if (poll(watched, 2, -1) < 0) {
            error = errno == EINTR ? 0 : errno;
            continue;
        }
        if (watched[1].revents)
            drain(receiver->own_end);
        size_t blocked;
        error = receiver_flush(receiver, wire, &blocked);
        watched[0].events = blocked ? POLLIN | POLLOUT : POLLIN;
        if (watched[0].revents && !error)
            error = wire_read(wire, &frames);
        for (const Frame *frame = frames.first; frame; frame = frame->next)
            passed = decode(receiver, frame, passed);
        size_t added = count_added(receiver);
        /* Requests that get no delta would otherwise fill the ring. */
        passed = added - passed > MOST_EXPECTED / 2 ? added - MOST_EXPECTED / 2 : passed;
        if (!pass_on(receiver, &frames, passed, error))
            break;
        for (size_t turn = passed; turn < added; turn++)
            target_prepare(receiver->expected[turn % MOST_EXPECTED].target);
    }
    if (error)
        shutdown(receiver->own_end, SHUT_WR); /* the learner's end stays readable from now on */
    pthread_mutex_unlock(&receiver->running);
}

void receiver_expect(Receiver *receiver, const Expected *expected) {
    pthread_mutex_lock(&receiver->lock);
    receiver->expected[receiver->added++ % MOST_EXPECTED] = *expected;
    pthread_mutex_unlock(&receiver->lock);
}

void receiver_wake(Receiver *receiver) {
    ring(receiver->learners_end);
}

size_t receiver_passed(Receiver *receiver) {
    pthread_mutex_lock(&receiver->lock);
    size_t passed = receiver->passed;
    pthread_mutex_unlock(&receiver->lock);
    return passed;
}

int receiver_take(Receiver *receiver, Frames *frames) {
    drain(receiver->learners_end);
    pthread_mutex_lock(&receiver->lock);
    *frames = receiver->inbox;
    receiver->inbox = (Frames){0};
    int error = frames->count ? 0 : receiver->error;
    pthread_mutex_unlock(&receiver->lock);
    return error;
}

void receiver_close(Receiver *receiver) {
    pthread_mutex_lock(&receiver->lock);
    bool was_closed = receiver->closed;
    receiver->closed = true;
    pthread_mutex_unlock(&receiver->lock);
    if (!was_closed)
        ring(receiver->learners_end);
    pthread_mutex_lock(&receiver->running);
    pthread_mutex_unlock(&receiver->running);
}
