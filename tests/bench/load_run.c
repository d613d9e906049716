/* Keeps every connection full, or with a rate sends on a schedule, and tallies the replies. */
#include "load.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND UINT64_C(1000000000)

enum {
    INPUT_SIZE = 65536,
    MAX_EVENTS = 256
};

/* An event's tag is a client's index, or one of these. */
enum {
    TAG_TIMER = -1,
    TAG_SUPERVISOR = -2
};

struct client {
    struct link link;
    uint64_t sent;
    uint64_t answered;
    uint64_t *sent_ns; /* A ring of plan->depth. */
    size_t input_size;
    char input[INPUT_SIZE];
};

struct run {
    struct plan *plan;
    int epoll;
    int timer;
    struct client *clients;
    struct link *idle;
    char *output;
    uint64_t sent;
    uint64_t start_ns;
    uint64_t stop_ns;
    uint64_t last_reply_ns;
    struct tally tally;
};

static uint64_t clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

static void watch(struct run *run, int fd, epoll_data_t tag)
{
    struct epoll_event event = {.events = EPOLLIN, .data = tag};
    if (epoll_ctl(run->epoll, EPOLL_CTL_ADD, fd, &event) != 0) {
        err(EXIT_FAILURE, "epoll_ctl");
    }
}

/* One request and its reply, outside the tally. */
static void exchange(const struct plan *plan, struct link *link, const char *request, size_t size)
{
    char reply[4096];
    size_t received = 0;
    uint64_t deadline_ns = clock_ns() + STALL_SECONDS * NS_PER_SECOND;
    link_send(link, request, size);
    while (plan->protocol->frame(reply, received) == 0) {
        if (received == sizeof reply || clock_ns() > deadline_ns) {
            errx(EXIT_FAILURE, "no whole reply to a connection's first request");
        }
        received += link_receive(link, reply + received, sizeof reply - received);
    }
    if (plan->protocol->classify(reply, received) == OUTCOME_ERROR) {
        errx(EXIT_FAILURE, "a connection's first request failed: %.*s", (int)received, reply);
    }
}

static void open_link(const struct plan *plan, struct link *link, size_t index)
{
    link_open(link, &plan->endpoints[index % plan->endpoint_count]);
    if (plan->greeting != NULL) {
        exchange(plan, link, plan->greeting, strlen(plan->greeting));
    }
}

static void connect_client(struct run *run, struct client *client)
{
    size_t index = (size_t)(client - run->clients);
    open_link(run->plan, &client->link, index);
    watch(run, client->link.fd, (epoll_data_t){.fd = (int)index});
}

struct run *run_create(struct plan *plan)
{
    struct run *run = allocate(1, sizeof *run);
    run->plan = plan;
    run->epoll = epoll_create1(0);
    run->timer = timerfd_create(CLOCK_MONOTONIC, 0);
    if (run->epoll < 0 || run->timer < 0) {
        err(EXIT_FAILURE, "cannot create the event loop");
    }
    run->output = allocate(plan->depth, plan->requests.size);
    run->idle = allocate(plan->idle, sizeof *run->idle);
    for (size_t i = 0; i < plan->idle; i++) {
        open_link(plan, &run->idle[i], i);
        requests_render(&plan->requests, run->output);
        exchange(plan, &run->idle[i], run->output, plan->requests.size);
    }
    run->clients = allocate(plan->connections, sizeof *run->clients);
    for (size_t i = 0; i < plan->connections; i++) {
        run->clients[i].sent_ns = allocate(plan->depth, sizeof(uint64_t));
        connect_client(run, &run->clients[i]);
    }
    return run;
}

void run_destroy(struct run *run)
{
    for (size_t i = 0; i < run->plan->connections; i++) {
        link_close(&run->clients[i].link);
        free(run->clients[i].sent_ns);
    }
    for (size_t i = 0; i < run->plan->idle; i++) {
        link_close(&run->idle[i]);
    }
    close(run->timer);
    close(run->epoll);
    free(run->clients);
    free(run->idle);
    free(run->output);
    free(run);
}

static bool may_send(const struct run *run, uint64_t at_ns)
{
    return at_ns < run->stop_ns && !requests_exhausted(&run->plan->requests);
}

static bool has_room(const struct run *run, const struct client *client)
{
    return client->sent - client->answered < run->plan->depth;
}

static void render(struct run *run, struct client *client, char *out, uint64_t at_ns)
{
    if (run->plan->reconnect && client->sent > 0) {
        link_close(&client->link);
        connect_client(run, client);
    }
    requests_render(&run->plan->requests, out);
    client->sent_ns[client->sent++ % run->plan->depth] = at_ns;
    run->sent++;
}

static void send_until_full(struct run *run, struct client *client)
{
    uint64_t now_ns = clock_ns();
    size_t size = 0;
    while (has_room(run, client) && may_send(run, now_ns)) {
        render(run, client, run->output + size, now_ns);
        size += run->plan->requests.size;
    }
    if (size > 0) {
        link_send(&client->link, run->output, size);
    }
}

