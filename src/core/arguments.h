/* The public functions' arguments, checked and put in the rule's terms. */
#pragma once

#include "core/rule.h"

static inline enum rl_status rl_check_arguments(int64_t tokens, int64_t now_us)
{
    if (tokens < 0 || tokens > RL_MAX_TOKENS)
        return RL_BAD_TOKENS;
    return now_us < 0 ? RL_BAD_TIME : RL_OK;
}

/* The library has one clock, the caller's, so no time is ever refused as out of order. */
static inline struct rl_time rl_time_at(int64_t now_us)
{
    return (struct rl_time){.now_us = now_us, .stamp_us = RL_UNSTAMPED};
}
