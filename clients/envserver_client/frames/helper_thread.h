/* A thread that does one job at a time for its owner. It starts with the first job. */
#ifndef ENVSERVER_HELPER_THREAD_H
#define ENVSERVER_HELPER_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <sys/types.h>

/* All zeros is a helper that has not started. */
typedef struct {
    pid_t process; /* in which the thread runs, or 0. The child of a fork does not have it */
    pthread_t thread;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t changed;
    enum { HELPER_IDLE, HELPER_POSTED, HELPER_WORKING, HELPER_STOPPING } state;
    void (*job)(void *);
    void *argument;
} Helper;

/* The last job must have been finished. If no thread can be started, this does the job itself. */
void helper_post(Helper *helper, void (*job)(void *), void *argument);

/* Waits for the job, or does it if the thread has not yet begun to. */
void helper_finish(Helper *helper);

/* Ends the thread, which must be idle. */
void helper_stop(Helper *helper);

#endif
