#include "store/redis/link.h"

#include "base/log.h"
#include "base/resp_write.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/param.h>

#define LONGEST_WAIT_US RL_SECOND /* in silence, however long the timeout is */
#define REFUSAL_LOG_INTERVAL_US (60 * RL_SECOND)
#define PATIENCE_US 2000000 /* with silence, before trying a new connection */
#define READ_BYTES 16384

/* Commands. */

void link_begin(struct link *link, struct link_call *call, size_t word_count)
{
    call->sent_us = context_now_us(link->context);
    call->is_waiting = true;
    STAILQ_INSERT_TAIL(&link->calls, call, queue);
    resp_put_number(&link->output, "*", (int64_t)word_count);
    /* All that is begun before the loop gets there leaves in one write. */
    event_active(&link->write_event, EV_WRITE, 0);
}

void link_put(struct link *link, struct text word)
{
    resp_put_bulk(&link->output, word);
}

void link_send(struct link *link, struct link_call *call, const char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    link_begin(link, call, count);
    for (size_t i = 0; i < count; i++)
        link_put(link, text_of(words[i]));
}

static void answer_first_call(struct link *link, const redisReply *reply)
{
    struct link_call *call = STAILQ_FIRST(&link->calls);
    STAILQ_REMOVE_HEAD(&link->calls, queue);
    call->is_waiting = false;
    call->answered(call, reply);
}

const char *link_note_refusal(const struct link *link, struct text error)
{
    struct redis_context *context = link->context;
    context->refused_us = context_now_us(context);
    if (context->refused_us - context->refusal_logged_us > REFUSAL_LOG_INTERVAL_US) {
        context->refusal_logged_us = context->refused_us;
        log_line(LOG_ERR, "Redis at %s:%u answered: %.*s", link->address.host, link->address.port,
                 (int)error.length, error.bytes);
    }
    return FAULT_REFUSED;
}

/* Connecting, and giving up. */

static const char *role_of(const struct link *link)
{
    return link->is_sentinel ? "Sentinel" : "Redis";
}

void link_come_up(struct link *link)
{
    link->state = LINK_UP;
    link->has_failed = false;
    event_active(link->context->link_changed, 0, 0);
    log_line(LOG_INFO, "connected to %s at %s:%u", role_of(link), link->address.host,
             link->address.port);
}

static void disconnect(struct link *link)
{
    if (link->stream.descriptor >= 0) {
        event_del(&link->read_event);
        event_del(&link->write_event);
    }
    link->state = LINK_DOWN;
    link->complaint = NULL;
    stream_close(&link->stream);
    buffer_finish(&link->output);
    if (link->reader)
        redisReaderFree(link->reader);
    link->reader = NULL;
    while (!STAILQ_EMPTY(&link->calls))
        answer_first_call(link, NULL);
}

static void forget_candidates(struct link *link)
{
    if (link->candidates)
        freeaddrinfo(link->candidates);
    link->candidate = link->candidates = NULL;
}

/* Logs once for each outage. */
static void give_up(struct link *link, const char *cause)
{
    count_one(link->context->options.counters, COUNT_STORE_DISCONNECTS);
    if (!link->has_failed)
        log_line(LOG_ERR, "%s %s at %s:%u: %s", link->state == LINK_UP ? "lost" : "cannot use",
                 role_of(link), link->address.host, link->address.port, cause);
    link->has_failed = true;
    event_active(link->context->link_changed, 0, 0);
    disconnect(link);
}

static void on_readable(evutil_socket_t descriptor, short events, void *argument);
static void on_writable(evutil_socket_t descriptor, short events, void *argument);

static bool start_connecting(struct link *link, const struct addrinfo *to)
{
    struct redis_context *context = link->context;
    int descriptor = socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return false;
    link->stream.descriptor = descriptor;
    link->state = LINK_CONNECTING;
    link->attempt_us = context_now_us(context);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    event_assign(&link->read_event, context->loop.base, descriptor, EV_READ | EV_PERSIST,
                 on_readable, link);
    event_assign(&link->write_event, context->loop.base, descriptor, EV_WRITE, on_writable, link);
    const char *name = context->redis.server_name ? context->redis.server_name : link->address.host;
    if (context->redis.tls)
        link->stream.tls = tls_session_create(context->redis.tls, descriptor, name);
    link->reader = redisReaderCreate();
    return link->reader && (link->stream.tls || !context->redis.tls) &&
           (connect(descriptor, to->ai_addr, to->ai_addrlen) == 0 || errno == EINPROGRESS) &&
           event_add(&link->write_event, NULL) == 0;
}

/* A name may have several addresses. `cause` is why the one before did not work. */
static void try_next_candidate(struct link *link, const char *cause)
{
    while (link->candidate) {
        const struct addrinfo *to = link->candidate;
        link->candidate = to->ai_next;
        disconnect(link);
        if (start_connecting(link, to))
            return;
        cause = strerror(errno);
    }
    give_up(link, cause);
}

static void on_resolved(struct task *task)
{
    struct link *link = CONTAINER_OF(task, struct link, resolving);
    link->candidate = link->candidates;
    try_next_candidate(link, gai_strerror(link->resolver_status));
}

/* On a resolver's thread. */
static void resolve(struct task *task)
{
    struct link *link = CONTAINER_OF(task, struct link, resolving);
    char port[8];
    snprintf(port, sizeof(port), "%u", link->address.port);
    link->resolver_status =
        getaddrinfo(link->address.host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                    &link->candidates);
    task->run = on_resolved;
    loop_post(&link->context->loop, task);
}

