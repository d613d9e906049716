#include "api/fallback.h"

#include "policy/policy.h"

static enum on_failure strictest_of(const struct transaction *transaction)
{
    enum on_failure strictest = ON_FAILURE_ALLOW;
    for (size_t i = 0; i < transaction->count; i++) {
        const struct step *step = &transaction->steps[i];
        bool is_excused = step->shadow && transaction->action == ACTION_CHECK;
        if (!is_excused && step->policy->on_failure < strictest)
            strictest = step->policy->on_failure;
    }
    return strictest;
}

/* A check of no tokens from new buckets, which only a capacity of 0 denies. */
static enum failure allow(struct transaction *transaction)
{
    struct record record;
    for (size_t i = 0; i < transaction->count; i++) {
        struct transaction alone = *transaction;
        alone.steps += i;
        alone.steps->tokens = 0;
        alone.count = 1;
        alone.id_keys = NULL;
        record_init_absent(&record);
        enum failure failure = rule_apply(&alone, &(struct record *){&record}, 1);
        if (failure)
            return failure;
    }
    return FAILURE_NONE;
}

/* An admin's change that only one daemon knew of would mislead. */
static bool may_be_local(enum action action)
{
    return action != ACTION_RESIZE && action != ACTION_RESTORE && action != ACTION_REMOVE;
}

bool fall_back(struct store *store, struct store_request *request, struct moment moment)
{
    struct transaction *transaction = &request->transaction;
    enum on_failure choice = strictest_of(transaction);
    bool allows = choice == ON_FAILURE_ALLOW && transaction->action == ACTION_CHECK;
    /* Only a check that the rule has allowed needs room, so its outcomes stand. */
    if (!request->fault)
        return allows && request->failure == FAILURE_TABLE_FULL;

    transaction->moment.now_us = moment.now_us;
    transaction->moment.skew_us = moment.skew_us;
    if (allows)
        request->failure = allow(transaction);
    else if (choice == ON_FAILURE_LOCAL && may_be_local(transaction->action))
        request->failure = store->decide_alone(store, transaction);
    else
        return false;
    request->fault = NULL;
    return !request->failure;
}
