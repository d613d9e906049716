/* Limits, and the statuses and bounds that the whole library shares. */
#ifndef RATELIMIT_LIMIT_H
#define RATELIMIT_LIMIT_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RL_PUBLIC __attribute__((visibility("default")))

/* Times and durations are microseconds. */
#define RL_SECOND INT64_C(1000000)
/* The duration of something that will not happen within 1,000 years. */
#define RL_NEVER INT64_MAX

#define RL_MAX_TOKENS INT64_C(1000000000000000)
#define RL_MIN_PERIOD (RL_SECOND / 1000)
#define RL_MAX_PERIOD (RL_SECOND * 86400 * 366)
#define RL_MAX_KEY_BYTES 1024
#define RL_MAX_TAKES 16

/* Failures are negative, so a function that returns an amount can return one in its place. */
enum rl_status {
    RL_OK = 0,
    RL_BAD_CAPACITY = -1,
    RL_BAD_REFILL = -2,
    RL_BAD_PERIOD = -3,
    RL_BAD_RATE = -4,
    RL_BAD_TOKENS = -5,
    RL_BAD_KEY = -6,
    RL_BAD_TIME = -7,
    RL_BAD_COUNT = -8,
    RL_OUT_OF_ORDER = -9,
    RL_TABLE_FULL = -10,
    RL_NO_MEMORY = -11,
};

/* A bucket holds `capacity` tokens and gains `refill` per period. Read it freely; set it only
 * through the functions below. */
struct rl_limit {
    int64_t capacity;
    int64_t refill;
    int64_t refill_millionths;
    int64_t period_us;
    /* The rate in integers: each microsecond adds `parts_per_us` parts of a token. */
    int64_t parts_per_us;
    int64_t parts_per_token;
};

/* `refill` may have up to six decimals, as in 0.5; anything finer is refused, not rounded. */
RL_PUBLIC enum rl_status rl_limit_init(struct rl_limit *limit, int64_t capacity, double refill,
                                       int64_t period_us);

/* The same for a refill with more digits than a double holds. */
RL_PUBLIC enum rl_status rl_limit_init_exact(struct rl_limit *limit, int64_t capacity,
                                             int64_t refill, int64_t refill_millionths,
                                             int64_t period_us);

/* Tokens per second, for display: no decision is made in floating point. */
RL_PUBLIC double rl_limit_rate(const struct rl_limit *limit);

RL_PUBLIC const char *rl_status_text(enum rl_status status);

#ifdef __cplusplus
}
#endif

#endif
