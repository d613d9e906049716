#include "api/replies.h"

#include "policy/limits.h"
#include "json/write.h"

#define STATE_ROOM 512

static inline char *write_duration(char *to, int64_t duration_us)
{
    if (duration_us == RL_NEVER)
        return write_literal(to, "null");
    return write_seconds(to, (uint64_t)duration_us);
}

__attribute__((flatten)) static void put_state(struct buffer *out, const struct outcome *outcome,
                                               bool with_retry)
{
    const struct state *state = &outcome->state;
    char *to = buffer_begin(out, STATE_ROOM);
    if (!to)
        return;
    to = write_integer(write_literal(to, "\"capacity\":"), (uint64_t)outcome->limit.capacity);
    to = write_integer(write_literal(to, ",\"remaining\":"), (uint64_t)state->remaining);
    if (with_retry)
        to = write_duration(write_literal(to, ",\"retry_after\":"),
                            outcome->allowed ? 0 : outcome->wait_us);
    to = write_duration(write_literal(to, ",\"reset_after\":"), state->reset_after_us);
    if (state->debt > 0)
        to = write_integer(write_literal(to, ",\"debt\":"), (uint64_t)state->debt);
    buffer_end(out, to);
}

static void put_duration(struct buffer *out, int64_t duration_us)
{
    char *to = buffer_begin(out, NUMBER_ROOM);
    if (to)
        buffer_end(out, write_duration(to, duration_us));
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
