/* The rule: what each operation does to records of any kind, as a pure function. */
#pragma once

#include "core/key.h"
#include "core/record.h"

#define MAX_STEPS RL_MAX_TAKES
#define UNSTAMPED INT64_C(-1)

struct moment {
    int64_t now_us;       /* on a clock that never steps; 0 where timestamps are the only clock */
    int64_t skew_us;      /* how far the wall clock, which callers read, has stepped ahead of it */
    int64_t stamp_us;     /* the caller's timestamp, or UNSTAMPED */
    int64_t tolerance_us; /* how far a timestamp may lie before the bucket's last one */
};

enum action {
    ACTION_CHECK,
    ACTION_ADD,
    ACTION_PEEK,
    ACTION_REFUND,
    ACTION_CHARGE,
    ACTION_RESIZE,
    ACTION_REMOVE,
};

/* What became of one step. Durations count from the request's own time. */
struct outcome {
    bool allowed;
    bool would_deny;
    bool was_known;
    bool is_resized;
    int64_t wait_us; /* allowed: the time to sleep; denied: the time to retry after */
    int64_t lag_us;  /* how far the request's time lies before the bucket's */
    int64_t added;
    struct limit limit;
    struct state state;
};

/* One bucket's part in a transaction. */
struct step {
    struct key key;
    const struct limit *limit;
    int64_t tokens;
    bool shadow;
    const struct policy *policy; /* for whoever made the step */
    struct outcome outcome;
};

enum failure {
    FAILURE_NONE,
    FAILURE_OUT_OF_ORDER,
    FAILURE_BAD_LIMIT,
    FAILURE_TABLE_FULL,
    FAILURE_NO_MEMORY,
};

/* One action on 1 to MAX_STEPS buckets, all or nothing. */
struct transaction {
    enum action action;
    bool wants_verdict_only; /* the outcomes get no limit and no state */
    struct step *steps;
    size_t count;
    struct moment moment;
    int64_t max_wait_us;
    const struct limit_patch *resize;
};

/* `records` has one for each step, and the same one for steps with the same key. Afterwards each
 * one's fate says what to store. On failure nothing is to be stored. */
enum failure rule_apply(struct transaction *transaction, struct record *const *records,
                        size_t count);

static inline bool transaction_allowed(const struct transaction *transaction)
{
    for (size_t i = 0; i < transaction->count; i++) {
        if (!transaction->steps[i].outcome.allowed)
            return false;
    }
    return true;
}

/* The longest of its steps', or 0 if it is allowed. */
int64_t transaction_retry_after_us(const struct transaction *transaction);
