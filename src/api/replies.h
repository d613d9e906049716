/* The JSON that bucket operations answer with. */
#pragma once

#include "api/batch.h"

/* For a call whose work is a transaction, of any action. */
void encode_outcomes(struct batch *batch, const struct call *call, struct buffer *out);

/* What `peek` answers, without the braces. `source` may be NULL. */
void put_peek(struct buffer *out, const struct outcome *outcome, const char *source);

static inline int64_t seconds_rounded_up(int64_t microseconds)
{
    return (microseconds + RL_SECOND - 1) / RL_SECOND;
}
