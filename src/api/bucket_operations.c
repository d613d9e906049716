#include "api/bucket_operations.h"

#include "api/replies.h"
#include "policy/limits.h"
#include "json/values.h"

bool decode_user(struct batch *batch, const struct fields *fields, struct text *user,
                 struct error *error)
{
    if (!fields->of[FIELD_USER])
        return FAIL(error, "user is missing: it is a string, or an integer");
    return read_user(fields->of[FIELD_USER], 1, &batch->arena, user, error);
}

static const struct policy *decode_policy(struct batch *batch, const struct fields *fields,
                                          enum action action, struct error *error)
{
    /* The limit that a resize brings is the new one, and does not stand for a policy. */
    if (!(fields->given & TAKES_OWN_LIMIT) || action == ACTION_RESIZE)
        return settings_policy(batch->settings, fields->of[FIELD_POLICY], error);
    if (fields->of[FIELD_POLICY]) {
        error_set(error, ERROR_INVALID_REQUEST,
                  "give either policy, or capacity, refill and period; not both");
        return NULL;
    }
    struct limit limit;
    if (!limit_read(limit_members_of(fields), &limit, error))
        return NULL;
    return batch_own_policy(batch, &limit, error);
}

static bool decode_item(struct batch *batch, const struct fields *fields, enum action action,
                        struct request_item *item, struct error *error)
{
    const cJSON *tokens = fields->of[FIELD_TOKENS];
    item->tokens = 1;
    item->limit = NULL;
    if (!decode_user(batch, fields, &item->user, error))
        return false;
    item->policy = decode_policy(batch, fields, action, error);
    if (!item->policy)
        return false;
    return !tokens || read_whole(tokens, "tokens", 0, RL_MAX_TOKENS, &item->tokens, error);
}

static bool decode_item_of_all(struct batch *batch, struct json_cursor *cursor, enum action action,
                               struct request_item *item, struct error *error)
{
    struct fields fields;
    if (!fields_read(&fields, cursor, &batch->arena, error) ||
        !fields_check(&fields, "check", TAKES_BUCKET | TAKES(TOKENS) | TAKES(MAX_WAIT), error))
        return false;
    if (fields.of[FIELD_MAX_WAIT])
        return FAIL(error, "max_wait cannot be used with all");
    if (fields.of[FIELD_TIMESTAMP])
        return FAIL(error, "timestamp goes beside all, since its checks happen at one time");
    return decode_item(batch, &fields, action, item, error);
}

static bool decode_all(struct batch *batch, const struct fields *fields, struct request *request,
                       struct request_item *items, struct error *error)
{
    uint32_t beside = fields->given & ~(TAKES(ALL) | TAKES(TIMESTAMP) | TAKES(OP));
    if (beside)
        return FAIL(error, "%s cannot be used with all, which takes only timestamp beside it",
                    fields_first_name(beside));
    const cJSON *all = fields->of[FIELD_ALL];
    struct json_cursor cursor = json_cursor_at(json_text(all));
    size_t count = 0;
    bool is_valid = json_is(all, JSON_UNREAD_ARRAY) && json_enter(&cursor, '[');
    for (; is_valid && json_has_item(&cursor, count, ']', error); count++) {
        is_valid = count < MAX_STEPS;
        if (is_valid && !decode_item_of_all(batch, &cursor, request->action, &items[count], error))
            return FAIL_IN(error, "all[%zu]: ", count);
    }
    request->count = count;
    return (is_valid && count > 0) || FAIL(error, "all must be an array of 1 to 16 checks");
}

static bool decode_resize_members(struct batch *batch, const struct fields *fields,
                                  struct request *request, struct error *error)
{
    if (!fields->of[FIELD_CAPACITY])
        return FAIL(error, "capacity is missing: it is this user's new capacity");
    struct limit_patch *patch = arena_allocate(&batch->arena, sizeof(*patch));
    if (!patch)
        return FAIL_NO_MEMORY(error);
    request->resize = patch;
    return limit_read_patch(limit_members_of(fields), request->items->policy->limit.kind, patch,
                            error);
}

static bool decode_request(struct batch *batch, struct call *call, const struct fields *fields,
                           enum action action, struct error *error)
{
    const cJSON *timestamp = fields->of[FIELD_TIMESTAMP];
    const cJSON *max_wait = fields->of[FIELD_MAX_WAIT];
    struct request_item items[MAX_STEPS];
    struct request request = {action, items, 1, .is_stamped = timestamp != NULL};
    call->is_all = fields->of[FIELD_ALL] != NULL;
    call->shows_wait = max_wait != NULL;

    if (call->is_all ? !decode_all(batch, fields, &request, items, error)
                     : !decode_item(batch, fields, action, items, error))
        return false;
    if (action == ACTION_RESIZE && !decode_resize_members(batch, fields, &request, error))
        return false;
    if (timestamp && !read_timestamp(timestamp, &request.stamp_us, error))
        return false;
    if (max_wait && !read_max_wait(max_wait, &request.max_wait_us, error))
        return false;
    return call_ask(batch, call, &request, error);
}

bool decode_check(struct batch *batch, struct call *call, const struct fields *fields,
                  struct error *error)
{
    call->encode = encode_check;
    return decode_request(batch, call, fields, ACTION_CHECK, error);
}

bool decode_add(struct batch *batch, struct call *call, const struct fields *fields,
                struct error *error)
{
    call->encode = encode_added;
    return decode_request(batch, call, fields, ACTION_ADD, error);
}

bool decode_peek(struct batch *batch, struct call *call, const struct fields *fields,
                 struct error *error)
{
    call->encode = encode_peek;
    return decode_request(batch, call, fields, ACTION_PEEK, error);
}

bool decode_refund(struct batch *batch, struct call *call, const struct fields *fields,
                   struct error *error)
{
    call->encode = encode_state;
    return decode_request(batch, call, fields, ACTION_REFUND, error);
}

bool decode_charge(struct batch *batch, struct call *call, const struct fields *fields,
                   struct error *error)
{
    call->encode = encode_state;
    return decode_request(batch, call, fields, ACTION_CHARGE, error);
}

bool decode_resize(struct batch *batch, struct call *call, const struct fields *fields,
                   struct error *error)
{
    call->encode = encode_resized;
    call->must_persist = true;
    return decode_request(batch, call, fields, ACTION_RESIZE, error);
}

bool decode_remove(struct batch *batch, struct call *call, const struct fields *fields,
                   struct error *error)
{
    call->encode = encode_removed;
    call->must_persist = true;
    return decode_request(batch, call, fields, ACTION_REMOVE, error);
}
