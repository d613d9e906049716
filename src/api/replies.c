#include "api/replies.h"

#include "base/json_write.h"

static void put_duration(struct buffer *out, int64_t duration_us)
{
    if (duration_us == RL_NEVER)
        buffer_put(out, "null");
    else
        buffer_put_seconds(out, duration_us);
}

static void put_state(struct buffer *out, const struct rl_step *step, bool with_retry)
{
    struct rl_verdict verdict = rl_step_verdict(step);
    buffer_put(out, "\"capacity\":");
    buffer_put_integer(out, step->bucket.limit.capacity);
    buffer_put(out, ",\"remaining\":");
    buffer_put_integer(out, verdict.remaining);
    if (with_retry) {
        buffer_put(out, ",\"retry_after\":");
        put_duration(out, verdict.retry_after_us);
    }
    buffer_put(out, ",\"reset_after\":");
    put_duration(out, verdict.reset_after_us);
    if (step->bucket.tokens < 0) {
        buffer_put(out, ",\"debt\":");
        buffer_put_integer(out, -step->bucket.tokens);
    }
}

void put_meter(struct buffer *out, const struct rl_step *step)
{
    const struct rl_bucket *bucket = &step->bucket;
    put_state(out, step, false);
    buffer_put(out, ",\"count\":");
    buffer_put_integer(out, bucket->limit.capacity - (bucket->tokens > 0 ? bucket->tokens : 0));
}

void put_rate(struct buffer *out, const struct rl_limit *limit)
{
    buffer_put(out, ",\"refill\":");
    buffer_put_decimal(out, limit->refill, limit->refill_millionths);
    buffer_put(out, ",\"period\":");
    buffer_put_seconds(out, limit->period_us);
}

int64_t check_retry_after_us(const struct call *call)
{
    int64_t longest_us = 0;
    for (size_t i = 0; i < call->request.count; i++) {
        const struct rl_step *step = &call->request.steps[i];
        if (!step->allowed && step->wait_us > longest_us)
            longest_us = step->wait_us;
    }
    return longest_us;
}

static void put_verdict(struct buffer *out, const struct rl_step *step, bool shows_wait)
{
    if (step->allowed)
        buffer_put(out, "{\"allowed\":true,");
    else
        buffer_put(out, "{\"allowed\":false,");
    put_state(out, step, true);
    if (shows_wait && step->allowed) {
        buffer_put(out, ",\"wait\":");
        buffer_put_seconds(out, step->wait_us);
    }
    if (step->would_deny)
        buffer_put(out, ",\"would_deny\":true");
    buffer_put(out, "}");
}

void encode_check(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    const struct rl_step *steps = call->request.steps;
    if (!call->is_all) {
        put_verdict(out, steps, call->shows_wait);
        return;
    }

    bool would_deny = false;
    buffer_put(out, "{\"allowed\":");
    json_put_bool(out, call_allowed(call));
    buffer_put(out, ",\"retry_after\":");
    put_duration(out, check_retry_after_us(call));
    buffer_put(out, ",\"results\":[");
    for (size_t i = 0; i < call->request.count; i++) {
        if (i > 0)
            buffer_put(out, ",");
        put_verdict(out, &steps[i], false);
        would_deny |= steps[i].would_deny;
    }
    buffer_put(out, "]");
    if (would_deny && call_allowed(call))
        buffer_put(out, ",\"would_deny\":true");
    buffer_put(out, "}");
}

void encode_added(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    buffer_put(out, "{\"added\":");
    buffer_put_integer(out, call->request.steps->added);
    buffer_put(out, ",");
    put_meter(out, call->request.steps);
    buffer_put(out, "}");
}

void encode_peek(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    const struct rl_step *step = call->request.steps;
    buffer_put(out, "{");
    put_meter(out, step);
    put_rate(out, &step->bucket.limit);
    buffer_put(out, ",\"known\":");
    json_put_bool(out, step->known);
    buffer_put(out, "}");
}

void encode_state(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    buffer_put(out, "{");
    put_state(out, call->request.steps, false);
    buffer_put(out, "}");
}

void encode_resized(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    buffer_put(out, "{");
    put_meter(out, call->request.steps);
    buffer_put(out, "}");
}

void encode_removed(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    buffer_put(out, "{\"removed\":");
    buffer_put_integer(out, call->request.steps->known);
    buffer_put(out, "}");
}
