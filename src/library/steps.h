/* The public functions' arguments and results, to and from the rule's. */
#pragma once

#include <ratelimit/bucket.h>

#include "core/rule.h"

static inline enum rl_status check_arguments(int64_t tokens, int64_t now_us)
{
    if (tokens < 0 || tokens > RL_MAX_TOKENS)
        return RL_BAD_TOKENS;
    return now_us < 0 ? RL_BAD_TIME : RL_OK;
}

/* The library has one clock, the caller's, and refuses no time as out of order. */
static inline struct transaction transaction_at(enum action action, struct step *steps,
                                                size_t count, int64_t now_us)
{
    return (struct transaction){
        .action = action,
        .steps = steps,
        .count = count,
        .moment = {.stamp_us = now_us, .tolerance_us = INT64_MAX},
    };
}

static inline struct rl_verdict verdict_of(const struct outcome *outcome)
{
    return (struct rl_verdict){outcome->allowed, outcome->state.remaining, outcome->wait_us,
                               outcome->state.reset_after_us};
}
