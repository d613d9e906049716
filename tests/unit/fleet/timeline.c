#include "timeline.h"

#include "base/clock.h"
#include "net/loop.h"

#include <assert.h>
#include <event2/event_struct.h>
#include <stdlib.h>
#include <string.h>

#define MAX_HAPPENINGS 4096

struct happening {
    int64_t at_us;
    event_callback_fn callback;
    void *argument;
    const struct event *event; /* may be NULL */
};

/* A global, since the functions that this file replaces take no context. */
static struct {
    int64_t now_us;
    unsigned short random[3];
    struct happening coming[MAX_HAPPENINGS]; /* the next one last */
    size_t count;
} timeline;

void timeline_start(int64_t now_us, uint64_t seed)
{
    timeline.now_us = now_us;
    seed *= UINT64_C(0x9E3779B97F4A7C15);
    memcpy(timeline.random, &seed, sizeof(timeline.random));
}

int64_t timeline_now_us(void)
{
    return timeline.now_us;
}

int64_t draw(int64_t least, int64_t most)
{
    return least + (int64_t)(erand48(timeline.random) * (double)(most - least + 1));
}

static void insert(struct happening happening)
{
    assert(timeline.count < MAX_HAPPENINGS);
    size_t place = timeline.count++;
    for (; place > 0 && timeline.coming[place - 1].at_us <= happening.at_us; place--)
        timeline.coming[place] = timeline.coming[place - 1];
    timeline.coming[place] = happening;
}

void timeline_add(int64_t at_us, event_callback_fn callback, void *argument)
{
    insert((struct happening){at_us, callback, argument});
}

void timeline_run(void)
{
    while (timeline.count > 0) {
        struct happening next = timeline.coming[--timeline.count];
        timeline.now_us = next.at_us;
        next.callback(-1, 0, next.argument);
    }
}

/* The daemon's clock and loop. */

int64_t clock_now_us(const struct clock *clock)
{
    return clock->boot_us + timeline.now_us;
}

void loop_post(struct loop *loop, struct task *task)
{
    (void)loop;
    task->run(task);
}

/* libevent's timers. NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int event_assign(struct event *event, struct event_base *base, evutil_socket_t descriptor,
                 short kinds, event_callback_fn callback, void *argument)
{
    (void)base, (void)descriptor, (void)kinds;
    event->ev_evcallback.evcb_cb_union.evcb_callback = callback;
    event->ev_evcallback.evcb_arg = argument;
    return 0;
}

struct event *event_new(struct event_base *base, evutil_socket_t descriptor, short kinds,
                        event_callback_fn callback, void *argument)
{
    struct event *event = malloc(sizeof(*event));
    event_assign(event, base, descriptor, kinds, callback, argument);
    return event;
}

void event_free(struct event *event)
{
    free(event);
}

int event_del(struct event *event)
{
    size_t kept = 0;
    for (size_t i = 0; i < timeline.count; i++) {
        if (timeline.coming[i].event != event)
            timeline.coming[kept++] = timeline.coming[i];
    }
    timeline.count = kept;
    return 0;
}

int event_add(struct event *event, const struct timeval *delay)
{
    event_del(event);
    insert((struct happening){timeline.now_us + delay->tv_sec * 1000000 + delay->tv_usec,
                              event->ev_evcallback.evcb_cb_union.evcb_callback,
                              event->ev_evcallback.evcb_arg, event});
    return 0;
}

void event_active(struct event *event, int kinds, short calls)
{
    (void)kinds, (void)calls;
    event_add(event, &(struct timeval){0});
}

int event_pending(const struct event *event, short kinds, struct timeval *when)
{
    (void)kinds, (void)when;
    for (size_t i = 0; i < timeline.count; i++) {
        if (timeline.coming[i].event == event)
            return EV_TIMEOUT;
    }
    return 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
