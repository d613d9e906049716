/* An event loop that other threads can post tasks to. Only its own thread touches its events. */
#pragma once

#include "base/task.h"

#include <event2/event.h>
#include <pthread.h>
#include <stdbool.h>

struct loop {
    struct event_base *base;
    struct event *bell_event;
    int bell;
    pthread_mutex_t mutex;
    struct task_queue tasks;
    pthread_t thread;
    bool has_thread;
};

/* How work that finishes later gets back to the loop that waits for it. */
struct waker {
    struct loop *loop;
    struct task *task;
};

enum loop_timers {
    TIMERS_COARSE,  /* to a few milliseconds */
    TIMERS_PRECISE, /* for one more system call in each pass */
};

/* A zeroed loop, or one whose init failed, may be finished. */
bool loop_init(struct loop *loop, enum loop_timers timers);
void loop_finish(struct loop *loop);
bool loop_start_thread(struct loop *loop, const char *name);
/* Waits for something on the loop to call event_base_loopbreak. */
void loop_join(struct loop *loop);
/* From any thread. Tasks run in the order they were posted. */
void loop_post(struct loop *loop, struct task *task);

static inline void wake(struct waker waker)
{
    loop_post(waker.loop, waker.task);
}

static inline struct timeval timeval_of(int64_t microseconds)
{
    return (struct timeval){microseconds / 1000000, microseconds % 1000000};
}
