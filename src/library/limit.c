#include <ratelimit/limit.h>

#include "core/kinds/bucket.h"

#define MILLION INT64_C(1000000)

enum rl_status rl_limit_init_exact(struct rl_limit *limit, int64_t capacity, int64_t refill,
                                   int64_t refill_millionths, int64_t period_us)
{
    if (capacity < 1 || capacity > RL_MAX_TOKENS)
        return RL_BAD_CAPACITY;
    struct limit derived = bucket_limit(capacity, refill, refill_millionths, period_us);
    enum rl_status status = bucket_derive_rate(&derived);
    if (status == RL_OK)
        *limit = bucket_public_limit(&derived);
    return status;
}

enum rl_status rl_limit_init(struct rl_limit *limit, int64_t capacity, double refill,
                             int64_t period_us)
{
    if (!(refill >= 0 && refill <= (double)RL_MAX_TOKENS))
        return RL_BAD_REFILL;

    int64_t whole = (int64_t)refill;
    int64_t millionths = ((int64_t)((refill - (double)whole) * 2e6) + 1) / 2;
    /* While the millionths fit a double, one division gives the very double that the compiler
     * made of the literal. Beyond that, every double lies within a millionth of a decimal. */
    if (refill < 9e9 && (double)(whole * MILLION + millionths) / 1e6 != refill)
        return RL_BAD_REFILL;
    return rl_limit_init_exact(limit, capacity, whole, millionths, period_us);
}

double rl_limit_rate(const struct rl_limit *limit)
{
    return (double)limit->parts_per_us * (double)RL_SECOND / (double)limit->parts_per_token;
}

const char *rl_status_text(enum rl_status status)
{
    static const char *const texts[] = {
        [-RL_OK] = "no error",
        [-RL_BAD_CAPACITY] = "the capacity must be from 1 to 10^15",
        [-RL_BAD_REFILL] = "the refill must be from 0 to 10^15, with up to 6 decimals",
        [-RL_BAD_PERIOD] = "the period must be from 1 ms to 366 days",
        [-RL_BAD_RATE] = "refill per period, as tokens per microsecond, does not fit 63 bits",
        [-RL_BAD_TOKENS] = "the amount must be from 0 to 10^15",
        [-RL_BAD_KEY] = "the key must be 1 to 1,024 bytes long",
        [-RL_BAD_TIME] = "the time must not be negative",
        [-RL_BAD_COUNT] = "a take must name 1 to 16 buckets",
        [-RL_OUT_OF_ORDER] = "the timestamp is too far before the bucket's last one",
        [-RL_TABLE_FULL] = "there is no room for another bucket",
        [-RL_NO_MEMORY] = "out of memory",
    };
    return status <= RL_OK && status >= RL_NO_MEMORY ? texts[-status] : "unknown status";
}
