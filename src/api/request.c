#include "api/request.h"

#include "core/kinds/bucket.h"
#include "policy/limits.h"

#include <assert.h>
#include <sys/param.h>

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

/* From items to steps. */

struct asking {
    struct batch *batch;
    enum action action;
    bool may_wait;
    struct text id;
    struct step *steps;
    size_t count;
    struct error *error;
};

static struct step *add_step(struct asking *asking, const struct policy *policy, struct text user,
                             int64_t tokens)
{
    struct step *step = &asking->steps[asking->count++];
    step_init_for(step, &asking->batch->settings->seed, policy, user, tokens);
    overrides_prefetch_slot(&policy->overrides, &step->key);
    return step;
}

static bool suits_kind(const struct asking *asking, const struct step *step, bool is_passed_by)
{
    const struct kind *kind = step->limit->kind;
    const char *name = step->policy->name.text;
    enum action action = asking->action;
    if (asking->may_wait && !kind->can_wait)
        return FAIL(asking->error, "max_wait is for buckets and windows, and %s is a %s", name,
                    kind->name);
    if (!kind->is_lease || is_passed_by)
        return true;
    if (action == ACTION_ADD || action == ACTION_CHARGE || action == ACTION_REFUND)
        return FAIL(asking->error, "%s is a lease, which takes no %s: check it, and then settle",
                    name, action_names[action]);
    if (action == ACTION_CHECK && asking->id.length == 0)
        return FAIL(asking->error, "id is missing: %s is a lease, which is held under one", name);
    return true;
}

/* `terms` may be NULL, and so may the plan, where only other members of a group have it. */
static bool choose(const struct asking *asking, struct step *step, const struct plan *plan,
                   const struct limit_patch *terms)
{
    struct choice *choice = arena_allocate(&asking->batch->arena, sizeof(*choice));
    if (!choice)
        return FAIL_NO_MEMORY(asking->error);
    *choice = (struct choice){plan, terms ? *terms : (struct limit_patch){0}};
    step->choice = choice;
    struct limit limit = plan ? plan->limit : *step->limit;
    return !terms || limit_vary(&limit, terms, asking->error);
}

/* For a member of a group: whether its limit has the members that the item brings. */
static bool has_terms(const struct policy *policy, const struct request_item *item)
{
    struct limit limit = policy->limit;
    return !item->terms_kind ||
           (limit.kind == item->terms_kind && !limit_apply_patch(&limit, item->terms));
}

static bool add_member(struct asking *asking, const struct request_item *item,
                       struct group_member member, bool takes_terms)
{
    enum action action = asking->action;
    bool is_fixed = member.tokens != AS_REQUESTED;
    bool is_passed_by = is_fixed && (action == ACTION_CHARGE || action == ACTION_REFUND);
    int64_t tokens = is_fixed && item->tokens != AS_ESTIMATED ? member.tokens : item->tokens;
    struct step *step = add_step(asking, member.policy, item->user, is_passed_by ? 0 : tokens);
    if (!suits_kind(asking, step, is_passed_by))
        return false;

    const struct limit_patch *terms = takes_terms ? item->terms : NULL;
    if (action == ACTION_RESIZE && item->terms) {
        struct limit_patch *resize = arena_allocate(&asking->batch->arena, sizeof(*resize));
        if (!resize)
            return FAIL_NO_MEMORY(asking->error);
        *resize = terms ? *terms : (struct limit_patch){PATCH_CAPACITY, item->terms->capacity};
        step->resize = resize;
        terms = NULL;
    }
    return (item->plan.length == 0 && !terms) ||
           choose(asking, step, policy_plan(member.policy, item->plan), terms);
}

