/* A named limit, and what goes with it. */
#pragma once

#include "base/text.h"
#include "core/rule.h"
#include "policy/overrides.h"

#define DEFAULT_POLICY "default"

struct policy {
    struct policy_name name;
    struct limit limit;
    bool shadow;
    struct overrides overrides;
    struct tally *tally;
};

/* Makes it a step on the user's bucket, under the policy's own limit. It borrows the user. */
static inline void step_init(struct step *step, const struct seed *seed,
                             const struct policy *policy, struct text user, int64_t tokens)
{
    step->key = key_make(seed, &policy->name, user.bytes, user.length);
    step->limit = &policy->limit;
    step->tokens = tokens;
    step->shadow = policy->shadow;
    step->policy = policy;
}

/* Apart from step_init, so that a batch can prefetch in between. */
static inline void step_apply_override(struct step *step)
{
    const struct limit *override = overrides_find(&step->policy->overrides, &step->key);
    if (override)
        step->limit = override;
}
