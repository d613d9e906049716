#include "api/throttle.h"

#include "api/values.h"

static struct rl_step *add_step(struct batch *batch, struct call *call, struct text key,
                                struct error *error)
{
    if (key.length < 1 || key.length > RL_MAX_KEY_BYTES) {
        error_set(error, ERROR_INVALID_REQUEST, "key must be 1 to 1,024 bytes long");
        return NULL;
    }
    key.bytes = arena_copy(&batch->arena, key);
    struct rl_step *step = key.bytes ? call_add_steps(batch, call, 1) : NULL;
    if (step)
        settings_aim(batch->settings, &batch->api->throttle, key, step);
    else
        *error = error_no_memory;
    return step;
}

static bool choose_limit(struct batch *batch, const struct throttle *throttle, struct error *error)
{
    struct rl_limit asked = {.capacity = throttle->max_burst + 1,
                             .refill = throttle->count,
                             .period_us = throttle->period_s * RL_SECOND};
    if (batch->throttle_limit && rl_limit_equal(batch->throttle_limit, &asked))
        return true;
    struct rl_limit *limit = arena_allocate(&batch->arena, sizeof(*limit));
    if (!limit)
        return FAIL_NO_MEMORY(error);
    if (!work_out_rate(&asked, error))
        return false;
    *limit = asked;
    batch->throttle_limit = limit;
    return true;
}

bool decode_throttle(struct batch *batch, struct call *call, const struct throttle *throttle,
                     struct error *error)
{
    struct rl_step *step = add_step(batch, call, throttle->key, error);
    if (!step || !choose_limit(batch, throttle, error))
        return false;
    step->limit = batch->throttle_limit;
    step->tokens = throttle->quantity;
    call->is_decision = throttle->quantity > 0;
    step->action = call->is_decision ? RL_CHECK : RL_PEEK;
    return true;
}

bool decode_throttle_removal(struct batch *batch, struct call *call, struct text key,
                             struct error *error)
{
    struct rl_step *step = add_step(batch, call, key, error);
    if (step)
        step->action = RL_REMOVE;
    return step != NULL;
}
