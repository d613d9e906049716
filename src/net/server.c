#include "net/server.h"

#include "base/ip.h"
#include "base/log.h"
#include "net/connection.h"

#include <errno.h>
#include <event2/event_struct.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

#define TICK_US 500000
#define STOPPING_TICK_US 10000
#define ACCEPTS_PER_TURN 16
#define ACCEPT_PAUSE_US 50000
#define PAUSE_LOG_INTERVAL_US 60000000
#define SPARE_DESCRIPTORS 32 /* so that a save or a reload works with every connection taken */

struct acceptor {
    struct server *server;
    const struct listener *listener;
    struct event event;
};

/* The first worker accepts for all, which spares the others a wake-up for each connection. */
struct server {
    struct server_options options;
    struct worker *workers;
    struct acceptor *acceptors;
    size_t acceptor_count;
    struct event *accept_timer;
    int descriptor_limit;
    int64_t pause_logged_us;
    pthread_barrier_t barrier;
    bool running;
};

/* Workers. */

/* One pass over the connections is cheaper than a timer that every request moves. */
static void tick(evutil_socket_t unused, short events, void *argument)
{
    (void)unused, (void)events;
    struct worker *worker = argument;
    connections_expire(worker, clock_now_us(worker->context->clock));
    if (worker->stopping_since_us && LIST_EMPTY(&worker->connections))
        event_base_loopbreak(worker->loop.base);
}

static void serve_soon(evutil_socket_t unused, short events, void *worker)
{
    (void)unused, (void)events;
    connections_serve_soon(worker);
}

static void begin_stopping(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, stop_task);
    struct timeval interval = timeval_of(STOPPING_TICK_US);
    worker->stopping_since_us = clock_now_us(worker->context->clock);
    event_add(worker->tick, &interval);
}

static bool worker_init(struct worker *worker, const struct net_context *context, size_t index)
{
    worker->context = context;
    worker->index = index;
    worker->stop_task.run = begin_stopping;
    if (!loop_init(&worker->loop, TIMERS_COARSE))
        return false;
    struct timeval interval = timeval_of(MIN(TICK_US, context->bounds.request_us / 4));
    worker->tick = event_new(worker->loop.base, -1, EV_PERSIST, tick, worker);
    worker->serve_soon = event_new(worker->loop.base, -1, 0, serve_soon, worker);
    return worker->tick && worker->serve_soon && event_add(worker->tick, &interval) == 0;
}

/* From another thread: answer what has been read, close everything, and end the loop. */
static void worker_stop(struct worker *worker)
{
    if (worker->loop.has_thread)
        loop_post(&worker->loop, &worker->stop_task);
}

static void worker_finish(struct worker *worker)
{
    if (worker->tick)
        event_free(worker->tick);
    if (worker->serve_soon)
        event_free(worker->serve_soon);
    loop_finish(&worker->loop);
    buffer_finish(&worker->output);
}

/* Accepting. */

static bool set_accepting(struct server *server, bool accepting)
{
    bool done = true;
    for (size_t i = 0; i < server->acceptor_count; i++) {
        struct event *event = &server->acceptors[i].event;
        done &= (accepting ? event_add(event, NULL) : event_del(event)) == 0;
    }
    return done;
}

static void resume_accepting(evutil_socket_t unused, short events, void *server)
{
    (void)unused, (void)events;
    set_accepting(server, true);
}

/* The listener stays readable, so without a pause the loop would spin. */
static void pause_accepting(struct server *server, int cause)
{
    const struct net_context *context = &server->options.context;
    struct timeval pause = timeval_of(ACCEPT_PAUSE_US);
    set_accepting(server, false);
    event_add(server->accept_timer, &pause);
    count_one(context->counters, COUNT_ACCEPT_PAUSES);

    int64_t now_us = clock_now_us(context->clock);
    if (now_us - server->pause_logged_us > PAUSE_LOG_INTERVAL_US) {
        server->pause_logged_us = now_us;
        log_line(LOG_WARNING, "new connections must wait: %s", strerror(cause));
    }
}

/* Returns NULL when there are as many connections as there may be. */
static struct worker *least_busy_worker(struct server *server)
{
    struct worker *best = &server->workers[0];
    size_t total = 0;
    for (size_t i = 0; i < server->options.worker_count; i++) {
        struct worker *worker = &server->workers[i];
        total += worker->connection_count + 2; /* its loop has two descriptors of its own */
        if (worker->connection_count < best->connection_count)
            best = worker;
    }
    int spare = MIN(SPARE_DESCRIPTORS, server->descriptor_limit / 2);
    return total < (size_t)(server->descriptor_limit - spare) ? best : NULL;
}

