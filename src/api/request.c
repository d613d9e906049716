#include "api/request.h"

#include "core/kinds/bucket.h"
#include "policy/limits.h"

#include <assert.h>

#define MAX_LEAD_US (60 * RL_SECOND)

bool batch_check_timestamp(const struct batch *batch, int64_t stamp_us, struct error *error)
{
    int64_t wall_us = batch->moment.now_us + batch->moment.skew_us;
    if (stamp_us <= wall_us + MAX_LEAD_US)
        return true;
    return FAIL_AS(error, ERROR_TIMESTAMP_IN_FUTURE,
                   "timestamp is more than 60 seconds ahead of the daemon's clock, which is at "
                   "%lld: its unit is seconds, not milliseconds",
                   (long long)(wall_us / RL_SECOND));
}

bool call_ask(struct batch *batch, struct call *call, const struct request *request,
              struct error *error)
{
    assert(request->count >= 1 && request->count <= MAX_STEPS);
    if (request->is_stamped && !batch_check_timestamp(batch, request->stamp_us, error))
        return false;
    struct step *steps = arena_allocate(&batch->arena, request->count * sizeof(*steps));
    if (!steps)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < request->count; i++) {
        const struct request_item *item = &request->items[i];
        struct text user = item->user;
        step_init(&steps[i], &batch->settings->seed, item->policy, user, item->tokens);
        steps[i].key.user = arena_copy(&batch->arena, user);
        if (!steps[i].key.user)
            return FAIL_NO_MEMORY(error);
        if (item->limit)
            steps[i].limit = item->limit;
        overrides_prefetch_slot(&item->policy->overrides, &steps[i].key);
    }

    /* Member by member: zeroing it all first would cost as much as hashing the user. */
    struct transaction *transaction = &call->request.transaction;
    transaction->action = request->action;
    transaction->wants_verdict_only = false;
    transaction->steps = steps;
    transaction->count = request->count;
    transaction->moment = batch->moment;
    if (request->is_stamped)
        transaction->moment.stamp_us = request->stamp_us;
    transaction->max_wait_us = request->max_wait_us;
    transaction->resize = request->resize;
    call->request.failure = FAILURE_NONE;
    call->request.fault = NULL;
    return true;
}

const struct limit *batch_keep_limit(struct batch *batch, const struct limit *limit,
                                     struct error *error)
{
    if (batch->brought_limit && limit_equal(batch->brought_limit, limit))
        return batch->brought_limit;
    struct limit *copy = arena_allocate(&batch->arena, sizeof(*copy));
    if (!copy) {
        *error = error_no_memory;
        return NULL;
    }
    *copy = *limit;
    if (!limit_derive(copy, error))
        return NULL;
    return batch->brought_limit = copy;
}

/* Its name is capacity/refill/seconds, which no configured policy can have. */
static void name_own_policy(struct policy *policy)
{
    struct rl_limit limit = bucket_public_limit(&policy->limit);
    char bytes[MAX_POLICY_NAME_BYTES + NUMBER_ROOM]; /* the longest name takes 55 */
    struct buffer name = BUFFER_OVER(bytes);
    buffer_put_integer(&name, limit.capacity);
    buffer_put(&name, "/");
    buffer_put_decimal(&name, limit.refill, limit.refill_millionths);
    buffer_put(&name, "/");
    buffer_put_seconds(&name, limit.period_us);
    policy_name_init(&policy->name, name.bytes, name.length);
}

const struct policy *batch_own_policy(struct batch *batch, const struct limit *limit,
                                      struct error *error)
{
    assert(limit->kind == &bucket_kind);
    if (batch->own_policy && limit_equal(&batch->own_policy->limit, limit))
        return batch->own_policy;
    struct policy *policy = arena_allocate(&batch->arena, sizeof(*policy));
    if (!policy) {
        *error = error_no_memory;
        return NULL;
    }
    *policy = (struct policy){.limit = *limit, .tally = batch->api->unnamed[UNNAMED_OWN].tally};
    if (!limit_derive(&policy->limit, error))
        return NULL;
    name_own_policy(policy);
    return batch->own_policy = policy;
}
