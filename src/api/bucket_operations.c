#include "api/bucket_operations.h"

#include "api/replies.h"

#define MAX_LEAD_US (60 * RL_SECOND)

bool decode_timestamp(const struct batch *batch, const struct fields *fields, int64_t *stamp_us,
                      struct error *error)
{
    if (!fields->of[FIELD_TIMESTAMP])
        return true;
    int64_t wall_us = batch->time.now_us + batch->time.skew_us;
    return read_timestamp(fields->of[FIELD_TIMESTAMP], stamp_us, error) &&
           (*stamp_us <= wall_us + MAX_LEAD_US ||
            FAIL_AS(error, ERROR_TIMESTAMP_IN_FUTURE,
                    "timestamp is more than 60 seconds ahead of the daemon's clock, which is at "
                    "%lld: its unit is seconds, not milliseconds",
                    (long long)(wall_us / RL_SECOND)));
}

bool decode_user(struct batch *batch, const struct fields *fields, struct text *user,
                 struct error *error)
{
    if (!fields->of[FIELD_USER])
        return FAIL(error, "user is missing: it is a string, or an integer");
    return read_user(fields->of[FIELD_USER], 1, &batch->arena, user, error);
}

/* Its name is capacity/refill/seconds, which no configured policy can have. */
static void name_own_policy(struct policy *policy)
{
    const struct rl_limit *limit = &policy->limit;
    char bytes[RL_MAX_SPACE_BYTES]; /* the longest name takes 55 */
    struct buffer name = BUFFER_OVER(bytes);
    buffer_put_integer(&name, limit->capacity);
    buffer_put(&name, "/");
    buffer_put_decimal(&name, limit->refill, limit->refill_millionths);
    buffer_put(&name, "/");
    buffer_put_seconds(&name, limit->period_us);
    rl_space_init(&policy->space, name.bytes, name.length);
}

static const struct policy *own_policy(struct batch *batch, const struct fields *fields,
                                       struct error *error)
{
    struct rl_limit limit;
    if (!fields_own_limit(fields, &limit, error))
        return NULL;
    if (batch->own_policy && rl_limit_equal(&batch->own_policy->limit, &limit))
        return batch->own_policy;
    if (!work_out_rate(&limit, error))
        return NULL;

    struct policy *policy = arena_allocate(&batch->arena, sizeof(*policy));
    if (!policy) {
        *error = error_no_memory;
        return NULL;
    }
    *policy = (struct policy){.limit = limit, .tally = batch->api->own_limits};
    name_own_policy(policy);
    batch->own_policy = policy;
    return policy;
}

static bool decode_step(struct batch *batch, const struct fields *fields, enum rl_action action,
                        struct rl_step *step, struct error *error)
{
    struct text user;
    if (!decode_user(batch, fields, &user, error))
        return false;
    /* The limit that a resize brings is the new one, not the name of a space. */
    const struct policy *policy = fields_bring_limit(fields) && action != RL_RESIZE
                                      ? own_policy(batch, fields, error)
                                      : fields_policy(fields, batch->settings, error);
    if (!policy)
        return false;
    settings_aim(batch->settings, policy, user, step);
    step->action = action;

    int64_t fewest = action == RL_REFUND || action == RL_CHARGE ? 0 : 1;
    return !fields->of[FIELD_TOKENS] || read_whole(fields->of[FIELD_TOKENS], "tokens", fewest,
                                                   RL_MAX_TOKENS, &step->tokens, error);
}

static bool decode_single(struct batch *batch, struct call *call, const struct fields *fields,
                          enum rl_action action, struct error *error)
{
    struct rl_step *step = call_add_steps(batch, call, 1);
    if (!step)
        return FAIL_NO_MEMORY(error);
    return decode_step(batch, fields, action, step, error) &&
           decode_timestamp(batch, fields, &call->request.time.stamp_us, error);
}

