#include "protocol/http/reply.h"

#include "api/replies.h"

#include <sys/param.h>
#include <time.h>

#define MAX_HEADER_NUMBER INT64_C(999999999999999)

static const char *reason_of(int status)
{
    static const struct {
        int status;
        const char *reason;
    } reasons[] = {
        {429, "Too Many Requests"},   {400, "Bad Request"},
        {401, "Unauthorized"},        {403, "Forbidden"},
        {404, "Not Found"},           {405, "Method Not Allowed"},
        {408, "Request Timeout"},     {409, "Conflict"},
        {413, "Content Too Large"},   {431, "Request Header Fields Too Large"},
        {503, "Service Unavailable"}, {507, "Insufficient Storage"},
    };
    for (size_t i = 0; i < LENGTH_OF(reasons); i++) {
        if (reasons[i].status == status)
            return reasons[i].reason;
    }
    return "Denied";
}

static int status_of(const struct call *call, const struct http_frame *frame)
{
    if (call->error)
        return error_kinds[call->error->code].http_status;
    if (!call_is_check(call) || transaction_allowed(call_transaction(call)))
        return 200;
    return frame->deny_status ? frame->deny_status : 429;
}

static void put_status_line(struct buffer *out, int status)
{
    if (status == 200) {
        buffer_put(out, "HTTP/1.1 200 OK\r\n");
        return;
    }
    buffer_put(out, "HTTP/1.1 ");
    buffer_put_integer(out, status);
    buffer_put(out, " ");
    buffer_put(out, reason_of(status));
    buffer_put(out, "\r\n");
}

static void put_date(struct buffer *out, const struct moment *moment)
{
    static _Thread_local time_t formatted_s;
    static _Thread_local char line[sizeof("Date: Thu, 01 Jan 1970 00:00:00 GMT\r\n")];
    time_t now_s = (moment->now_us + moment->skew_us) / RL_SECOND;
    if (now_s != formatted_s) {
        struct tm parts;
        strftime(line, sizeof(line), "Date: %a, %d %b %Y %T GMT\r\n", gmtime_r(&now_s, &parts));
        formatted_s = now_s;
    }
    buffer_append(out, line, sizeof(line) - 1);
}

/* Starts the header at its first item. A policy's name needs no escaping. */
static inline void put_item(struct buffer *out, const char *header, bool *started,
                            const struct step *step)
{
    if (*started)
        buffer_put(out, ", ");
    else
        buffer_put(out, header);
    *started = true;
    buffer_put(out, "\"");
    buffer_append(out, step->key.policy->text, step->key.policy->length);
    buffer_put(out, "\"");
}

/* As in ;r=1;t=4. */
static inline void put_parameters(struct buffer *out, const char *amount_key, int64_t amount,
                                  const char *duration_key, int64_t duration_us)
{
    char *to = buffer_begin(out, 2 * (size_t)NUMBER_ROOM);
    if (!to)
        return;
    to = write_integer(write_literal(to, amount_key), (uint64_t)MIN(amount, MAX_HEADER_NUMBER));
    if (duration_us != RL_NEVER)
        to = write_integer(write_literal(to, duration_key),
                           (uint64_t)seconds_rounded_up(duration_us));
    buffer_end(out, to);
}

static void end_header(struct buffer *out, bool *started)
{
    if (*started)
        buffer_put(out, "\r\n");
    *started = false;
}

/* A shadow policy stays out of the first two, which clients obey. */
__attribute__((flatten)) static void put_limit_headers(struct buffer *out,
                                                       const struct transaction *transaction)
{
    const struct step *end = transaction->steps + transaction->count;
    bool started = false;
    for (const struct step *step = transaction->steps; step < end; step++) {
        const struct outcome *outcome = &step->outcome;
        if (step->shadow)
            continue;
        put_item(out, "RateLimit: ", &started, step);
        put_parameters(out, ";r=", outcome->state.remaining,
                       ";t=", outcome->allowed ? outcome->grows_after_us : outcome->wait_us);
    }
    end_header(out, &started);

    for (const struct step *step = transaction->steps; step < end; step++) {
        const struct limit *limit = &step->outcome.limit;
        if (step->shadow)
            continue;
        put_item(out, "RateLimit-Policy: ", &started, step);
        /* The draft has no window of 0. */
        int64_t span_us =
            limit->kind->is_lease ? RL_NEVER : limit->kind->span_us(limit, &step->outcome.state);
        put_parameters(out, ";q=", limit->capacity,
                       ";w=", span_us > 0 && span_us <= THOUSAND_YEARS_US ? span_us : RL_NEVER);
        if (limit->kind->is_lease)
            buffer_put(out, ";qu=\"concurrent-requests\"");
    }
    end_header(out, &started);

    for (const struct step *step = transaction->steps; step < end; step++) {
        if (step->outcome.would_deny)
            put_item(out, "RateLimit-Would-Deny: ", &started, step);
    }
    end_header(out, &started);

    int64_t retry_after_us = transaction_retry_after_us(transaction);
    if (retry_after_us > 0 && retry_after_us != RL_NEVER) {
        buffer_put(out, "Retry-After: ");
        buffer_put_integer(out, seconds_rounded_up(retry_after_us));
        buffer_put(out, "\r\n");
    }
}

/* The length is known only once the body is written, so the body makes way for it. */
static void put_body(struct batch *batch, const struct call *call, const struct http_frame *frame,
                     struct buffer *out)
{
    if (frame->content_type && !call->error) {
        buffer_put(out, "Content-Type: ");
        buffer_put(out, frame->content_type);
        buffer_put(out, "\r\nContent-Length: ");
    } else {
        buffer_put(out, "Content-Type: application/json\r\nContent-Length: ");
    }
    size_t start = out->length;
    call_encode(batch, call, out);
    if (!out->failed && out->bytes[out->length - 1] != '\n')
        buffer_put(out, "\n");

    char length[NUMBER_ROOM];
    char *end = write_literal(write_integer(length, out->length - start), "\r\n\r\n");
    if (frame->has_no_body)
        out->length = start;
    buffer_insert(out, start, text_between(length, end));
}

void http_reply_write(struct batch *batch, const struct call *call, struct buffer *out)
{
    static const struct http_frame last_reply;
    const struct http_frame *frame = call->frame ? call->frame : &last_reply;
    if (frame->is_continue) {
        buffer_put(out, "HTTP/1.1 100 Continue\r\n\r\n");
        return;
    }

    int status = status_of(call, frame);
    put_status_line(out, status);
    put_date(out, &batch->moment);
    if (call_is_check(call))
        put_limit_headers(out, call_transaction(call));
    if (frame->extra_headers)
        buffer_put(out, frame->extra_headers);
    if (call->error && call->error->code == ERROR_UNAUTHORIZED)
        buffer_put(out, "WWW-Authenticate: Bearer\r\n");
    if (!frame->keeps_open)
        buffer_put(out, "Connection: close\r\n");
    else if (frame->says_keep_alive)
        buffer_put(out, "Connection: keep-alive\r\n");

    /* No proxy reads this body, and nginx would drop the connection rather than skip it. */
    if (frame->deny_status && status == 200)
        buffer_put(out, "Content-Length: 0\r\n\r\n");
    else
        put_body(batch, call, frame, out);
}
