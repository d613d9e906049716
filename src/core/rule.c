#include "core/rule.h"

#include "core/wide.h"

#include <sys/param.h>

#define THOUSAND_YEARS_US (RL_SECOND * 86400 * 365250)

static rl_wide parts_short_of(const struct rl_bucket *bucket, int64_t tokens)
{
    return (rl_wide)(tokens - bucket->tokens) * bucket->limit.parts_per_token - bucket->parts;
}

/* Rounded up, so a caller who waits exactly this long finds the tokens there. */
static int64_t time_until(const struct rl_bucket *bucket, int64_t tokens, int64_t lag_us)
{
    if (bucket->tokens >= tokens)
        return 0;
    int64_t rate = bucket->limit.parts_per_us;
    if (rate == 0 || tokens > bucket->limit.capacity)
        return RL_NEVER;
    rl_wide wait_us = (parts_short_of(bucket, tokens) + rate - 1) / rate + lag_us;
    return wait_us > THOUSAND_YEARS_US ? RL_NEVER : (int64_t)wait_us;
}

static void fill(struct rl_bucket *bucket)
{
    bucket->tokens = bucket->limit.capacity;
    bucket->parts = 0;
}

static void refill(struct rl_bucket *bucket, int64_t elapsed_us)
{
    rl_wide gain = (rl_wide)elapsed_us * bucket->limit.parts_per_us;
    if (gain >= parts_short_of(bucket, bucket->limit.capacity)) {
        fill(bucket);
        return;
    }
    rl_wide parts = bucket->parts + gain;
    if (parts >= bucket->limit.parts_per_token) {
        rl_wide whole = parts / bucket->limit.parts_per_token;
        bucket->tokens += (int64_t)whole;
        parts -= whole * bucket->limit.parts_per_token;
    }
    bucket->parts = (int64_t)parts;
}

/* What was spent stays spent, cut to the new capacity; debt comes on top of that. */
static void change_limit(struct rl_bucket *bucket, const struct rl_limit *limit)
{
    int64_t growth = limit->capacity - bucket->limit.capacity;
    bucket->parts =
        (int64_t)((rl_wide)bucket->parts * limit->parts_per_token / bucket->limit.parts_per_token);
    if (bucket->tokens < 0) {
        bucket->tokens += MAX(growth, 0);
    } else if (bucket->tokens + growth >= 0) {
        bucket->tokens += growth;
    } else {
        bucket->tokens = 0;
        bucket->parts = 0;
    }
    bucket->limit = *limit;
}

/* Brings the step's bucket to the request's time, at the rate that it had. */
static enum rl_status catch_up(struct rl_step *step, const struct rl_time *time)
{
    struct rl_bucket *bucket = &step->bucket;
    bool stamped = time->stamp_us != RL_UNSTAMPED;
    int64_t at_us = stamped ? time->stamp_us : time->now_us;

    if (!step->known) {
        rl_bucket_init(bucket, step->limit);
        bucket->updated_us = at_us;
    } else if (stamped != ((bucket->flags & RL_STAMPED) != 0)) {
        bucket->updated_us += stamped ? time->skew_us : -time->skew_us;
    }

    step->lag_us = MAX(bucket->updated_us - at_us, 0);
    if (stamped && step->lag_us > time->tolerance_us)
        return RL_OUT_OF_ORDER;
    if (at_us > bucket->updated_us) {
        refill(bucket, at_us - bucket->updated_us);
        bucket->updated_us = at_us;
    }
    bucket->flags = (uint8_t)((bucket->flags & ~RL_STAMPED) | (stamped ? RL_STAMPED : 0));
    bucket->arrived_s = stamped ? (uint32_t)(time->now_us / RL_SECOND + 1) : 0;
    return RL_OK;
}

static const struct rl_limit *limit_in_force(const struct rl_step *step)
{
    return step->bucket.flags & RL_RESIZED ? &step->bucket.limit : step->limit;
}

static enum rl_status resize(struct rl_step *step)
{
    const struct rl_limit *asked = step->resize;
    const struct rl_limit *rate = asked->refill == RL_KEEP ? limit_in_force(step) : asked;
    const struct rl_limit *period = asked->period_us == RL_KEEP ? limit_in_force(step) : asked;
    struct rl_limit limit;
    enum rl_status status = rl_limit_init_exact(&limit, asked->capacity, rate->refill,
                                                rate->refill_millionths, period->period_us);
    if (status == RL_OK) {
        change_limit(&step->bucket, &limit);
        step->bucket.flags |= RL_RESIZED;
    }
    return status;
}

/* What the first `count` steps ask of one bucket together. */
static int64_t demand_on(const struct rl_key *key, const struct rl_step *steps, size_t count)
{
    int64_t tokens = 0;
    for (size_t i = 0; i < count; i++) {
        if (!steps[i].would_deny && rl_key_equal(&steps[i].key, key))
            tokens += steps[i].tokens;
    }
    return tokens;
}