/* On copies, which lets a caller that does not come here keep its own in registers. */
__attribute__((noinline)) static bool add_members(struct asking copy, struct request_item item_copy)
{
    struct asking *asking = &copy;
    const struct request_item *item = &item_copy;
    const struct policy *policy = item->policy;
    const struct group_member alone = {policy, AS_REQUESTED};
    const struct group_member *members = policy->members ? policy->members : &alone;
    size_t count = policy->members ? policy->member_count : 1;
    if (policy->members && (asking->action == ACTION_ADD || asking->may_wait))
        return FAIL(asking->error, "%s is a group, which takes no %s", policy->name.text,
                    asking->may_wait ? "max_wait" : "add");

    bool plan_is_known = item->plan.length == 0;
    bool terms_are_known = !item->terms;
    for (size_t i = 0; i < count; i++) {
        bool takes_terms = item->terms && (!policy->members || has_terms(members[i].policy, item));
        plan_is_known = plan_is_known || policy_plan(members[i].policy, item->plan);
        terms_are_known |= takes_terms;
        if (!add_member(asking, item, members[i], takes_terms))
            return false;
    }
    if (!plan_is_known)
        return FAIL_AS(asking->error, ERROR_UNKNOWN_PLAN, "%s has no plan named \"%.*s\"",
                       policy_name_account(&policy->name), TEXT_EXCERPT(item->plan));
    return terms_are_known ||
           FAIL(asking->error,
                "no member of %s can take that: reset_day is for a monthly quota, "
                "and refill and period for a bucket",
                policy->name.text);
}

/* The id stands behind the user's copy, so that its key can share the bytes. */
static bool add_item(struct asking *asking, const struct request_item *item)
{
    struct text id = asking->id;
    char *copy = arena_allocate(&asking->batch->arena, item->user.length + 1 + id.length);
    if (!copy)
        return FAIL_NO_MEMORY(asking->error);
    memcpy(copy, item->user.bytes, item->user.length);
    if (id.length > 0) {
        copy[item->user.length] = '\0';
        memcpy(copy + item->user.length + 1, id.bytes, id.length);
    }

    size_t first = asking->count;
    bool is_added = true;
    if (item->policy->members || item->plan.length > 0 || item->terms) {
        is_added = add_members(*asking, *item);
        asking->count += MAX(item->policy->member_count, 1);
    } else {
        struct step *step = add_step(asking, item->policy, item->user, item->tokens);
        step->limit = item->limit ? item->limit : step->limit;
        is_added = !step->limit->kind || suits_kind(asking, step, false);
    }
    for (size_t i = first; i < asking->count; i++)
        asking->steps[i].key.user = copy;
    return is_added;
}

static const struct key *make_id_keys(const struct asking *asking)
{
    struct key *keys = arena_allocate(&asking->batch->arena, asking->count * sizeof(*keys));
    for (size_t i = 0; keys && i < asking->count; i++) {
        const struct key *key = &asking->steps[i].key;
        keys[i] = key_make(&asking->batch->settings->seed, key->policy, key->user,
                           key->user_length + 1 + asking->id.length);
    }
    return keys;
}

bool call_ask(struct batch *batch, struct call *call, const struct request *request,
              struct error *error)
{
    size_t count = 0;
    for (size_t i = 0; i < request->count; i++) {
        count += MAX(request->items[i].policy->member_count, 1);
        call->is_all |= request->items[i].policy->members != NULL;
    }
    assert(count > 0);
    if (count > MAX_STEPS)
        return FAIL(error, "all and its groups come to %zu buckets, and may have 16", count);
    if (request->action == ACTION_SETTLE && request->id.length == 0)
        return FAIL(error, "id is missing: it is that of the check to settle");
    if (request->is_stamped && !batch_check_timestamp(batch, request->stamp_us, error))
        return false;

    struct step *steps = arena_allocate(&batch->arena, count * sizeof(*steps));
    struct asking asking = {batch, request->action, request->may_wait, request->id, steps, 0,
                            error};
    if (!steps)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < request->count; i++) {
        if (!add_item(&asking, &request->items[i]))
            return request->count > 1 && FAIL_IN(error, "all[%zu]: ", i);
    }
    const struct key *id_keys = request->id.length > 0 ? make_id_keys(&asking) : NULL;
    if (request->id.length > 0 && !id_keys)
        return FAIL_NO_MEMORY(error);

    call->shows_wait = request->may_wait;
    /* Member by member: zeroing it all first would cost as much as hashing the user. */
    struct transaction *transaction = &call->request.transaction;
    transaction->action = request->action;
    transaction->detail = batch->detail;
    transaction->steps = steps;
    transaction->count = count;
    transaction->moment = batch->moment;
    if (request->is_stamped)
        transaction->moment.stamp_us = request->stamp_us;
    transaction->max_wait_us = request->max_wait_us;
    transaction->lasts_us = request->lasts_us;
    transaction->id_keys = id_keys;
    call->request.failure = FAILURE_NONE;
    call->request.fault = NULL;
    return true;
}

/* Limits that callers bring. */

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
