#include "helper_thread.h"

#include <signal.h>
#include <unistd.h>

/* Called with the lock held, which it lets go of meanwhile. */
static void do_job(Helper *helper) {
    helper->state = HELPER_WORKING;
    pthread_mutex_unlock(&helper->lock);
    helper->job(helper->argument);
    pthread_mutex_lock(&helper->lock);
    helper->state = HELPER_IDLE;
}

static void *serve(void *argument) {
    Helper *helper = argument;
    pthread_mutex_lock(&helper->lock);
    while (helper->state != HELPER_STOPPING)
        if (helper->state == HELPER_POSTED) {
            do_job(helper);
            pthread_cond_broadcast(&helper->changed);
        } else {
            pthread_cond_wait(&helper->changed, &helper->lock);
        }
    pthread_mutex_unlock(&helper->lock);
    return NULL;
}

/* The thread takes no signals, so that they still interrupt whatever its owner is waiting for. */
static bool start(Helper *helper) {
    *helper = (Helper){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&helper->thread, NULL, serve, helper) == 0)
        helper->process = getpid();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return helper->process;
}

void helper_post(Helper *helper, void (*job)(void *), void *argument) {
    if (helper->process != getpid() && !start(helper)) {
        job(argument);
        return;
    }
    pthread_mutex_lock(&helper->lock);
    helper->job = job;
    helper->argument = argument;
    helper->state = HELPER_POSTED;
    pthread_mutex_unlock(&helper->lock);
    pthread_cond_broadcast(&helper->changed);
}

void helper_finish(Helper *helper) {
    if (helper->process != getpid())
        return;
    pthread_mutex_lock(&helper->lock);
    if (helper->state == HELPER_POSTED)
        do_job(helper);
    while (helper->state == HELPER_WORKING)
        pthread_cond_wait(&helper->changed, &helper->lock);
    pthread_mutex_unlock(&helper->lock);
}

void helper_stop(Helper *helper) {
    if (helper->process == getpid()) {
        pthread_mutex_lock(&helper->lock);
        helper->state = HELPER_STOPPING;
        pthread_mutex_unlock(&helper->lock);
        pthread_cond_broadcast(&helper->changed);
        pthread_join(helper->thread, NULL);
    }
    helper->process = 0;
}
