/* One bucket: a token bucket or, read the other way round, a leaky bucket as a meter.
 *
 * A bucket is a plain value with no lock and nothing to free. `now_us` is any clock of the
 * caller's, from 0 up; a time before the bucket's last one counts as that last one. Functions
 * that return an amount return a negative rl_status for a bad argument, and change nothing. */
#ifndef RATELIMIT_BUCKET_H
#define RATELIMIT_BUCKET_H

#include <ratelimit/limit.h>

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Only `limit` is for callers to read. */
struct rl_bucket {
    struct rl_limit limit;
    int64_t tokens; /* rounded down; negative in debt */
    int64_t parts;  /* of the next token */
    int64_t updated_us;
    uint32_t arrived_s;
    uint8_t flags;
};

struct rl_verdict {
    bool allowed;
    int64_t remaining;
    int64_t retry_after_us; /* 0 if allowed, RL_NEVER if it never can be */
    int64_t reset_after_us;
};

/* One part of an all-or-nothing take. */
struct rl_bucket_take {
    struct rl_bucket *bucket;
    int64_t tokens;
    struct rl_verdict verdict; /* out: this part's own verdict, and the final state */
};

/* Starts with all its tokens, which as a meter is empty. */
RL_PUBLIC void rl_bucket_init(struct rl_bucket *bucket, const struct rl_limit *limit);

/* Takes `tokens` or nothing. Returns 1 if allowed and 0 if denied. `verdict` may be NULL. */
RL_PUBLIC int rl_bucket_take(struct rl_bucket *bucket, int64_t tokens, int64_t now_us,
                             struct rl_verdict *verdict);

/* Takes from every bucket (1) or from none (0). A bucket named twice pays twice. */
RL_PUBLIC int rl_bucket_take_all(struct rl_bucket_take *takes, size_t count, int64_t now_us);

/* Adds as much of `amount` to the meter as fits, and returns how much that was. */
RL_PUBLIC int64_t rl_bucket_add(struct rl_bucket *bucket, int64_t amount, int64_t now_us);

RL_PUBLIC int64_t rl_bucket_count(const struct rl_bucket *bucket, int64_t now_us);
RL_PUBLIC int64_t rl_bucket_remaining(const struct rl_bucket *bucket, int64_t now_us);
RL_PUBLIC int64_t rl_bucket_till_empty(const struct rl_bucket *bucket, int64_t now_us);
RL_PUBLIC int64_t rl_bucket_capacity(const struct rl_bucket *bucket);
RL_PUBLIC double rl_bucket_rate(const struct rl_bucket *bucket);

/* The count is kept, cut to fit the new capacity. */
RL_PUBLIC enum rl_status rl_bucket_change_capacity(struct rl_bucket *bucket, int64_t capacity,
                                                   int64_t now_us);

#ifdef __cplusplus
}
#endif

#endif
