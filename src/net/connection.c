#include "net/connection.h"

#include <assert.h>
#include <event2/event_struct.h>
#include <stdlib.h>
#include <sys/param.h>

#define TURN_OUTPUT_BYTES ((size_t)256 << 10) /* after this much, others get their turn */
#define UNREAD_OUTPUT_BYTES ((size_t)4 << 20) /* for clients that send all before they read */
#define LONG_READ_BYTES ((size_t)1 << 20)     /* inside a large request */
#define LINGER_US 2000000
#define STOP_QUIET_US 100000 /* for a request that was on its way when stopping began */

struct connection {
    struct worker *worker;
    struct stream stream;
    void *session;
    struct channel channel;
    enum turn turn;

    struct buffer input; /* only what a turn left over */
    size_t consumed;
    struct buffer output; /* only what the socket did not take */
    size_t sent;
    size_t charged_bytes;

    int64_t since_us; /* when the unfinished request began, or else the last progress */
    bool reading;
    bool writing;
    bool paused; /* until the client reads its replies */
    bool lingering;
    bool yielding; /* its task is posted, for another turn after the other connections' */
    bool broken;   /* to be closed as soon as nothing is coming back to it */
    bool has_read;
    bool may_have_more; /* to read, of which no event will tell */
    bool peer_has_closed;

    struct event read_event;
    struct event write_event;
    struct task task;
    LIST_ENTRY(connection) link;
};

static size_t unconsumed(const struct connection *connection)
{
    return connection->input.length - connection->consumed;
}

static size_t unsent(const struct connection *connection)
{
    return connection->output.length - connection->sent;
}

static size_t buffered_by_all(const struct connection *connection)
{
    return atomic_load_explicit(&connection->worker->context->counters->buffered_bytes,
                                memory_order_relaxed);
}

/* A little is always allowed, so that a few large callers cannot lock out the small ones. */
static bool may_hold(const struct connection *connection, size_t bytes)
{
    return bytes <= UNTRUSTED_BYTES ||
           buffered_by_all(connection) < connection->worker->context->bounds.buffered_bytes;
}

static void update_charge(struct connection *connection)
{
    size_t bytes = connection->input.length + connection->output.length;
    if (bytes != connection->charged_bytes)
        connection->worker->context->counters->buffered_bytes += bytes - connection->charged_bytes;
    connection->charged_bytes = bytes;
}

static void destroy(struct connection *connection)
{
    struct worker *worker = connection->worker;
    event_del(&connection->read_event);
    event_del(&connection->write_event);
    if (connection->session)
        worker->context->protocol->close(connection->session);
    stream_close(&connection->stream);
    buffer_finish(&connection->input);
    buffer_finish(&connection->output);
    update_charge(connection);
    LIST_REMOVE(connection, link);
    free(connection);
    worker->connection_count--;
    count_one(worker->context->counters, COUNT_CONNECTIONS_CLOSED);
}

static bool watch(struct event *event, bool *watching, bool wanted)
{
    if (*watching == wanted)
        return true;
    *watching = wanted;
    return (wanted ? event_add(event, NULL) : event_del(event)) == 0;
}

/* Output. */

static size_t send_some(struct connection *connection, const char *bytes, size_t length)
{
    size_t sent = 0;
    while (sent < length && !connection->broken) {
        ssize_t count = stream_write(&connection->stream, bytes + sent, length - sent);
        if (count == IO_WANTS_WRITE)
            break;
        connection->broken = count < 0;
        sent += (size_t)MAX(count, 0);
    }
    return sent;
}

static void send_held(struct connection *connection)
{
    struct buffer *held = &connection->output;
    connection->sent += send_some(connection, held->bytes + connection->sent, unsent(connection));
    if (unsent(connection) == 0) {
        buffer_finish(held);
        connection->sent = 0;
    } else if (connection->sent > held->length / 2) {
        buffer_drop_front(held, connection->sent);
        connection->sent = 0;
    }
}

