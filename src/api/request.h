/* What any protocol can ask of buckets, with no trace of how it was written. The answer is the
 * outcome of each of the call's steps. */
#pragma once

#include "api/batch.h"

struct request_item {
    const struct policy *policy;
    struct text user;
    int64_t tokens;
    const struct limit *limit; /* NULL for the policy's */
};

/* One action on 1 to MAX_STEPS buckets, all or nothing. */
struct request {
    enum action action;
    const struct request_item *items;
    size_t count;
    bool is_stamped;
    int64_t stamp_us;
    int64_t max_wait_us;
    const struct limit_patch *resize;
};

/* Makes it the call's work. The items and their users are copied; all else must last as long as the
 * batch does. */
bool call_ask(struct batch *batch, struct call *call, const struct request *request,
              struct error *error);

/* For a limit that a caller brings, and that is not derived yet: a copy that is, and lasts. */
const struct limit *batch_keep_limit(struct batch *batch, const struct limit *limit,
                                     struct error *error);
/* The policy that such a bucket's limit acts as, where it stands in place of one. */
const struct policy *batch_own_policy(struct batch *batch, const struct limit *limit,
                                      struct error *error);
bool batch_check_timestamp(const struct batch *batch, int64_t stamp_us, struct error *error);
