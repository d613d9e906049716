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

__attribute__((flatten, noinline)) static void
put_state(struct buffer *out, const struct outcome *outcome, bool with_retry)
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
    if (state->used != NOT_SHOWN)
        to = write_integer(write_literal(to, ",\"used\":"), (uint64_t)state->used);
    if (state->resets_at_s != NOT_SHOWN)
        to = write_integer(write_literal(to, ",\"resets_at\":"), (uint64_t)state->resets_at_s);
    if (outcome->is_blocked)
        to = write_literal(to, ",\"blocked\":true");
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

__attribute__((noinline)) void put_peek(struct buffer *out, const struct outcome *outcome,
                                        const char *source)
{
    put_meter(out, outcome);
    if (outcome->state.previous != NOT_SHOWN) {
        buffer_put(out, ",\"previous\":");
        buffer_put_integer(out, outcome->state.previous);
    }
    limit_put_members(out, &outcome->limit);
    if (source)
        buffer_printf(out, ",\"source\":\"%s\"", source);
    buffer_put(out, ",\"known\":");
    json_put_bool(out, outcome->was_known);
}

static void put_verdict(struct buffer *out, const struct outcome *outcome, bool shows_wait)
{
    if (outcome->allowed)
        buffer_put(out, "\"allowed\":true,");
    else
        buffer_put(out, "\"allowed\":false,");
    put_state(out, outcome, true);
    if (shows_wait && outcome->allowed) {
        buffer_put(out, ",\"wait\":");
        buffer_put_seconds(out, outcome->wait_us);
    }
    if (outcome->would_deny)
        buffer_put(out, ",\"would_deny\":true");
}

static void put_amount(struct buffer *out, const char *name, int64_t amount)
{
    buffer_put(out, name);
    buffer_put_integer(out, amount);
}

/* One bucket's members, without their braces. */
static void put_outcome(struct buffer *out, const struct call *call, const struct outcome *outcome)
{
    switch (call_transaction(call)->action) {
    case ACTION_CHECK:
        put_verdict(out, outcome, call->shows_wait);
        break;
    case ACTION_ADD:
        put_amount(out, "\"added\":", outcome->moved);
        buffer_put(out, ",");
        put_meter(out, outcome);
        break;
    case ACTION_PEEK:
        put_peek(out, outcome, NULL);
        break;
    case ACTION_REFUND:
        put_state(out, outcome, false);
        put_amount(out, ",\"refunded\":", outcome->moved);
        break;
    case ACTION_CHARGE:
        put_state(out, outcome, false);
        break;
    case ACTION_SETTLE:
        put_state(out, outcome, false);
        buffer_put(out, ",\"held\":");
        json_put_bool(out, outcome->was_held);
        break;
    case ACTION_RESIZE:
    case ACTION_RESTORE:
        put_meter(out, outcome);
        break;
    case ACTION_REMOVE:
        put_amount(out, "\"removed\":", outcome->was_known);
        break;
    }
    if (outcome->is_repeated && outcome->allowed)
        buffer_put(out, ",\"repeated\":true");
}

/* What is said of all the buckets together, before their results. */
static void put_summary(struct buffer *out, const struct transaction *transaction)
{
    bool were_held = true;
    int64_t known = 0;
    for (size_t i = 0; i < transaction->count; i++) {
        were_held &= transaction->steps[i].outcome.was_held;
        known += transaction->steps[i].outcome.was_known;
    }
    if (transaction->action == ACTION_CHECK) {
        buffer_put(out, "\"allowed\":");
        json_put_bool(out, transaction_allowed(transaction));
        buffer_put(out, ",\"retry_after\":");
        put_duration(out, transaction_retry_after_us(transaction));
    } else if (transaction->action == ACTION_SETTLE) {
        buffer_put(out, "\"held\":");
        json_put_bool(out, were_held);
    } else if (transaction->action == ACTION_REMOVE) {
        put_amount(out, "\"removed\":", known);
    } else {
        return;
    }
    buffer_put(out, ",");
}

__attribute__((noinline)) static void put_all(struct buffer *out, const struct call *call)
{
    const struct transaction *transaction = call_transaction(call);
    bool would_deny = false;
    bool is_repeated = true;
    put_summary(out, transaction);
    buffer_put(out, "\"results\":[");
    for (size_t i = 0; i < transaction->count; i++) {
        const struct step *step = &transaction->steps[i];
        buffer_put(out, i ? ",{" : "{");
        put_outcome(out, call, &step->outcome);
        buffer_put(out, ",\"policy\":\"");
        buffer_put(out, step->policy->tally->name);
        buffer_put(out, "\"}");
        would_deny |= step->outcome.would_deny;
        is_repeated &= step->outcome.is_repeated;
    }
    buffer_put(out, "]");
    if (would_deny && transaction_allowed(transaction))
        buffer_put(out, ",\"would_deny\":true");
    if (is_repeated && transaction_allowed(transaction))
        buffer_put(out, ",\"repeated\":true");
}

__attribute__((flatten)) void encode_outcomes(struct batch *batch, const struct call *call,
                                              struct buffer *out)
{
    (void)batch;
    buffer_put(out, "{");
    if (call->is_all)
        put_all(out, call);
    else
        put_outcome(out, call, call_outcome(call));
    if (call->is_degraded)
        buffer_put(out, ",\"degraded\":true");
    buffer_put(out, "}");
}
