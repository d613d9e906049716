#include "core/rule.h"

#include "core/kinds/bucket.h"

#include <assert.h>
#include <sys/param.h>

/* Calls a function of the record's kind, and the bucket's by name, so that it can be inlined. */
#define BY_KIND(record, function, ...)                                                             \
    ((record)->limit->kind == &bucket_kind ? bucket_##function(__VA_ARGS__)                        \
                                           : (record)->limit->kind->function(__VA_ARGS__))

/* A record's duration as the caller counts it, from a time that may lie before the record's. */
static int64_t with_lag(int64_t duration_us, int64_t lag_us)
{
    if (duration_us == 0)
        return 0;
    return duration_us > THOUSAND_YEARS_US - lag_us ? RL_NEVER : duration_us + lag_us;
}

/* Brings the record to the request's time, under the limit that it had. */
static enum failure catch_up(struct record *record, struct step *step, const struct moment *moment)
{
    bool stamped = moment->stamp_us != UNSTAMPED;
    int64_t at_us = stamped ? moment->stamp_us : moment->now_us;
    if (!record->limit)
        record_start(record, step->limit, at_us);
    else if (stamped != ((record->flags & RECORD_STAMPED) != 0))
        record->updated_us += stamped ? moment->skew_us : -moment->skew_us;

    step->outcome.lag_us = MAX(record->updated_us - at_us, 0);
    if (stamped && step->outcome.lag_us > moment->tolerance_us)
        return FAILURE_OUT_OF_ORDER;
    int64_t elapsed_us = MAX(at_us - record->updated_us, 0);
    BY_KIND(record, advance, record, elapsed_us);
    record->updated_us += elapsed_us;

    record->flags &= ~(unsigned)(RECORD_STAMPED | RECORD_ARRIVED);
    if (stamped) {
        record->flags |= RECORD_STAMPED | (moment->now_us ? RECORD_ARRIVED : 0);
        record->arrived_s = moment->now_us / RL_SECOND + 1;
        /* A caller's clock is known only from its requests, so even a denial leaves its time. */
        record->fate = RECORD_WRITTEN;
    }
    return FAILURE_NONE;
}

static void move_to_limit(struct record *record, const struct limit *limit)
{
    if (limit_equal(record->limit, limit))
        return;
    record->limit->kind->change_limit(record, limit);
    record->limit = limit;
    if (record->is_known)
        record->fate = RECORD_WRITTEN;
}

__attribute__((noinline)) static enum failure resize(struct record *record, const struct step *step,
                                                     const struct limit_patch *patch)
{
    struct limit limit = record->flags & RECORD_RESIZED ? *record->limit : *step->limit;
    if (limit_apply_patch(&limit, patch))
        return FAILURE_BAD_LIMIT;
    move_to_limit(record, &limit);
    record->own_limit = limit;
    record->limit = &record->own_limit;
    record->flags |= RECORD_RESIZED;
    record->fate = RECORD_WRITTEN;
    return FAILURE_NONE;
}

static void take(struct record *record, int64_t tokens)
{
    if (tokens == 0)
        return;
    BY_KIND(record, take, record, tokens);
    record->fate = RECORD_WRITTEN;
}

/* `demand` is the step's tokens and those of the steps before it on the same bucket. */
static void judge(const struct record *record, struct step *step, int64_t demand,
                  int64_t max_wait_us)
{
    const struct kind *kind = record->limit->kind;
    struct outcome *outcome = &step->outcome;
    int64_t wait_us = record->limit->capacity == 0
                          ? RL_NEVER
                          : with_lag(BY_KIND(record, wait_us, record, demand), outcome->lag_us);
    int64_t retry_after_us = wait_us;
    if (max_wait_us > 0 && wait_us != RL_NEVER) {
        /* Tokens taken ahead of time are debt, which has a bound. */
        int64_t bounded_us = kind->wait_us(record, demand - RL_MAX_TOKENS);
        retry_after_us = MAX(wait_us - max_wait_us, with_lag(bounded_us, outcome->lag_us));
    }

    outcome->would_deny = retry_after_us > 0 && step->shadow;
    outcome->allowed = retry_after_us == 0 || step->shadow;
    if (!outcome->would_deny)
        outcome->wait_us = outcome->allowed ? wait_us : retry_after_us;
}