static void send_replies(struct connection *connection)
{
    struct buffer *replies = &connection->worker->output;
    size_t sent = 0;
    if (unsent(connection) == 0 && !replies->failed)
        sent = send_some(connection, replies->bytes, replies->length);

    if (sent < replies->length && !connection->broken) {
        if (unsent(connection) == 0 && replies->length > UNREAD_OUTPUT_BYTES) {
            buffer_absorb(&connection->output, replies);
            connection->sent = sent;
        } else {
            buffer_append(&connection->output, replies->bytes + sent, replies->length - sent);
        }
        replies->failed |= connection->output.failed || !may_hold(connection, unsent(connection));
    }
    if (replies->failed) {
        count_one(connection->worker->context->counters, COUNT_BUFFER_DROPS);
        connection->broken = true;
    }
    buffer_clear(replies);
}

/* Turns. */

static bool has_room_for_replies(const struct connection *connection)
{
    return unsent(connection) == 0 ||
           (connection->channel.trusted && unsent(connection) < UNREAD_OUTPUT_BYTES &&
            buffered_by_all(connection) < connection->worker->context->bounds.buffered_bytes / 4);
}

/* Closing with input unread would reset the connection, and could destroy the last reply. */
static void linger(struct connection *connection)
{
    stream_end_output(&connection->stream);
    buffer_finish(&connection->input);
    connection->consumed = 0;
    connection->lingering = true;
    connection->since_us = connection->channel.now_us;
}

static bool is_expected_back(const struct connection *connection)
{
    return connection->channel.is_busy || connection->yielding;
}

/* Decides what the connection waits for next. It may be gone afterwards. */
static void proceed(struct connection *connection)
{
    bool has_room = has_room_for_replies(connection);
    if (connection->turn == TURN_AGAIN && has_room && !connection->broken &&
        !connection->yielding) {
        connection->yielding = true;
        loop_post(connection->channel.loop, &connection->task);
    }
    if (connection->turn == TURN_CLOSE && unsent(connection) == 0 && !connection->lingering) {
        connection->broken |= connection->channel.input_ended;
        linger(connection);
    }
    update_charge(connection);

    bool wants_input = !connection->broken &&
                       (connection->lingering || (connection->turn == TURN_READ && has_room));
    if (!has_room && !connection->paused)
        count_one(connection->worker->context->counters, COUNT_READ_PAUSES);
    connection->paused = !has_room;
    /* Most waits end before more input comes, so the read event stays until it fires. */
    if (connection->turn != TURN_WAIT && !(connection->turn == TURN_AGAIN && connection->yielding))
        connection->broken |= !watch(&connection->read_event, &connection->reading, wants_input);
    connection->broken |= !watch(&connection->write_event, &connection->writing,
                                 unsent(connection) > 0 && !connection->broken);

    if (connection->broken && !is_expected_back(connection)) {
        destroy(connection);
    } else if (wants_input && connection->may_have_more) {
        event_active(&connection->read_event, EV_READ, 0);
        /* Or the loop would not look at any other socket until this one had run dry. */
        event_base_loopcontinue(event_get_base(&connection->read_event));
    }
}

static void hold_rest_of_input(struct connection *connection)
{
    const struct channel *channel = &connection->channel;
    if (channel->input_stays) {
        connection->consumed = connection->input.length - channel->input_length;
        if (connection->turn == TURN_WAIT || connection->consumed < channel->input_length)
            return;
    }
    struct buffer rest = {0};
    buffer_append(&rest, channel->input, channel->input_length);
    connection->broken |= rest.failed;
    buffer_finish(&connection->input);
    connection->input = rest;
    connection->consumed = 0;
}

static void open_turn(struct connection *connection)
{
    struct worker *worker = connection->worker;
    connection->channel.output = &worker->output;
    connection->channel.now_us = clock_now_us(worker->context->clock);
    connection->channel.stopping = worker->stopping_since_us != 0;
}

static void refuse(struct connection *connection, const struct error *error)
{
    open_turn(connection);
    connection->turn = connection->worker->context->protocol->refuse(connection->session, error);
    connection->since_us = connection->channel.now_us;
    send_replies(connection);
    proceed(connection);
}

/* `fresh_bytes` were just read: behind what the connection held, or else into the worker's input.
 */
