#include "core/ticker.h"

#include <ratelimit/limit.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

struct ticker {
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t woken;
    bool stopping;
    bool is_hurried;
    int64_t interval_us;
    void (*tick)(void *);
    void *context;
};

/* Returns false when it is time to stop instead. */
static bool sleep_an_interval(struct ticker *ticker)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t micros = until.tv_nsec / 1000 + ticker->interval_us;
    until.tv_sec += micros / RL_SECOND;
    until.tv_nsec = micros % RL_SECOND * 1000;

    pthread_mutex_lock(&ticker->mutex);
    int outcome = 0;
    while (!ticker->stopping && !ticker->is_hurried && outcome != ETIMEDOUT)
        outcome = pthread_cond_clockwait(&ticker->woken, &ticker->mutex, CLOCK_MONOTONIC, &until);
    bool stopping = ticker->stopping;
    ticker->is_hurried = false;
    pthread_mutex_unlock(&ticker->mutex);
    return !stopping;
}

static void *run(void *argument)
{
    struct ticker *ticker = argument;
    while (sleep_an_interval(ticker))
        ticker->tick(ticker->context);
    return NULL;
}

struct ticker *ticker_create(int64_t interval_us, void (*tick)(void *), void *context)
{
    struct ticker *ticker = malloc(sizeof(*ticker));
    if (!ticker)
        return NULL;
    *ticker = (struct ticker){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .woken = PTHREAD_COND_INITIALIZER,
        .interval_us = interval_us,
        .tick = tick,
        .context = context,
    };

    /* A library's thread must not receive the program's signals, but its own faults. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&ticker->thread, NULL, run, ticker);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure) {
        free(ticker);
        return NULL;
    }
    return ticker;
}

void ticker_hurry(struct ticker *ticker)
{
    pthread_mutex_lock(&ticker->mutex);
    ticker->is_hurried = true;
    pthread_mutex_unlock(&ticker->mutex);
    pthread_cond_signal(&ticker->woken);
}

void ticker_destroy(struct ticker *ticker)
{
    if (!ticker)
        return;
    pthread_mutex_lock(&ticker->mutex);
    ticker->stopping = true;
    pthread_cond_signal(&ticker->woken);
    pthread_mutex_unlock(&ticker->mutex);
    pthread_join(ticker->thread, NULL);
    free(ticker);
}
