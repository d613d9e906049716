#include "protocol/http_reply.h"

#include "api/replies.h"

#include <sys/param.h>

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

static int status_of(const struct call *call)
{
    if (call->error)
        return error_kinds[call->error->code].http_status;
    if (!call->is_decision || call_allowed(call))
        return 200;
    return call->frame.deny_status ? call->frame.deny_status : 429;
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

/* As in "default";r=1;t=4. A policy's name needs no escaping. */
static void put_limit_item(struct buffer *out, const struct rl_step *step, const char keys[2],
                           int64_t amount, int64_t duration_us)
{
    buffer_put(out, "\"");
    buffer_append(out, step->key.space->name, step->key.space->length);
    buffer_append(out, (char[]){'"', ';', keys[0], '='}, 4);
    buffer_put_integer(out, MIN(amount, MAX_HEADER_NUMBER));
    if (duration_us != RL_NEVER) {
        buffer_append(out, (char[]){';', keys[1], '='}, 3);
        buffer_put_integer(out, seconds_rounded_up(duration_us));
    }
}

static void put_limit_headers(struct buffer *out, const struct call *call)
{
    const struct rl_step *steps = call->request.steps;
    buffer_put(out, "RateLimit: ");
    for (size_t i = 0; i < call->request.count; i++) {
        struct rl_verdict verdict = rl_step_verdict(&steps[i]);
        buffer_append(out, ", ", i ? 2 : 0);
        put_limit_item(out, &steps[i], "rt", verdict.remaining, verdict.reset_after_us);
    }
    buffer_put(out, "\r\nRateLimit-Policy: ");
    for (size_t i = 0; i < call->request.count; i++) {
        const struct rl_limit *limit = &steps[i].bucket.limit;
        buffer_append(out, ", ", i ? 2 : 0);
        put_limit_item(out, &steps[i], "qw", limit->capacity, rl_limit_window_us(limit));
    }
    buffer_put(out, "\r\n");

    int64_t retry_after_us = check_retry_after_us(call);
    if (retry_after_us > 0 && retry_after_us != RL_NEVER) {
        buffer_put(out, "Retry-After: ");
        buffer_put_integer(out, seconds_rounded_up(retry_after_us));
        buffer_put(out, "\r\n");
    }
}

static void put_headers(struct buffer *out, const struct call *call, int status)
{
    put_status_line(out, status);
    if (call->is_decision)
        put_limit_headers(out, call);
    if (call->frame.extra_headers)
        buffer_put(out, call->frame.extra_headers);
    if (call->error && call->error->code == ERROR_UNAUTHORIZED)
        buffer_put(out, "WWW-Authenticate: Bearer\r\n");
    if (!(call->frame.options & HTTP_KEEP_OPEN))
        buffer_put(out, "Connection: close\r\n");
    else if (call->frame.options & HTTP_SAY_KEEP_ALIVE)
        buffer_put(out, "Connection: keep-alive\r\n");
}

/* The length is known only once the body is written, so the body makes way for it. */
static void put_body(struct batch *batch, const struct call *call, struct buffer *out)
{
    size_t start = out->length;
    call_encode(batch, call, out);
    if (!out->failed && out->bytes[out->length - 1] != '\n')
        buffer_put(out, "\n");
    size_t length = out->length - start;

    char bytes[32];
    struct buffer end_of_head = BUFFER_OVER(bytes);
    buffer_put_integer(&end_of_head, (int64_t)length);
    buffer_put(&end_of_head, "\r\n\r\n");
    if (call->frame.options & HTTP_NO_BODY)
        out->length = start;
    buffer_insert(out, start, buffer_text(&end_of_head));
}

void http_reply_write(struct batch *batch, const struct call *call, struct buffer *out)
{
    if (call->frame.options & HTTP_CONTINUE) {
        buffer_put(out, "HTTP/1.1 100 Continue\r\n\r\n");
        return;
    }
    int status = status_of(call);
    put_headers(out, call, status);
    /* No proxy reads this body, and nginx would drop the connection rather than skip it. */
    if ((call->frame.options & HTTP_GATE) && status == 200) {
        buffer_put(out, "Content-Length: 0\r\n\r\n");
        return;
    }
    if (call->frame.content_type && !call->error) {
        buffer_put(out, "Content-Type: ");
        buffer_put(out, call->frame.content_type);
        buffer_put(out, "\r\nContent-Length: ");
    } else {
        buffer_put(out, "Content-Type: application/json\r\nContent-Length: ");
    }
    put_body(batch, call, out);
}