static void judge(struct rl_step *step, int64_t demand)
{
    const struct rl_bucket *bucket = &step->bucket;
    int64_t wait_us = time_until(bucket, demand, step->lag_us);

    step->allowed = wait_us <= step->max_wait_us;
    if (!step->allowed && wait_us != RL_NEVER)
        wait_us -= step->max_wait_us;
    /* Tokens taken ahead of time are debt, which has a bound. */
    if (bucket->tokens - demand < -RL_MAX_TOKENS && wait_us != RL_NEVER) {
        int64_t bounded_us = time_until(bucket, demand - RL_MAX_TOKENS, step->lag_us);
        wait_us = step->allowed ? bounded_us : MAX(wait_us, bounded_us);
        step->allowed = false;
    }
    if (!step->allowed && step->shadow) {
        step->allowed = step->would_deny = true;
        wait_us = 0;
    }
    step->wait_us = wait_us;
}

static void check_all(struct rl_step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++)
        judge(&steps[i], steps[i].tokens + demand_on(&steps[i].key, steps, i));
    if (!rl_steps_allowed(steps, count))
        return;
    for (size_t i = 0; i < count; i++)
        steps[i].bucket.tokens -= demand_on(&steps[i].key, steps, count);
}

static enum rl_status prepare(struct rl_step *step, const struct rl_time *time)
{
    step->allowed = true;
    step->would_deny = false;
    step->wait_us = step->lag_us = 0;
    if (step->action == RL_REMOVE) {
        step->write = step->known ? RL_WRITE_ERASE : RL_WRITE_NOTHING;
        return RL_OK;
    }

    step->write = step->action == RL_PEEK ? RL_WRITE_NOTHING : RL_WRITE_BUCKET;
    enum rl_status status = catch_up(step, time);
    if (status != RL_OK)
        return status;
    if (step->action != RL_RESIZE && !rl_limit_equal(&step->bucket.limit, limit_in_force(step)))
        change_limit(&step->bucket, step->limit);
    return RL_OK;
}

enum rl_status rl_apply(struct rl_step *steps, size_t count, const struct rl_time *time)
{
    for (size_t i = 0; i < count; i++) {
        enum rl_status status = prepare(&steps[i], time);
        if (status != RL_OK)
            return status;
    }

    struct rl_bucket *bucket = &steps->bucket;
    switch (steps->action) {
    case RL_CHECK:
        check_all(steps, count);
        break;
    case RL_ADD:
        steps->added = MAX(MIN(steps->tokens, bucket->tokens), 0);
        bucket->tokens -= steps->added;
        break;
    case RL_REFUND:
        bucket->tokens += steps->tokens;
        if (bucket->tokens >= bucket->limit.capacity)
            fill(bucket);
        break;
    case RL_CHARGE:
        bucket->tokens -= steps->tokens;
        if (bucket->tokens < -RL_MAX_TOKENS) {
            bucket->tokens = -RL_MAX_TOKENS;
            bucket->parts = 0;
        }
        break;
    case RL_RESIZE:
        return resize(steps);
    case RL_PEEK:
    case RL_REMOVE:
        break;
    }
    return RL_OK;
}

bool rl_steps_allowed(const struct rl_step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!steps[i].allowed)
            return false;
    }
    return true;
}

struct rl_verdict rl_step_verdict(const struct rl_step *step)
{
    const struct rl_bucket *bucket = &step->bucket;
    return (struct rl_verdict){
        .allowed = step->allowed,
        .remaining = MAX(bucket->tokens, 0),
        .retry_after_us = step->allowed ? 0 : step->wait_us,
        .reset_after_us = time_until(bucket, bucket->limit.capacity, step->lag_us),
    };
}

void rl_bucket_init(struct rl_bucket *bucket, const struct rl_limit *limit)
{
    *bucket = (struct rl_bucket){.limit = *limit, .tokens = limit->capacity};
}

int64_t rl_limit_window_us(const struct rl_limit *limit)
{
    return time_until(&(struct rl_bucket){.limit = *limit}, limit->capacity, 0);
}

bool rl_bucket_is_full_at(const struct rl_bucket *bucket, int64_t time_us)
{
    rl_wide gain = ((rl_wide)time_us - bucket->updated_us) * bucket->limit.parts_per_us;
    return time_us >= bucket->updated_us && gain >= parts_short_of(bucket, bucket->limit.capacity);
}

int64_t rl_bucket_expiry_us(const struct rl_bucket *bucket, struct rl_grace grace)
{
    int64_t full_after_us = time_until(bucket, bucket->limit.capacity, 0);
    if (full_after_us == RL_NEVER || (bucket->flags & RL_RESIZED))
        return RL_NEVER;
    /* A caller's clock is unknown here, so the refill counts from when the request came. */
    if (bucket->flags & RL_STAMPED)
        return bucket->arrived_s * RL_SECOND + full_after_us + grace.stamped_us;
    return bucket->updated_us + full_after_us + grace.unstamped_us;
}