static uint64_t next_due_ns(const struct run *run)
{
    return run->start_ns + run->sent * (NS_PER_SECOND / run->plan->rate);
}

/* A request held up by a stall keeps its due time, so the stall counts for all whom it delays. */
static void send_due(struct run *run)
{
    uint64_t now_ns = clock_ns();
    while (next_due_ns(run) <= now_ns && may_send(run, next_due_ns(run))) {
        struct client *client = &run->clients[run->sent % run->plan->connections];
        if (!has_room(run, client)) {
            return;
        }
        render(run, client, run->output, next_due_ns(run));
        link_send(&client->link, run->output, run->plan->requests.size);
    }
}

static void count_reply(struct run *run, struct client *client, const char *reply, size_t size)
{
    const struct plan *plan = run->plan;
    if (client->answered == client->sent) {
        errx(EXIT_FAILURE, "a reply to no request: %.*s", (int)size, reply);
    }
    enum outcome outcome = plan->protocol->classify(reply, size);
    if (outcome == OUTCOME_ALLOWED && plan->denial != NULL &&
        memmem(reply, size, plan->denial, strlen(plan->denial)) != NULL) {
        outcome = OUTCOME_DENIED;
    }
    if (run->tally.replies[outcome]++ == 0 && outcome == OUTCOME_ERROR) {
        warnx("the first error: %.*s", (int)size, reply);
    }
    uint64_t sent_ns = client->sent_ns[client->answered++ % plan->depth];
    latency_record(&run->tally.latency, run->last_reply_ns - sent_ns);
}

static void receive(struct run *run, struct client *client)
{
    /* Room for a whole TLS record: epoll knows nothing of what OpenSSL holds back. */
    if (client->input_size > INPUT_SIZE / 2) {
        errx(EXIT_FAILURE, "a reply is longer than %d bytes", INPUT_SIZE / 2);
    }
    const char *next = client->input;
    size_t left = client->input_size;
    left += link_receive(&client->link, client->input + left, INPUT_SIZE - left);
    run->last_reply_ns = clock_ns();
    for (size_t size; (size = run->plan->protocol->frame(next, left)) > 0;) {
        count_reply(run, client, next, size);
        next += size;
        left -= size;
    }
    memmove(client->input, next, left);
    client->input_size = left;
}

static void handle(struct run *run, int tag)
{
    if (tag == TAG_SUPERVISOR) {
        run->stop_ns = clock_ns();
        epoll_ctl(run->epoll, EPOLL_CTL_DEL, STDIN_FILENO, NULL);
    } else if (tag == TAG_TIMER) {
        uint64_t ticks = 0;
        if (read(run->timer, &ticks, sizeof ticks) < 0) {
            err(EXIT_FAILURE, "read");
        }
        send_due(run);
    } else {
        receive(run, &run->clients[tag]);
        if (run->plan->rate == 0) {
            send_until_full(run, &run->clients[tag]);
        }
    }
}

static struct timespec to_timespec(uint64_t ns)
{
    return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}

static void start(struct run *run)
{
    const struct plan *plan = run->plan;
    run->start_ns = run->last_reply_ns = clock_ns();
    run->stop_ns = run->start_ns + plan->duration_ms * (NS_PER_SECOND / 1000);
    if (plan->supervised) {
        watch(run, STDIN_FILENO, (epoll_data_t){.fd = TAG_SUPERVISOR});
    }
    if (plan->rate == 0) {
        for (size_t i = 0; i < plan->connections; i++) {
            send_until_full(run, &run->clients[i]);
        }
        return;
    }
    const struct itimerspec ticks = {
        .it_value = to_timespec(run->start_ns),
        .it_interval = to_timespec(NS_PER_SECOND / plan->rate),
    };
    if (timerfd_settime(run->timer, TFD_TIMER_ABSTIME, &ticks, NULL) != 0) {
        err(EXIT_FAILURE, "timerfd_settime");
    }
    watch(run, run->timer, (epoll_data_t){.fd = TAG_TIMER});
}

static bool is_finished(const struct run *run)
{
    bool more_to_send = run->plan->rate > 0 && may_send(run, next_due_ns(run));
    return !more_to_send && run->tally.latency.count == run->sent;
}

const struct tally *run_measure(struct run *run)
{
    start(run);
    while (!is_finished(run)) {
        struct epoll_event events[MAX_EVENTS];
        int count = epoll_wait(run->epoll, events, MAX_EVENTS, 1000);
        if (count < 0 && errno != EINTR) {
            err(EXIT_FAILURE, "epoll_wait");
        }
        for (int i = 0; i < count; i++) {
            handle(run, events[i].data.fd);
        }
        if (clock_ns() - run->last_reply_ns > STALL_SECONDS * NS_PER_SECOND) {
            errx(EXIT_FAILURE, "no reply for %d seconds", STALL_SECONDS);
        }
    }
    if (run->plan->requests.once && !requests_exhausted(&run->plan->requests)) {
        errx(EXIT_FAILURE, "stopped before every user was named");
    }
    run->tally.elapsed_ns = run->last_reply_ns - run->start_ns;
    return &run->tally;
}
