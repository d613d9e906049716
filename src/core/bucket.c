/* The public single-bucket functions: each is one step through the rule. */
#include <ratelimit/bucket.h>

#include "core/arguments.h"

static struct rl_step step_on(const struct rl_bucket *bucket, enum rl_action action, int64_t tokens)
{
    return (struct rl_step){
        /* Its address is all the name that such a bucket has. */
        .key = {.user = "", .hash = (uintptr_t)bucket},
        .limit = &bucket->limit,
        .action = action,
        .tokens = tokens,
        .known = true,
        .bucket = *bucket,
    };
}

static enum rl_status run(struct rl_step *steps, size_t count, int64_t now_us)
{
    for (size_t i = 0; i < count; i++) {
        enum rl_status status = rl_check_arguments(steps[i].tokens, now_us);
        if (status != RL_OK)
            return status;
    }
    struct rl_time time = rl_time_at(now_us);
    return rl_apply(steps, count, &time);
}

int rl_bucket_take_all(struct rl_bucket_take *takes, size_t count, int64_t now_us)
{
    if (count < 1 || count > RL_MAX_TAKES)
        return RL_BAD_COUNT;
    struct rl_step steps[RL_MAX_TAKES];
    for (size_t i = 0; i < count; i++)
        steps[i] = step_on(takes[i].bucket, RL_CHECK, takes[i].tokens);

    enum rl_status status = run(steps, count, now_us);
    if (status != RL_OK)
        return status;
    for (size_t i = 0; i < count; i++) {
        *takes[i].bucket = steps[i].bucket;
        takes[i].verdict = rl_step_verdict(&steps[i]);
    }
    return rl_steps_allowed(steps, count);
}

int rl_bucket_take(struct rl_bucket *bucket, int64_t tokens, int64_t now_us,
                   struct rl_verdict *verdict)
{
    struct rl_bucket_take take = {.bucket = bucket, .tokens = tokens};
    int result = rl_bucket_take_all(&take, 1, now_us);
    if (verdict)
        *verdict = take.verdict;
    return result;
}

int64_t rl_bucket_add(struct rl_bucket *bucket, int64_t amount, int64_t now_us)
{
    struct rl_step step = step_on(bucket, RL_ADD, amount);
    enum rl_status status = run(&step, 1, now_us);
    if (status != RL_OK)
        return status;
    *bucket = step.bucket;
    return step.added;
}

int64_t rl_bucket_remaining(const struct rl_bucket *bucket, int64_t now_us)
{
    struct rl_step step = step_on(bucket, RL_PEEK, 0);
    enum rl_status status = run(&step, 1, now_us);
    return status == RL_OK ? rl_step_verdict(&step).remaining : status;
}

int64_t rl_bucket_count(const struct rl_bucket *bucket, int64_t now_us)
{
    int64_t remaining = rl_bucket_remaining(bucket, now_us);
    return remaining < 0 ? remaining : bucket->limit.capacity - remaining;
}

int64_t rl_bucket_till_empty(const struct rl_bucket *bucket, int64_t now_us)
{
    struct rl_step step = step_on(bucket, RL_PEEK, 0);
    enum rl_status status = run(&step, 1, now_us);
    return status == RL_OK ? rl_step_verdict(&step).reset_after_us : status;
}

int64_t rl_bucket_capacity(const struct rl_bucket *bucket)
{
    return bucket->limit.capacity;
}

double rl_bucket_rate(const struct rl_bucket *bucket)
{
    return rl_limit_rate(&bucket->limit);
}

enum rl_status rl_bucket_change_capacity(struct rl_bucket *bucket, int64_t capacity, int64_t now_us)
{
    struct rl_step step = step_on(bucket, RL_RESIZE, 0);
    step.resize = &(struct rl_limit){.capacity = capacity, .refill = RL_KEEP, .period_us = RL_KEEP};
    enum rl_status status = run(&step, 1, now_us);
    if (status == RL_OK)
        *bucket = step.bucket;
    return status;
}
