/* The JSON that bucket operations answer with. */
#pragma once

#include "api/batch.h"

typedef void encoder(struct batch *batch, const struct call *call, struct buffer *out);

encoder encode_check, encode_added, encode_peek, encode_state, encode_resized, encode_removed;

/* Members without their braces. */
void put_meter(struct buffer *out, const struct rl_step *step);
void put_rate(struct buffer *out, const struct rl_limit *limit);

/* The longest of its steps', or 0 if the check is allowed. */
int64_t check_retry_after_us(const struct call *call);

static inline int64_t seconds_rounded_up(int64_t microseconds)
{
    return (microseconds + RL_SECOND - 1) / RL_SECOND;
}
