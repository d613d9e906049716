/* What the rule is asked, and what it answers. */
#pragma once

#include "core/key.h"
#include "core/record.h"

#define MAX_STEPS RL_MAX_TAKES
#define MAX_KEYS (2 * MAX_STEPS)
#define MAX_BLOCKS 8
#define UNSTAMPED INT64_C(-1)
#define AS_ESTIMATED INT64_C(-1) /* the tokens of a settle that names none */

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
    ACTION_SETTLE,
    ACTION_RESIZE,
    ACTION_RESTORE,
    ACTION_REMOVE,
};

static const char *const action_names[] = {
    "check", "add", "peek", "refund", "charge", "settle", "resize", "restore", "remove",
};

struct plan {
    struct policy_name name;
    struct limit limit;
    unsigned values; /* a bit for each that it states itself */
};

/* What a policy has beside its limit. */
struct rules {
    const struct plan *plans;
    size_t plan_count;
    size_t block_count;
    int64_t blocks_us[MAX_BLOCKS];
};

/* What a request says of its limit. With neither, it asks for the policy's own. */
struct choice {
    const struct plan *plan;
    struct limit_patch terms;
};

/* From the weakest to the strongest. */
enum source {
    SOURCE_POLICY,
    SOURCE_PLAN,
    SOURCE_REQUEST,
    SOURCE_OVERRIDE,
    SOURCE_RESIZE,
};

/* What became of one step. Durations count from the request's own time. */
struct outcome {
    bool allowed;
    bool would_deny;
    bool was_known;
    bool is_repeated;
    bool was_held; /* a settle found its id, and its lease */
    bool is_blocked;
    bool started_block;
    uint8_t source;
    const struct plan *plan; /* that it was last used under */
    int64_t wait_us;         /* allowed: the time to sleep; denied: the time to retry after */
    int64_t lag_us;          /* how far the request's time lies before the bucket's */
    int64_t moved;           /* the tokens that it took, added or refunded */
    struct limit limit;
    struct state state;
    int64_t grows_after_us; /* until `remaining` next grows; 0 if it is all there */
};

/* One bucket's part in a transaction. */
struct step {
    struct key key;
    const struct limit *limit; /* the policy's */
    const struct rules *rules;
    const struct limit *override; /* each of these three may be NULL */
    const struct choice *choice;
    const struct limit_patch *resize;
    int64_t tokens;
    uint8_t override_values; /* a bit for each value in which it wins over the choice */
    bool shadow;
    const struct policy *policy; /* for whoever made the step */
    struct outcome outcome;
};

static inline void step_init(struct step *step, const struct limit *limit, int64_t tokens)
{
    static const struct rules none;
    step->limit = limit;
    step->rules = &none;
    step->override = NULL;
    step->choice = NULL;
    step->tokens = tokens;
    step->shadow = false;
}

enum failure {
    FAILURE_NONE,
    FAILURE_OUT_OF_ORDER,
    FAILURE_BAD_LIMIT,
    FAILURE_ID_REUSED,
    FAILURE_TOO_MANY_RESIZES,
    FAILURE_TABLE_FULL,
    FAILURE_NO_MEMORY,
};

/* How much the outcomes say. */
enum detail {
    DETAIL_VERDICT = -1, /* no limit and no state */
    DETAIL_STATE,
    DETAIL_GROWTH, /* and grows_after_us */
};

/* One action on 1 to MAX_STEPS buckets, all or nothing. */
struct transaction {
    enum action action;
    enum detail detail;
    struct step *steps;
    size_t count;
    struct moment moment;
    int64_t max_wait_us;
    int64_t lasts_us;          /* a resize, or an id; 0 for the usual */
    const struct key *id_keys; /* NULL without an id, or else one for each step */
};

/* The keys of its records are the steps', and then their ids'. */
static inline size_t transaction_key_count(const struct transaction *transaction)
{
    return transaction->id_keys ? 2 * transaction->count : transaction->count;
}

static inline const struct key *transaction_key(const struct transaction *transaction, size_t index)
{
    return index < transaction->count ? &transaction->steps[index].key
                                      : &transaction->id_keys[index - transaction->count];
}

static inline bool transaction_allowed(const struct transaction *transaction)
{
    for (size_t i = 0; i < transaction->count; i++) {
        if (!transaction->steps[i].outcome.allowed)
            return false;
    }
    return true;
}

/* The longest of its steps', or 0 if it is allowed. */
static inline int64_t transaction_retry_after_us(const struct transaction *transaction)
{
    int64_t longest_us = 0;
    for (size_t i = 0; i < transaction->count; i++) {
        const struct outcome *outcome = &transaction->steps[i].outcome;
        if (!outcome->allowed && outcome->wait_us > longest_us)
            longest_us = outcome->wait_us;
    }
    return longest_us;
}
