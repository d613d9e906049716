#include "net/worker.h"

#include "net/connection.h"

#include <sys/param.h>

#define TICK_US 500000
#define STOPPING_TICK_US 10000

/* One pass over the connections is cheaper than a timer that every request moves. */
static void tick(evutil_socket_t unused, short events, void *argument)
{
    (void)unused, (void)events;
    struct worker *worker = argument;
    connections_expire(worker, clock_now_us(worker->context->clock));
    if (worker->stopping_since_us && LIST_EMPTY(&worker->connections))
        event_base_loopbreak(worker->loop.base);
}

static void begin_stopping(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, stop_task);
    struct timeval interval = timeval_of(STOPPING_TICK_US);
    worker->stopping_since_us = clock_now_us(worker->context->clock);
    event_add(worker->tick, &interval);
}

bool worker_init(struct worker *worker, const struct net_context *context, size_t index)
{
    worker->context = context;
    worker->index = index;
    worker->stop_task.run = begin_stopping;
    if (!loop_init(&worker->loop, TIMERS_COARSE))
        return false;
    struct timeval interval = timeval_of(MIN(TICK_US, context->bounds.request_us / 4));
    worker->tick = event_new(worker->loop.base, -1, EV_PERSIST, tick, worker);
    return worker->tick && event_add(worker->tick, &interval) == 0;
}

void worker_stop(struct worker *worker)
{
    if (worker->loop.has_thread)
        loop_post(&worker->loop, &worker->stop_task);
}

void worker_finish(struct worker *worker)
{
    if (worker->tick)
        event_free(worker->tick);
    loop_finish(&worker->loop);
    buffer_finish(&worker->output);
}
