/* Buckets by key, all under one limit.
 *
 * Any thread may call any function here at any time, except rl_collector_destroy. A key is a
 * string of 1 to RL_MAX_KEY_BYTES bytes, and an unknown key is an empty meter. Times and return
 * values are as in bucket.h. */
#ifndef RATELIMIT_COLLECTOR_H
#define RATELIMIT_COLLECTOR_H

#include <ratelimit/bucket.h>

#ifdef __cplusplus
extern "C" {
#endif

struct rl_collector;

struct rl_collector_take {
    struct rl_collector *collector;
    const char *key;
    int64_t tokens;
    struct rl_verdict verdict; /* out: this part's own verdict, and the final state */
};

/* Returns the time in microseconds, on the clock that `now_us` arguments come from. */
typedef int64_t rl_clock(void *context);

/* Returns NULL when memory runs out. */
RL_PUBLIC struct rl_collector *rl_collector_create(const struct rl_limit *limit);

/* Stops periodic pruning and frees everything. Accepts NULL. */
RL_PUBLIC void rl_collector_destroy(struct rl_collector *collector);

RL_PUBLIC int rl_collector_take(struct rl_collector *collector, const char *key, int64_t tokens,
                                int64_t now_us, struct rl_verdict *verdict);

/* Takes from every bucket (1) or from none (0), atomically, across any mix of collectors. */
RL_PUBLIC int rl_collector_take_all(struct rl_collector_take *takes, size_t count, int64_t now_us);

RL_PUBLIC int64_t rl_collector_add(struct rl_collector *collector, const char *key, int64_t amount,
                                   int64_t now_us);

RL_PUBLIC int64_t rl_collector_count(struct rl_collector *collector, const char *key,
                                     int64_t now_us);
RL_PUBLIC int64_t rl_collector_remaining(struct rl_collector *collector, const char *key,
                                         int64_t now_us);
RL_PUBLIC int64_t rl_collector_till_empty(struct rl_collector *collector, const char *key,
                                          int64_t now_us);
RL_PUBLIC int64_t rl_collector_capacity(const struct rl_collector *collector);
RL_PUBLIC double rl_collector_rate(const struct rl_collector *collector);

/* These three return how many buckets they forgot. Pruning forgets the meters that are empty. */
RL_PUBLIC int64_t rl_collector_remove(struct rl_collector *collector, const char *key);
RL_PUBLIC int64_t rl_collector_reset(struct rl_collector *collector);
RL_PUBLIC int64_t rl_collector_prune(struct rl_collector *collector, int64_t now_us);

/* Prunes on a thread of its own, every `interval_us` of real time, at the time that `clock`
 * gives. A second start replaces the first. `clock` must not start or stop pruning. */
RL_PUBLIC enum rl_status rl_collector_start_pruning(struct rl_collector *collector,
                                                    int64_t interval_us, rl_clock *clock,
                                                    void *context);

/* Once this returns, `clock` is not called again. */
RL_PUBLIC void rl_collector_stop_pruning(struct rl_collector *collector);

#ifdef __cplusplus
}
#endif

#endif