static void take_turn(struct connection *connection, size_t fresh_bytes)
{
    struct channel *channel = &connection->channel;
    struct worker *worker = connection->worker;
    bool was_idle = unconsumed(connection) == 0;
    channel->input_stays = connection->input.length > 0;
    if (channel->input_stays)
        connection->input.length += fresh_bytes;
    channel->input =
        channel->input_stays ? connection->input.bytes + connection->consumed : worker->input;
    channel->input_length = channel->input_stays ? unconsumed(connection) : fresh_bytes;
    channel->others_are_ready =
        fresh_bytes > 0 && !channel->input_stays && !connection->writing && !connection->yielding &&
        (worker->soon_count > 0 ||
         event_base_get_num_events(worker->loop.base, EVENT_BASE_COUNT_ACTIVE) > 1);
    if (connection->turn != TURN_SOON)
        open_turn(connection);

    size_t offered = channel->input_length;
    enum turn before = connection->turn;
    do {
        connection->turn = worker->context->protocol->serve(connection->session);
    } while (connection->turn == TURN_AGAIN && channel->trusted &&
             worker->output.length < TURN_OUTPUT_BYTES);

    if (connection->turn == TURN_SOON) {
        assert(channel->input_length == 0 && worker->output.length == 0);
        worker->soon[worker->soon_count++] = connection;
        return;
    }
    if (was_idle || before != TURN_READ || channel->input_length < offered)
        connection->since_us = channel->now_us;
    if (connection->turn == TURN_READ &&
        (channel->input_ended || (channel->stopping && channel->input_length == 0)))
        connection->turn = channel->is_busy ? TURN_WAIT : TURN_CLOSE;
    send_replies(connection);
    hold_rest_of_input(connection);

    if (connection->turn == TURN_READ && !may_hold(connection, unconsumed(connection)))
        refuse(connection, &(struct error){ERROR_OVERLOADED, "the memory for requests in progress "
                                                             "is used up; try again shortly"});
    else
        proceed(connection);
}

void connections_serve_soon(struct worker *worker)
{
    void *sessions[MAX_SOON];
    size_t count = worker->soon_count;
    for (size_t i = 0; i < count; i++)
        sessions[i] = worker->soon[i]->session;
    if (count > 0)
        worker->context->protocol->prefetch(sessions, count);
    worker->soon_count = 0;
    for (size_t i = 0; i < count; i++)
        take_turn(worker->soon[i], 0);
}

/* Events. */

static void on_readable(evutil_socket_t descriptor, short events, void *argument)
{
    (void)descriptor;
    struct connection *connection = argument;
    connection->peer_has_closed |= (events & EV_CLOSED) != 0;
    if ((connection->turn != TURN_READ && !connection->lingering) || connection->broken) {
        watch(&connection->read_event, &connection->reading, false);
        return;
    }

    struct worker *worker = connection->worker;
    struct counters *counters = worker->context->counters;
    if (!connection->has_read && stream_drop_tls_if_clear(&connection->stream)) {
        count_one(counters, COUNT_TLS_FAILURES);
        connection->channel.lacks_tls = true;
    }
    connection->has_read = true;

    size_t size = READ_BYTES;
    if (!connection->channel.trusted && !connection->lingering)
        size = UNTRUSTED_BYTES - unconsumed(connection) % UNTRUSTED_BYTES;
    else if (unconsumed(connection) > READ_BYTES)
        size = LONG_READ_BYTES;
    char *to =
        connection->input.length > 0 ? buffer_begin(&connection->input, size) : worker->input;
    ssize_t count = to ? stream_read(&connection->stream, to, size) : IO_FAILED;
    connection->may_have_more =
        count > 0 && ((size_t)count == size || connection->peer_has_closed ||
                      stream_has_unread(&connection->stream));
    if (count == IO_WANTS_READ)
        return;
    if (count == IO_WANTS_WRITE) {
        watch(&connection->write_event, &connection->writing, true);
    } else if (count == IO_FAILED || (count == IO_ENDED && connection->lingering)) {
        if (stream_is_in_handshake(&connection->stream))
            count_one(counters, COUNT_TLS_FAILURES);
        connection->broken = true;
        proceed(connection);
    } else if (connection->lingering) {
        proceed(connection);
    } else {
        connection->channel.input_ended = count == IO_ENDED;
        take_turn(connection, (size_t)MAX(count, 0));
        if (worker->soon_count == MAX_SOON)
            connections_serve_soon(worker);
        else if (worker->soon_count == 1)
            event_active(worker->serve_soon, 0, 0); /* it runs after all that are ready now */
    }
}

