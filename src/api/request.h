/* What any protocol can ask of buckets, with no trace of how it was written. The answer is the
 * outcome of each of the call's steps. */
#pragma once

#include "api/batch.h"

/* A bucket or, where the policy is a group, one for each of its members. */
struct request_item {
    const struct policy *policy;
    struct text user;
    int64_t tokens;
    const struct limit *limit; /* NULL for the policy's */
    struct text plan;          /* empty for none */
    /* Members of a limit, or NULL: the caller's own terms, or what a resize sets. In a group they
     * are for the members that have them, which are of `terms_kind`. */
    const struct limit_patch *terms;
    const struct kind *terms_kind;
};

/* One action on up to MAX_STEPS buckets, all or nothing. */
struct request {
    enum action action;
    const struct request_item *items;
    size_t count;
    bool is_stamped;
    bool may_wait;
    int64_t stamp_us;
    int64_t max_wait_us;
    struct text id;   /* empty for none */
    int64_t lasts_us; /* a resize, or the id; 0 for the usual */
};

/* Makes it the call's work, or says why it makes no sense. The items and their texts are copied;
 * all else must last as long as the batch does. */
bool call_ask(struct batch *batch, struct call *call, const struct request *request,
              struct error *error);

/* For a limit that a caller brings, and that is not derived yet: a copy that is, and lasts. */
const struct limit *batch_keep_limit(struct batch *batch, const struct limit *limit,
                                     struct error *error);
/* The policy that such a bucket's limit acts as, where it stands in place of one. */
const struct policy *batch_own_policy(struct batch *batch, const struct limit *limit,
                                      struct error *error);
bool batch_check_timestamp(const struct batch *batch, int64_t stamp_us, struct error *error);
