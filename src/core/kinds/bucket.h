/* The token bucket, for those who deal in no other kind: the library, a request's own limit,
 * CL.THROTTLE, and the formats of version 1. */
#pragma once

#include "core/record.h"

extern const struct kind bucket_kind;

/* Those of its functions that every check calls, for the rule to inline. */
void bucket_advance(struct record *record, int64_t elapsed_us);
int64_t bucket_wait_us(const struct record *record, int64_t tokens);
void bucket_take(struct record *record, int64_t tokens, int64_t delay_us);
struct state bucket_describe(const struct record *record);

/* Its rate is not derived yet. */
struct limit bucket_limit(int64_t capacity, int64_t refill, int64_t refill_millionths,
                          int64_t period_us);
enum rl_status bucket_derive_rate(struct limit *limit);

struct limit bucket_limit_of(const struct rl_limit *limit);
struct rl_limit bucket_public_limit(const struct limit *limit);

/* What it holds, as whole tokens, which are negative in debt, and parts of the next one. */
struct level {
    int64_t tokens;
    int64_t parts;
};

struct level bucket_level(const struct record *record);
void bucket_set_level(struct record *record, struct level level);
