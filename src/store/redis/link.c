#include "store/redis/link.h"

#include "base/log.h"
#include "base/resp_write.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/param.h>

#define HEARTBEAT_US 500000
#define PATIENCE_US 2000000 /* with silence, before trying a new connection */
#define READ_BYTES 16384

/* Commands. */

void link_begin(struct link *link, struct link_call *call, size_t word_count)
{
    call->sent_us = context_now_us(link->context);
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

/* Greeting. */

static struct text member_of(const redisReply *pairs, const char *name)
{
    for (size_t i = 0; i + 1 < pairs->elements; i += 2) {
        if (text_is(reply_text(pairs->element[i]), name))
            return reply_text(pairs->element[i + 1]);
    }
    return text_of("");
}

static void on_memory_info(struct link_call *call, const redisReply *reply)
{
    const struct link *link = CONTAINER_OF(call, struct link, memory_info);
    const char *info = reply_text(reply).bytes;
    if (strstr(info, "\nmaxmemory_policy:") && !strstr(info, "\nmaxmemory_policy:noeviction") &&
        !strstr(info, "\nmaxmemory:0\r"))
        log_line(LOG_WARNING,
                 "Redis at %s:%u may evict buckets, which refills them: set its maxmemory-policy "
                 "to noeviction",
                 link->address.host, link->address.port);
}

static void on_hello(struct link_call *call, const redisReply *reply)
{
    struct link *link = CONTAINER_OF(call, struct link, hello);
    if (!reply)
        return;
    link->is_cluster = text_is(member_of(reply, "mode"), "cluster");
    if (reply->type == REDIS_REPLY_ERROR) {
        snprintf(link->server_error, sizeof(link->server_error), "%s", reply->str);
        /* That error would quote the password. */
        link->complaint = strstr(reply->str, "unknown command") ? "it must be Redis 6 or later"
                                                                : link->server_error;
    } else if (!link->is_cluster && !text_is(member_of(reply, "role"), "master")) {
        link->complaint = "it is not a primary";
    } else if (link->state == LINK_GREETING) {
        link->state = LINK_UP;
        link->has_failed = false;
        event_active(link->context->link_changed, 0, 0);
        log_line(LOG_INFO, "connected to Redis at %s:%u", link->address.host, link->address.port);
        link_send(link, &link->memory_info, (const char *[]){"INFO", "memory", NULL});
    }
}

/* HELLO is answered even while Redis is loading. */
static void on_ping(struct link_call *call, const redisReply *reply)
{
    CONTAINER_OF(call, struct link, ping)->is_loading =
        text_starts_with(reply_text(reply), "LOADING");
}

static void send_hello(struct link *link, const char *const *words)
{
    link_send(link, &link->hello, words);
    link_send(link, &link->ping, (const char *[]){"PING", NULL});
}

static void greet(struct link *link)
{
    const struct redis_options *redis = &link->context->redis;
    link->state = LINK_GREETING;
    send_hello(link, (const char *[]){"HELLO", "2", redis->password ? "AUTH" : NULL,
                                      redis->username ? redis->username : "default",
                                      redis->password, NULL});
}

/* Connecting, and giving up. */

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
    for (struct link_call *call; (call = STAILQ_FIRST(&link->calls));) {
        STAILQ_REMOVE_HEAD(&link->calls, queue);
        call->answered(call, NULL);
    }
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
        log_line(LOG_ERR, "%s Redis at %s:%u: %s", link->state == LINK_UP ? "lost" : "cannot use",
                 link->address.host, link->address.port, cause);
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
    if (context->redis.tls)
        link->stream.tls = tls_session_create(context->redis.tls, descriptor, link->address.host);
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
        if (failure || event_add(&link->read_event, NULL) != 0)
            try_next_candidate(link, strerror(failure ? failure : errno));
        else
            greet(link);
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
            STAILQ_REMOVE_HEAD(&link->calls, queue);
            link->round_trip_us = now_us - call->sent_us;
            call->answered(call, reply);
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

static int64_t silence_us(const struct link *link, int64_t now_us)
{
    const struct link_call *oldest = STAILQ_FIRST(&link->calls);
    return oldest ? now_us - oldest->sent_us : 0;
}

static void report_overdue_calls(struct link *link, int64_t now_us)
{
    for (struct link_call *call = STAILQ_FIRST(&link->calls);
         call && now_us - call->sent_us > link->context->redis.timeout_us;
         call = STAILQ_NEXT(call, queue)) {
        if (call->overdue)
            call->overdue(call);
    }
}

void link_tick(struct link *link, int64_t now_us)
{
    report_overdue_calls(link, now_us);
    int64_t patience_us = MAX(PATIENCE_US, link->context->redis.timeout_us);
    bool hello_waits =
        !STAILQ_EMPTY(&link->calls) && STAILQ_FIRST(&link->calls)->sent_us <= link->ping.sent_us;
    if (link->state == LINK_DOWN)
        start_resolving(link);
    else if (link->state == LINK_CONNECTING && now_us - link->attempt_us > patience_us)
        try_next_candidate(link, strerror(ETIMEDOUT));
    else if (silence_us(link, now_us) > patience_us)
        give_up(link, "it does not answer");
    else if (link->state == LINK_UP && !hello_waits && now_us - link->hello.sent_us > HEARTBEAT_US)
        send_hello(link, (const char *[]){"HELLO", "2", NULL});
}

const char *link_trouble(const struct link *link, int64_t now_us)
{
    if (link->state != LINK_UP)
        return FAULT_UNREACHABLE;
    if (link->is_loading)
        return FAULT_LOADING;
    return silence_us(link, now_us) > link->context->redis.timeout_us ? FAULT_SILENT : NULL;
}

struct link *link_create(struct redis_context *context, const struct redis_address *address)
{
    struct link *link = malloc(sizeof(*link));
    if (!link)
        return NULL;
    *link = (struct link){
        .context = context,
        .address = *address,
        .stream.descriptor = -1,
        .calls = STAILQ_HEAD_INITIALIZER(link->calls),
        .hello.answered = on_hello,
        .ping.answered = on_ping,
        .memory_info.answered = on_memory_info,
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