/* Afresh each time, since a name may follow a primary from host to host. */
static void start_resolving(struct link *link)
{
    forget_candidates(link);
    link->resolving.run = resolve;
    if (pool_submit(link->context->resolvers, &link->resolving))
        link->state = LINK_RESOLVING;
}

/* A connection that worked until it was closed is likely to work again at once. */
static void on_broken(struct link *link, const char *cause)
{
    bool was_up = link->state == LINK_UP;
    give_up(link, cause);
    if (was_up) {
        link->has_failed = false;
        start_resolving(link);
    }
}

/* Events. */

static const char *stream_failure(const struct link *link, ssize_t outcome)
{
    if (outcome == IO_ENDED)
        return "the connection was closed";
    return link->stream.tls ? tls_failure(link->stream.tls) : strerror(errno);
}

static void on_writable(evutil_socket_t descriptor, short events, void *argument)
{
    (void)events;
    struct link *link = argument;
    if (link->state == LINK_CONNECTING) {
        int failure = 0;
        getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
        if (failure || event_add(&link->read_event, NULL) != 0) {
            try_next_candidate(link, strerror(failure ? failure : errno));
        } else {
            link->state = LINK_GREETING;
            link->greet(link);
        }
        return;
    }
    if (link->output.failed) {
        on_broken(link, FAULT_NO_MEMORY);
        return;
    }

    ssize_t count = 0;
    while (link->output.length > 0 &&
           (count = stream_write(&link->stream, link->output.bytes, link->output.length)) > 0)
        buffer_drop_front(&link->output, (size_t)count);
    if (count == IO_WANTS_WRITE)
        event_add(&link->write_event, NULL);
    else if (count == IO_FAILED || count == IO_ENDED)
        on_broken(link, stream_failure(link, count));
}

/* Returns why the connection cannot go on, or NULL. */
static const char *deliver_replies(struct link *link)
{
    int64_t now_us = context_now_us(link->context);
    void *reply = NULL;
    while (!link->complaint && redisReaderGetReply(link->reader, &reply) == REDIS_OK && reply) {
        struct link_call *call = STAILQ_FIRST(&link->calls);
        if (call) {
            link->round_trip_us = now_us - call->sent_us;
            link->heard_us = now_us;
            answer_first_call(link, reply);
        } else {
            link->complaint = "it sent a reply to no command";
        }
        freeReplyObject(reply);
    }
    return link->reader->err ? link->reader->errstr : link->complaint;
}

static void on_readable(evutil_socket_t descriptor, short events, void *argument)
{
    (void)descriptor, (void)events;
    struct link *link = argument;
    char bytes[READ_BYTES];
    ssize_t count = stream_read(&link->stream, bytes, sizeof(bytes));
    const char *failure = NULL;
    if (count > 0) {
        redisReaderFeed(link->reader, bytes, (size_t)count);
        failure = deliver_replies(link);
    } else if (count == IO_FAILED || count == IO_ENDED) {
        failure = stream_failure(link, count);
    }

    if (failure)
        on_broken(link, failure);
    else if (count > 0 && stream_has_unread(&link->stream))
        event_active(&link->read_event, EV_READ, 0);
    else if (link->output.length > 0) /* it may have waited for the TLS handshake */
        event_active(&link->write_event, EV_WRITE, 0);
}

/* Time. */

static bool is_overdue(const struct link *link, const struct link_call *call, int64_t now_us)
{
    const struct link_call *oldest = STAILQ_FIRST(&link->calls);
    return now_us - call->sent_us > link->context->redis.timeout_us ||
           now_us - MAX(oldest->sent_us, link->heard_us) > LONGEST_WAIT_US;
}

void link_tick(struct link *link, int64_t now_us)
{
    struct link_call *oldest = STAILQ_FIRST(&link->calls);
    for (struct link_call *call = oldest; call && is_overdue(link, call, now_us);
         call = STAILQ_NEXT(call, queue)) {
        if (call->overdue)
            call->overdue(call);
    }
    int64_t patience_us = MAX(PATIENCE_US, link->context->redis.timeout_us);
    if (link->state == LINK_DOWN)
        start_resolving(link);
    else if (link->state == LINK_CONNECTING && now_us - link->attempt_us > patience_us)
        try_next_candidate(link, strerror(ETIMEDOUT));
    else if (oldest && now_us - oldest->sent_us > patience_us)
        give_up(link, "it does not answer");
}

const char *link_trouble(const struct link *link, int64_t now_us)
{
    if (link->state != LINK_UP)
        return FAULT_UNREACHABLE;
    if (link->checkup.is_loading)
        return FAULT_LOADING;
    const struct link_call *oldest = STAILQ_FIRST(&link->calls);
    return oldest && is_overdue(link, oldest, now_us) ? FAULT_SILENT : NULL;
}

bool link_is_coming_up(const struct link *link, int64_t now_us)
{
    return link->state != LINK_UP && !link->has_failed && now_us - link->heard_us < LONGEST_WAIT_US;
}

struct link *link_create(struct redis_context *context, const struct redis_address *address,
                         void (*greet)(struct link *link))
{
    struct link *link = malloc(sizeof(*link));
    if (!link)
        return NULL;
    *link = (struct link){
        .context = context,
        .address = *address,
        .stream.descriptor = -1,
        .calls = STAILQ_HEAD_INITIALIZER(link->calls),
        .greet = greet,
        .heard_us = context_now_us(context),
    };
    start_resolving(link);
    return link;
}

void link_destroy(struct link *link)
{
    disconnect(link);
    forget_candidates(link);
    free(link);
}