static void on_writable(evutil_socket_t descriptor, short events, void *argument)
{
    (void)descriptor, (void)events;
    struct connection *connection = argument;
    open_turn(connection);
    connection->since_us = connection->channel.now_us;
    if (unsent(connection) > 0)
        send_held(connection);
    else
        event_active(&connection->read_event, EV_READ, 0); /* TLS had to write in order to read */
    proceed(connection);
}

static void after_yielding(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, task);
    connection->yielding = false;
    if (connection->turn == TURN_AGAIN)
        take_turn(connection, 0);
    else
        proceed(connection);
}

static void resume(struct channel *channel)
{
    take_turn(CONTAINER_OF(channel, struct connection, channel), 0);
}

static void start(struct task *task)
{
    struct connection *connection = CONTAINER_OF(task, struct connection, task);
    struct worker *worker = connection->worker;
    int descriptor = connection->stream.descriptor;
    LIST_INSERT_HEAD(&worker->connections, connection, link);
    /* By edges, connections are served in the order that their requests came, and the kernel polls
     * each once less. OpenSSL does not tell whether it has emptied the socket. */
    short mode = connection->stream.tls ? EV_PERSIST : EV_PERSIST | EV_ET;
    event_assign(&connection->read_event, worker->loop.base, descriptor, EV_READ | EV_CLOSED | mode,
                 on_readable, connection);
    event_assign(&connection->write_event, worker->loop.base, descriptor, EV_WRITE | mode,
                 on_writable, connection);
    task->run = after_yielding;

    open_turn(connection);
    connection->since_us = connection->channel.now_us;
    connection->session =
        worker->context->protocol->open(worker->context->protocol, &connection->channel);
    connection->broken = !connection->session;
    proceed(connection);
}

void connection_open(struct worker *worker, const struct worker *accepting, struct stream stream,
                     const struct peer *peer)
{
    struct connection *connection = malloc(sizeof(*connection));
    if (!connection) {
        stream_close(&stream);
        return;
    }
    *connection = (struct connection){
        .worker = worker,
        .stream = stream,
        .channel = {*peer, worker->index, &worker->loop, resume},
        .turn = TURN_READ,
        .task.run = start,
    };
    worker->connection_count++;
    count_one(worker->context->counters, COUNT_CONNECTIONS_OPENED);
    if (worker == accepting)
        start(&connection->task);
    else
        loop_post(&worker->loop, &connection->task);
}

/* Deadlines. */

static void expire(struct connection *connection, int64_t now_us)
{
    const struct net_context *context = connection->worker->context;
    int64_t waited_us = now_us - connection->since_us;
    int64_t stopping_since_us = connection->worker->stopping_since_us;
    int64_t stopping_us = stopping_since_us ? now_us - stopping_since_us : 0;
    bool mid_request = connection->reading && unconsumed(connection) > 0;
    int64_t request_us = connection->channel.long_request ? context->bounds.long_request_us
                                                          : context->bounds.request_us;

    if (stopping_us > STOP_GRACE_US || (connection->lingering && waited_us > LINGER_US) ||
        (stream_is_in_handshake(&connection->stream) && waited_us > request_us) ||
        (stopping_us > STOP_QUIET_US && waited_us > STOP_QUIET_US && !mid_request &&
         unsent(connection) == 0)) {
        destroy(connection);
    } else if (mid_request && waited_us > request_us) {
        struct error error;
        error_set(&error, ERROR_REQUEST_TIMEOUT, "the request was not complete within %g seconds",
                  (double)request_us / 1e6);
        refuse(connection, &error);
    } else if (waited_us > context->bounds.idle_us) {
        count_one(context->counters, COUNT_IDLE_TIMEOUTS);
        destroy(connection);
    }
}

void connections_expire(struct worker *worker, int64_t now_us)
{
    struct connection *next;
    for (struct connection *each = LIST_FIRST(&worker->connections); each; each = next) {
        next = LIST_NEXT(each, link);
        if (!is_expected_back(each))
            expire(each, now_us);
    }
}
