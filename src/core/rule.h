/* The rule: all bucket arithmetic, as pure functions on integers. */
#pragma once

#include <ratelimit/bucket.h>

#include "core/key.h"

enum rl_bucket_flag {
    RL_STAMPED = 1, /* updated_us is a caller's timestamp, and arrived_s is when it came */
    RL_RESIZED = 2, /* the limit is the bucket's own, whatever a step brings */
};

#define RL_UNSTAMPED INT64_C(-1)

struct rl_time {
    int64_t now_us;       /* on a clock that never steps */
    int64_t skew_us;      /* how far the wall clock, which callers read, has stepped ahead of it */
    int64_t stamp_us;     /* the caller's timestamp, or RL_UNSTAMPED */
    int64_t tolerance_us; /* how far a timestamp may lie before the bucket's last one */
};

enum rl_action {
    RL_CHECK,
    RL_ADD,
    RL_PEEK,
    RL_REFUND,
    RL_CHARGE,
    RL_RESIZE,
    RL_REMOVE,
};

enum rl_write {
    RL_WRITE_NOTHING,
    RL_WRITE_BUCKET,
    RL_WRITE_ERASE,
};

/* In a step's `resize`: this member stays as in the limit in force. */
#define RL_KEEP INT64_C(-1)

/* One operation on one bucket. */
struct rl_step {
    /* What is asked. */
    struct rl_key key;
    const struct rl_limit *limit;
    const struct rl_limit *resize;
    int64_t tokens;
    int64_t max_wait_us;
    enum rl_action action;
    bool shadow;

    /* What the store holds; afterwards `bucket` is the final state. */
    bool known;
    struct rl_bucket bucket;

    /* The outcome. */
    enum rl_write write;
    bool allowed;
    bool would_deny;
    int64_t added;
    int64_t wait_us; /* allowed: the time to sleep; denied: the time to retry after */
    int64_t lag_us;  /* how far the request's time lies before the bucket's */
};

/* Applies 1 to RL_MAX_TAKES steps, all or nothing; more than one must all be checks. Steps on one
 * key get the same final state. On failure nothing is to be written. */
enum rl_status rl_apply(struct rl_step *steps, size_t count, const struct rl_time *time);

bool rl_steps_allowed(const struct rl_step *steps, size_t count);
struct rl_verdict rl_step_verdict(const struct rl_step *step);

static inline bool rl_limit_equal(const struct rl_limit *a, const struct rl_limit *b)
{
    return a->capacity == b->capacity && a->refill == b->refill &&
           a->refill_millionths == b->refill_millionths && a->period_us == b->period_us;
}

/* The time to fill from empty. */
int64_t rl_limit_window_us(const struct rl_limit *limit);

/* Whether the bucket is full at this time of the clock that last updated it. */
bool rl_bucket_is_full_at(const struct rl_bucket *bucket, int64_t time_us);

/* How long a full bucket is kept, in case its user's next request is late. */
struct rl_grace {
    int64_t unstamped_us;
    int64_t stamped_us;
};

#define RL_FULL_GRACE ((struct rl_grace){60 * RL_SECOND, 3660 * RL_SECOND})
#define RL_NO_GRACE ((struct rl_grace){0, 0})

/* The time, on the clock that never steps, from which the bucket may be forgotten; or RL_NEVER. */
int64_t rl_bucket_expiry_us(const struct rl_bucket *bucket, struct rl_grace grace);