static bool decode_part(struct batch *batch, const cJSON *object, struct rl_step *step,
                        struct error *error)
{
    struct fields fields;
    if (!fields_collect(&fields, object, "check", TAKES_BUCKET | TAKES(TOKENS) | TAKES(MAX_WAIT),
                        error))
        return false;
    if (fields.of[FIELD_MAX_WAIT])
        return FAIL(error, "max_wait cannot be used with all");
    if (fields.of[FIELD_TIMESTAMP])
        return FAIL(error, "timestamp goes beside all, since its checks happen at one time");
    return decode_step(batch, &fields, RL_CHECK, step, error);
}

static bool decode_all(struct batch *batch, struct call *call, const struct fields *fields,
                       struct error *error)
{
    for (enum field field = 0; field < FIELD_ALL; field++) {
        if (fields->of[field] && field != FIELD_TIMESTAMP)
            return FAIL(error, "%s cannot be used with all, which takes only timestamp beside it",
                        fields->of[field]->string);
    }
    const cJSON *all = fields->of[FIELD_ALL];
    size_t count = json_is(all, cJSON_Array) ? (size_t)cJSON_GetArraySize(all) : 0;
    if (count < 1 || count > RL_MAX_TAKES)
        return FAIL(error, "all must be an array of 1 to 16 checks");
    struct rl_step *steps = call_add_steps(batch, call, count);
    if (!steps)
        return FAIL_NO_MEMORY(error);

    size_t index = 0;
    for (const cJSON *part = all->child; part; part = part->next, index++) {
        if (!decode_part(batch, part, &steps[index], error))
            return FAIL_IN(error, "all[%zu]: ", index);
    }
    call->is_all = true;
    return decode_timestamp(batch, fields, &call->request.time.stamp_us, error);
}

bool decode_check(struct batch *batch, struct call *call, const struct fields *fields,
                  struct error *error)
{
    const cJSON *max_wait = fields->of[FIELD_MAX_WAIT];
    call->encode = encode_check;
    call->is_decision = true;
    call->shows_wait = max_wait != NULL;
    if (fields->of[FIELD_ALL])
        return decode_all(batch, call, fields, error);
    return decode_single(batch, call, fields, RL_CHECK, error) &&
           (!max_wait || read_max_wait(max_wait, &call->request.steps->max_wait_us, error));
}

bool decode_add(struct batch *batch, struct call *call, const struct fields *fields,
                struct error *error)
{
    call->encode = encode_added;
    return decode_single(batch, call, fields, RL_ADD, error);
}

bool decode_peek(struct batch *batch, struct call *call, const struct fields *fields,
                 struct error *error)
{
    call->encode = encode_peek;
    return decode_single(batch, call, fields, RL_PEEK, error);
}

bool decode_refund(struct batch *batch, struct call *call, const struct fields *fields,
                   struct error *error)
{
    call->encode = encode_state;
    return decode_single(batch, call, fields, RL_REFUND, error);
}

bool decode_charge(struct batch *batch, struct call *call, const struct fields *fields,
                   struct error *error)
{
    call->encode = encode_state;
    return decode_single(batch, call, fields, RL_CHARGE, error);
}

bool decode_resize(struct batch *batch, struct call *call, const struct fields *fields,
                   struct error *error)
{
    call->encode = encode_resized;
    call->must_persist = true;
    if (!fields->of[FIELD_CAPACITY])
        return FAIL(error, "capacity is missing: it is this user's new capacity");
    struct rl_limit *limit = arena_allocate(&batch->arena, sizeof(*limit));
    if (!limit)
        return FAIL_NO_MEMORY(error);
    *limit = (struct rl_limit){.refill = RL_KEEP, .period_us = RL_KEEP};
    if (!read_limit_members(fields_limit(fields), limit, error) ||
        !decode_single(batch, call, fields, RL_RESIZE, error))
        return false;
    call->request.steps->resize = limit;
    return true;
}

bool decode_remove(struct batch *batch, struct call *call, const struct fields *fields,
                   struct error *error)
{
    call->encode = encode_removed;
    call->must_persist = true;
    return decode_single(batch, call, fields, RL_REMOVE, error);
}