static bool accept_one(struct server *server, const struct listener *listener)
{
    struct worker *worker = least_busy_worker(server);
    if (!worker) {
        pause_accepting(server, EMFILE);
        return false;
    }
    struct address from = {.length = sizeof(from.socket)};
    struct stream stream = {.descriptor = accept4(listener->descriptor, &from.socket.any,
                                                  &from.length, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (stream.descriptor < 0) {
        if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
            pause_accepting(server, errno);
        return false;
    }

    struct peer peer = {from.socket.any.sa_family == AF_UNIX, ip_of_socket(&from.socket.any)};
    if (listener->address.tls)
        stream.tls = tls_session_create(*server->options.tls, stream.descriptor, NULL);
    if (listener->address.tls && !stream.tls)
        stream_close(&stream);
    else
        connection_open(worker, &server->workers[0], stream, &peer);
    return true;
}

static void on_acceptable(evutil_socket_t descriptor, short events, void *argument)
{
    (void)descriptor, (void)events;
    struct acceptor *acceptor = argument;
    for (int i = 0; i < ACCEPTS_PER_TURN && accept_one(acceptor->server, acceptor->listener); i++)
        continue;
}

/* The server. */

static void pause_worker(struct task *task)
{
    pthread_barrier_t *barrier = CONTAINER_OF(task, struct worker, pause_task)->barrier;
    pthread_barrier_wait(barrier);
    pthread_barrier_wait(barrier);
}

void server_while_paused(struct server *server, void (*change)(void *), void *context)
{
    for (size_t i = 0; i < server->options.worker_count; i++)
        loop_post(&server->workers[i].loop, &server->workers[i].pause_task);
    pthread_barrier_wait(&server->barrier);
    change(context);
    pthread_barrier_wait(&server->barrier);
}

static int raise_descriptor_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)MIN(limit.rlim_cur, INT_MAX);
}

static bool start(struct server *server)
{
    const struct server_options *options = &server->options;
    server->workers = calloc(options->worker_count, sizeof(*server->workers));
    server->acceptors = calloc(options->listener_count, sizeof(*server->acceptors));
    if (!server->workers || !server->acceptors)
        return false;
    for (size_t i = 0; i < options->worker_count; i++) {
        server->workers[i].barrier = &server->barrier;
        server->workers[i].pause_task.run = pause_worker;
        if (!worker_init(&server->workers[i], &options->context, i))
            return false;
    }

    struct event_base *base = server->workers[0].loop.base;
    for (; server->acceptor_count < options->listener_count; server->acceptor_count++) {
        struct acceptor *acceptor = &server->acceptors[server->acceptor_count];
        acceptor->server = server;
        acceptor->listener = &options->listeners[server->acceptor_count];
        event_assign(&acceptor->event, base, acceptor->listener->descriptor, EV_READ | EV_PERSIST,
                     on_acceptable, acceptor);
    }
    server->accept_timer = evtimer_new(base, resume_accepting, server);
    if (!server->accept_timer || !set_accepting(server, true))
        return false;

    /* The one that accepts starts last, so that a failure leaves no connection behind. */
    for (size_t i = options->worker_count; i-- > 0;) {
        if (!loop_start_thread(&server->workers[i].loop, "worker"))
            return false;
    }
    return true;
}

struct server *server_create(const struct server_options *options, struct error *error)
{
    struct server *server = calloc(1, sizeof(*server));
    if (server) {
        server->options = *options;
        server->descriptor_limit = raise_descriptor_limit();
        pthread_barrier_init(&server->barrier, NULL, (unsigned)options->worker_count + 1);
        server->running = start(server);
        if (server->running)
            return server;
    }
    error_set(error, ERROR_OUT_OF_MEMORY, "cannot start the workers: %s", strerror(errno));
    server_destroy(server);
    return NULL;
}

static void drop_acceptors(void *argument)
{
    struct server *server = argument;
    set_accepting(server, false);
    server->acceptor_count = 0;
}

void server_stop_accepting(struct server *server)
{
    if (server->running)
        server_while_paused(server, drop_acceptors, server);
    else
        drop_acceptors(server);
    server->running = false;
}

void server_destroy(struct server *server)
{
    if (!server)
        return;
    size_t count = server->workers ? server->options.worker_count : 0;
    if (server->running || server->acceptor_count > 0)
        server_stop_accepting(server);
    for (size_t i = 0; i < count; i++)
        worker_stop(&server->workers[i]);
    for (size_t i = 0; i < count; i++)
        loop_join(&server->workers[i].loop);
    if (server->accept_timer)
        event_free(server->accept_timer);
    for (size_t i = 0; i < count; i++)
        worker_finish(&server->workers[i]);
    pthread_barrier_destroy(&server->barrier);
    free(server->acceptors);
    free(server->workers);
    free(server);
}
