#include "api/replies.h"

#include "policy/limits.h"
#include "json/write.h"

static void put_duration(struct buffer *out, int64_t duration_us)
{
    if (duration_us == RL_NEVER)
        buffer_put(out, "null");
    else
        buffer_put_seconds(out, duration_us);
}

static void put_state(struct buffer *out, const struct outcome *outcome, bool with_retry)
{
    const struct state *state = &outcome->state;
    buffer_put(out, "\"capacity\":");
    buffer_put_integer(out, outcome->limit.capacity);
    buffer_put(out, ",\"remaining\":");
    buffer_put_integer(out, state->remaining);
    if (with_retry) {
        buffer_put(out, ",\"retry_after\":");
        put_duration(out, outcome->allowed ? 0 : outcome->wait_us);
    }
    buffer_put(out, ",\"reset_after\":");
    put_duration(out, state->reset_after_us);
    if (state->debt > 0) {
        buffer_put(out, ",\"debt\":");
        buffer_put_integer(out, state->debt);
    }
}

static void put_meter(struct buffer *out, const struct outcome *outcome)
{
    put_state(out, outcome, false);
    buffer_put(out, ",\"count\":");
    buffer_put_integer(out, outcome->limit.capacity - outcome->state.remaining);
}

void put_peek(struct buffer *out, const struct outcome *outcome, const char *source)
{
    put_meter(out, outcome);
    limit_put_members(out, &outcome->limit);
    if (source)
        buffer_printf(out, ",\"source\":\"%s\"", source);
    buffer_put(out, ",\"known\":");
    json_put_bool(out, outcome->was_known);
}

static void put_verdict(struct buffer *out, const struct outcome *outcome, bool shows_wait)
{
    if (outcome->allowed)
        buffer_put(out, "{\"allowed\":true,");
    else
        buffer_put(out, "{\"allowed\":false,");
    put_state(out, outcome, true);
    if (shows_wait && outcome->allowed) {
        buffer_put(out, ",\"wait\":");
        buffer_put_seconds(out, outcome->wait_us);
    }
    if (outcome->would_deny)
        buffer_put(out, ",\"would_deny\":true");
    buffer_put(out, "}");
}

void encode_check(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    const struct transaction *transaction = call_transaction(call);
    if (!call->is_all) {
        put_verdict(out, call_outcome(call), call->shows_wait);
        return;
    }

    bool allowed = transaction_allowed(transaction);
    bool would_deny = false;
    buffer_put(out, "{\"allowed\":");
    json_put_bool(out, allowed);
    buffer_put(out, ",\"retry_after\":");
    put_duration(out, transaction_retry_after_us(transaction));
    buffer_put(out, ",\"results\":[");
    for (size_t i = 0; i < transaction->count; i++) {
        if (i > 0)
            buffer_put(out, ",");
        put_verdict(out, &transaction->steps[i].outcome, false);
        would_deny |= transaction->steps[i].outcome.would_deny;
    }
    buffer_put(out, "]");
    if (would_deny && allowed)
        buffer_put(out, ",\"would_deny\":true");
    buffer_put(out, "}");
}

void encode_added(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    buffer_put(out, "{\"added\":");
    buffer_put_integer(out, call_outcome(call)->added);
    buffer_put(out, ",");
    put_meter(out, call_outcome(call));
    buffer_put(out, "}");
}

void encode_peek(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    buffer_put(out, "{");
    put_peek(out, call_outcome(call), NULL);
    buffer_put(out, "}");
}

void encode_state(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    buffer_put(out, "{");
    put_state(out, call_outcome(call), false);
    buffer_put(out, "}");
}

void encode_resized(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    buffer_put(out, "{");
    put_meter(out, call_outcome(call));
    buffer_put(out, "}");
}

void encode_removed(struct batch *batch, const struct call *call, struct buffer *out)
{
    (void)batch;
    buffer_put(out, "{\"removed\":");
    buffer_put_integer(out, call_outcome(call)->was_known);
    buffer_put(out, "}");
}