static void check(struct transaction *transaction, struct record *const *records, size_t count)
{
    struct step *steps = transaction->steps;
    bool allowed = true;
    for (size_t i = 0; i < count; i++) {
        int64_t demand = steps[i].tokens;
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (records[earlier] == records[i] && !steps[earlier].outcome.would_deny)
                demand += steps[earlier].tokens;
        }
        judge(records[i], &steps[i], demand, transaction->max_wait_us);
        allowed &= steps[i].outcome.allowed;
    }
    for (size_t i = 0; i < count && allowed; i++) {
        if (!steps[i].outcome.would_deny)
            take(records[i], steps[i].tokens);
    }
}

/* Every action but a check, which alone depends on the other steps. */
static enum failure act(const struct transaction *transaction, struct record *record,
                        struct step *step)
{
    const struct kind *kind = record->limit->kind;
    switch (transaction->action) {
    case ACTION_ADD:
        step->outcome.added = MIN(step->tokens, kind->describe(record).remaining);
        take(record, step->outcome.added);
        break;
    case ACTION_CHARGE:
        take(record, step->tokens);
        break;
    case ACTION_REFUND:
        kind->give_back(record, step->tokens);
        if (record->is_known)
            record->fate = RECORD_WRITTEN;
        break;
    case ACTION_RESIZE:
        return resize(record, step, transaction->resize);
    default:
        assert(transaction->action == ACTION_PEEK);
        record->fate = RECORD_KEPT_AS_IS;
    }
    return FAILURE_NONE;
}

static void report(const struct record *record, struct outcome *outcome)
{
    outcome->is_resized = record->flags & RECORD_RESIZED;
    outcome->limit = *record->limit;
    outcome->state = BY_KIND(record, describe, record);
    outcome->state.reset_after_us = with_lag(outcome->state.reset_after_us, outcome->lag_us);
    outcome->state.grows_after_us = with_lag(outcome->state.grows_after_us, outcome->lag_us);
}

enum failure rule_apply(struct transaction *transaction, struct record *const *records,
                        size_t count)
{
    struct step *steps = transaction->steps;
    enum action action = transaction->action;
    assert(count == transaction->count && count <= MAX_STEPS);
    for (size_t i = 0; i < count; i++) {
        struct outcome *outcome = &steps[i].outcome;
        outcome->allowed = true;
        outcome->would_deny = false;
        outcome->was_known = records[i]->is_known;
        outcome->wait_us = outcome->lag_us = 0;
        if (action == ACTION_REMOVE) {
            records[i]->fate = records[i]->is_known ? RECORD_ERASED : RECORD_KEPT_AS_IS;
            continue;
        }
        enum failure failure = catch_up(records[i], &steps[i], &transaction->moment);
        if (failure)
            return failure;
        if (action != ACTION_RESIZE && !(records[i]->flags & RECORD_RESIZED))
            move_to_limit(records[i], steps[i].limit);
    }
    if (action == ACTION_REMOVE)
        return FAILURE_NONE;

    if (action == ACTION_CHECK)
        check(transaction, records, count);
    for (size_t i = 0; i < count && action != ACTION_CHECK; i++) {
        enum failure failure = act(transaction, records[i], &steps[i]);
        if (failure)
            return failure;
    }
    for (size_t i = 0; i < count && !transaction->wants_verdict_only; i++)
        report(records[i], &steps[i].outcome);
    return FAILURE_NONE;
}

int64_t transaction_retry_after_us(const struct transaction *transaction)
{
    int64_t longest_us = 0;
    for (size_t i = 0; i < transaction->count; i++) {
        const struct outcome *outcome = &transaction->steps[i].outcome;
        if (!outcome->allowed)
            longest_us = MAX(longest_us, outcome->wait_us);
    }
    return longest_us;
}
