/* A named limit and what goes with it, or a group of such policies. */
#pragma once

#include "base/text.h"
#include "core/transaction.h"
#include "policy/overrides.h"

#define DEFAULT_POLICY "default"
#define AS_REQUESTED INT64_C(-1)

/* What happens when the store cannot decide, from the strictest on. */
enum on_failure {
    ON_FAILURE_ERROR,
    ON_FAILURE_LOCAL,
    ON_FAILURE_ALLOW,
};

static const char *const on_failure_names[] = {"error", "local", "allow"};

struct group_member {
    const struct policy *policy;
    int64_t tokens; /* what it always costs, or AS_REQUESTED */
};

struct policy {
    struct policy_name name;
    struct limit limit; /* a group has none */
    bool shadow;
    enum on_failure on_failure;
    struct tally *tally;
    struct overrides overrides;
    const struct group_member *members; /* NULL unless it is a group */
    size_t member_count;
    struct rules rules;
};

static inline const struct plan *policy_plan(const struct policy *policy, struct text name)
{
    for (size_t i = 0; i < policy->rules.plan_count; i++) {
        const struct plan *plan = &policy->rules.plans[i];
        if (text_equal(name, (struct text){plan->name.text, plan->name.length}))
            return plan;
    }
    return NULL;
}

/* Makes it a step on the user's bucket, under the policy's own limit. It borrows the user. */
static inline void step_init_for(struct step *step, const struct seed *seed,
                                 const struct policy *policy, struct text user, int64_t tokens)
{
    step->key = key_make(seed, &policy->name, user.bytes, user.length);
    step_init(step, &policy->limit, tokens);
    step->rules = &policy->rules;
    step->shadow = policy->shadow;
    step->policy = policy;
}

/* Apart from that, so that a batch can prefetch in between. */
static inline void step_apply_override(struct step *step)
{
    step->override = overrides_find(&step->policy->overrides, &step->key, &step->override_values);
}
